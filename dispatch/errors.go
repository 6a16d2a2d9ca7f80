package dispatch

import (
	"errors"
	"fmt"
	"time"

	"github.com/moeshmem/moeshmem/heap"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
)

var (
	// ErrBatchFailed is the error of combining a batch whose dispatch failed. The output is all NaN.
	ErrBatchFailed = errors.New("dispatch: the batch failed, so its output is NaN: dispatch again")
	// ErrBroken marks every call after a LostError, until Recover.
	ErrBroken = errors.New("dispatch: the exchange has lost a peer, so call Mask and Recover, or start a new job")
	// ErrOutOfOrder marks calls that do not follow a lane's order: dispatch's send
	// and receive, then combine's, on the lane's latest batch.
	ErrOutOfOrder = errors.New("dispatch: calls on a lane are out of order")
	// ErrRouting marks a Routing that is not what SaveRouting left, or not the one that the other PEs resumed.
	ErrRouting = errors.New("dispatch: the saved routing cannot be used")
	// ErrClosed is the error of a call after Close.
	ErrClosed = errors.New("dispatch: the exchange is closed")
)

// IDError is an expert id out of range.
type IDError struct {
	PE, Token int
	ID        int64
	Experts   int
}

func (e *IDError) Error() string {
	return fmt.Sprintf("dispatch: PE %d, token %d has the expert id %d: use 0 to %d, or -1 for padding", e.PE, e.Token, e.ID, e.Experts-1)
}

// TokenCountError is a batch with more tokens than MaxTokens, or fewer than none.
type TokenCountError struct{ PE, Tokens, MaxTokens int }

func (e *TokenCountError) Error() string {
	return fmt.Sprintf("dispatch: PE %d has %d tokens and may have 0 to %d: split the batch, or raise Config.MaxTokens", e.PE, e.Tokens, e.MaxTokens)
}

// PeerError says that a batch failed because of another PE's tokens or results.
type PeerError struct {
	PE      int
	results bool
}

func (e *PeerError) Error() string {
	refused := "tokens"
	if e.results {
		refused = "results"
	}
	return fmt.Sprintf("dispatch: the batch failed because PE %d's %s were refused: its own error says why", e.PE, refused)
}

// CapacityError is a batch with more rows for one PE than it can hold. Every PE gets it.
// But only that PE does if it received into its own memory.
type CapacityError struct {
	PE, Needed, Allowed int
	local               bool
}

func (e *CapacityError) Error() string {
	cure := "raise Config.Capacity"
	if e.local {
		cure = "give DispatchReceive longer buffers, and raise Batch.Capacity"
	}
	return fmt.Sprintf("dispatch: PE %d needs %d rows and is allowed %d: %s", e.PE, e.Needed, e.Allowed, cure)
}

// PlacementError is a token whose logical expert has no replica, or one out of range.
type PlacementError struct{ PE, Token, Expert, Experts int }

func (e *PlacementError) Error() string {
	return fmt.Sprintf("dispatch: PE %d, token %d has the logical expert %d, which has no usable replica: list ids from 0 to %d for it in Placement.Replicas",
		e.PE, e.Token, e.Expert, e.Experts-1)
}

// SizeError is an exchange that does not fit in the symmetric heap.
type SizeError struct {
	Heap      *heap.FullError
	MaxTokens int // the largest that would fit, or 0
}

func (e *SizeError) Error() string {
	cure := "raise shmem.Config.HeapBytes (MOESHMEM_HEAP_SIZE)"
	if e.MaxTokens > 0 {
		cure += fmt.Sprintf(", or lower MaxTokens to %d", e.MaxTokens)
	}
	return fmt.Sprintf("dispatch: %v: %s", e.Heap, cure)
}

func (e *SizeError) Unwrap() error { return e.Heap }

// explain turns a fault, from either back end, into an error.
func (p *plan) explain(pe *endpoint.PE, status abi.Status) error {
	peer := int(status.PE)
	switch status.Fault {
	case abi.FaultTimeout:
		err := pe.Stalled(peer, "PE %d to do its part of a dispatch or combine")
		if _, timedOut := errors.AsType[*control.TimeoutError](err); !timedOut {
			peer = -1
		}
		return &LostError{peer, err}
	case abi.FaultQueue:
		return stalledQueue(pe, peer, pe.StalledOnQueue(peer))
	case abi.FaultBroken:
		return &LostError{-1, ErrBroken}
	case abi.FaultPeerAborted:
		blamed := int(status.Value)
		if blamed == peer {
			return &LostError{peer, fmt.Errorf("%w: PE %d gave up, and its own error says why", ErrBroken, peer)}
		}
		return &LostError{blamed, fmt.Errorf("%w: PE %d gave up waiting for PE %d", ErrBroken, peer, blamed)}
	case abi.FaultBadID:
		return &IDError{PE: peer, Token: int(status.Token), ID: status.Value, Experts: p.Experts}
	case abi.FaultPeerRejected:
		return &PeerError{PE: peer}
	case abi.FaultCapacity:
		return &CapacityError{PE: peer, Needed: int(status.Value), Allowed: p.capacity}
	case abi.FaultLogicalID:
		return &IDError{PE: pe.Me, Token: int(status.Token), ID: status.Value, Experts: int(status.PE)}
	case abi.FaultNoReplica:
		return &PlacementError{PE: peer, Token: int(status.Token), Expert: int(status.Value), Experts: p.Experts}
	case abi.FaultRouting:
		return fmt.Errorf("%w: on PE %d it is not from SaveRouting on an exchange of this shape: keep its memory and fields as they were", ErrRouting, peer)
	case abi.FaultMixed:
		return fmt.Errorf("%w: PE %d and PE %d differ in their batch, their call or their number of combines, or one refused its call: every PE must make the same calls", ErrRouting, pe.Me, peer)
	case abi.FaultShortRows:
		return &CapacityError{PE: peer, Needed: int(status.Value), Allowed: int(status.Token), local: true}
	case abi.FaultShortResults:
		return fmt.Errorf("dispatch: on PE %d, Batch.Results or ResultWeights is too short, which has failed the batch: give them %d rows", peer, status.Value)
	case abi.FaultDeclined:
		return &PeerError{PE: peer, results: true}
	case abi.FaultTag:
		const call = "Dispatch(number %d, tag %d)"
		return mismatch(pe.Me, peer, fmt.Sprintf(call, status.Value, uint32(status.Token)), fmt.Sprintf(call, status.Value, status.Other))
	case abi.FaultSkipped:
		err := mismatch(pe.Me, peer, fmt.Sprintf("Combine(of dispatch number %d)", status.Value), fmt.Sprintf("Dispatch(number %d)", status.Value+1))
		if p.multinode() {
			return &LostError{peer, err} // results that nobody awaits could land on later ones
		}
		return err
	case abi.FaultChangedID:
		return fmt.Errorf("dispatch: on PE %d, token %d has the id %d at the combine, and had another at the dispatch: keep each id, or drop it with -1",
			peer, status.Token, status.Value)
	case abi.FaultBatchFailed:
		return ErrBatchFailed
	case abi.FaultOrder:
		return &LostError{peer, fmt.Errorf("%w on PE %d: replay each graph of a half after the one before it", ErrOutOfOrder, peer)}
	}
	return errors.New("dispatch: a call failed while an earlier error was being read, so its details are lost")
}

func mismatch(me, peer int, mine, theirs string) error {
	return &control.MismatchError{PEs: [2]int{me, peer}, Calls: [2]string{mine, theirs}}
}

// LostError is an error that leaves the PEs out of step, and so breaks the exchange.
type LostError struct {
	// PE is the one at fault, which may be this one, or -1 if none is known.
	PE  int
	Err error
}

func (e *LostError) Error() string { return e.Err.Error() }
func (e *LostError) Unwrap() error { return e.Err }

// stalledQueue blames a PE's own engine, unless the queue leads to another machine.
func stalledQueue(pe *endpoint.PE, to int, err error) error {
	if pe.Near(to) {
		to = pe.Me
	}
	return &LostError{to, err}
}

func isLost(err error) bool {
	_, is := errors.AsType[*LostError](err)
	return is
}

// waitTimeout is how long a wait lasts, which leaves time to find who was at fault.
func waitTimeout(pe *endpoint.PE) time.Duration { return pe.Timeout - 2*pe.Timeout/abi.BlameShare }
