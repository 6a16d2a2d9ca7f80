package endpoint

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/moeshmem/moeshmem/internal/control"
)

// PE is the state that the CPU and GPU endpoints have in common.
type PE struct {
	control.PE
	Process *Process
	Memory
	LinkTable
	gate
	Joiners Joiners // nil unless new processes can join the job

	follower follower
	objects  objects
}

// Memory is a PE's view of the symmetric heap.
type Memory struct {
	HeapBytes int64
	HostHeap  bool
	Heaps     []Span // by PE; each starts with abi.HeapReserve bytes of the runtime's, and a remote one has only a length
	Blocks    *Blocks
}

// Info returns p.
func (p *PE) Info() *PE { return p }

// HeapOffset returns how far an address, as the back end sees it, lies from the start of this PE's heap.
func (p *PE) HeapOffset(address uint64) uint64 { return address - p.Heaps[p.Me].Address() }

// Reconcile implements control.DataPlane.
func (p *PE) Reconcile() error { return p.Blocks.merge(true) }

// gate counts the calls in progress, so that memory is not freed under one.
type gate struct {
	// Closed is set once the memory may be gone.
	Closed atomic.Bool
	calls  atomic.Int32
}

// Enter keeps the memory mapped until Leave. It returns false once Closed is set.
func (g *gate) Enter() bool {
	// Pairs with drain: either this sees Closed, or that sees the call.
	if g.calls.Add(1); g.Closed.Load() {
		g.Leave()
		return false
	}
	return true
}

// Leave undoes Enter.
func (g *gate) Leave() { g.calls.Add(-1) }

// drain sets Closed, and waits for the calls in progress. If they do not end soon, it keeps calling overdue.
func (g *gate) drain(overdue func()) {
	const pollPeriod, gracePeriod = 100 * time.Microsecond, 100 * time.Millisecond
	g.Closed.Store(true)
	for start := time.Now(); g.calls.Load() != 0; time.Sleep(pollPeriod) {
		if time.Since(start) > gracePeriod {
			overdue()
		}
	}
}

// Retire refuses new calls and waits for those of other goroutines, after which memory can be freed. It aborts
// the job to end any that linger. An excluded PE aborts nothing, as its waits end by themselves.
func (p *PE) Retire() {
	p.drain(func() {
		p.AbortUnlessExcluded(fmt.Errorf("PE %d was closed during a call: wait for its goroutines first", p.Me))
	})
}

// Depart is the collective half of closing a PE, after which it can free its memory at any time.
// A PE that is out of step waits for no other. Only the first call does anything.
func Depart(e Endpoint) error {
	p := e.Info()
	if p.Closed.Swap(true) {
		return nil
	}
	p.Retire()
	if err := e.Quiet(); p.InStep() {
		return errors.Join(err, p.Agree("Close()"))
	}
	return nil
}
