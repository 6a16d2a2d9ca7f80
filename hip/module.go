package hip

import (
	"fmt"
	"runtime"
	"slices"
	"unsafe"
)

// Module is a loaded code object.
type Module struct {
	device *Device
	handle uintptr
	image  []byte // HIP keeps its address, and makes no copy
}

// Load loads a code object or PTX text. It waits for every kernel of this process on d.
func (d *Device) Load(image []byte) (*Module, error) {
	m := &Module{device: d, image: append(slices.Clip(image), 0)}
	err := d.call(callLoadModule, uintptr(unsafe.Pointer(&m.handle)), uintptr(unsafe.Pointer(&m.image[0])))
	if err != nil {
		return nil, err
	}
	return m, nil
}

// Close unloads the module.
func (m *Module) Close() error {
	defer runtime.KeepAlive(m.image)
	return m.device.invoke(callUnloadModule, m.handle)
}

// Global returns the address of a variable of the module.
func (m *Module) Global(name string) (p Ptr, err error) {
	text := []byte(name + "\x00")
	err = m.device.call(callGetGlobal, uintptr(unsafe.Pointer(&p)), 0, m.handle, uintptr(unsafe.Pointer(&text[0])))
	return p, err
}

// Kernel is a function of a module, with the shape of its workgroups.
type Kernel struct {
	device      *Device
	handle      uintptr
	threads     int
	sharedBytes int
}

// Kernel looks a function up and loads it now, so that its first launch does
// not wait for other kernels. sharedBytes is its dynamic shared memory.
func (m *Module) Kernel(name string, threads, sharedBytes int) (Kernel, error) {
	k := Kernel{device: m.device, threads: threads, sharedBytes: sharedBytes}
	text := []byte(name + "\x00")
	err := m.device.call(callGetKernel, uintptr(unsafe.Pointer(&k.handle)), m.handle, uintptr(unsafe.Pointer(&text[0])))
	if err == nil {
		err = m.device.invoke(callKernelAttribute, k.handle, m.device.driver.sharedBytesAttribute, uintptr(sharedBytes))
	}
	if err != nil {
		return Kernel{}, fmt.Errorf("kernel %s: %w", name, err)
	}
	return k, nil
}

// Call launches a kernel whose one parameter is laid out as T, without
// allocating. Args is copied at each launch.
type Call[T any] struct {
	Args *T

	kernel     Kernel
	parameters *[1]unsafe.Pointer
	early      *earlyLaunch
}

// earlyLaunch is a CUlaunchConfig, and then its one CUlaunchAttribute.
type earlyLaunch struct {
	grid, block [3]uint32
	sharedBytes uint32
	stream      Stream
	attributes  *[18]uint32
	count       uint64
	attribute   [18]uint32
}

// onHeap is opaque to escape analysis: the driver is given these addresses as integers.
//
//go:noinline
func onHeap[T any]() *T { return new(T) }

// NewCall prepares launches of k.
func NewCall[T any](k Kernel) Call[T] {
	c := Call[T]{Args: onHeap[T](), kernel: k, parameters: onHeap[[1]unsafe.Pointer]()}
	c.parameters[0] = unsafe.Pointer(c.Args)
	const programmaticSerialization = 6
	c.early = onHeap[earlyLaunch]()
	*c.early = earlyLaunch{
		grid: [3]uint32{1, 1, 1}, block: [3]uint32{1, 1, 1},
		attributes: &c.early.attribute, count: 1, attribute: [18]uint32{0: programmaticSerialization, 2: 1},
	}
	return c
}

// Launch queues the kernel on s.
func (c *Call[T]) Launch(s Stream, workgroups int) error {
	return c.LaunchLean(s, workgroups, c.kernel.threads)
}

// LaunchLean is Launch with fewer threads, for a kernel whose dynamic shared memory is in proportion to them.
func (c *Call[T]) LaunchLean(s Stream, workgroups, threads int) error {
	return c.launch(s, workgroups, threads, c.kernel.sharedBytes*threads/c.kernel.threads)
}

// LaunchEarly is Launch with programmatic dependent launch (PDL), where the driver has it: the launch overlaps the end
// of the previous kernel. So the kernel must call gpu::pdl_wait before it touches global memory. threads is at most the
// number given to Module.Kernel.
func (c *Call[T]) LaunchEarly(s Stream, workgroups, threads int) error {
	return c.launchEarly(s, workgroups, threads, c.kernel.sharedBytes)
}

// LaunchEarlyLean is LaunchEarly for a kernel whose dynamic shared memory is in proportion to its
// threads. A small workgroup then leaves room on its multiprocessor for one of the next launch.
func (c *Call[T]) LaunchEarlyLean(s Stream, workgroups, threads int) error {
	return c.launchEarly(s, workgroups, threads, c.kernel.sharedBytes*threads/c.kernel.threads)
}

func (c *Call[T]) launchEarly(s Stream, workgroups, threads, sharedBytes int) error {
	k := &c.kernel
	if k.device.driver.entries[callLaunchEarly] == 0 {
		return c.launch(s, workgroups, threads, k.sharedBytes)
	}
	c.early.grid[0], c.early.block[0], c.early.stream = uint32(workgroups), uint32(threads), s
	c.early.sharedBytes = uint32(sharedBytes)
	defer k.device.lock(s).Unlock()
	err := k.device.invoke(callLaunchEarly, uintptr(unsafe.Pointer(c.early)), k.handle, uintptr(unsafe.Pointer(c.parameters)), 0)
	runtime.KeepAlive(c)
	return err
}

func (c *Call[T]) launch(s Stream, workgroups, threads, sharedBytes int) error {
	k := &c.kernel
	defer k.device.lock(s).Unlock()
	err := k.device.invoke(callLaunch, k.handle, uintptr(workgroups), 1, 1, uintptr(threads), 1, 1,
		uintptr(sharedBytes), uintptr(s), uintptr(unsafe.Pointer(c.parameters)), 0)
	runtime.KeepAlive(c.parameters)
	return err
}
