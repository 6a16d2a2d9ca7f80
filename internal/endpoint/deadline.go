package endpoint

import (
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/moeshmem/moeshmem/internal/abi"
)

// deadline decides when a wait on the host gives up. It follows kernels/include/moeshmem/wait.h.
type deadline struct {
	pe      *PE
	timeout time.Duration
	begun   uint64 // the monitor's clock when the wait became long
}

// passed is called every so often, with the time since the wait began. needs says whose death
// ends the wait. As a field it would escape, and every wait would allocate.
func (d *deadline) passed(waited time.Duration, needs func(pe int) bool) bool {
	if d.pe.Node.control.abort.Load() != 0 { // pairs with the store in abort
		return true
	}
	if waited < abi.LongWaitNs {
		return waited > d.timeout
	}
	// These atomics pair with those of monitor.advance.
	liveness := d.pe.liveness()
	clock := atomic.LoadUint64(&liveness.Clock)
	if d.begun == 0 {
		d.begun = clock
	}
	if d.begun <= atomic.LoadUint64(&liveness.Interrupted) {
		atomic.StoreUint64(&liveness.Stuck, 1)
	}
	ran := time.Duration(clock - d.begun)
	if min(waited, ran+abi.ClockSlackNs) > d.timeout || atomic.LoadUint64(&liveness.Excluded) != 0 {
		return true
	}
	_, found := d.pe.Dead(needs)
	return found && ran >= abi.DeathGraceNs
}

func (p *PE) liveness() *abi.Liveness { return &p.Node.control.liveness[p.Me] }

// Dead returns a PE of this machine, among those that a call needs, whose process has ended and that is not masked.
func (p *PE) Dead(needs func(pe int) bool) (pe int, found bool) {
	// Pairs with the store in monitor.advance.
	for lost := atomic.LoadUint64(&p.liveness().Lost); lost != 0; lost &= lost - 1 {
		if pe := p.Home.First + bits.TrailingZeros64(lost); !p.IsMasked(pe) && needs(pe) {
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

// AnyPE is the needs of a call in which every PE takes part.
func AnyPE(int) bool { return true }

func noPE(int) bool { return false }

// Members returns the needs of a team's call.
func Members(team abi.Team) func(pe int) bool {
	return func(pe int) bool {
		offset := uint32(pe) - team.Start
		return offset%team.Stride == 0 && offset/team.Stride < team.Size
	}
}

// AwaitNeeding is AwaitFor, for a wait that only the death of some PEs ends.
func (p *PE) AwaitNeeding(needs func(pe int) bool, timeout time.Duration, ready func() bool) bool {
	limit := deadline{pe: p, timeout: timeout}
	return p.Node.control.seats[p.Me].bell.Wait(p.spin(0), func(waited time.Duration) bool { return limit.passed(waited, needs) }, ready)
}

// spin returns how long a wait keeps its core. Yielding moves goroutines between
// cores, away from their caches, and that pays only when cores are short.
func (p *PE) spin(ifCrowded time.Duration) time.Duration {
	if p.Node.hostPEs > cores {
		return ifCrowded
	}
	return 500 * time.Microsecond
}
