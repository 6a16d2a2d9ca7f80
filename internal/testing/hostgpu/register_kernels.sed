# Registers each kernel of a preprocessed program. MOESHMEM_KERNEL cannot: the
# name and the parameter come after it.
s/HOSTGPU_KERNEL\s*@([^@]*)@\s*(\w+)\s*\(([^)]*)\)/extern "C" void \2(\3); static const ::hostgpu::Kernel hostgpu_\2("\2", \2, \1); void \2(\3)/g
