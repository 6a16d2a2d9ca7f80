package rocm

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/internal/dl"
)

// The symbols that every ROCr from ROCm 6 on has, and those of its later SDMA queues.
var (
	requiredSymbols = []string{
		"hsa_status_string", "hsa_agent_get_info", "hsa_amd_pointer_info", "hsa_queue_create", "hsa_queue_destroy",
		"hsa_code_object_reader_create_from_memory", "hsa_executable_create_alt", "hsa_executable_load_agent_code_object",
		"hsa_executable_freeze", "hsa_executable_get_symbol_by_name", "hsa_executable_symbol_get_info",
		"hsa_amd_queue_set_priority", "hsa_queue_add_write_index_relaxed",
		"hsa_amd_signal_create", "hsa_signal_store_screlease", "hsa_signal_load_scacquire",
	}
	optionalSymbols = []string{"hsa_amd_queue_create", "hsa_amd_queue_get_info"}
)

const (
	agentDriverUID    = 0xA112
	agentLeastPackets = 13

	queueDoorbell     = 1
	queueReadPointer  = 15
	queueWritePointer = 16

	ringOnHost   = 0
	ringOnDevice = 1 // it needs a large BAR

	engineTypeSDMA = 1
	priorityNormal = 1
	doorbellSignal = -1
)

// hsaPointerInfo is hsa_amd_pointer_info_t, as far as its owner.
type hsaPointerInfo struct {
	size, kind                           uint32
	agentBase, hostBase, bytes, userData uint64
	owner                                uintptr
}

// hsaQueue is hsa_queue_t.
type hsaQueue struct {
	kind, features uint32
	ring           uint64
	signal         *hsaSignal
	size, _        uint32
	id             uint64
}

// hsaSignal is the start of amd_signal_t.
type hsaSignal struct {
	kind     int64
	doorbell unsafe.Pointer
}

// hsaQueueRequest is hsa_amd_queue_create_desc_t.
type hsaQueueRequest struct {
	version, flags      uint16
	engineType          uint8
	_                   [3]byte
	ringBytes, priority uint32
	_, _                uint64
	queue               *hsaQueue
	engine              uint32
	_                   [52]byte
}

// hsa holds ROCr's entry points by name.
type hsa map[string]uintptr

// loadHSA finds the ROCr that HIP has loaded and started.
var loadHSA = sync.OnceValues(func() (hsa, error) {
	library, name := dl.Find([]string{"libhsa-runtime64.so.1", "libhsa-runtime64.so"})
	if library == 0 {
		return nil, errors.New("HIP has not loaded libhsa-runtime64.so")
	}
	h := hsa{}
	for _, symbol := range requiredSymbols {
		var err error
		if h[symbol], err = purego.Dlsym(library, symbol); err != nil {
			return nil, fmt.Errorf("%s lacks %s: install ROCm 6 or later", name, symbol)
		}
	}
	for _, symbol := range optionalSymbols {
		h[symbol], _ = purego.Dlsym(library, symbol)
	}
	return h, nil
})

//go:uintptrescapes
func (h hsa) call(symbol string, args ...uintptr) error {
	if h[symbol] == 0 {
		return fmt.Errorf("this ROCm has no %s", symbol)
	}
	status, _, _ := purego.SyscallN(h[symbol], args...)
	if uint32(status) == 0 {
		return nil
	}
	var text *byte
	if describe := h["hsa_status_string"]; describe != 0 {
		_, _, _ = purego.SyscallN(describe, status, uintptr(unsafe.Pointer(&text)))
	}
	return fmt.Errorf("%s: status %#x %s", symbol, uint32(status), unix.BytePtrToString(text))
}

func (h hsa) agentNumber(agent, attribute uintptr) (value uint32, err error) {
	err = h.call("hsa_agent_get_info", agent, attribute, uintptr(unsafe.Pointer(&value)))
	return value, err
}

func (h hsa) destroy(queue *hsaQueue) error {
	return h.call("hsa_queue_destroy", uintptr(unsafe.Pointer(queue)))
}

// ownerOf returns the agent that holds some device memory.
func (h hsa) ownerOf(address uint64) (uintptr, error) {
	info := hsaPointerInfo{size: uint32(unsafe.Sizeof(hsaPointerInfo{}))}
	err := h.call("hsa_amd_pointer_info", uintptr(address), uintptr(unsafe.Pointer(&info)), 0, 0, 0)
	if err == nil && (info.kind == 0 || info.owner == 0) {
		err = errors.New("ROCr does not know HIP's memory: keep one ROCm on the library path")
	}
	return info.owner, err
}

// newSDMAQueue asks ROCr for a queue. It fails on a ROCr that makes one but does not reveal its cursors' addresses.
func (h hsa) newSDMAQueue(agent uintptr, e copyEngine, ringPlace uint16) (*Queue, error) {
	request := &hsaQueueRequest{version: 1, flags: ringPlace, engineType: engineTypeSDMA, ringBytes: RingBytes, priority: priorityNormal, engine: e.id}
	if err := h.call("hsa_amd_queue_create", agent, uintptr(unsafe.Pointer(request)), 1); err != nil {
		return nil, err
	}
	made := request.queue
	q := &Queue{Ring: made.ring, undo: []func() error{func() error { return h.destroy(made) }}}
	for attribute, address := range map[uintptr]*uint64{
		queueDoorbell: &q.Doorbell, queueReadPointer: &q.ReadPtr, queueWritePointer: &q.WritePtr,
	} {
		err := h.call("hsa_amd_queue_get_info", uintptr(unsafe.Pointer(made)), attribute, uintptr(unsafe.Pointer(address)))
		if err == nil && *address == 0 {
			err = fmt.Errorf("hsa_amd_queue_get_info has no address for attribute %d", attribute)
		}
		if err != nil {
			return nil, errors.Join(err, q.Close())
		}
	}
	return q, nil
}

// findDoorbells finds where ROCr has mapped a GPU's doorbells, from the doorbell of a temporary compute queue. The
// mapping is aligned to its size, is visible to the GPU, and outlives the queue.
func (h hsa) findDoorbells(agent uintptr) (*doorbellPage, error) {
	const multiProducer, unknownSegment = 0, 0xFFFFFFFF
	packets, err := h.agentNumber(agent, agentLeastPackets)
	if err != nil {
		return nil, err
	}
	var queue *hsaQueue
	if err := h.call("hsa_queue_create", agent, uintptr(packets), multiProducer, 0, 0,
		unknownSegment, unknownSegment, uintptr(unsafe.Pointer(&queue))); err != nil {
		return nil, err
	}
	signal := *queue.signal
	if signal.kind != doorbellSignal || signal.doorbell == nil {
		return nil, errors.Join(errors.New("a tool such as a profiler hides ROCr's doorbells: run without it"), h.destroy(queue))
	}
	return (*doorbellPage)(unsafe.Add(signal.doorbell, -int(uintptr(signal.doorbell)%doorbellPageBytes))), h.destroy(queue)
}
