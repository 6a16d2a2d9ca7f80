package cpu

import (
	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/shmem"
)

// Control saves or resumes a handle, reopens the results, or takes the turn of a call that was refused.
func (e *Executor) Control(_ shmem.Stream, call plan.Control) (err error) {
	err = e.Settle()
	switch call.Op {
	case abi.ControlSave:
		e.saveHandle(&call)
	case abi.ControlResume:
		if _, err = e.settleReturns(); err == nil {
			err = e.rendezvous(&call)
		}
	case abi.ControlReopen:
		clear(e.done()) // full counters would pass for the next results' signals
		err = e.rendezvous(&call)
	case abi.ControlDecline:
		if e.batch.Failed == 0 {
			e.beginRound()
			e.decline(e.me)
		}
	case abi.ControlAbort:
		err = fault(abi.FaultPeerAborted, e.me, int64(e.me))
	}
	return e.conclude(err)
}

func (e *Executor) saveHandle(call *plan.Control) {
	e.eachHandlePart(call, func(slots, saved []byte) { copy(saved, slots) })
	e.copyRelays(call, true)
	shmem.View[uint64](call.Handle)[0] = e.fingerprintOf(call.BatchShape)
}

// fingerprintOf includes the generation, because routes from an earlier one may lead to an excluded PE.
func (e *Executor) fingerprintOf(shape plan.BatchShape) uint64 {
	return e.fingerprint ^ uint64(shape.Word()) ^ e.state.Generation<<32
}

func (e *Executor) isHandle(memory shmem.Buffer, shape plan.BatchShape) bool {
	return memory.Len() != 0 && shmem.View[uint64](memory)[0] == e.fingerprintOf(shape)
}

func (e *Executor) eachHandlePart(call *plan.Control, visit func(slots, saved []byte)) {
	saved := shmem.View[byte](call.Handle)
	part := func(array uint64, from, to int64) { visit(e.private[array:][:to-from], saved[from:to]) }
	routes, weights, end := e.HandleParts(call.BatchShape)
	part(e.slot.Batch, abi.HandleHeader, routes)
	part(e.slot.Routes, routes, weights)
	part(e.slot.Weights, weights, end)
}

func (e *Executor) loadHandle(call *plan.Control) {
	e.eachHandlePart(call, func(slots, saved []byte) { copy(slots, saved) })
	e.copyRelays(call, false)
}

// resumesLatest says whether a handle is of the batch that was dispatched last, in the shape of that dispatch.
// The PEs have then agreed on both already.
func (e *Executor) resumesLatest(call *plan.Control) bool {
	saved := shm.At[abi.BatchState](shmem.View[byte](call.Handle)[abi.HandleHeader:])
	return call.Tag == 0 && saved.ArrangedShape == e.shapeTag && saved.DispatchID == e.batch.DispatchID
}

// hasGoneOn says whether pe has made the call that follows an opening. The loads pair with that call's stores.
func (e *Executor) hasGoneOn(pe int) bool {
	flag := e.flagOfRound(1)
	return hasBegun(e.mailbox(pe, combinedWord).Load(), flag) || e.mailbox(pe, declinedWord).Load()^flag < abi.MaxPEs ||
		e.mailbox(pe, releasedWord).Load()>>abi.RoundBits == e.state.Epoch+1
}

// rendezvous has every PE name the batch that it will combine next. That also shows that each has
// finished its earlier combines, so nobody is reading this PE's results. A PE that resumes the latest batch
// leaves the opening out. If only some do, the others decline the combine that those go on to.
func (e *Executor) rendezvous(call *plan.Control) error {
	resumes, opens := call.Op == abi.ControlResume, e.Opens() && e.state.Round == 0 && e.state.Opened != uint32(e.state.Epoch)
	usable, id := !resumes || e.isHandle(call.Handle, call.BatchShape), e.batch.DispatchID-1
	switch {
	case !usable:
		id = 0
	case resumes && opens && e.resumesLatest(call):
		e.loadHandle(call)
		return nil
	case resumes:
		id = shmem.View[uint64](call.Handle)[abi.HandleHeader/8]
	}
	// The round is mixed in, because a PE that is a round ahead has left a flag that would pass for the next.
	id ^= uint64(e.state.Round) << (abi.DispatchIDBits - abi.RoundBits)
	dissenter, absent, err := e.meet(id^uint64(e.shapeTag)^uint64(call.Tag)<<1, opens)
	if err != nil {
		return err
	}
	if absent {
		e.beginRound()
		e.decline(e.me)
	}
	switch {
	case call.Rejected:
		e.batch.Failed = 1
	case !usable:
		e.batch.Failed = 1
		return fault(abi.FaultHandle, e.me, 0)
	case dissenter >= 0:
		e.batch.Failed = 1
		return fault(abi.FaultMixed, dissenter, 0)
	case resumes:
		e.loadHandle(call)
	}
	return nil
}

// meet exchanges ids with every PE. It returns one that has another, or -1, and whether any has left an opening out.
func (e *Executor) meet(id uint64, opens bool) (dissenter int, absent bool, err error) {
	number, word := uint32(e.state.Epoch)|abi.OpeningBit, openingWord
	if opens {
		e.state.Opened = uint32(e.state.Epoch)
	} else {
		e.state.Rendezvous++
		number, word = e.state.Rendezvous, rendezvousWord+uintptr(e.state.Rendezvous%2*8)
	}
	mine, dissenter := uint64(number)<<abi.DispatchIDBits|id%(1<<abi.DispatchIDBits), -1
	e.tellAll(word, mine) // pairs with the load below
	err = e.awaitAll(func(pe int) bool {
		gone := opens && e.hasGoneOn(pe)
		difference := e.mailbox(pe, word).Load() ^ mine
		came := difference>>abi.DispatchIDBits == 0
		if absent = absent || gone && !came; (came || gone) && difference != 0 && dissenter < 0 {
			dissenter = pe
		}
		return came || gone
	})
	for pe := range plan.OnlyIf(opens, e.PEs) {
		e.mailbox(pe, word).Store(0) // the next word follows this PE's next dispatch
	}
	return dissenter, absent, err
}
