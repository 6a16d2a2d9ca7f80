package cpu

import (
	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/shmem"
)

// An elastic exchange goes on without a PE that is overdue. The monitor decides who that is, in
// internal/control/overdue.go. Two PEs may differ on whether a third took part in a batch, so no PE's
// results depend on another's view: each source has regions of its own, and every result is pushed.

// maskPeers has the slot go on without these PEs, and says whether any of them is new.
func (e *Executor) maskPeers(pes abi.PESet) (grew bool) {
	before := e.state.AllExcluded
	for i, word := range pes.Words {
		e.state.AllExcluded[i] |= word
	}
	return e.state.AllExcluded != before
}

// CopyMask implements plan.Executor.
func (e *Executor) CopyMask(_ shmem.Stream, masked shmem.Buffer) error {
	unreachable := e.pe.Unreachable()
	for pe := range e.PEs {
		shmem.View[uint32](masked)[pe] = plan.Bit(unreachable.Has(pe) || !e.isLive(pe))
	}
	return nil
}

// beginElasticBatch takes in the job's mask and waits for the release of the last batch, before tokens are routed.
func (e *Executor) beginElasticBatch() error {
	if e.maskPeers(e.pe.Unreachable()); e.Multinode() || e.isReleased() {
		return nil
	}
	next := e.state.Epoch + 1
	e.tellAll(releasedWord, next<<abi.RoundBits|uint64(e.state.Round)) // the send repeats this
	return e.awaitReleases(next)
}

// awaitOrMask waits until ready holds for every PE that is not masked.
func (e *Executor) awaitOrMask(ready func(pe int) bool) error {
	const turnsPerCheck = 64
	var arrived abi.PESet
	var turns, since uint64
	first := 0
	over := func() bool {
		turns++
		checks := turns%turnsPerCheck == 0
		if checks {
			if e.maskPeers(e.pe.Unreachable()); since == 0 {
				since = e.pe.Clock()
			}
		}
		for pe := first; pe < e.PEs; pe++ {
			switch {
			case arrived.Has(pe):
			case !e.isLive(pe) || ready(pe):
				if arrived.Add(pe); since != 0 {
					e.pe.ShowWait(pe, 0)
				}
			case checks:
				e.pe.ShowWait(pe, since)
			}
		}
		for first < e.PEs && arrived.Has(first) {
			first++
		}
		return first == e.PEs
	}
	// The monitor gives its verdict well within this limit.
	if !e.pe.AwaitMember(control.NoPE, (abi.ElasticTimeouts+1)*e.pe.Timeout, &first, over) {
		for pe := range e.PEs {
			e.pe.ShowWait(pe, 0)
		}
		if e.pe.Aborted() != nil || !arrived.Has(e.me) {
			return fault(abi.FaultTimeout, first, 0)
		}
		// This PE is excluded, and so goes on alone.
		e.maskPeers(e.livePEs(func(pe int) bool { return pe != e.me }))
	}
	return e.drainToMasked()
}

// drainToMasked completes the packets that carry results to masked PEs. Such a PE may not yet know of the mask,
// and will never say that it has its results, which are about to be overwritten.
func (e *Executor) drainToMasked() error {
	for pe, queued := range e.state.Queued[:min(e.PEs, abi.MaxNearPEs)] {
		if queued != 0 && !e.isLive(pe) {
			if err := e.pe.Complete(endpoint.Only(pe)); err != nil {
				return queueFault(pe, err)
			}
			e.state.Queued[pe] = 0
		}
	}
	return nil
}
