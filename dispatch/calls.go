package dispatch

import (
	"cmp"
	"fmt"
	"math"
	"sync"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/shmem"
)

// lane is what the host knows of one batch in flight. The protocol's own state is in the slot.
type lane struct {
	executor  plan.Executor
	exchange  *Exchange
	slot      plan.Slot
	batch     Batch        // with the slot's own buffers
	memory    shmem.Buffer // all of the slot that is in the heap
	routedIDs shmem.Buffer
	shapeTag  uint32
	*laneState
}

// laneState is shared by all the shapes of a lane.
type laneState struct {
	mu       sync.Mutex // held through each call, and guards the rest
	sequence uint64
	sender   *lane // of the last dispatch
	arranged arrangedBatch
	// capture is the graph capture in which the batch began, or 0. captured says that any batch has begun in one.
	capture  uint64
	captured bool
	// These say that a call's send has been made, and its receive not yet.
	rowsSent, resultsSent bool
	weightsSent           bool // with the results
	// resultsRead says that peers may be reading the results, and resultsTaken that those were the caller's.
	resultsRead, resultsTaken bool
}

// Dispatch sends the tokens and receives those for this PE's experts. It releases
// the lane's last batch, combined or not. Every PE must call it, even with no tokens.
func (ex *Exchange) Dispatch(stream shmem.Stream, tokens Tokens) (Batch, error) {
	return ex.dispatch(stream, tokens, CallDispatch)
}

// DispatchSend is the first half of Dispatch. It needs the peers to have released the lane's last
// batch, which a finished combine shows. Across machines it also needs the results that they
// owe it. The batch is not ready until DispatchReceive.
func (ex *Exchange) DispatchSend(stream shmem.Stream, tokens Tokens) (Batch, error) {
	return ex.dispatch(stream, tokens, CallDispatchSend)
}

// DispatchReceive is the second half of Dispatch.
func (ex *Exchange) DispatchReceive(stream shmem.Stream, batch Batch) error {
	if err := ex.life.Enter(); err != nil {
		return err
	}
	defer ex.life.Leave()
	l, err := ex.laneOf(stream, &batch)
	if err != nil {
		return err
	}
	defer l.mu.Unlock()
	if !l.rowsSent {
		return fmt.Errorf("%w: DispatchReceive needs a DispatchSend before it", ErrOutOfOrder)
	}
	if err := l.checkArrival(&batch); err != nil {
		return err
	}
	if err := l.receive(stream, batch.totals); err != nil {
		return err
	}
	return l.permuteOut(stream, &batch)
}

func (l *lane) receive(stream shmem.Stream, totals plan.Totals) error {
	l.rowsSent = false
	return l.exchange.note(l.executor.Dispatch(stream, plan.Dispatch{BatchShape: l.emptyShape(), Totals: totals}, abi.PhaseReceive))
}

func (l *lane) emptyShape() plan.BatchShape {
	return plan.BatchShape{Choices: l.exchange.plan.TopK}
}

// renew releases the lane's batch, and returns the sequence number of the next.
func (l *lane) renew(stream shmem.Stream) (sequence uint64, err error) {
	ex := l.exchange
	// A batch that was sent and never received is not wanted, but its epoch must still end on every PE.
	// Of its errors, only a lost peer matters now.
	if l.rowsSent {
		if err := l.sender.receive(stream, plan.Totals{}); isLost(err) {
			return 0, err
		}
	}
	l.resultsSent, l.resultsRead, l.arranged = false, false, arrangedBatch{}
	if l.capture, err = ex.captureOf(stream); l.capture != 0 || err != nil {
		l.captured = true
		return 0, err
	}
	l.sequence++
	return l.sequence, nil
}

func (l *lane) send(stream shmem.Stream, out plan.Dispatch, call Call) error {
	phases := uint32(plan.BothPhases)
	l.sender, out.Tag = l, out.Tag^l.shapeTag
	if l.rowsSent = call == CallDispatchSend; l.rowsSent {
		phases = abi.PhaseSend
	}
	return l.exchange.note(l.executor.Dispatch(stream, out, phases))
}

func (ex *Exchange) dispatch(stream shmem.Stream, tokens Tokens, call Call) (Batch, error) {
	if err := ex.life.Enter(); err != nil {
		return Batch{}, err
	}
	defer ex.life.Leave()
	l, err := ex.laneFor(stream, call, tokens.Lane)
	if err != nil {
		return Batch{}, err
	}
	defer l.mu.Unlock()
	batch := l.batch
	if batch.sequence, err = l.renew(stream); err != nil {
		return Batch{}, err
	}
	var out plan.Dispatch
	if err = l.checkTokens(&tokens); err == nil {
		out, err = l.prologue(stream, &tokens)
	}
	if err != nil {
		return Batch{}, cmp.Or(err, l.takeTurn(stream, call))
	}
	if err := l.send(stream, out, call); err != nil {
		return Batch{}, err
	}
	batch.shape, batch.totals, batch.byMask = out.BatchShape, out.Totals, tokens.byMask()
	batch.indirect = tokens.Placement.Replicas.Len() != 0 || tokens.Routing.Memory.Len() != 0
	if l.rowsSent {
		return batch, nil
	}
	return batch, l.permuteOut(stream, &batch)
}

// Combine sends the batch's Results back and sums each token's into out, which is
// [Count][Hidden] BF16 and on a GPU aligned to 16 bytes. A token with no expert
// gets zeros. If it fails once begun, out is NaN; a call that is refused leaves out
// alone. Refused results fail the batch on every PE. With a refused output the peers
// still get their results, and the caller may try again. Every PE must call it, or none.
func (ex *Exchange) Combine(stream shmem.Stream, batch Batch, out shmem.Buffer) error {
	return ex.combine(stream, &batch, out, plan.BothPhases)
}

// CombineSend is the first half of Combine. It waits for no peer, except under Config.SumOnMachine.
func (ex *Exchange) CombineSend(stream shmem.Stream, batch Batch) error {
	return ex.combine(stream, &batch, shmem.Buffer{}, abi.PhaseSend)
}

// CombineReceive is the second half of Combine.
func (ex *Exchange) CombineReceive(stream shmem.Stream, batch Batch, out shmem.Buffer) error {
	return ex.combine(stream, &batch, out, abi.PhaseReceive)
}

func (ex *Exchange) combine(stream shmem.Stream, batch *Batch, out shmem.Buffer, phases uint32) error {
	if err := ex.life.Enter(); err != nil {
		return err
	}
	defer ex.life.Leave()
	l, err := ex.laneOf(stream, batch)
	if err != nil {
		return err
	}
	defer l.mu.Unlock()
	switch {
	case l.rowsSent:
		return fmt.Errorf("%w: call DispatchReceive before combining", ErrOutOfOrder)
	case l.resultsSent && batch.CombinesWeights && !l.weightsSent:
		return fmt.Errorf("%w: set CombinesWeights before CombineSend", ErrOutOfOrder)
	case l.resultsSent:
		phases &^= abi.PhaseSend
	case phases == abi.PhaseReceive:
		return fmt.Errorf("%w: CombineReceive needs a CombineSend before it", ErrOutOfOrder)
	case l.resultsRead && (batch.CombinesWeights || l.resultsTaken || l.takesResults(batch)):
		return fmt.Errorf("%w: peers may still be reading the batch's last results: call Reopen before combining new ones", ErrOutOfOrder)
	}
	if phases&abi.PhaseSend != 0 {
		if err := l.checkResults(batch); err != nil {
			return cmp.Or(err, l.takeTurn(stream, CallCombine))
		}
	}
	var refusal error
	if phases&abi.PhaseReceive != 0 {
		if refusal = l.checkOutput(batch, out); refusal != nil {
			phases &^= abi.PhaseReceive
		}
	}
	if phases == 0 {
		return refusal
	}
	return cmp.Or(refusal, ex.note(l.combine(stream, batch, out, phases)))
}

// combine translates what the caller has set in the batch, and makes the executor's calls.
func (l *lane) combine(stream shmem.Stream, batch *Batch, out shmem.Buffer, phases uint32) (err error) {
	call := plan.Combine{
		BatchShape: batch.shape, Weights: batch.TokenWeights, Out: out,
		IDs: plan.IDs{Buffer: batch.TokenIDs, Wide: batch.WideTokenIDs}, Indirect: batch.indirect,
		Biases: batch.Biases, Float32: batch.Float32Output, Weighted: batch.CombinesWeights && l.exchange.plan.SumsFirst(),
	}
	if phases&abi.PhaseSend != 0 {
		l.weightsSent, l.resultsTaken = batch.CombinesWeights, l.takesResults(batch)
		if err = l.passDone(stream, batch, &call); err == nil {
			call.Results, err = l.permuteIn(stream, batch)
		}
	}
	l.resultsSent, l.resultsRead = phases == abi.PhaseSend, true
	if err == nil {
		err = l.executor.Combine(stream, call, phases)
	}
	if err == nil && batch.CombinesWeights && phases&abi.PhaseReceive != 0 {
		err = l.executor.Epilogue(stream, plan.Epilogue{Op: abi.SumWeights, BatchShape: batch.shape, Weights: batch.WeightSums})
	}
	if err != nil && l.exchange.gpu == nil && phases&abi.PhaseReceive != 0 {
		l.fillWithNaN(batch, out)
	}
	return err
}

// fillWithNaN keeps a caller who misses an error from using old output. A GPU's kernels do it themselves.
func (l *lane) fillWithNaN(b *Batch, out shmem.Buffer) {
	const bf16NaN = 0x7FFF // two of them are a float32 NaN
	for i := range b.shape.Tokens * l.exchange.plan.Hidden << plan.Bit(b.Float32Output) {
		shmem.View[uint16](out)[i] = bf16NaN
	}
	for i := range plan.OnlyIf(b.CombinesWeights, b.shape.Tokens*l.exchange.plan.TopK) {
		shmem.View[float32](b.WeightSums)[i] = float32(math.NaN())
	}
}

// laneOf locks the lane of a batch that is still its latest.
func (ex *Exchange) laneOf(stream shmem.Stream, batch *Batch) (*lane, error) {
	if err := cmp.Or(ex.life.Usable(), ex.checkStream(stream)); err != nil {
		return nil, err
	}
	l := batch.lane
	if l == nil || l.exchange != ex {
		return nil, fmt.Errorf("%w: the batch is not from a successful dispatch of this exchange", ErrOutOfOrder)
	}
	l.mu.Lock()
	if batch.sequence != 0 && batch.sequence != l.sequence {
		defer l.mu.Unlock()
		return nil, fmt.Errorf("%w: batch %d was released by dispatch %d of its lane: give each batch in flight a lane",
			ErrOutOfOrder, batch.sequence, l.sequence)
	}
	return l, nil
}

func (ex *Exchange) checkStream(stream shmem.Stream) error {
	if ex.gpu == nil {
		return nil
	}
	return ex.gpu.CheckStream(stream)
}

func (ex *Exchange) captureOf(stream shmem.Stream) (uint64, error) {
	if ex.gpu == nil {
		return 0, nil
	}
	return ex.gpu.Device.CaptureID(stream)
}
