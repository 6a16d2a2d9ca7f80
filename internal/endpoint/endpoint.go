// Package endpoint starts PEs and carries out their operations, on the CPU or on
// a GPU. It trusts its arguments: package shmem has checked them.
package endpoint

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync/atomic"
	"time"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/netproxy"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

// Settings are a job's choices, with defaults filled in.
type Settings struct {
	Backend    string // auto, cpu or gpu
	PEs        int
	Split      int // how many machines the PEs act as, at least
	Machine    string
	HeapBytes  int64
	HostHeap   bool
	SDMA       string // auto, on, always or off
	Threshold  int64
	Timeout    time.Duration
	FailStream bool
	Log        *slog.Logger
	Devices    []int // dealt to PEs by local rank; empty means all
}

// RingBytes is the size of each ring.
const RingBytes = sdma.RingBytes

// Span is a range of memory.
type Span struct {
	Device uint64 // where kernels find it, or 0
	Host   []byte // where Go finds it, or nil
	Len    int64
}

// Slice returns bytes of s from offset on.
func (s Span) Slice(offset, bytes int64) Span {
	if s.Device != 0 {
		s.Device += uint64(offset)
	}
	if s.Host != nil {
		s.Host = s.Host[offset : offset+bytes : offset+bytes]
	}
	s.Len = bytes
	return s
}

// Signal is an update of the word at an offset in a heap.
type Signal struct {
	Offset int64
	Value  uint64
	Op     uint32
}

// slot returns the signal's packets, for a heap that the engine sees at base.
func (s Signal) slot(base uint64) sdma.Slot {
	if s.Op == abi.SignalAdd {
		return sdma.Slot{{Op: sdma.Add, Dst: base + uint64(s.Offset), Value: s.Value}}
	}
	return sdma.Set(base+uint64(s.Offset), s.Value)
}

// Atomic is an operation on the word at an offset in a heap. Words of 1 and 2 bytes are only set and read.
type Atomic struct {
	Offset, Bytes   int64
	Op              uint32
	Value, Expected uint64
	// Fetch waits for what the word held.
	Fetch bool
}

// Words are Count words of Bytes each, from an offset in the PE's own heap.
type Words struct {
	Offset, Bytes int64
	Count         int
}

// Issuer starts one-sided operations. Offsets are into a heap's Span.
type Issuer interface {
	// Put and Get finish by the next Complete.
	Put(offset int64, src Span, pe int) error
	Get(dst Span, offset int64, pe int) error
	// Signal arrives after the earlier puts to pe.
	Signal(s Signal, pe int) error
	Atomic(a Atomic, pe int) (uint64, error)
	// Complete finishes the issuer's stores, and the packets to peers.
	Complete(peers abi.PESet) error
	// Finish completes a transfer that may be in the ring to its PE, and is given the error of its start.
	// A get fails if a mask has cut it off. Even after a failure no packet to a remote PE uses the local memory.
	Finish(t Transfer, started error) error
}

// Transfer is a put or a get whose local memory is the caller's again once its call returns.
type Transfer struct {
	Op    uint32 // abi.HostPut or abi.HostGet
	Local Span
	PE    int
}

// Only returns the set of one PE.
func Only(pe int) (set abi.PESet) {
	set.Add(pe)
	return set
}

// Everyone returns the set of all PEs.
func Everyone() (set abi.PESet) {
	for i := range set.Words {
		set.Words[i] = math.MaxUint64
	}
	return set
}

// Queue is an Issuer whose calls, on a GPU, only queue kernels on one stream.
type Queue interface {
	Issuer
	WaitUntil(offset int64, comparison uint32, value uint64) (uint64, error)
	Barrier(team abi.Team) error
}

// Endpoint is one PE.
type Endpoint interface {
	Info() *PE

	Queue
	Quiet() error
	// Watch reads the words until ready accepts them.
	Watch(w Words, ready func(values []uint64) bool) error
	// On returns the PE's calls in the order of a stream. They return no results.
	On(s hip.Stream) (Queue, error)
	// NewIssuer returns one whose calls wait for no other's, and the function that frees it.
	NewIssuer() (Issuer, func() error, error)
	Traffic() ([]abi.Traffic, error)
	// Regrouped follows a Mask, and brings the device in line with the new membership.
	Regrouped() error
	Observer

	// Alloc returns private memory, which the engine reaches if it has room for one more region.
	Alloc(bytes int64) (Span, error)
	Release(s Span) error
	Copy(dst, src Span) error
	Fill(dst Span, value byte) error
}

// PE is what every kind of endpoint knows.
type PE struct {
	Settings
	Me    int
	Node  *Node
	Heaps []Span // every PE's, starting with abi.HeapReserve bytes of the runtime's
	Links []Link // by PE
	// Machines are in the order of their PEs, and Home is this PE's.
	Machines []Machine
	Home     Machine
	Blocks   *Blocks
	// Closed is set once the PE's memory may be gone.
	Closed atomic.Bool

	leastCrossover int64

	network     networkEngine    // nil on one machine
	remoteRings []*netproxy.Ring // by PE; those of near PEs are not used

	engineEnded atomic.Pointer[error]
	calls       atomic.Int32 // between Enter and Leave
	membership  atomic.Pointer[Membership]
	collectives uint64
	regrouping  bool  // a Mask has timed out, and may be called again
	lost        error // why collectives cannot meet until a Mask
}

// Info returns p.
func (p *PE) Info() *PE { return p }

// Holder lets a public type give its endpoint to the project's other packages,
// through Of, without exporting it.
type Holder struct{ held Endpoint }

// Hold wraps an endpoint.
func Hold(e Endpoint) Holder { return Holder{e} }

func (h Holder) endpoint() Endpoint { return h.held }

// Of returns the endpoint of a type that embeds a Holder.
func Of(h interface{ endpoint() Endpoint }) Endpoint { return h.endpoint() }

// ErrAborted marks the errors of waits that ended because the job was aborted.
var ErrAborted = errors.New("shmem: the job was aborted")

// HeapOffset returns how far an address, as the back end sees it, lies from the start of this PE's heap.
func (p *PE) HeapOffset(address uint64) uint64 {
	own := p.Heaps[p.Me]
	return address - cmp.Or(own.Device, shm.Address(own.Host))
}

// TimeoutError is a wait that passed its deadline, or that could only have done so.
type TimeoutError struct {
	PE      int    // who waited
	Peer    int    // for whom, or -1 if that is unknown
	Awaited string // for what
	After   time.Duration
	Died    bool // the process of Peer has ended, so the wait gave up early
}

func (e *TimeoutError) Error() string {
	if e.Died {
		return fmt.Sprintf("shmem: the process of PE %d has ended, and PE %d was waiting for %s: see its output for the cause, "+
			"and mask it or close the job", e.Peer, e.PE, e.Awaited)
	}
	return fmt.Sprintf("shmem: PE %d waited %v for %s: check that every PE is alive and makes the same calls, "+
		"or raise Config.Timeout (MOESHMEM_TIMEOUT)", e.PE, e.After, e.Awaited)
}

// Stalled explains a wait that gave up. awaited is a format for the peer's number.
func (p *PE) Stalled(peer int, awaited string) error {
	err := p.explainStall(peer, awaited)
	if p.FailStream {
		// Its caller does not recover, and the PEs' later calls on other objects could pair wrongly.
		p.Node.AbortUnlessMasked(p.Me, err)
	}
	return err
}

func (p *PE) explainStall(peer int, awaited string) error {
	if err := cmp.Or(p.Node.Aborted(), p.Excluded()); err != nil {
		return err
	}
	// A wait for a word does not know who should write it, and one for a queue waits for no near PE.
	dead, died := p.Dead(func(pe int) bool { return peer < 0 || pe == peer && awaited != AwaitedQueue })
	if peer >= 0 {
		awaited = fmt.Sprintf(awaited, peer)
	}
	if broken := p.LinkError(peer); broken != nil {
		awaited += fmt.Sprintf(" (the link is broken: %v)", broken)
	}
	if ended := p.engineEnded.Load(); ended != nil {
		awaited += fmt.Sprintf(" (%v)", *ended)
	}
	if died {
		p.Log.Warn("a PE's process has ended", "pe", p.Me, "dead", dead, "awaited", awaited)
		return &TimeoutError{PE: p.Me, Peer: dead, Awaited: awaited, After: p.Timeout, Died: true}
	}
	p.Log.Warn("a wait ran out", "pe", p.Me, "awaited", awaited, "after", p.Timeout)
	return &TimeoutError{PE: p.Me, Peer: peer, Awaited: awaited, After: p.Timeout}
}

// AwaitedQueue is what Stalled says of an engine that does not move.
const AwaitedQueue = "the SDMA queue to PE %d"

func (p *PE) stalledOnWord(seen uint64) error {
	return p.Stalled(-1, fmt.Sprintf("a word that still holds %d", seen))
}

const (
	awaitedWords   = "several words, which never compared as asked"
	awaitedBarrier = "PE %d to join a barrier"
)

// Compare is a wait's comparison.
func Compare[T cmp.Ordered](word T, comparison uint32, value T) bool {
	return [...]bool{
		abi.Equal: word == value, abi.NotEqual: word != value,
		abi.Greater: word > value, abi.GreaterEqual: word >= value,
		abi.Less: word < value, abi.LessEqual: word <= value,
	}[comparison]
}
