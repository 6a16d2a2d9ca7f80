# The LLVM IR that Triton links into kernels, one file for each vendor. It is committed like the other
# code objects, and kernels/kernels.mk has the rules that this file calls.
TRITON_SOURCE  := python/moeshmem/triton/src/calls.cc
TRITON_TARGETS := sm_90.ll gfx942.ll

# Triton brings an LLVM of its own, which may be older than clang's. So the IR is text, without the module's
# own metadata, and with only the attributes that matter. That also leaves the choice of the GPU to Triton.
triton_portable := sed -E -e '/^(!llvm\.|@llvm\.compiler\.used|@__hip_cuid)/d' \
	-e '/^attributes /{s/ "[^"]*"(="[^"]*")?//g; s/ (nocreateundeforpoison|memory\([^)]*target_mem[^)]*\))//g}'

.PHONY: triton-objects check-triton-objects
triton-objects check-triton-objects: flags = \
	$(if $(filter sm_%,$(1)),$(NVIDIA_FLAGS),$(AMD_FLAGS) --offload-arch=$(basename $(1)) -fgpu-rdc -S) -emit-llvm $(DEVICE_FLAGS)

kernels: triton-objects
triton-objects:
	@go generate ./internal/abi
	@$(foreach t,$(TRITON_TARGETS),$(call current,$(TRITON_SOURCE),$(t)) || { object=$(call object,$(TRITON_SOURCE),$(t)); \
		echo "compiling $$object"; $(CLANG) $(call flags,$(t)) $(TRITON_SOURCE) -o $$object && $(triton_portable) -i $$object; } || exit;)
	@{ $(foreach t,$(TRITON_TARGETS),$(call digest,$(TRITON_SOURCE),$(t));) } >$(call object,$(TRITON_SOURCE),sha256)

check-objects: check-triton-objects
check-triton-objects:
	@$(foreach t,$(TRITON_TARGETS),$(call current,$(TRITON_SOURCE),$(t)) || \
		{ echo '$(call object,$(TRITON_SOURCE),$(t)) does not match its source: run make kernels'; exit 1; };)
