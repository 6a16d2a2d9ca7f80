package dispatch

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/shmem"
)

const bothPhases = abi.PhaseSend | abi.PhaseReceive

// mover runs a lane's protocol on one back end.
type mover interface {
	dispatch(stream shmem.Stream, out outgoing, phases uint32) error
	combine(stream shmem.Stream, r returning, phases uint32) error
	pass(stream shmem.Stream, p pass) error
}

// lane is what the host knows of a lane. The protocol's own state is the mover's.
type lane struct {
	mover
	exchange *Exchange
	mu       sync.Mutex // held through each call
	batch    Batch
	memory   shmem.Buffer // all its buffers in the heap
	routed   shmem.Buffer // ids that a pass has made
	// These are cleared at the start, and by Recover.
	counters, landedIDs, state, roads shmem.Buffer
	sequence                          uint64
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
	return l.arrange(stream, &batch)
}

func (l *lane) receive(stream shmem.Stream, into totals) error {
	l.rowsSent = false
	return l.exchange.note(l.dispatch(stream, outgoing{form: form{0, l.exchange.plan.TopK}, totals: into}, abi.PhaseReceive))
}

// renew releases the lane's batch, and returns the sequence number of the next.
func (l *lane) renew(stream shmem.Stream) (sequence uint64, err error) {
	ex := l.exchange
	// Nobody wants a batch that is only half sent, but the lane must see it through. Only a lost peer matters.
	if l.rowsSent {
		if err := l.receive(stream, totals{}); isLost(err) {
			return 0, err
		}
	}
	l.resultsSent, l.resultsRead = false, false
	if captured, err := ex.capturing(stream); captured || err != nil {
		return 0, err
	}
	l.sequence++
	return l.sequence, nil
}

func (l *lane) send(stream shmem.Stream, out outgoing, call Call) error {
	phases := uint32(bothPhases)
	if l.rowsSent = call == CallDispatchSend; l.rowsSent {
		phases = abi.PhaseSend
	}
	return l.exchange.note(l.dispatch(stream, out, phases))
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
	var out outgoing
	if err = l.checkTokens(&tokens); err == nil {
		out, err = l.route(stream, &tokens)
	}
	if err != nil {
		return Batch{}, cmp.Or(err, l.takeTurn(stream, call))
	}
	if err := l.send(stream, out, call); err != nil {
		return Batch{}, err
	}
	batch.form, batch.totals, batch.byMask = out.form, out.totals, tokens.byMask()
	batch.indirect = tokens.Placement.Replicas.Len() != 0 || tokens.Routing.Memory.Len() != 0
	if l.rowsSent {
		return batch, nil
	}
	return batch, l.arrange(stream, &batch)
}

// Combine sends the batch's Results back and sums each token's into out, which is
// [Count][Hidden] BF16 and on a GPU aligned to 16 bytes. A token with no expert
// gets zeros. If it fails once begun, out is NaN; a call that is refused leaves out
// alone. Refused results fail the batch on every PE. With a refused output the peers
// still get their results, and the caller may try again. Every PE must call it, or none.
func (ex *Exchange) Combine(stream shmem.Stream, batch Batch, out shmem.Buffer) error {
	return ex.combine(stream, &batch, out, bothPhases)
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
	case l.resultsRead && (batch.CombinesWeights || l.resultsTaken || !l.ownsResults(batch)):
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
	return cmp.Or(refusal, ex.note(l.combineWithPasses(stream, batch, out, phases)))
}

func (l *lane) combineWithPasses(stream shmem.Stream, batch *Batch, out shmem.Buffer, phases uint32) (err error) {
	r := returning{form: batch.form, weights: batch.TokenWeights, ids: idArray{batch.TokenIDs, batch.WideTokenIDs}, indirect: batch.indirect, out: out}
	if phases&abi.PhaseSend != 0 {
		l.weightsSent, l.resultsTaken = batch.CombinesWeights, !l.ownsResults(batch)
		r.results, err = l.collect(stream, batch)
	}
	l.resultsSent, l.resultsRead = phases == abi.PhaseSend, true
	if err == nil {
		err = l.combine(stream, r, phases)
	}
	if err == nil && batch.CombinesWeights && phases&abi.PhaseReceive != 0 {
		err = l.pass(stream, pass{op: abi.PassSumWeights, form: batch.form, flat: flat{weights: batch.WeightSums}})
	}
	if err != nil && l.exchange.gpu == nil && phases&abi.PhaseReceive != 0 {
		l.exchange.plan.poison(batch, out)
	}
	return err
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

func (ex *Exchange) capturing(stream shmem.Stream) (bool, error) {
	if ex.gpu == nil {
		return false, nil
	}
	return ex.gpu.Device.Capturing(stream)
}
