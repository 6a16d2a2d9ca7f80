package endpoint

import (
	"sync/atomic"
	"time"

	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// Await waits until ready holds, or returns false.
func (c *CPU) Await(ready func() bool) bool { return c.AwaitNeeding(control.AnyPE, c.Timeout, ready) }

// AwaitNeeding is that of control.PE, but first does the proxies' work, which may be what it waits for.
func (c *CPU) AwaitNeeding(needs func(pe int) bool, timeout time.Duration, ready func() bool) bool {
	if ready() {
		return true
	}
	c.proxy.Help()
	if c.remote == nil {
		return c.PE.AwaitNeeding(needs, timeout, ready)
	}
	start, limit := time.Now(), control.Deadline{PE: &c.PE.PE, Timeout: timeout}
	var helped time.Duration
	expired := func(waited time.Duration) bool { return limit.Passed(helped+waited, needs) }
	if c.remote.HelpUntil(expired, ready) {
		return true
	}
	// It has already spun while it helped, so if cores are short it sleeps at once.
	helped = time.Since(start)
	return c.SpinThenSleep(shm.NoSpin, expired, ready)
}

// cpuWaits counts the waits on one link, as kernels/include/moeshmem/wait.h does.
type cpuWaits struct {
	peer, queue stopwatch
	ringFull    atomic.Uint64
}

// stopwatch counts the time in which at least one goroutine was waiting for something.
type stopwatch struct{ ns, until atomic.Uint64 }

func (w *stopwatch) advance(start, now uint64) {
	// The load and the swap pair with other waiters' swaps.
	if until := w.until.Load(); now > until && w.until.CompareAndSwap(until, now) {
		w.ns.Add(now - max(start, until))
	}
}

var programStart = time.Now()

// awaitCounting is AwaitNeeding. Every so many turns it adds the time that has passed to the stopwatch that watch returns.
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
		tick() // it may have slept since the last tick
	}
	return ok
}

// AwaitMember is AwaitNeeding. It counts the time as a wait for the PE in missing, which ready may change.
func (c *CPU) AwaitMember(needs func(pe int) bool, timeout time.Duration, missing *int, ready func() bool) bool {
	return c.awaitCounting(needs, timeout, func() *stopwatch { return &c.waits[*missing].peer }, ready)
}

// awaitProxy is Await, and counts the time as a wait for the ring to pe.
func (c *CPU) awaitProxy(pe int, ready func() bool) bool {
	return c.awaitCounting(control.NoPE, c.Timeout, func() *stopwatch { return &c.waits[pe].queue }, ready)
}
