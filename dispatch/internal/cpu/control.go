package cpu

import (
	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/shmem"
)

// Control saves or resumes a handle, reopens the results, or takes the turn of a call that was refused.
func (e *Executor) Control(_ shmem.Stream, call plan.Control) (err error) {
	switch call.Op {
	case abi.ControlSave:
		e.saveHandle(&call)
	case abi.ControlResume:
		if _, err = e.settleReturns(); err == nil {
			err = e.rendezvous(&call)
		}
	case abi.ControlReopen:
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

// rendezvous has every PE name the batch that it will combine next. That also shows that each has
// finished its earlier combines, so nobody is reading this PE's results.
func (e *Executor) rendezvous(call *plan.Control) error {
	resumes := call.Op == abi.ControlResume
	usable, id := !resumes || e.isHandle(call.Handle, call.BatchShape), e.batch.DispatchID-1
	if !usable {
		id = 0
	} else if resumes {
		id = shmem.View[uint64](call.Handle)[abi.HandleHeader/8]
	}
	// The round is mixed in, because a PE that is a round ahead has left a flag that would pass for the next.
	id ^= uint64(e.state.Round) << (abi.DispatchIDBits - abi.RoundBits)
	// In another shape, a combine's late packets could land on another PE's results.
	for pe, queued := range e.state.Queued {
		if e.External && queued != 0 {
			if err := e.pe.Complete(endpoint.Only(pe)); err != nil {
				return queueFault(pe, err)
			}
		}
	}
	id ^= uint64(e.shapeTag) ^ uint64(call.Tag)<<1
	e.state.Rendezvous++
	mine := uint64(e.state.Rendezvous)<<abi.DispatchIDBits | id%(1<<abi.DispatchIDBits)
	word := rendezvousWord + uintptr(e.state.Rendezvous%2*8)
	e.tellAll(word, mine) // pairs with the load below
	dissenter := -1
	if err := e.awaitAll(func(pe int) bool {
		difference := e.mailbox(pe, word).Load() ^ mine
		if difference>>abi.DispatchIDBits == 0 && difference != 0 && dissenter < 0 {
			dissenter = pe
		}
		return difference>>abi.DispatchIDBits == 0
	}); err != nil {
		return err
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
		e.eachHandlePart(call, func(slots, saved []byte) { copy(slots, saved) })
	}
	return nil
}
