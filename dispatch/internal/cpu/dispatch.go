package cpu

import (
	"cmp"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/shmem"
)

// Dispatch sends a batch, receives it, or does both. A bad id fails the batch, but only after
// this PE has done its part, so that no peer waits for it.
func (e *Executor) Dispatch(_ shmem.Stream, call plan.Dispatch, phases uint32) error {
	var badID error
	err := e.Settle()
	if phases&abi.PhaseSend != 0 {
		badID, err = e.send(&call, phases == plan.BothPhases)
	}
	if err == nil && phases&abi.PhaseReceive != 0 {
		err = e.receive(call.Totals)
	}
	return e.conclude(cmp.Or(err, badID))
}

func (e *Executor) send(call *plan.Dispatch, whole bool) (badID, err error) {
	if _, err := e.settleReturns(); err != nil {
		return nil, err
	}
	rounds, combined := uint64(e.state.Round), e.isReleased()
	e.beginEpoch()
	if !e.Multinode() {
		e.tellAll(releasedWord, e.state.Epoch<<abi.RoundBits|rounds) // pairs with awaitReleases and hasSkipped
	}
	badID = e.route(call)
	flag := e.state.Epoch<<abi.FlagEpochShift | uint64(call.Tag)<<abi.FlagTagShift
	if call.Rejected || badID != nil {
		flag |= abi.FlagRejected
	}
	if e.Multinode() {
		// No release is sent, so the flag's arrivals field carries the last batch's rounds, for hasSkipped.
		return badID, e.deliverByGateways(call, flag|abi.FlagBuffered|(rounds%256)<<abi.FlagArrivalShift)
	}
	return badID, e.deliverDirectly(call, flag, whole, combined)
}

// isReleased says whether the last combine has shown that a dispatch may write its peers' receive buffers.
// After another shape it has not, as those may lie over rows that their owners still read.
func (e *Executor) isReleased() bool { return e.state.Combined == e.rowsTag }

func (e *Executor) beginEpoch() {
	e.state.Epoch++
	e.state.Combined, e.state.Round = 0, 0
	// The slot's offset is the same on every PE, and tells its dispatches from those of other slots.
	id := (e.slot.Mailboxes << abi.SlotIDShift) ^ e.state.Epoch
	e.batch.DispatchID = 2*id + 1
}

func isOfEpoch(flag, epoch uint64) bool {
	return (flag^epoch<<abi.FlagEpochShift)>>abi.FlagEpochShift == 0
}

func tagOf(flag uint64) uint32 { return uint32(flag >> abi.FlagTagShift) }

func (e *Executor) receive(totals plan.Totals) (err error) {
	if e.Multinode() {
		err = e.receiveMessages()
	} else {
		err = e.awaitFlags()
	}
	if err != nil {
		return err
	}
	overflow, dissenter := overflow{pe: -1}, e.findDissenter()
	if e.ByExpert {
		if overflow, err = e.locateOwnRows(); err != nil {
			return err
		}
		// A failed batch has no rows, as a dissenter's counts and routes may be of another shape.
		e.locateReceivedRows(overflow.pe >= 0 || dissenter >= 0)
		e.renewSpareColumn()
	} else if !e.Multinode() {
		for source, flag := range e.flags {
			e.countByRank(source, uint32(flag&abi.FlagRows))
		}
	}
	err = e.judgeBatch(overflow, dissenter, totals)
	if clear(e.placed); e.Multinode() {
		return cmp.Or(e.placeMessages(), err)
	}
	if e.Overlaps() {
		return cmp.Or(e.listRows(), err)
	}
	e.place()
	return err
}

// awaitFlags waits for every source's flag. That of an excluded PE is 0, so it has no rows.
func (e *Executor) awaitFlags() error {
	err := e.awaitAll(func(source int) bool {
		e.flags[source] = e.mailbox(source, dispatchedWord).Load() // pairs with finishSegment
		return isOfEpoch(e.flags[source], e.state.Epoch)
	})
	for source := range e.flags {
		if !e.isLive(source) {
			e.flags[source] = 0
		}
	}
	return err
}

// findDissenter returns the first source whose tokens were unusable or have another tag, or -1.
func (e *Executor) findDissenter() int {
	for pe, flag := range e.flags {
		if e.isLive(pe) && (flag&abi.FlagRejected != 0 || tagOf(flag) != tagOf(e.flags[e.me])) {
			return pe
		}
	}
	return -1
}

// judgeBatch says whether the batch stands. Every PE sees the same flags and counts, so all agree.
func (e *Executor) judgeBatch(overflow overflow, dissenter int, totals plan.Totals) error {
	counts := e.ownWords(e.slot.Counts, e.Groups(e.me))
	copy(shmem.View[uint32](totals.Counts), counts)
	own := e.flags[e.me]
	e.batch.Failed = plan.Bit(dissenter >= 0 || overflow.pe >= 0)
	switch {
	case own&abi.FlagRejected != 0: // the send has said why
	case dissenter >= 0 && e.flags[dissenter]&abi.FlagRejected != 0:
		return fault(abi.FaultPeerRejected, dissenter, 0)
	case dissenter >= 0:
		return &plan.Fault{Status: abi.Status{
			Fault: abi.FaultTag, PE: int32(dissenter), Value: int64(e.state.Epoch),
			Token: int32(tagOf(own)), Other: int64(tagOf(e.flags[dissenter])),
		}}
	case overflow.pe >= 0:
		return fault(abi.FaultCapacity, overflow.pe, int64(overflow.rows))
	case e.ByExpert && totals.Load.Len() != 0:
		for local, tokens := range counts {
			shmem.View[uint32](totals.Load)[local] += tokens
		}
	}
	return nil
}
