package endpoint

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// Process is one process's part of a job: all the PEs, or one of them. It owns what they share.
type Process struct {
	control.Plane
	Endpoints []Endpoint
	// Backend is cpu or gpu, and Why is a phrase that gives the reason.
	Backend, Why string
	// UsesPackets says whether any link does. If one PE has such a link, all have.
	UsesPackets bool
	// WhyNoQueues is set if links that were to use packets use stores.
	WhyNoQueues string

	severalPEs bool
	undoMu     sync.Mutex
	undo       []func() error // run last to first by Close
}

// PeerID is what every process learns of every PE at start-up.
type PeerID struct {
	GPU         string     // its UUID, or empty on the CPU
	Vendor      hip.Vendor // empty on the CPU, and for an empty place
	DriverID    uint32     // of an AMD GPU
	SharedBytes int        // as in hip.Device
	Handle      hip.Handle // of a heap that is on the GPU of another process
}

// Peer is any PE of the job, as this process sees it at start-up.
type Peer struct {
	PeerID
	Device *hip.Device // nil on the CPU, and for another process's PE
	File   *os.File    // of a heap in shared host memory, or on a GPU in an elastic or multinode job
	Heap   Span        // empty unless this process maps it
}

// Start makes an endpoint of each of pes, whose links are chosen. block is the control block.
// If starting ends, so does any wait for a proxy process.
func (p *Process) Start(starting context.Context, pes []*PE, peers []Peer, block Span) error {
	p.severalPEs, p.UsesPackets = len(pes) > 1, p.Multinode()
	for _, pe := range pes {
		pe.addresses = make([][]byte, len(peers))
		pe.Data, pe.Blocks, pe.Heaps = pe, newBlocks(pe), make([]Span, len(peers))
		for i, peer := range peers {
			if pe.Heaps[i].Len = abi.HeapReserve + pe.HeapBytes; pe.Near(i) {
				pe.Heaps[i] = peer.Heap
			}
		}
		p.UsesPackets = p.UsesPackets || pe.hasCopyEngine()
	}
	if p.Backend == "gpu" {
		return p.startGPUs(starting, pes, peers, block)
	}
	for _, pe := range pes {
		c, err := newCPU(pe)
		if err != nil {
			return err
		}
		p.Endpoints = append(p.Endpoints, c)
	}
	return nil
}

// CreateFile makes a file of shared memory, which is open until Close.
func (p *Process) CreateFile(name string, bytes int64) (*os.File, error) {
	file, err := shm.Create(name, bytes)
	if err == nil {
		p.OnClose(file.Close)
	}
	return file, err
}

// MapPrivate maps zeroed memory until Close.
func (p *Process) MapPrivate(bytes int64) ([]byte, error) {
	memory, err := shm.Private(bytes)
	if err == nil {
		p.OnClose(func() error { return shm.Unmap(memory) })
	}
	return memory, err
}

// MapFile maps shared memory until Close, and pins it if there is a device.
func (p *Process) MapFile(file *os.File, device *hip.Device) (Span, error) {
	memory, err := shm.Map(file)
	if err != nil {
		return Span{}, err
	}
	p.OnClose(func() error { return shm.Unmap(memory) })
	span := Span{Host: memory, Len: int64(len(memory))}
	if device == nil {
		return span, nil
	}
	base, err := device.Register(memory)
	if err != nil {
		return Span{}, err
	}
	p.OnClose(func() error { return device.Unregister(memory) })
	span.Device = uint64(base)
	return span, nil
}

// SharesFilesWithCards says whether a GPU's memory must reach the proxy process as the file of a hip.Range. A network
// card cannot use memory that the proxy has imported by a handle.
func (p *Process) SharesFilesWithCards(device *hip.Device) bool {
	if device == nil || device.Vendor != hip.NVIDIA || !p.Multinode() {
		return false
	}
	_, err := device.Granularity()
	return err == nil
}

// MapDeviceFile maps the memory of a hip.Range until Close, for device and its peers.
func (p *Process) MapDeviceFile(file *os.File, bytes int64, device *hip.Device, peers ...*hip.Device) (Span, error) {
	memory, err := device.Reserve(bytes, peers...)
	if err != nil {
		return Span{}, err
	}
	p.OnClose(memory.Free)
	return Span{Device: uint64(memory.At), Len: bytes}, memory.Import(file)
}

// mapNewFile makes shared memory and maps it as MapFile does. share may pass the file to a proxy, before it is closed.
func (p *Process) mapNewFile(name string, bytes int64, device *hip.Device, share func(Span, *os.File) error) error {
	file, err := shm.Create(name, bytes)
	if err != nil {
		return err
	}
	memory, err := p.MapFile(file, device)
	if err == nil {
		err = share(memory, file)
	}
	return errors.Join(err, file.Close())
}

// OnClose has Close undo something.
func (p *Process) OnClose(undo func() error) {
	p.undoMu.Lock()
	defer p.undoMu.Unlock()
	p.undo = append(p.undo, undo)
}

// whenSafe makes a driver call that waits for every kernel of this process. With several PEs here, one's kernel
// may be waiting for the caller, so the call is deferred until all of them are in a collective call.
func (p *Process) whenSafe(call func() error) error {
	if !p.severalPEs {
		return call()
	}
	p.Defer(call)
	return nil
}

// Close frees everything. No PE, here or elsewhere, may still be at work.
func (p *Process) Close() error {
	err := p.RunDeferred()
	for _, undo := range slices.Backward(p.undo) {
		err = errors.Join(err, undo(), p.RunDeferred())
	}
	p.undo = nil
	return err
}
