package backend

import (
	"fmt"
	"sync"
	"unsafe"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// GPU is a PE whose operations are kernels on a stream. The kernels choose the path.
type GPU struct {
	*PE
	*Program
	// Context is the first argument of every kernel that uses the put API.
	Context abi.Context
	// Rings holds the ring to each PE, if any link uses packets.
	Rings Span

	mu        sync.Mutex
	stream    hip.Stream
	transfer  hip.Call[abi.HostArgs]
	word      hip.Call[abi.HostArgs]
	reports   *Reports
	private   map[uint64]bool // by address: whether the engine reaches it
	regions   []abi.Region    // kernels may be reading these, so none ever moves
	pinned    map[*Reports]bool
	ownStream hip.Stream
}

// Stream returns the stream of the PE's host calls.
func (g *GPU) Stream() hip.Stream {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.stream
}

// CheckStream refuses a stream on which PEs would wait for each other's turn.
func (g *GPU) CheckStream(s hip.Stream) error {
	const lastDefaultStream = 2
	if s <= lastDefaultStream && g.Locals > 1 {
		return fmt.Errorf("shmem: stream %d is a default stream, which %d PEs of this process would share: pass PE.Stream() or a stream of this PE's own", s, g.Locals)
	}
	return nil
}

// SetStream finishes the calls so far, and puts later ones on s.
func (g *GPU) SetStream(s hip.Stream) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	err := g.sync()
	g.stream = s
	return err
}

func (g *GPU) own(offset int64) uint64 { return g.Heaps[g.Me].Device + uint64(offset) }

func (g *GPU) startTransfer(op uint32, dst, src uint64, bytes int64, pe int) error {
	const bytesPerWorkgroup, mostWorkgroups = 256 << 10, 16
	g.mu.Lock()
	defer g.mu.Unlock()
	args := g.transfer.Args
	args.Op, args.Dst, args.Src, args.Bytes, args.PE = op, dst, src, uint64(bytes), uint32(pe)
	return g.transfer.Launch(g.stream, int(max(1, min(bytes/bytesPerWorkgroup, mostWorkgroups))))
}

// Put implements Endpoint.
func (g *GPU) Put(offset int64, src Span, pe int) error {
	return g.startTransfer(abi.HostPut, g.own(offset), src.Device, src.Len, pe)
}

// Get implements Endpoint.
func (g *GPU) Get(dst Span, offset int64, pe int) error {
	return g.startTransfer(abi.HostGet, dst.Device, g.own(offset), dst.Len, pe)
}

// onWord runs an operation on one word. All but a signal are waited for.
func (g *GPU) onWord(op, mode uint32, offset int64, value uint64, pe int) (uint64, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	args := g.word.Args
	args.Op, args.Mode, args.Word, args.Value, args.PE = op, mode, g.own(offset), value, uint32(pe)
	if err := g.word.Launch(g.stream, 1); err != nil || op == abi.HostSignal {
		return 0, err
	}
	err := g.sync()
	return g.reports.page.result, err
}

// sync waits for the stream, and returns what its kernels reported.
func (g *GPU) sync() error {
	if err := g.Device.Sync(g.stream); err != nil {
		return err
	}
	status, found := g.reports.Take()
	switch {
	case !found:
		return nil
	case status.Fault == abi.FaultQueue:
		return g.Stalled(int(status.PE), AwaitedQueue)
	case status.PE >= 0:
		return g.Stalled(int(status.PE), "PE %d to join a kernel's barrier")
	}
	return g.stalledOnWord(uint64(status.Value))
}

// Signal implements Endpoint.
func (g *GPU) Signal(s Signal, pe int) error {
	_, err := g.onWord(abi.HostSignal, s.Op, s.Offset, s.Value, pe)
	return err
}

// FetchAdd implements Endpoint.
func (g *GPU) FetchAdd(offset int64, value uint64, pe int) (uint64, error) {
	return g.onWord(abi.HostFetchAdd, 0, offset, value, pe)
}

// WaitUntil implements Endpoint.
func (g *GPU) WaitUntil(offset int64, comparison uint32, value uint64) (uint64, error) {
	return g.onWord(abi.HostWait, comparison, offset, value, g.Me)
}

// Quiet implements Endpoint.
func (g *GPU) Quiet() error {
	_, err := g.onWord(abi.HostQuiet, 0, 0, 0, g.Me)
	return err
}

// Traffic implements Endpoint.
func (g *GPU) Traffic() ([]abi.Traffic, error) {
	all := make([]abi.Traffic, g.PEs)
	err := g.Device.Download(g.Stream(), shm.Bytes(all), g.local(unsafe.Offsetof(abi.Local{}.Traffic)))
	return all, err
}

func (g *GPU) local(offset uintptr) hip.Ptr { return hip.Ptr(g.Context.Local + uint64(offset)) }
