package control

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/moeshmem/moeshmem/internal/abi"
)

// An elastic wait does not fail when a PE is overdue. It shows the monitor whom it waits for, and ends once that PE is
// in the machine's set of excluded PEs. The monitors add to the set, and send it to the other machines whenever
// it grows. So every lane, exchange and PE comes to the same set, and pays for a lost PE only once.
// kernels/src/moe/elastic.h has the kernels' side.

// Unreachable returns the PEs that an elastic call goes on without. It may have more than the Membership excludes.
// For a PE that is itself excluded, those are all the others.
func (p *PE) Unreachable() abi.PESet {
	if set := p.Masked(); !set.Has(p.Me) {
		return set
	}
	return Without(p.everyone(), SetOf(p.Me))
}

// Clock returns the monitor's, which is never 0.
func (p *PE) Clock() uint64 { return atomic.LoadUint64(&p.liveness().Clock) } // pairs with monitor.advance

// ShowWait says that this PE has waited for pe since that Clock, or with 0 that it has stopped. Waits for the same PE
// overwrite each other, so each repeats the call while it lasts.
func (p *PE) ShowWait(pe int, since uint64) {
	atomic.StoreUint64(&p.liveness().AwaitedSince[pe], since) // pairs with the load in overdue.find
}

// AwaitOrExclude is an elastic wait of the control plane's own. ready must hold once no PE is awaited, and an excluded
// PE must not be. It returns false if the job is aborted, this PE is excluded, or a PE is absent for longer than the
// monitor allows any.
func (p *PE) AwaitOrExclude(awaited func(pe int) bool, ready func() bool) bool {
	var since uint64
	show := func(awaited func(pe int) bool) {
		for pe := range p.PEs {
			if awaited(pe) {
				p.ShowWait(pe, since)
			} else {
				p.ShowWait(pe, 0)
			}
		}
	}
	limit := Deadline{PE: p, Timeout: (abi.ElasticTimeouts+1)*p.Timeout + time.Second}
	done := p.SpinThenSleep(0, func(waited time.Duration) bool {
		if waited > time.Millisecond {
			since = cmp.Or(since, p.Clock())
			show(awaited)
		}
		return limit.Passed(waited, NoPE)
	}, ready)
	if since != 0 {
		show(NoPE)
	}
	return done
}

// overdue is what the monitor remembers for one PE of its process. Its times are the monitor's clock.
type overdue struct {
	pe *PE
	// beats has each PE's last count of heartbeats, and heard when that last changed.
	beats  []uint64
	heard  []time.Duration
	beatAt time.Duration
	sent   Membership
}

func newOverdue(p *PE) *overdue {
	return &overdue{pe: p, beats: make([]uint64, p.PEs), heard: make([]time.Duration, p.PEs)}
}

// advance excludes the PEs that are overdue, and tells the other machines of any that are newly excluded.
func (o *overdue) advance(clock time.Duration) {
	p := o.pe
	if p.Excluded() != nil {
		p.declineLateAdmission()
		return
	}
	late, waiting := o.find(clock)
	if waiting && clock-o.beatAt >= p.Timeout/8 {
		o.beatAt = clock
		beats := p.slot(p.Me).heartbeats.Add(1) // pairs with the load in find
		p.remote.send(header{Kind: kindHeartbeat, Number: beats}, nil, func(pe int) bool { return !p.block.excluded.has(pe) })
	}
	if late != (abi.PESet{}) && p.block.excluded.addUnlessHas(p.Me, late) {
		p.wakeAll()
	}
	now := Membership{Generation: p.Membership().Generation}
	if now.Excluded = p.block.excluded.load(); now != o.sent && !Empty(now.Excluded) && !now.Excluded.Has(p.Me) {
		p.announce(now.Generation, now.Excluded)
	}
	o.sent = now
}

// find returns the overdue PEs, and says whether this PE has a long wait.
//
// A PE may be late only because it waits for another. It then sends heartbeats, and its time starts anew with each.
// PEs whose calls are out of order wait for each other, so that holds only for abi.ElasticTimeouts in all.
func (o *overdue) find(clock time.Duration) (late abi.PESet, waiting bool) {
	p := o.pe
	for pe := range p.PEs {
		since := time.Duration(atomic.LoadUint64(&p.liveness().AwaitedSince[pe])) // pairs with ShowWait and await_or_mask
		if since == 0 || p.block.excluded.has(pe) {
			continue
		}
		if beats := p.slot(pe).heartbeats.Load(); beats != o.beats[pe] { // pairs with advance and receive
			o.beats[pe], o.heard[pe] = beats, clock
		}
		since += monitorPeriod // the clock had stood still for up to a period when the wait read it
		waiting = waiting || clock > since
		_, dead := p.Dead(func(other int) bool { return other == pe })
		if dead || clock-max(since, o.heard[pe]) > p.Timeout || clock-since > abi.ElasticTimeouts*p.Timeout {
			late.Add(pe)
			p.Log.Warn("a PE is overdue, so elastic exchanges go on without it", "pe", p.Me, "overdue", pe, "died", dead, "waited", clock-since)
		}
	}
	return late, waiting
}
