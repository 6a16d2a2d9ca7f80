package control

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// A wait takes a function, needs, that says whose death ends it before its timeout.

// AnyPE is the needs of a call in which every PE takes part.
func AnyPE(int) bool { return true }

// NoPE is the needs of a wait that no other process has to serve.
func NoPE(int) bool { return false }

// Deadline decides when a wait on the host gives up. kernels/include/moeshmem/deadline.h has the same rule.
type Deadline struct {
	PE      *PE
	Timeout time.Duration
	begun   uint64 // the monitor's clock when the wait became long
}

// Passed is called every so often, with the time since the wait began. needs is an argument because as a field
// it would escape, and every wait would allocate.
func (d *Deadline) Passed(waited time.Duration, needs func(pe int) bool) bool {
	if d.PE.block.abort.Load() != 0 { // pairs with the store in abort
		return true
	}
	if waited < abi.LongWaitNs {
		return waited > d.Timeout
	}
	// These atomics pair with those of monitor.advance.
	liveness := d.PE.liveness()
	clock := atomic.LoadUint64(&liveness.Clock)
	if d.begun == 0 {
		d.begun = clock
	}
	if d.begun <= atomic.LoadUint64(&liveness.Interrupted) {
		atomic.StoreUint64(&liveness.Stuck, 1)
	}
	// Time in which this process was stopped does not count.
	ran := time.Duration(clock - d.begun)
	if min(waited, ran+abi.ClockSlackNs) > d.Timeout || atomic.LoadUint64(&liveness.Excluded) != 0 && d.PE.Excluded() != nil {
		return true
	}
	_, found := d.PE.Dead(needs)
	return found && ran >= abi.DeathGraceNs
}

func (p *PE) liveness() *abi.Liveness { return &p.block.liveness[p.Me] }

// Dead returns a near PE that the call needs, whose process has ended, and that is not excluded.
func (p *PE) Dead(needs func(pe int) bool) (pe int, found bool) {
	// Pairs with the store in monitor.advance.
	for lost := atomic.LoadUint64(&p.liveness().Lost); lost != 0; lost &= lost - 1 {
		if pe := p.Home.First + bits.TrailingZeros64(lost); p.isLive(pe) && needs(pe) {
			return pe, true
		}
	}
	return nobody, false
}

// DeadOr returns the PE to name after a wait for missing gave up. If another is dead, missing may only be late.
func (p *PE) DeadOr(missing int, needs func(pe int) bool) int {
	if dead, found := p.Dead(needs); found {
		return dead
	}
	return missing
}

// Await waits on the host until ready holds, or returns false at the PE's timeout.
func (p *PE) Await(ready func() bool) bool { return p.AwaitNeeding(AnyPE, p.Timeout, ready) }

// AwaitNeeding is Await with its own needs and timeout.
func (p *PE) AwaitNeeding(needs func(pe int) bool, timeout time.Duration, ready func() bool) bool {
	limit := Deadline{PE: p, Timeout: timeout}
	return p.SpinThenSleep(0, func(waited time.Duration) bool { return limit.Passed(waited, needs) }, ready)
}

// SpinThenSleep waits until ready or expired holds. It keeps its core at first, because yielding moves goroutines
// away from their caches. If cores are short, it spins only for spinIfCrowded.
func (p *PE) SpinThenSleep(spinIfCrowded time.Duration, expired func(time.Duration) bool, ready func() bool) bool {
	spin := 500 * time.Microsecond
	if !p.HasCores(1) {
		spin = spinIfCrowded
	}
	return p.block.slots[p.Me].bell.Wait(spin, expired, ready)
}

var cores = runtime.GOMAXPROCS(0)

// HasCores says whether the host has this many cores for each of its PEs.
func (pl *Plane) HasCores(each int) bool { return each*pl.HostPEs <= cores }

// Wake has pe look again at what it waits for. Call it after the atomic store that pe may be waiting for.
func (pl *Plane) Wake(pe int) { pl.block.slots[pe].bell.Ring() }

func (p *PE) wakeAll() {
	for pe := range p.PEs {
		p.Wake(pe)
	}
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
		return fmt.Sprintf("shmem: the process of PE %d has ended, and PE %d was waiting for %s: "+
			"see its output for the cause, and mask it or close the job", e.Peer, e.PE, e.Awaited)
	}
	return fmt.Sprintf("shmem: PE %d waited %v for %s: check that every PE is alive and makes the same calls, "+
		"or raise Config.Timeout (MOESHMEM_TIMEOUT)", e.PE, e.After, e.Awaited)
}

// Stalled explains a wait for peer that gave up. awaited is a format for the peer's number, or plain text if that is -1.
func (p *PE) Stalled(peer int, awaited string) error { return p.stalled(peer, awaited, true) }

// StalledOnQueue explains a wait for this PE's queue to peer, which moves even if a near peer has died.
func (p *PE) StalledOnQueue(peer int) error { return p.stalled(peer, "the SDMA queue to PE %d", false) }

func (p *PE) stalled(peer int, awaited string, needsPeer bool) (err error) {
	if err = cmp.Or(p.Aborted(), p.Excluded()); err == nil {
		err = p.timeoutError(peer, awaited, needsPeer)
	}
	if p.FailStream {
		// Such a caller does not recover, and the PEs' later calls on other objects could pair wrongly.
		p.AbortUnlessExcluded(err)
	}
	return err
}

func (p *PE) timeoutError(peer int, awaited string, needsPeer bool) error {
	// A wait that does not know its peer is put down to any PE that has died.
	dead, died := p.Dead(func(pe int) bool { return peer < 0 || pe == peer && needsPeer })
	if peer >= 0 {
		awaited = fmt.Sprintf(awaited, peer)
	}
	awaited += p.Data.LinkFaults(peer)
	if died {
		p.Log.Warn("a PE's process has ended", "pe", p.Me, "dead", dead, "awaited", awaited)
		return &TimeoutError{PE: p.Me, Peer: dead, Awaited: awaited, After: p.Timeout, Died: true}
	}
	p.Log.Warn("a wait ran out", "pe", p.Me, "awaited", awaited, "after", p.Timeout)
	return &TimeoutError{PE: p.Me, Peer: peer, Awaited: awaited, After: p.Timeout}
}

// ErrAborted marks the errors of waits that ended because the job was aborted.
var ErrAborted = errors.New("shmem: the job was aborted")

// Abort ends every wait of every PE, now and later. Only the first cause is kept.
func (pl *Plane) Abort(cause error) { pl.abort(nobody, cause) }

// AbortUnlessExcluded is Abort on this PE's behalf. An excluded PE must not end the job that went on without it.
func (p *PE) AbortUnlessExcluded(cause error) { p.abort(p.Me, cause) }

func (pl *Plane) abort(by int, cause error) {
	pl.mu.Lock()
	defer pl.mu.Unlock()
	b := pl.block
	if b == nil || by != nobody && b.excluded.has(by) {
		return
	}
	if b.aborters.Add(1) != 1 && b.awaitAbort() {
		return
	}
	pl.cause.Store(&cause)
	b.reason.write(cause.Error())
	b.abort.Store(1) // pairs with the loads in Aborted and in every wait
	for pe := range b.slots {
		b.slots[pe].bell.Ring()
	}
	if by == nobody || !pl.remote.has(by) {
		pl.remote.send(header{Kind: kindAbort}, b.reason.bytes(), AnyPE)
	}
}

// awaitAbort waits for the first aborter to write its reason. It returns false if that one has died or stalled.
func (b *block) awaitAbort() bool {
	late := func(waited time.Duration) bool { return waited > time.Second }
	return new(shm.Bell).Wait(0, late, func() bool { return b.abort.Load() != 0 }) // pairs with the store in abort
}

// Aborted returns why the job was aborted, or nil.
func (pl *Plane) Aborted() error {
	if pl.block.abort.Load() == 0 {
		return nil
	}
	if cause := pl.cause.Load(); cause != nil {
		return fmt.Errorf("%w: %w", ErrAborted, *cause)
	}
	return fmt.Errorf("%w: %s", ErrAborted, pl.block.reason.bytes())
}
