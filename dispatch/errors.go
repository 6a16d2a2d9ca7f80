package dispatch

import (
	"errors"
	"fmt"

	"github.com/moeshmem/moeshmem/heap"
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
// If the rows were to go into the caller's own memory, only that PE does.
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

// LostError is an error that leaves the PEs out of step, and so breaks the exchange.
type LostError struct {
	// PE is the one at fault, which may be this one, or -1 if none is known.
	PE  int
	Err error
}

func (e *LostError) Error() string { return e.Err.Error() }
func (e *LostError) Unwrap() error { return e.Err }
