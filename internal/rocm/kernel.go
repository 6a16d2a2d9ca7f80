package rocm

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/moeshmem/moeshmem/internal/shm"
)

const (
	agentHDPFlush      = 0xA00E
	symbolKernelObject = 22
	profileFull        = 1
	priorityHigh       = 2
	signalForGPUsOnly  = 1 // it raises no interrupt

	// A dispatch follows the one before it, and acquires and releases at system scope. Its grid has one dimension.
	dispatchHeader = 2 | 1<<8 | 2<<9 | 2<<11 | 1<<16
)

// dispatchPacket is hsa_kernel_dispatch_packet_t.
type dispatchPacket struct {
	header                       atomic.Uint32
	workgroup                    [4]uint16
	grid                         [3]uint32
	scratchBytes, sharedBytes    uint32
	kernel, arguments, _, signal uint64
}

// Pinned is host memory that the GPU can read.
type Pinned struct {
	Host   []byte
	Device uint64
}

// Kernel is a kernel with a hardware queue of its own. HIP's streams share their queues, so one could put a launch behind
// the very kernel that waits for it. And a wait for a stream would spoil a graph that another thread is capturing.
type Kernel struct {
	hsa       hsa
	image     []byte // ROCr keeps its address
	queue     *hsaQueue
	signal    uintptr
	object    uint64
	threads   int
	arguments Pinned
	// flushHDP is the register that completes writes from PCIe to the GPU's memory. Virtual GPUs have none.
	flushHDP *atomic.Uint32
	mu       sync.Mutex
}

var kernelTimeout = time.Minute // tests shorten it

// LoadKernel loads a kernel for as long as the process lasts, to run as one workgroup. The kernel may use no scratch
// memory, shared memory or hidden arguments.
func (g *GPU) LoadKernel(image []byte, name string, threads int, arguments Pinned) (_ *Kernel, err error) {
	const oneProducer, unknownSegment = 1, 0xFFFFFFFF
	h, k := g.hsa, &Kernel{hsa: g.hsa, image: image, threads: threads, arguments: arguments}
	if k.object, err = h.loadKernel(g.agent, image, name); err != nil {
		return nil, err
	}
	packets, err := h.agentNumber(g.agent, agentLeastPackets)
	if err != nil {
		return nil, err
	}
	if err := h.call("hsa_queue_create", g.agent, uintptr(packets), oneProducer, 0, 0,
		unknownSegment, unknownSegment, uintptr(unsafe.Pointer(&k.queue))); err != nil {
		return nil, err
	}
	var registers [2]*atomic.Uint32
	if err := cmp.Or(
		h.call("hsa_amd_signal_create", 0, 0, 0, signalForGPUsOnly, uintptr(unsafe.Pointer(&k.signal))),
		h.call("hsa_agent_get_info", g.agent, agentHDPFlush, uintptr(unsafe.Pointer(&registers))),
	); err != nil {
		return nil, errors.Join(err, h.destroy(k.queue))
	}
	_ = h.call("hsa_amd_queue_set_priority", uintptr(unsafe.Pointer(k.queue)), priorityHigh) // it only saves time
	k.flushHDP = registers[0]
	return k, nil
}

// loadKernel returns the address of a kernel's descriptor.
func (h hsa) loadKernel(agent uintptr, image []byte, name string) (object uint64, err error) {
	var reader, executable, symbol uintptr
	descriptor := []byte(name + ".kd\x00")
	err = cmp.Or(
		h.call("hsa_code_object_reader_create_from_memory", uintptr(unsafe.Pointer(&image[0])), uintptr(len(image)), uintptr(unsafe.Pointer(&reader))),
		h.call("hsa_executable_create_alt", profileFull, 0, 0, uintptr(unsafe.Pointer(&executable))))
	if err == nil {
		err = cmp.Or(h.call("hsa_executable_load_agent_code_object", executable, agent, reader, 0, 0), h.call("hsa_executable_freeze", executable, 0))
	}
	if err == nil {
		err = h.call("hsa_executable_get_symbol_by_name", executable,
			uintptr(unsafe.Pointer(&descriptor[0])), uintptr(unsafe.Pointer(&agent)), uintptr(unsafe.Pointer(&symbol)))
	}
	if err == nil {
		err = h.call("hsa_executable_symbol_get_info", symbol, symbolKernelObject, uintptr(unsafe.Pointer(&object)))
	}
	return object, err
}

// value makes a call that cannot fail, and whose arguments point at nothing of Go's.
func (h hsa) value(symbol string, args ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(h[symbol], args...)
	return result
}

// Run launches the kernel and waits for it. The kernel sees all that a network card has written before the call.
func (k *Kernel) Run(arguments []byte) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	// A launch that timed out may still need its arguments.
	if err := k.await(); err != nil {
		return err
	}
	if k.flushHDP != nil {
		// The read cannot pass the write, nor the write a card's earlier ones. Go's atomic store would lock the bus.
		*(*uint32)(unsafe.Pointer(k.flushHDP)) = 1
		k.flushHDP.Load()
	}
	copy(k.arguments.Host, arguments)
	k.hsa.value("hsa_signal_store_screlease", k.signal, 1)
	index := k.hsa.value("hsa_queue_add_write_index_relaxed", uintptr(unsafe.Pointer(k.queue)), 1)
	packet := &unsafe.Slice(*(**dispatchPacket)(unsafe.Pointer(&k.queue.ring)), k.queue.size)[index%uintptr(k.queue.size)]
	packet.workgroup, packet.grid = [4]uint16{uint16(k.threads), 1, 1}, [3]uint32{uint32(k.threads), 1, 1}
	packet.scratchBytes, packet.sharedBytes = 0, 0
	packet.kernel, packet.arguments, packet.signal = k.object, k.arguments.Device, uint64(k.signal)
	packet.header.Store(dispatchHeader) // pairs with the packet processor's load
	k.hsa.value("hsa_signal_store_screlease", uintptr(unsafe.Pointer(k.queue.signal)), index)
	return k.await()
}

// await waits for the last launch. It counts its naps, so that a process that was stopped does not time out as it wakes.
func (k *Kernel) await() error {
	const nap = time.Millisecond
	var napped time.Duration
	for start := time.Now(); k.hsa.value("hsa_signal_load_scacquire", k.signal) != 0; shm.YieldCore() {
		if napped > kernelTimeout {
			return fmt.Errorf("the GPU has not run the network proxy's kernel in %v: "+
				"a kernel that waits for another machine must leave room for one more workgroup", kernelTimeout)
		}
		if time.Since(start) > nap {
			time.Sleep(nap)
			napped += nap
		}
	}
	return nil
}
