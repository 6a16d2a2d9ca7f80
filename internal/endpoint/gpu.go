package endpoint

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/netproxy"
	"github.com/moeshmem/moeshmem/internal/rocm"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// GPU is a PE whose operations are kernels on a stream. The kernels choose the path.
type GPU struct {
	*PE
	*Program
	gpuQueue // the PE's own calls, which run on its current stream
	// Context is the first argument of every kernel that uses the put API.
	Context abi.Context
	// Rings holds the ring to each near PE, if any link to one uses packets.
	Rings Span
	// thread is the network proxy, if that is in this process.
	thread *netproxy.Polled

	// waiting is held from a launch until its result and report are read, and keeps the stream from changing.
	// It is taken before mu.
	waiting sync.Mutex

	mu       sync.Mutex
	current  hip.Stream
	transfer hip.Call[abi.HostArgs]
	word     hip.Call[abi.HostArgs]
	reports  *Reports
	private  map[uint64]bool        // by address: whether the proxy reaches it
	regions  []abi.Region           // kernels may be reading these, so none ever moves
	ranges   map[uint64]*hip.Range  // by address: the private memory that a network card may use
	owned    map[*func() error]bool // see own
	queues   []*rocm.Queue          // by PE; nil unless the PE has hardware queues
}

func newGPU(pe *PE, program *Program) *GPU {
	g := &GPU{
		PE: pe, Program: program, private: map[uint64]bool{}, ranges: map[uint64]*hip.Range{}, owned: map[*func() error]bool{},
		transfer: hip.NewCall[abi.HostArgs](program.Kernels["transfer"]), word: hip.NewCall[abi.HostArgs](program.Kernels["word"]),
	}
	g.gpuQueue = gpuQueue{gpu: g, waits: true}
	return g
}

// setFaultSink has the kernels behind the host's calls leave their faults and results in g.reports.
func (g *GPU) setFaultSink() {
	g.Context.FaultSink = g.reports.FaultSink
	g.word.Args.Result = g.Context.FaultSink.Status + uint64(unsafe.Offsetof(reportPage{}.result))
	g.setContext(g.Context)
}

// Stream returns the stream of the PE's host calls.
func (g *GPU) Stream() hip.Stream {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.current
}

// CheckStream refuses a stream that PEs would share, since one's kernel would block the kernel that it waits for.
func (g *GPU) CheckStream(s hip.Stream) error {
	const lastDefaultStream = 2
	if s <= lastDefaultStream && g.Locals > 1 {
		return fmt.Errorf("shmem: stream %d is a default stream, which %d PEs of this process would share: "+
			"pass PE.Stream() or a stream of this PE's own", s, g.Locals)
	}
	return nil
}

// SetStream finishes the calls so far, and puts later ones on s.
func (g *GPU) SetStream(s hip.Stream) error {
	g.waiting.Lock()
	defer g.waiting.Unlock()
	g.mu.Lock()
	defer g.mu.Unlock()
	err := g.sync(g.current)
	g.current = s
	return err
}

// sync waits for a stream, and returns what the PE's kernels have reported.
func (g *GPU) sync(s hip.Stream) error {
	if err := g.Device.Sync(s); err != nil {
		return err
	}
	if status, found := g.reports.Take(); found {
		return g.explain(status)
	}
	return nil
}

// explain turns the fault of a one-sided call into an error.
func (g *GPU) explain(status abi.Status) error {
	switch {
	case status.Fault == abi.FaultQueue:
		if err := g.CheckReadable(int(status.PE)); err != nil {
			return err
		}
		return g.StalledOnQueue(int(status.PE))
	case status.Fault == abi.FaultWordsTimeout:
		return g.Stalled(-1, awaitedWords)
	case status.Fault == abi.FaultNoSuchPE:
		return fmt.Errorf("shmem: a kernel made a call, but there is no PE %d: use 0 to %d", status.Value, g.PEs-1)
	case status.Fault == abi.FaultNotSymmetric:
		return fmt.Errorf("shmem: a kernel's call named %d bytes at %#x, which are not in the heap of PE %d: take them from this PE's Malloc",
			status.Other, status.Value, g.Me)
	case status.Fault == abi.FaultNotNear:
		return fmt.Errorf("shmem: a kernel called ptr, but PE %d is on another machine: ask is_near first, or use a put or a get", status.PE)
	case status.PE >= 0:
		return g.Stalled(int(status.PE), awaitedBarrier)
	}
	return g.stalledOnWord(uint64(status.Value))
}

// Quiet implements Endpoint.
func (g *GPU) Quiet() error { return g.Complete(Everyone()) }

// On implements Endpoint.
func (g *GPU) On(s hip.Stream) (Queue, error) { return gpuQueue{gpu: g, stream: s}, g.CheckStream(s) }

// Watch implements Endpoint. The host polls, so any number of words and any test will do.
func (g *GPU) Watch(w Words, ready func(values []uint64) bool) (err error) {
	values, copied := make([]uint64, w.Count), shm.Bytes(make([]uint64, w.Count))
	words := g.Heaps[g.Me].Slice(w.Offset, int64(w.Count)*w.Bytes)
	if !g.Await(func() bool {
		if words.Host != nil {
			err = g.Device.Sync(g.Stream())
			w.load(values, words.Host)
		} else {
			err = g.Copy(Span{Host: copied[:words.Len], Len: words.Len}, words)
			w.load(values, copied)
		}
		return err != nil || ready(values)
	}) {
		return g.Stalled(-1, awaitedWords)
	}
	return err
}

// NewIssuer implements Endpoint. The issuer is a twin of the PE, with its own stream and record of faults.
func (g *GPU) NewIssuer() (_ Issuer, free func() error, err error) {
	twin := newGPU(g.PE, g.Program)
	claims, err := g.Alloc(4)
	if err != nil {
		return nil, nil, err
	}
	free = sync.OnceValue(func() (err error) {
		if twin.current != 0 {
			err = g.Device.DestroyStream(twin.current)
		}
		if twin.reports != nil {
			err = errors.Join(err, twin.reports.close())
		}
		return errors.Join(err, g.Release(claims))
	})
	if twin.current, err = g.Device.NewStream(); err == nil {
		err = twin.Fill(claims, 0)
	}
	if err == nil {
		twin.reports, err = g.NewReports(claims.Device, g.explain)
	}
	if err != nil {
		return nil, nil, errors.Join(err, free())
	}
	twin.Context = g.Context
	twin.setFaultSink()
	return twin, free, nil
}

// Reaches says whether packets to near PEs can name this local memory. AMD's copy engines share the kernels' addresses.
func (g *GPU) Reaches(s Span) bool { return g.Device.Vendor == hip.AMD || g.ProxyReaches(s) }

func (g *GPU) hasProxy() bool { return g.proxy != nil || g.thread != nil }

// ProxyReaches says whether the proxy has been given this local memory.
func (g *GPU) ProxyReaches(s Span) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.ContainsFunc(g.regions, func(r abi.Region) bool {
		offset := s.Device - r.Base
		return offset < r.Bytes && uint64(s.Len) <= r.Bytes-offset
	})
}

// Traffic implements Endpoint.
func (g *GPU) Traffic() ([]abi.Traffic, error) {
	all := make([]abi.Traffic, g.PEs)
	err := g.Device.Download(g.Stream(), shm.Bytes(all), g.local(unsafe.Offsetof(abi.Local{}.Traffic)))
	return all, err
}

func (g *GPU) local(offset uintptr) hip.Ptr { return hip.Ptr(g.Context.Local + uint64(offset)) }

// MembershipChanged implements Endpoint. It also stops the one-sided calls of excluded PEs' kernels,
// which their own hosts may be in no state to do.
func (g *GPU) MembershipChanged() error {
	g.ShowSkipped()
	if err := g.reopenRings(abi.HostPut); err != nil {
		return err
	}
	for pe := range g.ExcludedPEs() {
		if !g.Near(pe) || g.HostHeap {
			continue
		}
		// Pairs with the load in detail::peer_address, in put.h.
		if err := g.Fill(g.Heaps[pe].Slice(abi.ExcludedWord, 4), 1); err != nil {
			g.Log.Warn("the GPU of a masked PE cannot be reached", "pe", g.Me, "masked", pe, "error", err)
		}
	}
	counts := slices.Repeat([]uint64{g.Membership().FirstCount()}, g.PEs)
	return g.Device.Upload(g.Stream(), g.local(unsafe.Offsetof(abi.Local{}.Barriers)), shm.Bytes(counts))
}

// placeExcludedWord returns the address of the word that tells the PE's kernels that it is excluded.
// Its own process sets it, and so do survivors in a Mask. Those reach only the heap, and not if it is in host memory.
func (g *GPU) placeExcludedWord() uint64 {
	if !g.HostHeap {
		return g.Heaps[g.Me].Device + abi.ExcludedWord
	}
	return uint64(g.local(unsafe.Offsetof(abi.Local{}.Excluded)))
}
