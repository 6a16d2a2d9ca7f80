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
	// dispatch tells the peers that the batch has failed if refused.
	dispatch(stream shmem.Stream, t Tokens, phases uint32, refused bool) error
	combine(stream shmem.Stream, out shmem.Buffer, tokens int, phases uint32) error
}

// lane is what the host knows of a lane. The protocol's own state is the mover's.
type lane struct {
	mover
	exchange *Exchange
	batch    Batch
	sequence uint64
	// These say that a call's send has been made, and its receive not yet.
	rowsSent, resultsSent bool
}

// Dispatch sends the tokens and receives those for this PE's experts. It releases
// the lane's last batch, combined or not. Every PE must call it, even with no tokens.
func (ex *Exchange) Dispatch(stream shmem.Stream, tokens Tokens) (Batch, error) {
	return ex.dispatch(stream, tokens, bothPhases)
}

// DispatchSend is the first half of Dispatch. It waits for nothing but the
// release of the lane's last batch, which a finished combine has already given.
// The batch is not ready until DispatchReceive.
func (ex *Exchange) DispatchSend(stream shmem.Stream, tokens Tokens) (Batch, error) {
	return ex.dispatch(stream, tokens, abi.PhaseSend)
}

// DispatchReceive is the second half of Dispatch.
func (ex *Exchange) DispatchReceive(stream shmem.Stream, batch Batch) error {
	l, err := ex.laneOf(stream, &batch)
	if err != nil {
		return err
	}
	if !l.rowsSent {
		return fmt.Errorf("%w: DispatchReceive needs a DispatchSend before it", ErrOutOfOrder)
	}
	l.rowsSent = false
	return ex.note(l.dispatch(stream, Tokens{}, abi.PhaseReceive, false))
}

func (ex *Exchange) dispatch(stream shmem.Stream, tokens Tokens, phases uint32) (Batch, error) {
	if err := ex.ready(stream); err != nil {
		return Batch{}, err
	}
	if tokens.Lane < 0 || tokens.Lane >= len(ex.lanes) {
		return Batch{}, fmt.Errorf("dispatch: PE %d names lane %d: use 0 to %d, or raise Config.Lanes", ex.info.Me, tokens.Lane, len(ex.lanes)-1)
	}
	l := ex.lanes[tokens.Lane]
	if l.rowsSent {
		// Nobody wants the last batch, but the lane must see it through. Only a lost peer matters.
		l.rowsSent = false
		if err := ex.note(l.dispatch(stream, Tokens{}, abi.PhaseReceive, false)); ex.broken.Load() != nil {
			return Batch{}, err
		}
	}
	batch := l.batch
	batch.tokens = tokens.Count
	captured, err := ex.capturing(stream)
	if err != nil {
		return Batch{}, err
	}
	if !captured {
		l.sequence++
		batch.sequence = l.sequence
	}
	// Unusable tokens still take their turn, so that no peer waits for them.
	refusal := ex.checkTokens(&tokens)
	if refusal != nil {
		tokens = Tokens{}
	}
	l.rowsSent, l.resultsSent = phases == abi.PhaseSend, false
	if err := cmp.Or(refusal, ex.note(l.dispatch(stream, tokens, phases, refusal != nil))); err != nil {
		return Batch{}, err
	}
	return batch, nil
}

// Combine sends the batch's Results back and sums each token's into out, which is
// [Count][Hidden] BF16 and on a GPU aligned to 16 bytes. A token with no expert
// gets zeros. If it fails out is all NaN. Every PE must call it, or none.
func (ex *Exchange) Combine(stream shmem.Stream, batch Batch, out shmem.Buffer) error {
	return ex.combine(stream, &batch, out, bothPhases)
}

// CombineSend is the first half of Combine. It waits for no peer.
func (ex *Exchange) CombineSend(stream shmem.Stream, batch Batch) error {
	return ex.combine(stream, &batch, shmem.Buffer{}, abi.PhaseSend)
}

// CombineReceive is the second half of Combine.
func (ex *Exchange) CombineReceive(stream shmem.Stream, batch Batch, out shmem.Buffer) error {
	return ex.combine(stream, &batch, out, abi.PhaseReceive)
}

func (ex *Exchange) combine(stream shmem.Stream, batch *Batch, out shmem.Buffer, phases uint32) error {
	l, err := ex.laneOf(stream, batch)
	switch {
	case err != nil:
		return err
	case l.rowsSent:
		return fmt.Errorf("%w: call DispatchReceive before combining", ErrOutOfOrder)
	case l.resultsSent:
		phases &^= abi.PhaseSend
	case phases == abi.PhaseReceive:
		return fmt.Errorf("%w: CombineReceive needs a CombineSend before it", ErrOutOfOrder)
	}
	// With an unusable output the peers still get their results, and the caller may try again.
	var refusal error
	if phases&abi.PhaseReceive != 0 {
		if refusal = ex.checkOutput(out, batch.tokens); refusal != nil {
			phases &^= abi.PhaseReceive
		}
	}
	if phases == 0 {
		return refusal
	}
	l.resultsSent = phases == abi.PhaseSend
	return cmp.Or(refusal, ex.note(l.combine(stream, out, batch.tokens, phases)))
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
