package cpu

import (
	"cmp"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/shmem"
)

// Combine returns the batch's results, sums those that come back, or does both.
func (e *Executor) Combine(_ shmem.Stream, call plan.Combine, phases uint32) (err error) {
	if err = e.Settle(); e.batch.Failed != 0 {
		return fault(abi.FaultBatchFailed, e.me, 0)
	}
	if phases&abi.PhaseSend != 0 {
		if e.beginRound(); e.Multinode() {
			err = e.returnAcrossMachines(call.Weighted)
		} else if call.ByTile() {
			err = e.returnTiles(&call)
		} else {
			err = e.returnDirectly(shmem.View[byte](call.Results))
		}
	}
	if err == nil && phases&abi.PhaseReceive != 0 && e.SumsFirst() {
		err = e.reducePartialSums(&call)
	}
	if err != nil || phases&abi.PhaseReceive == 0 {
		return e.conclude(err)
	}
	var decliner int
	if e.Multinode() {
		decliner, err = e.settleReturns()
	} else {
		decliner, err = e.awaitResults(func(int) bool { return true })
	}
	if err = cmp.Or(err, e.failIfDeclined(decliner)); err == nil {
		if e.state.Combined = e.rowsTag; e.Elastic {
			e.reportLosses(&call)
		}
		if !e.SumsFirst() {
			err = e.reduce(&call)
		}
	}
	return e.conclude(err)
}

func (e *Executor) beginRound() { e.state.Round = (e.state.Round + 1) % (1 << abi.RoundBits) }

func (e *Executor) combineFlag() uint64 { return e.flagOfRound(e.state.Round) }

func (e *Executor) flagOfRound(round uint32) uint64 {
	return (e.state.Epoch<<abi.RoundBits | uint64(round%(1<<abi.RoundBits))) << abi.RoundShift
}

// hasBegun says whether a PE whose flag was seen has sent all of this round of this batch, or a later one.
// Rounds wrap around, so the sign of their difference says which is later.
func hasBegun(seen, flag uint64) bool {
	const epochShift = abi.RoundBits + abi.RoundShift
	return seen%abi.ResultsPushed == 0 && seen>>epochShift == flag>>epochShift && (seen-flag)>>(epochShift-1)&1 == 0
}

// awaitResults waits until each PE that sends has begun this round or a later one, or has declined it.
// It returns a PE whose results were unusable, or -1.
func (e *Executor) awaitResults(sends func(pe int) bool) (decliner int, err error) {
	flag, decliner, skipper := e.combineFlag(), -1, -1
	err = e.awaitAll(func(source int) bool {
		seen := e.mailbox(source, combinedWord).Load() // pairs with returnDirectly and returnRows
		e.pushed[source] = seen&abi.ResultsPushed != 0
		if hasBegun(seen, flag) || e.hasAborted(source) || !sends(source) {
			return true
		}
		if atFault := e.mailbox(source, declinedWord).Load() ^ flag; atFault < abi.MaxPEs { // pairs with decline
			decliner = int(atFault)
		} else if e.hasSkipped(source) {
			skipper = source
		} else {
			return false
		}
		return true
	})
	if err == nil {
		err = e.checkForAborts()
	}
	if err == nil && skipper >= 0 {
		e.batch.Failed = 1
		err = fault(abi.FaultSkipped, skipper, int64(e.state.Epoch))
	}
	return decliner, err
}

// hasSkipped says whether source has begun its next dispatch after fewer rounds than this PE has made.
func (e *Executor) hasSkipped(source int) bool {
	next, round := e.state.Epoch+1, e.state.Round
	if e.Multinode() {
		flag := e.messageFlag(source, next)
		return hasMessage(flag, next) && int8(uint8(flag>>abi.FlagArrivalShift)-uint8(round)) < 0
	}
	released := e.mailbox(source, releasedWord).Load() // pairs with send
	return released>>abi.RoundBits == next && (released-uint64(round))>>(abi.RoundBits-1)&1 != 0
}

// decline tells the peers that this round's results will not come, because those of a PE were unusable.
// That fails the batch on every PE, and keeps them in step.
func (e *Executor) decline(atFault int) {
	e.batch.Failed, e.state.Returning = 1, 1
	e.tellAll(declinedWord, e.combineFlag()|uint64(atFault)) // pairs with awaitResults
}

func (e *Executor) failIfDeclined(decliner int) error {
	if decliner < 0 {
		return nil
	}
	e.batch.Failed = 1
	return fault(abi.FaultDeclined, decliner, 0)
}
