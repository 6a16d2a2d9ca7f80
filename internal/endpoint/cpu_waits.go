package endpoint

import (
	"sync/atomic"
	"time"

	"github.com/moeshmem/moeshmem/internal/control"
)

// The CPU's counted waits. This follows kernels/include/moeshmem/wait.h.

type cpuWaits struct {
	peer, queue stopwatch
	ringFull    atomic.Uint64
}

// stopwatch counts the time in which at least one goroutine was waiting for something.
type stopwatch struct{ ns, until atomic.Uint64 }

func (w *stopwatch) advance(start, now uint64) {
	// Both pair with other waiters' swaps.
	if until := w.until.Load(); now > until && w.until.CompareAndSwap(until, now) {
		w.ns.Add(now - max(start, until))
	}
}

var programStart = time.Now()

// awaitCounting is AwaitNeeding. Every so many turns it gives the time since the last to a stopwatch.
func (c *CPU) awaitCounting(needs func(pe int) bool, timeout time.Duration, watch func() *stopwatch, ready func() bool) bool {
	const turnsPerTick = 64
	var turns, last uint64
	var running *stopwatch
	tick := func() {
		now := uint64(time.Since(programStart))
		if running != nil {
			running.advance(last, now)
		}
		last = now
	}
	ok := c.AwaitNeeding(needs, timeout, func() bool {
		if ready() {
			return true
		}
		if turns++; turns%turnsPerTick == 0 {
			tick()
			running = watch()
		}
		return false
	})
	if running != nil {
		tick() // it may have slept since the last
	}
	return ok
}

// AwaitPeer is AwaitFor, and counts the time as a wait for the PE in missing, which ready may change.
func (c *CPU) AwaitPeer(timeout time.Duration, missing *int, ready func() bool) bool {
	return c.AwaitMember(control.AnyPE, timeout, missing, ready)
}

// AwaitMember is AwaitPeer, for a wait that only the death of some PEs ends.
func (c *CPU) AwaitMember(needs func(pe int) bool, timeout time.Duration, missing *int, ready func() bool) bool {
	return c.awaitCounting(needs, timeout, func() *stopwatch { return &c.waits[*missing].peer }, ready)
}

// awaitProxy is Await, and counts the time as a wait for the ring to pe.
func (c *CPU) awaitProxy(pe int, ready func() bool) bool {
	return c.awaitCounting(control.NoPE, c.Timeout, func() *stopwatch { return &c.waits[pe].queue }, ready)
}
