package dispatch

import (
	"cmp"
	"fmt"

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
	batch    Batch
	routed   shmem.Buffer // ids that a pass has made
	// These are cleared at the start, and by Recover.
	counters, landedIDs, state, roads shmem.Buffer
	sequence                          uint64
	// These say that a call's send has been made, and its receive not yet.
	rowsSent, resultsSent bool
	weightsSent           bool // with the results
	// resultsRead says that peers may be reading the results.
	resultsRead bool
	// combined says that the batch's combine has been received.
	combined bool
}

// Dispatch sends the tokens and receives those for this PE's experts. It releases
// the lane's last batch, combined or not. Every PE must call it, even with no tokens.
func (ex *Exchange) Dispatch(stream shmem.Stream, tokens Tokens) (Batch, error) {
	return ex.dispatch(stream, tokens, bothPhases)
}

// DispatchSend is the first half of Dispatch. It depends on no peer, except for the
// release of the lane's last batch, which a finished combine has already given.
// The batch is not ready until DispatchReceive.
func (ex *Exchange) DispatchSend(stream shmem.Stream, tokens Tokens) (Batch, error) {
	return ex.dispatch(stream, tokens, abi.PhaseSend)
}

// DispatchReceive is the second half of Dispatch.
func (ex *Exchange) DispatchReceive(stream shmem.Stream, batch Batch) error {
	if !ex.info.Enter() {
		return ErrClosed
	}
	defer ex.info.Leave()
	l, err := ex.laneOf(stream, &batch)
	if err != nil {
		return err
	}
	if !l.rowsSent {
		return fmt.Errorf("%w: DispatchReceive needs a DispatchSend before it", ErrOutOfOrder)
	}
	if err := ex.checkArrival(&batch); err != nil {
		return err
	}
	if err := l.receive(stream, batch.load); err != nil {
		return err
	}
	return l.arrange(stream, &batch)
}

func (l *lane) receive(stream shmem.Stream, load shmem.Buffer) error {
	l.rowsSent = false
	return l.exchange.note(l.dispatch(stream, outgoing{form: form{0, l.exchange.plan.TopK}, load: load}, abi.PhaseReceive))
}

// renew releases a lane's batch, and returns the sequence number of the next.
func (ex *Exchange) renew(stream shmem.Stream, index int) (l *lane, sequence uint64, err error) {
	if err := ex.ready(stream); err != nil {
		return nil, 0, err
	}
	if index < 0 || index >= len(ex.lanes) {
		return nil, 0, fmt.Errorf("dispatch: PE %d names lane %d: use 0 to %d, or raise Config.Lanes", ex.info.Me, index, len(ex.lanes)-1)
	}
	// Nobody wants a batch that is only half sent, but the lane must see it through. Only a lost peer matters.
	if l = ex.lanes[index]; l.rowsSent {
		if err := l.receive(stream, shmem.Buffer{}); ex.broken.Load() != nil {
			return nil, 0, err
		}
	}
	l.resultsSent, l.resultsRead = false, false
	if captured, err := ex.capturing(stream); captured || err != nil {
		return l, 0, err
	}
	l.sequence++
	return l, l.sequence, nil
}

func (ex *Exchange) dispatch(stream shmem.Stream, tokens Tokens, phases uint32) (Batch, error) {
	if !ex.info.Enter() {
		return Batch{}, ErrClosed
	}
	defer ex.info.Leave()
	l, sequence, err := ex.renew(stream, tokens.Lane)
	if err != nil {
		return Batch{}, err
	}
	var out outgoing
	refusal := ex.checkTokens(&tokens)
	if refusal == nil {
		out, refusal = l.route(stream, &tokens)
	}
	// Unusable tokens still take their turn, so that no peer waits for them.
	if refusal != nil {
		out = outgoing{form: form{0, ex.plan.TopK}, refused: true}
	}
	l.rowsSent, out.released, l.combined = phases == abi.PhaseSend, l.combined, false
	if err := cmp.Or(refusal, ex.note(l.dispatch(stream, out, phases))); err != nil {
		return Batch{}, err
	}
	batch := l.batch
	batch.form, batch.load, batch.sequence = out.form, out.load, sequence
	if l.rowsSent {
		return batch, nil
	}
	return batch, l.arrange(stream, &batch)
}

// Combine sends the batch's Results back and sums each token's into out, which is
// [Count][Hidden] BF16 and on a GPU aligned to 16 bytes. A token with no expert
// gets zeros. If it fails once begun, out is all NaN; a call that is refused leaves
// out alone. Every PE must call it, or none.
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
	if !ex.info.Enter() {
		return ErrClosed
	}
	defer ex.info.Leave()
	l, err := ex.laneOf(stream, batch)
	switch {
	case err != nil:
		return err
	case l.rowsSent:
		return fmt.Errorf("%w: call DispatchReceive before combining", ErrOutOfOrder)
	case l.resultsSent && batch.CombinesWeights && !l.weightsSent:
		return fmt.Errorf("%w: set CombinesWeights before CombineSend", ErrOutOfOrder)
	case l.resultsSent:
		phases &^= abi.PhaseSend
	case phases == abi.PhaseReceive:
		return fmt.Errorf("%w: CombineReceive needs a CombineSend before it", ErrOutOfOrder)
	}
	if phases&abi.PhaseSend != 0 {
		if err := ex.checkResults(batch); err != nil {
			return err
		}
	}
	// With an unusable output the peers still get their results, and the caller may try again.
	var refusal error
	if phases&abi.PhaseReceive != 0 {
		if refusal = ex.checkOutput(batch, out); refusal != nil {
			phases &^= abi.PhaseReceive
		}
	}
	if phases == 0 {
		return refusal
	}
	return cmp.Or(refusal, ex.note(l.combineWithPasses(stream, batch, out, phases)))
}

func (l *lane) combineWithPasses(stream shmem.Stream, batch *Batch, out shmem.Buffer, phases uint32) (err error) {
	r := returning{form: batch.form, weights: batch.TokenWeights, out: out}
	if phases&abi.PhaseSend != 0 {
		l.weightsSent = batch.CombinesWeights
		r.results, err = l.collect(stream, batch)
	}
	l.resultsSent, l.resultsRead, l.combined = phases == abi.PhaseSend, true, phases != abi.PhaseSend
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

func (ex *Exchange) laneOf(stream shmem.Stream, batch *Batch) (*lane, error) {
	if err := ex.ready(stream); err != nil {
		return nil, err
	}
	switch l := batch.lane; {
	case l == nil || l.exchange != ex:
		return nil, fmt.Errorf("%w: the batch is not from a successful dispatch of this exchange", ErrOutOfOrder)
	case batch.sequence != 0 && batch.sequence != l.sequence:
		return nil, fmt.Errorf("%w: batch %d was released by dispatch %d of its lane: give each batch in flight a lane",
			ErrOutOfOrder, batch.sequence, l.sequence)
	}
	return batch.lane, nil
}

func (ex *Exchange) ready(stream shmem.Stream) error {
	if err := ex.usable(); err != nil || ex.gpu == nil {
		return err
	}
	return ex.gpu.CheckStream(stream)
}

func (ex *Exchange) capturing(stream shmem.Stream) (bool, error) {
	if ex.gpu == nil {
		return false, nil
	}
	return ex.gpu.Device.Capturing(stream)
}
