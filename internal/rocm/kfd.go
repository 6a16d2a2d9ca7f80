package rocm

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	kfdPath           = "/dev/kfd"
	doorbellPageBytes = 8192
	gpuPageBytes      = 4096

	// firstWithEngineIDs is the minor version from which a queue can name its copy engine.
	firstWithEngineIDs = 17
)

// The ioctls' numbers. Their size and direction are added by request.
const (
	getVersion   = 0x01
	createQueue  = 0x02
	destroyQueue = 0x03
	allocMemory  = 0x16
	freeMemory   = 0x17
	mapMemory    = 0x18
	unmapMemory  = 0x19
)

const (
	queueSDMA     = 1
	queueXGMI     = 3
	queueByEngine = 4

	memoryVRAM         = 1 << 0
	memoryGTT          = 1 << 1
	memoryUncached     = 1 << 25
	memoryCoherent     = 1 << 26
	memoryNoSubstitute = 1 << 28
	memoryExecutable   = 1 << 30
	memoryWritable     = 1 << 31
)

type doorbellPage [doorbellPageBytes / 8]uint64

type versionArgs struct{ _, minor uint32 }

type createQueueArgs struct {
	ring, writePtr, readPtr, doorbellOffset     uint64
	ringBytes, gpu, kind, percent, priority, id uint32
	_                                           [32]byte // for compute queues
	engine, _                                   uint32
}

type destroyQueueArgs struct{ id, _ uint32 }

type allocArgs struct {
	address, bytes, handle, _ uint64
	gpu, flags                uint32
}

type mapArgs struct {
	handle   uint64
	gpus     *uint32
	count, _ uint32
}

func request(number, bytes uintptr) uintptr {
	const write, read = 1 << 30, 2 << 30
	direction := uintptr(read | write)
	switch number {
	case getVersion:
		direction = read
	case freeMemory:
		direction = write
	}
	return direction | bytes<<16 | 'K'<<8 | number
}

// kfd is the kernel driver. The kernel keeps its state by process, so this
// descriptor works in the GPU address space that ROCr has set up.
type kfd struct {
	ioctl   func(request uintptr, args unsafe.Pointer) error
	version versionArgs
}

var openKFD = sync.OnceValues(func() (*kfd, error) {
	fd, err := open(kfdPath, unix.O_RDWR)
	if err != nil {
		return nil, err
	}
	k := &kfd{ioctl: func(request uintptr, args unsafe.Pointer) error {
		_, err := libc("ioctl", uintptr(fd), request, uintptr(args))
		return err
	}}
	return k, ioctl(k, "GET_VERSION", getVersion, &k.version)
})

func ioctl[T any](k *kfd, name string, number uintptr, args *T) error {
	if err := k.ioctl(request(number, unsafe.Sizeof(*args)), unsafe.Pointer(args)); err != nil {
		return fmt.Errorf("AMDKFD_IOC_%s: %w", name, err)
	}
	return nil
}

// WhyNoGPU says what to do when HIP sees no device.
func WhyNoGPU() error {
	fd, err := open(kfdPath, unix.O_RDWR)
	if err == nil {
		_, _ = libc("close", uintptr(fd))
	}
	return explainOpen(err)
}

func explainOpen(err error) error {
	switch {
	case errors.Is(err, os.ErrNotExist):
		return fmt.Errorf("there is no %s: load the amdgpu driver, or give the container --device %[1]s --device /dev/dri", kfdPath)
	case errors.Is(err, os.ErrPermission):
		return fmt.Errorf("this user may not open %s: add it to the groups render and video, and log in again", kfdPath)
	case err != nil:
		return fmt.Errorf("%w: see what dmesg says of amdgpu", err)
	}
	return errors.New("ROCm sees no GPU: check HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES, the permissions of " +
		"/dev/dri/renderD*, and that this ROCm knows the GPU (gfx950 needs ROCm 7)")
}

// allocate gives q memory that is a whole mapping of its own, as the driver demands
// of a ring and its cursors. Only the GPU uses it; the host just keeps the address free.
func (k *kfd) allocate(q *Queue, gpu uint32, bytes int, place uint32) (uint64, error) {
	reserved, err := unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return 0, err
	}
	q.undo = append(q.undo, func() error { return unix.Munmap(reserved) })
	memory := allocArgs{
		address: uint64(uintptr(unsafe.Pointer(&reserved[0]))), bytes: uint64(bytes), gpu: gpu,
		flags: place | memoryUncached | memoryCoherent | memoryNoSubstitute | memoryExecutable | memoryWritable,
	}
	if err := ioctl(k, "ALLOC_MEMORY_OF_GPU", allocMemory, &memory); err != nil {
		return 0, err
	}
	q.undo = append(q.undo, func() error { return ioctl(k, "FREE_MEMORY_OF_GPU", freeMemory, &memory.handle) })
	remap := func(name string, number uintptr) error {
		var pinner runtime.Pinner
		defer pinner.Unpin()
		pinner.Pin(&gpu)
		return ioctl(k, name, number, &mapArgs{handle: memory.handle, gpus: &gpu, count: 1})
	}
	if err := remap("MAP_MEMORY_TO_GPU", mapMemory); err != nil {
		return 0, err
	}
	q.undo = append(q.undo, func() error { return remap("UNMAP_MEMORY_FROM_GPU", unmapMemory) })
	return memory.address, nil
}

// newSDMAQueue makes a queue whose ring is in the GPU's own memory, beside the kernel that fills it.
func (k *kfd) newSDMAQueue(gpu uint32, doorbells *doorbellPage, e copyEngine) (_ *Queue, err error) {
	const wholeEngine, normalPriority, cacheLine = 100, 7, 128
	q := &Queue{}
	defer func() {
		if err != nil {
			err = errors.Join(err, q.Close())
		}
	}()
	if q.Ring, err = k.allocate(q, gpu, RingBytes, memoryVRAM); err != nil {
		return nil, err
	}
	if q.WritePtr, err = k.allocate(q, gpu, gpuPageBytes, memoryGTT); err != nil {
		return nil, err
	}
	q.ReadPtr = q.WritePtr + cacheLine
	args := createQueueArgs{
		ring: q.Ring, writePtr: q.WritePtr, readPtr: q.ReadPtr, ringBytes: RingBytes,
		gpu: gpu, kind: queueSDMA, percent: wholeEngine, priority: normalPriority,
	}
	if e.id != anyEngine {
		args.kind, args.engine = queueByEngine, e.id
	} else if e.xgmi {
		args.kind = queueXGMI
	}
	if err := ioctl(k, "CREATE_QUEUE", createQueue, &args); err != nil {
		return nil, err
	}
	q.undo = append(q.undo, func() error { return ioctl(k, "DESTROY_QUEUE", destroyQueue, &destroyQueueArgs{id: args.id}) })
	// The doorbell may have been an earlier queue's.
	doorbell := &doorbells[args.doorbellOffset%doorbellPageBytes/8]
	*doorbell = 0
	q.Doorbell = uint64(uintptr(unsafe.Pointer(doorbell)))
	return q, nil
}
