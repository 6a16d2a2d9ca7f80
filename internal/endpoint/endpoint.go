// Package endpoint carries out a PE's operations, on the CPU or on a GPU: puts, gets, signals, atomics, waits and
// private memory. It also has what exchanges and communicators are built on: heap blocks, a life cycle, and the
// reports in which kernels leave faults. Package job makes the PEs, and package control keeps them in step.
//
// It trusts its arguments, as package shmem has checked them. Freeing GPU memory or loading a module waits for
// every kernel of the process, so frees are deferred and loads are made between two collective calls.
package endpoint

import (
	"cmp"
	"fmt"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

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

// Address returns where the back end finds the memory: on the device if kernels reach it, or else on the host.
func (s Span) Address() uint64 {
	if s.Device != 0 {
		return s.Device
	}
	return shm.Address(s.Host)
}

// Signal is an update of the word at an offset in a heap.
type Signal struct {
	Offset int64
	Value  uint64
	Op     uint32
}

// ringSlot returns the signal's packets, for a heap that the ring's reader sees at base.
func (s Signal) ringSlot(base uint64) sdma.Slot {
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
	// Complete waits for the issuer's stores, and for its packets to these peers.
	Complete(peers abi.PESet) error
	// Finish completes a transfer that may still be in the ring, given the error with which it started. A get fails
	// if its peer was excluded meanwhile. Even after a failure, no packet to a remote PE uses the local memory.
	Finish(t Transfer, started error) error
}

// Transfer is a put or a get whose local memory is the caller's again once its call returns.
type Transfer struct {
	Op    uint32 // abi.HostPut or abi.HostGet
	Local Span
	PE    int
}

// Only returns the set of one PE.
func Only(pe int) abi.PESet { return control.SetOf(pe) }

// Everyone returns the set of all PEs.
func Everyone() (set abi.PESet) {
	for i := range set.Words {
		set.Words[i] = ^uint64(0)
	}
	return set
}

// Queue is an Issuer whose calls, on a GPU, only queue kernels on one stream.
type Queue interface {
	Issuer
	WaitUntil(offset int64, comparison uint32, value uint64) (uint64, error)
	Barrier(team abi.Team) error
}

// Endpoint is one PE, on the CPU or on a GPU.
type Endpoint interface {
	Info() *PE

	Queue
	Quiet() error
	// Watch reads the words until ready accepts them.
	Watch(w Words, ready func(values []uint64) bool) error
	// On returns a queue whose calls run in the order of a stream, and return no results.
	On(s hip.Stream) (Queue, error)
	// NewIssuer returns an issuer whose calls wait for no other's, and the function that frees it.
	NewIssuer() (Issuer, func() error, error)
	Traffic() ([]abi.Traffic, error)
	// MembershipChanged follows a Mask or an admission, and brings the device in line with the new membership.
	MembershipChanged() error
	// LinksChanged follows a change to the PE's Links during start-up, and updates all that is derived from them.
	LinksChanged()

	// Counters returns the counters of the link to each PE, as they stand. It and Peek wait for no
	// kernel, and any goroutine may call them.
	Counters() ([]abi.Traffic, []abi.Waits, error)
	// Peek reads words that kernels may be adding to.
	Peek(words []uint32, from Span) error
	// RecordPackets has the proxy log this PE's copies until the PE closes. A ring's number is
	// its peer's. It is called at most once, and returns nil if no proxy serves the PE.
	RecordPackets() (*drain.Log, error)

	// Alloc returns private memory, which the proxy reaches if it has room for one more region.
	Alloc(bytes int64) (Span, error)
	Release(s Span) error
	Copy(dst, src Span) error
	Fill(dst Span, value byte) error

	// stagingMemory returns memory of the PE's own that packets can read, for Measure.
	stagingMemory() Span
	clearCounters() error
}

// Holder lets a public type give its endpoint to the project's other packages,
// through Of, without exporting it.
type Holder struct{ held Endpoint }

// Hold wraps an endpoint.
func Hold(e Endpoint) Holder { return Holder{e} }

func (h Holder) endpoint() Endpoint { return h.held }

// Of returns the endpoint of a type that embeds a Holder.
func Of(h interface{ endpoint() Endpoint }) Endpoint { return h.endpoint() }

func (p *PE) stalledOnWord(seen uint64) error {
	return p.Stalled(-1, fmt.Sprintf("a word that still holds %d", seen))
}

const (
	awaitedWords   = "several words, which never compared as asked"
	awaitedBarrier = "PE %d to join a barrier"
)

// Compare applies a wait's comparison, such as abi.Equal.
func Compare[T cmp.Ordered](word T, comparison uint32, value T) bool {
	return [...]bool{
		abi.Equal: word == value, abi.NotEqual: word != value,
		abi.Greater: word > value, abi.GreaterEqual: word >= value,
		abi.Less: word < value, abi.LessEqual: word <= value,
	}[comparison]
}
