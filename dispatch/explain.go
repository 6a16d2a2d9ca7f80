package dispatch

import (
	"errors"
	"fmt"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
)

// note follows an executor's call, and breaks the exchange if a peer was lost.
// Unless the exchange is elastic, nothing that an excluded PE gets is good.
func (ex *Exchange) note(err error) error {
	err = ex.explainIfFault(err)
	if excluded := ex.info.Excluded(); excluded != nil && !ex.plan.Elastic {
		return excluded
	}
	if isLost(err) {
		_ = ex.life.Break(err) // only later calls get ErrBroken
	}
	return err
}

func isLost(err error) bool {
	_, is := errors.AsType[*LostError](err)
	return is
}

// explainIfFault turns a fault, from either device, into one of this package's errors.
func (ex *Exchange) explainIfFault(err error) error {
	fault, is := errors.AsType[*plan.Fault](err)
	if !is {
		return err
	}
	if err = fault.Cause; err == nil {
		err = ex.describe(&fault.Status)
	}
	failed, breaks := ex.plan.FailedPE(&fault.Status, ex.info.Me, ex.info.Near(int(fault.PE)))
	if !breaks {
		return err
	}
	// A wait also ends if the job is aborted, and then the PE that it missed is not at fault.
	if _, timedOut := errors.AsType[*control.TimeoutError](err); fault.Fault == abi.FaultTimeout && !timedOut {
		failed = -1
	}
	return &LostError{failed, err}
}

func (ex *Exchange) explain(status abi.Status) error {
	return ex.explainIfFault(&plan.Fault{Status: status})
}

func (ex *Exchange) describe(status *abi.Status) error {
	me, pe, token, value := ex.info.Me, int(status.PE), int(status.Token), int(status.Value)
	latest := ex.latest.Load() // pairs with the store in noteShape
	mismatch := func(mine, theirs string) error {
		return &control.MismatchError{PEs: [2]int{me, pe}, Calls: [2]string{mine, theirs}}
	}
	switch status.Fault {
	case abi.FaultTimeout:
		return ex.info.Stalled(pe, "PE %d to do its part of a dispatch or combine")
	case abi.FaultQueue:
		return ex.info.StalledOnQueue(pe)
	case abi.FaultBroken:
		return ErrBroken
	case abi.FaultPeerAborted:
		if value == pe {
			return fmt.Errorf("%w: PE %d gave up, and its own error says why", ErrBroken, pe)
		}
		return fmt.Errorf("%w: PE %d gave up waiting for PE %d", ErrBroken, pe, value)
	case abi.FaultOrder:
		return fmt.Errorf("%w on PE %d: replay each graph of a half after the one before it", ErrOutOfOrder, pe)
	case abi.FaultSkipped:
		return mismatch(fmt.Sprintf("Combine(of dispatch number %d)", value), fmt.Sprintf("Dispatch(number %d)", value+1))
	case abi.FaultTag:
		if ex.plan.Reshapes() {
			mine := fmt.Sprintf("Dispatch(number %d, tag %d, %s)", value, uint32(token)^latest.plan.ShapeTag(), latest.describeShape())
			return mismatch(mine, fmt.Sprintf("Dispatch(number %d, with another tag or shape)", value))
		}
		const call = "Dispatch(number %d, tag %d)"
		return mismatch(fmt.Sprintf(call, value, uint32(token)), fmt.Sprintf(call, value, status.Other))
	case abi.FaultBadID:
		return &IDError{PE: pe, Token: token, ID: status.Value, Experts: latest.plan.Experts}
	case abi.FaultLogicalID:
		return &IDError{PE: pe, Token: token, ID: status.Value, Experts: int(status.Other)}
	case abi.FaultNoReplica:
		return &PlacementError{PE: pe, Token: token, Expert: value, Experts: latest.plan.Experts}
	case abi.FaultChangedID:
		return fmt.Errorf("dispatch: on PE %d, token %d has the id %d at the combine, and had another at the dispatch: "+
			"keep each id, or drop it with -1", pe, token, value)
	case abi.FaultUnweighted:
		return mismatch("Combine(with weights)", "Combine(without weights)")
	case abi.FaultRowMap:
		return fmt.Errorf("%w: on PE %d, Batch.Map names a row that Batch.Results lacks: keep the map as Arrange wrote it", ErrBroken, pe)
	case abi.FaultUnsignalled:
		if aborted := ex.info.Aborted(); aborted != nil {
			return aborted
		}
		return fmt.Errorf("%w: on PE %d, the experts did not signal the row tile of row %d within %v: "+
			"have them add Done.Threshold to its counter, or raise Config.Timeout (MOESHMEM_TIMEOUT)", ErrBroken, pe, value, ex.info.Timeout)
	case abi.FaultTileWait:
		return fmt.Errorf("%w: on PE %d, the experts gave up waiting for row tile %d: "+
			"launch them after the dispatch, on its stream, or raise Config.Timeout (MOESHMEM_TIMEOUT)", ErrBroken, pe, value)
	case abi.FaultPeerRejected, abi.FaultDeclined:
		return &PeerError{PE: pe, results: status.Fault == abi.FaultDeclined}
	case abi.FaultCapacity:
		return &CapacityError{PE: pe, Needed: value, Allowed: ex.plan.Capacity}
	case abi.FaultShortRows:
		return &CapacityError{PE: pe, Needed: value, Allowed: int(status.Other), local: true}
	case abi.FaultShortResults:
		return fmt.Errorf("dispatch: on PE %d, Batch.Results or ResultWeights is too short, which has failed the batch: give them %d rows", pe, value)
	case abi.FaultHandle:
		return fmt.Errorf("%w: on PE %d it is not from SaveRouting on an exchange of this shape: keep its memory and fields as they were", ErrRouting, pe)
	case abi.FaultMixed:
		return fmt.Errorf("%w: PE %d and PE %d differ in their batch, their shape or tag, their call or their number of combines, or one refused its call: "+
			"every PE must make the same calls", ErrRouting, me, pe)
	case abi.FaultBatchFailed:
		return ErrBatchFailed
	}
	return errors.New("dispatch: a call failed while an earlier error was being read, so its details are lost")
}
