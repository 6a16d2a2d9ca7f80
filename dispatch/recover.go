package dispatch

import (
	"errors"
	"fmt"
	"slices"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/shmem"
)

// Recover puts the exchange back in step after [shmem.PE.Mask]. It is collective
// among the survivors, whose calls on it must have ended: Wait on each stream first.
// Batches and saved routings are lost, and graphs stay valid.
//
// Tokens then skip the experts of masked PEs, unless a Placement has a replica
// elsewhere, and [Exchange.Dropped] counts them.
func (ex *Exchange) Recover() error {
	if err := ex.life.Enter(); err != nil {
		return err
	}
	defer ex.life.Leave()
	// After this no survivor's stores or packets are on their way.
	if err := ex.pe.Quiet(); err != nil {
		_ = ex.pe.Refuse() // if the others do not come, the next call says so
		return err
	}
	if err := ex.info.Agree(fmt.Sprintf("Recover of exchange %#x", ex.heapOffset())); err != nil {
		return err
	}
	if err := ex.checkMasking(); err != nil {
		return err
	}
	if err := ex.life.InStep(ex.resetLanes(), slices.Collect(ex.info.Live())); err != nil {
		return err
	}
	ex.info.Log.Warn("an exchange recovered, and drops tokens for the experts of masked PEs", "pe", ex.info.Me, "masked", ex.pe.Masked())
	return nil
}

// admit is the exchange's part in [shmem.PE.Admit]. One that still lacks a PE, and cannot do without, stays unusable.
func (ex *Exchange) admit() error {
	if ex.plan.Maskable {
		ex.life.Needs(slices.Collect(ex.info.Live()))
	}
	return ex.resetLanes()
}

func (ex *Exchange) resetLanes() (err error) {
	err = ex.settle(plan.Executor.Settle)
	for _, l := range ex.lanes {
		l.sequence++
		before, readErr := l.readState()
		err = errors.Join(err, readErr, l.reset(abi.SlotState{Dropped: before.Dropped}))
	}
	if ex.reports != nil {
		ex.reports.Take()
	}
	return err
}

func (ex *Exchange) checkMasking() error {
	if masked := ex.pe.Masked(); len(masked) != 0 && !ex.plan.Maskable {
		return fmt.Errorf("dispatch: PEs %v are masked, and the exchange cannot do without them: make one with Config.Maskable", masked)
	}
	return nil
}

// reset clears the slot's flags, counts and ids, and gives it the job's present membership.
func (l *lane) reset(state abi.SlotState) error {
	ex, pe, slot := l.exchange, l.exchange.pe, &l.slot
	l.rowsSent, l.resultsSent, l.resultsRead, l.arranged = false, false, false, arrangedBatch{}
	members := *ex.info.Membership()
	if ex.plan.Elastic {
		members.Excluded = ex.info.Unreachable()
	}
	state.AllExcluded, state.Lacking = members.Excluded.Words, members.Excluded.Words
	state.Excluded, state.Generation = members.Excluded.Words[0], members.Generation
	err := errors.Join(
		pe.Fill(ex.heapPart(slot.Mailboxes, int64(slot.RecvIDs-slot.Mailboxes)), 0),
		pe.Fill(ex.heapPart(slot.RecvIDs, int64(4*ex.plan.RecvBufferRows()*ex.plan.TopK)), 0xFF), pe.Fill(l.batch.IDs, 0xFF),
		upload(ex, slot.State, &state), upload(ex, slot.Batch, &abi.BatchState{}), l.resetTiles())
	if ex.plan.Multinode() {
		err = errors.Join(err, upload(ex, slot.Internode.Gateways, ex.plan.ChooseGateways(ex.info, members.Excluded)))
	}
	return err
}

func upload[T any](ex *Exchange, address uint64, value *T) error {
	bytes := shmem.HostBuffer(shm.BytesOf(value))
	return ex.pe.Copy(ex.privatePart(address, bytes.Len()), bytes)
}

func (l *lane) readState() (state abi.SlotState, err error) {
	bytes := shmem.HostBuffer(shm.BytesOf(&state))
	err = l.exchange.pe.Copy(bytes, l.exchange.privatePart(l.slot.State, bytes.Len()))
	return state, err
}

// Dropped returns how many of this PE's tokens have lost an expert to a masked PE.
// Their outputs lack its share. It waits for the work on the PE's stream.
func (ex *Exchange) Dropped() (tokens uint64, err error) {
	if err := ex.life.Enter(); err != nil {
		return 0, err
	}
	defer ex.life.Leave()
	for _, l := range ex.lanes {
		state, err := l.readState()
		if err != nil {
			return 0, err
		}
		tokens += state.Dropped
	}
	return tokens, nil
}
