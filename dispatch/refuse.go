package dispatch

import (
	"cmp"
	"fmt"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/shmem"
)

// Call names one of the calls that every PE makes on a lane.
type Call int

// These are the calls that Refuse can stand in for.
const (
	CallDispatch Call = iota
	CallDispatchSend
	CallDispatchReceive
	CallCombine
	CallCombineSend
	CallCombineReceive
	CallReopen
	CallResume
)

// Refuse takes this PE's turn for a call whose arguments the caller has found unusable, so that
// no peer waits for it or pairs it with a later one. The exchange does the same for arguments that
// it refuses itself. The batch then fails on every PE, unless only a receive was refused.
//
// A lane out of range says that it is unknown. On an exchange of several lanes, a dispatch or
// resume then breaks the exchange.
func (ex *Exchange) Refuse(stream shmem.Stream, call Call, lane int) error {
	if err := ex.life.Enter(); err != nil {
		return err
	}
	defer ex.life.Leave()
	if call < CallDispatch || call > CallResume {
		return ex.refuse("the refused call is %d: use %d to %d", call, CallDispatch, CallResume)
	}
	if len(ex.lanes) == 1 {
		lane = 0
	}
	l, err := ex.laneFor(stream, call, lane)
	if err != nil {
		return err
	}
	defer l.mu.Unlock()
	return l.takeTurn(stream, call)
}

// laneFor locks the lane that a call names. If the call cannot be made there, this still takes its turn.
func (ex *Exchange) laneFor(stream shmem.Stream, call Call, index int) (*lane, error) {
	if err := ex.life.Usable(); err != nil {
		return nil, err
	}
	badStream := ex.checkStream(stream)
	if badStream == nil && index >= 0 && index < len(ex.lanes) {
		ex.noteShape()
		ex.lanes[index].mu.Lock()
		return ex.lanes[index], nil
	}
	refusal := cmp.Or(badStream, fmt.Errorf("dispatch: PE %d names lane %d: use 0 to %d, or raise Config.Lanes", ex.info.Me, index, len(ex.lanes)-1))
	switch {
	case call != CallDispatch && call != CallDispatchSend && call != CallResume:
		return nil, refusal // the peers find out when this PE begins its next batch
	case badStream != nil:
		return nil, ex.abort(ex.pe.Stream(), refusal)
	case len(ex.lanes) > 1:
		return nil, ex.abort(stream, refusal)
	}
	l := ex.lanes[0]
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.takeTurn(stream, call) // if it loses a peer, the next call says so
	return nil, refusal
}

// takeTurn does a refused call's part for the peers. A receive has none.
func (l *lane) takeTurn(stream shmem.Stream, call Call) (err error) {
	ex := l.exchange
	l.arranged = arrangedBatch{}
	switch call {
	case CallDispatch, CallDispatchSend:
		if _, err = l.renew(stream); err == nil {
			err = l.beginEmptyBatch(stream)
		}
		if err == nil {
			err = l.send(stream, plan.Dispatch{BatchShape: l.emptyShape(), Rejected: true}, call)
		}
	case CallCombine, CallCombineSend:
		if !l.rowsSent && !l.resultsSent {
			err = ex.note(l.executor.Control(stream, plan.Control{Op: abi.ControlDecline}))
		}
	case CallReopen, CallResume:
		if _, err = l.renew(stream); err == nil {
			err = ex.note(l.executor.Control(stream, plan.Control{Op: abi.ControlResume, Rejected: true}))
		}
	}
	return err
}

// abort breaks the exchange, for a turn that cannot be taken. Each lane is told, as graphs bypass the host.
func (ex *Exchange) abort(stream shmem.Stream, cause error) error {
	for _, l := range ex.lanes {
		l.mu.Lock()
		_ = l.executor.Control(stream, plan.Control{Op: abi.ControlAbort}) // it always fails
		l.mu.Unlock()
	}
	return ex.note(&LostError{ex.info.Me, fmt.Errorf("%w; the call could not take its turn, which has broken the exchange", cause)})
}
