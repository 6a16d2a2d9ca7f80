// Package cpu runs an exchange's protocol in Go, on the same buffers and wire words as the kernels.
// It is the readable statement of that protocol: each file has a twin of its name in kernels/src/moe.
//
// A dispatch is route, count, deliver and place, and a combine is return and reduce. One machine and
// several differ only in how rows are delivered and results returned. The kernels add only what
// saves time on a GPU: early launches, a brief wait for counts in a send, and chunks that grow.
package cpu

import (
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// Executor implements plan.Executor for one slot. Each call does its work before it returns.
type Executor struct {
	*plan.Plan
	pe                *endpoint.CPU
	me                int
	slot              plan.Slot // its private addresses are offsets into private
	private           []byte
	state             *abi.SlotState
	batch             *abi.BatchState
	gateways          *abi.GatewayTable // nil on one machine
	scaleLayout       abi.ScaleLayout   // of the rows by expert
	owners            []uint8           // the PE of each expert
	fingerprint       uint64
	shapeTag, rowsTag uint32
	losses            []uint32     // as abi.Slot.Losses describes
	pulling           sync.Mutex   // held while a tiled batch's rows arrive
	returnPaths       []returnPath // by PE

	// The rest is scratch, so that no call allocates.
	sendCounts   []uint32 // this PE's tokens for each target
	expertTotals []uint32 // all PEs' tokens for each expert
	lastToken    []int32  // the last token that was counted at each target, plus 1
	flags        []uint64 // each source's dispatch flag
	placed       []int    // each source's tokens that are in their rows
	pushed       []bool   // each source's results are in the inbox
	messages     []outboundMessage
	wireRow      []byte
	wireScales   []byte
	targets      [][]byte
	staged       [][]byte
	terms        [][]uint16
	sums         []float32
}

// New returns the executor of a slot.
func New(p *plan.Plan, pe *endpoint.CPU, slot plan.Slot, private []byte, losses []uint32) *Executor {
	e := &Executor{
		Plan: p, pe: pe, me: pe.Me, slot: slot, private: private, losses: losses,
		state: shm.At[abi.SlotState](private[slot.State:]), batch: shm.At[abi.BatchState](private[slot.Batch:]),
		scaleLayout: p.DispatchScaleLayout(), fingerprint: p.Fingerprint(pe.Me), shapeTag: p.ShapeTag(), rowsTag: p.RowsTag(),

		sendCounts: make([]uint32, p.Targets()), lastToken: make([]int32, p.Targets()),
		expertTotals: make([]uint32, p.Experts), sums: make([]float32, 2*p.Hidden),
		flags: make([]uint64, p.PEs), placed: make([]int, p.PEs), pushed: make([]bool, p.PEs),
		returnPaths: make([]returnPath, p.PEs),
		messages:    make([]outboundMessage, len(pe.Machines)),
		wireRow:     make([]byte, p.RowBytes), wireScales: shm.Bytes(make([]uint32, p.ScaleBytes/4)),
		targets: make([][]byte, 0, abi.MaxTopK), staged: make([][]byte, 0, abi.MaxTopK), terms: make([][]uint16, 0, abi.MaxTopK),
	}
	if p.Multinode() {
		e.gateways = shm.At[abi.GatewayTable](private[slot.Internode.Gateways:])
	}
	for pe := range p.PEs {
		_, count := p.LocalExperts(pe)
		e.owners = append(e.owners, slices.Repeat([]uint8{uint8(pe)}, count)...)
	}
	return e
}

// These are the offsets of a mailbox's words.
const (
	dispatchedWord = unsafe.Offsetof(abi.Mailbox{}.Dispatched)
	combinedWord   = unsafe.Offsetof(abi.Mailbox{}.Combined)
	releasedWord   = unsafe.Offsetof(abi.Mailbox{}.Released)
	abortedWord    = unsafe.Offsetof(abi.Mailbox{}.Aborted)
	rendezvousWord = unsafe.Offsetof(abi.Mailbox{}.Rendezvous)
	messageWord    = unsafe.Offsetof(abi.Mailbox{}.Message)
	declinedWord   = unsafe.Offsetof(abi.Mailbox{}.Declined)
	weightedWord   = unsafe.Offsetof(abi.Mailbox{}.Weighted)
	openingWord    = unsafe.Offsetof(abi.Mailbox{}.Opening)
	postedWord     = unsafe.Offsetof(abi.Mailbox{}.Posted)
)

func (e *Executor) mailboxOffset(source int, word uintptr) int64 {
	return int64(e.slot.Mailboxes) + int64(uintptr(source)*unsafe.Sizeof(abi.Mailbox{})+word)
}

// mailbox returns a word that source writes here.
func (e *Executor) mailbox(source int, word uintptr) *atomic.Uint64 {
	return e.pe.Word(e.me, e.mailboxOffset(source, word))
}

// raiseFlag sets this PE's word on pe, behind any packets that are on their way there.
func (e *Executor) raiseFlag(pe int, word uintptr, value uint64) error {
	if !e.isLive(pe) {
		return nil
	}
	return e.linkFault(pe, e.pe.Signal(endpoint.Signal{Offset: e.mailboxOffset(e.me, word), Value: value, Op: abi.SignalSet}, pe))
}

// tellAll sets this PE's word on every live PE. On a near one it overtakes any packets.
func (e *Executor) tellAll(word uintptr, value uint64) {
	for pe := range e.PEs {
		if !e.pe.Near(pe) {
			_ = e.raiseFlag(pe, word, value) // if the queue has stalled, the wait that follows says so
		} else if e.isLive(pe) {
			e.pe.Word(pe, e.mailboxOffset(e.me, word)).Store(value)
			e.pe.Wake(pe)
		}
	}
}

func (e *Executor) isLive(pe int) bool { return e.state.AllExcluded[pe/64]>>(pe%64)&1 == 0 }

// peOfTarget returns the PE that a route leads to.
func (e *Executor) peOfTarget(target int) int {
	if e.ByExpert {
		return int(e.owners[target])
	}
	return target
}

// rowsOn returns count rows, from first on, of an array in a near PE's heap.
func (e *Executor) rowsOn(pe int, array uint64, rowBytes, first, count int) []byte {
	return e.pe.Heaps[pe].Host[int(array)+first*rowBytes:][:count*rowBytes]
}

// idsOn does the same for an array with Listed words in each row.
func (e *Executor) idsOn(pe int, array uint64, first, count int) []uint32 {
	return shm.View[uint32](e.rowsOn(pe, array, 4*e.Listed(), first, count))
}

// ownWords returns an array in this PE's heap.
func (e *Executor) ownWords(array uint64, count int) []uint32 {
	return shm.View[uint32](e.rowsOn(e.me, array, 4, 0, count))
}

// privateWords returns an array in private memory.
func (e *Executor) privateWords(array uint64, count int) []uint32 {
	return shm.View[uint32](e.private[array:][:4*count])
}

// outgrowsCache says whether to write past the cache. It takes the other PEs to write as much as this one.
func (e *Executor) outgrowsCache(bytes int) bool {
	return shm.OutgrowsCache(int64(bytes) * int64(e.PEs))
}
