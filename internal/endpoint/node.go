package endpoint

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/bootstrap"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// Node is one process's part of a job: all the PEs, or one of them.
type Node struct {
	Endpoints []Endpoint
	// Why says which back end was taken, and for what reason.
	Why string
	// UsesPackets says whether any link does. If one PE has such a link, all have.
	UsesPackets bool
	// WhyNoQueues is set if links that were to use packets use stores.
	WhyNoQueues string

	// starting ends if Open is cancelled, and never once it has returned.
	starting context.Context
	process  *Process // nil if all PEs are here

	machines []Machine
	// hostPEs counts those that compete for this host's cores.
	hostPEs int
	remote  *remotePEs // nil unless some are in processes on other machines

	// heapLock shows whether other processes map this one's heap. It is nil unless that is on a GPU and exported.
	heapLock *os.File

	control *control
	cause   atomic.Pointer[error]
	// meetings shows Go's race detector the order that a collective makes: it
	// does not follow atomics in shared memory.
	meetings atomic.Uint64

	mu       sync.Mutex
	deferred []func() error
	undo     []func() error // run last to first by Close
}

// Process is a process's place in a job of several.
type Process struct {
	bootstrap.Identity
	Group *bootstrap.Group
}

// introduction is what every process learns of every PE.
type introduction struct {
	Settings string
	GPU      string
	DriverID uint32 // of an AMD GPU
	Handle   hip.Handle
}

type member struct {
	introduction
	unreachable bool // in another process, on another machine

	device *hip.Device // nil on the CPU, and for another process's PE
	file   *os.File    // of a heap in host memory
	heap   Span
	exit   *os.File // of a PE in another process: see exitFile
}

// Open starts every PE in this process or, given a process, just its own.
func Open(ctx context.Context, s Settings, process *Process) (_ *Node, err error) {
	starting, interrupt := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, interrupt)()
	n := &Node{starting: starting, process: process}
	defer func() {
		if cause := context.Cause(ctx); err != nil && cause != nil && !errors.Is(err, cause) {
			err = fmt.Errorf("%w: %w (%w)", ErrAborted, cause, err)
		}
		if err != nil {
			err = errors.Join(err, n.Close())
		}
	}()
	if err := freeKeptHeaps(); err != nil {
		s.Log.Warn("the heap of an earlier job could not be freed", "error", err)
	}
	localRank, err := n.findMachines(ctx, s)
	if err != nil {
		return nil, err
	}
	first, count := 0, s.PEs
	if process != nil {
		first, count = process.Rank, 1
		hip.KeepDefaultQueues(s.Backend != "cpu")
	}
	devices, err := n.chooseDevices(&s, localRank, count)
	if err != nil {
		return nil, err
	}
	members := make([]member, s.PEs)
	for i, device := range devices {
		if members[first+i], err = n.makeHeap(s, device, process != nil); err != nil {
			return nil, fmt.Errorf("shmem: making a heap of %d bytes: %w; lower Config.HeapBytes (MOESHMEM_HEAP_SIZE)", s.HeapBytes, err)
		}
	}
	controlFile, err := n.createFile("control", int64(unsafe.Sizeof(control{})))
	if err == nil && process != nil {
		controlFile, err = n.introduce(ctx, process, members, controlFile)
	}
	if err != nil {
		return nil, err
	}
	controlMemory, err := n.mapFile(controlFile, devices[0])
	if err != nil {
		return nil, err
	}
	n.control = shm.At[control](controlMemory.Host)
	n.onClose(func() error {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.control = nil
		return nil
	})
	if process != nil && len(n.machines) > 1 {
		if err := n.connectRemote(ctx, s); err != nil {
			return nil, err
		}
	}
	if err := n.start(s, members, first, devices, controlMemory); err != nil {
		return nil, err
	}
	if len(n.machines) > 1 {
		if err := n.connectEngines(ctx); err != nil {
			return nil, err
		}
	}
	if err := n.settleQueues(ctx, process); err != nil {
		return nil, err
	}
	if err := n.calibrate(ctx, s); err != nil {
		return nil, err
	}
	return n, nil
}

func (n *Node) makeHeap(s Settings, device *hip.Device, shared bool) (m member, err error) {
	m.Settings = fmt.Sprintf("{back end %s, heap of %d bytes, in host memory %t, SDMA %s from %d bytes}",
		s.Backend, s.HeapBytes, s.HostHeap, s.SDMA, s.Threshold)
	bytes := abi.HeapReserve + s.HeapBytes
	if device != nil {
		m.device, m.GPU = device, device.UUID
		if device.Vendor == hip.AMD && s.SDMA != "off" {
			// A failure comes again, and is reported, when queues are made.
			if gpu, err := Hardware(device); err == nil {
				m.DriverID = gpu.ID
			}
		}
	}
	if device == nil && !shared {
		// Linux gives huge pages to private memory more readily.
		memory, err := shm.Private(bytes)
		if err == nil {
			n.onClose(func() error { return shm.Unmap(memory) })
		}
		m.heap = Span{Host: memory, Len: bytes}
		return m, err
	}
	if s.HostHeap {
		m.file, err = n.createFile("heap", bytes)
		return m, err
	}
	p, err := device.MallocCoherent(exportable(bytes))
	if err != nil {
		return m, err
	}
	n.onClose(func() error { return n.freeHeap(device, p) })
	m.heap = Span{Device: uint64(p), Len: bytes}
	return m, nil
}

// introduce tells the other processes of this one's PE, swaps heaps with those on
// its machine, and returns the control file of the first of them.
func (n *Node) introduce(ctx context.Context, process *Process, members []member, controlFile *os.File) (_ *os.File, err error) {
	mine := &members[process.Rank]
	exit, err := n.exitFile()
	if err != nil {
		return nil, err
	}
	files := []*os.File{controlFile, exit}
	if mine.file != nil {
		files = append(files, mine.file)
	} else if mine.Handle, err = mine.device.Export(hip.Ptr(mine.heap.Device)); err != nil {
		return nil, err
	}
	all, err := bootstrap.GatherJSON(ctx, process.Group, mine.introduction)
	if err != nil {
		return nil, err
	}
	home := machineOf(n.machines, process.Rank)
	for pe := range all {
		if all[pe].Settings != all[0].Settings {
			return nil, &MismatchError{[2]int{0, pe}, [2]string{"Init" + all[0].Settings, "Init" + all[pe].Settings}}
		}
		if members[pe].introduction = all[pe]; !home.Has(pe) {
			members[pe].Handle, members[pe].unreachable = hip.Handle{}, true
		}
	}
	neighbours, err := process.Group.Neighbours(ctx, home.First, home.Count)
	if err != nil {
		return nil, err
	}
	if neighbours != process.Group {
		defer func() { _ = neighbours.Close() }()
	}
	messages, err := neighbours.AllGather(ctx, bootstrap.Message{Files: files})
	if err != nil {
		return nil, err
	}
	for _, message := range messages {
		for _, file := range message.Files {
			n.onClose(file.Close)
		}
	}
	for i, message := range messages {
		if len(message.Files) != len(files) {
			return nil, fmt.Errorf("shmem: PE %d sent %d files, not %d: run one version everywhere", home.First+i, len(message.Files), len(files))
		}
		if members[home.First+i].exit = message.Files[1]; mine.file != nil {
			members[home.First+i].file = message.Files[2]
		}
	}
	if controlFile = messages[0].Files[0]; mine.file == nil {
		err = n.lockHeaps(controlFile)
	}
	return controlFile, err
}

// allGather takes up to 64 KiB from each PE of this process, and returns every PE's. It works until Open returns.
func (n *Node) allGather(ctx context.Context, mine [][]byte) ([][]byte, error) {
	if n.process == nil {
		return mine, nil
	}
	messages, err := n.process.Group.AllGather(ctx, bootstrap.Message{Data: mine[0]})
	all := make([][]byte, len(messages))
	for pe, message := range messages {
		all[pe] = message.Data
	}
	return all, err
}

// start maps the heaps of the machine and makes this process's endpoints.
func (n *Node) start(s Settings, members []member, first int, devices []*hip.Device, controlMemory Span) error {
	gpus := make([]string, len(members))
	for pe, m := range members {
		gpus[pe] = m.GPU
	}
	n.UsesPackets = len(n.machines) > 1
	queue := ProxyQueue
	if devices[0] != nil && devices[0].Vendor == hip.AMD {
		queue = HardwareQueue
	}
	pes := make([]*PE, len(devices))
	for i := range pes {
		home := machineOf(n.machines, first+i)
		links, err := chooseLinks(s, first+i, home, gpus, queue, reachesByUUID)
		if err != nil {
			return err
		}
		pes[i] = &PE{Settings: s, Me: first + i, Node: n, Links: links, Machines: n.machines, Home: home}
		pes[i].Blocks = newBlocks(pes[i])
		pes[i].linksChanged()
		n.UsesPackets = n.UsesPackets || pes[i].hasCopyEngine()
	}
	n.startMonitor(pes, members)
	for pe := range members {
		if err := n.mapHeap(s, &members[pe], devices[0]); err != nil {
			return fmt.Errorf("shmem: mapping the heap of PE %d: %w", pe, err)
		}
	}
	for _, pe := range pes {
		pe.Heaps = make([]Span, len(members))
		for peer, m := range members {
			if pe.Heaps[peer].Len = abi.HeapReserve + s.HeapBytes; pe.Near(peer) {
				pe.Heaps[peer] = m.heap
			}
		}
	}
	if s.Backend == "gpu" {
		return n.startGPUs(pes, members, controlMemory)
	}
	for _, pe := range pes {
		c, err := newCPU(pe)
		if err != nil {
			return err
		}
		n.Endpoints = append(n.Endpoints, c)
	}
	return nil
}

func (n *Node) mapHeap(s Settings, m *member, device *hip.Device) (err error) {
	switch {
	case m.unreachable:
	case m.file != nil:
		m.heap, err = n.mapFile(m.file, device)
	case m.heap.Len == 0:
		var p hip.Ptr
		if p, err = device.Import(m.Handle); err == nil {
			n.onClose(func() error { return device.CloseImport(p) })
			m.heap = Span{Device: uint64(p), Len: abi.HeapReserve + s.HeapBytes}
		}
	}
	return err
}

func (n *Node) createFile(name string, bytes int64) (*os.File, error) {
	file, err := shm.Create(name, bytes)
	if err == nil {
		n.onClose(file.Close)
	}
	return file, err
}

// mapFile maps shared memory until Close, and pins it if there is a device.
func (n *Node) mapFile(file *os.File, device *hip.Device) (Span, error) {
	memory, err := shm.Map(file)
	if err != nil {
		return Span{}, err
	}
	n.onClose(func() error { return shm.Unmap(memory) })
	span := Span{Host: memory, Len: int64(len(memory))}
	if device == nil {
		return span, nil
	}
	p, err := device.Register(memory)
	if err != nil {
		return Span{}, err
	}
	n.onClose(func() error { return device.Unregister(memory) })
	span.Device = uint64(p)
	return span, nil
}

func (n *Node) onClose(undo func() error) { n.undo = append(n.undo, undo) }

// whenSafe runs a driver call that waits for every kernel of this process. With
// several PEs here, one's kernel may be waiting for the caller, so the call is
// put off until the next collective.
func (n *Node) whenSafe(call func() error) error {
	if n.process != nil || len(n.Endpoints) == 1 {
		return call()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.deferred = append(n.deferred, call)
	return nil
}

func (n *Node) hasDeferred() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.deferred) > 0
}

func (n *Node) runDeferred() (err error) {
	n.mu.Lock()
	calls := n.deferred
	n.deferred = nil
	n.mu.Unlock()
	for _, call := range calls {
		err = errors.Join(err, call())
	}
	return err
}

// Close frees everything. No PE, here or elsewhere, may still be at work.
func (n *Node) Close() error {
	err := n.runDeferred()
	for _, undo := range slices.Backward(n.undo) {
		err = errors.Join(err, undo(), n.runDeferred())
	}
	n.undo = nil
	return err
}
