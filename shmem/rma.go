package shmem

import (
	"fmt"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/backend"
)

// SignalOp is what a signal does to its word.
type SignalOp uint32

// The operations.
const (
	SignalSet SignalOp = abi.SignalSet
	SignalAdd SignalOp = abi.SignalAdd
)

// Signal updates a 64-bit word of the symmetric heap on the target of a put. A
// word that is set, not added to, must have one writing PE.
type Signal struct {
	Word  Buffer
	Value uint64
	Op    SignalOp
}

// Comparison is how WaitUntil compares a word with a value, both unsigned.
type Comparison uint32

// The comparisons.
const (
	Equal        Comparison = abi.Equal
	NotEqual     Comparison = abi.NotEqual
	Greater      Comparison = abi.Greater
	GreaterEqual Comparison = abi.GreaterEqual
	Less         Comparison = abi.Less
	LessEqual    Comparison = abi.LessEqual
)

// Put copies all of src to the start of dst, which is symmetric, on peer. When it
// returns src may be reused. Only Quiet, Barrier or a signal says that it has arrived.
func (pe *PE) Put(dst, src Buffer, peer int) error { return pe.thenQuiet(pe.PutNBI(dst, src, peer)) }

// PutNBI starts a Put. src may be reused after Quiet.
func (pe *PE) PutNBI(dst, src Buffer, peer int) error {
	if err := pe.local("the source", src.span); err != nil {
		return err
	}
	if src.Len() == 0 {
		return pe.checkPeer(peer)
	}
	offset, err := pe.remote("the destination", dst, peer)
	if err != nil {
		return err
	}
	if dst.Len() < src.Len() {
		return tooShort("Put", dst, src)
	}
	return pe.endpoint.Put(offset, src.span, peer)
}

// Get copies all of src, which is symmetric, from peer to the start of dst.
func (pe *PE) Get(dst, src Buffer, peer int) error { return pe.thenQuiet(pe.GetNBI(dst, src, peer)) }

// GetNBI starts a Get. dst holds the data after Quiet.
func (pe *PE) GetNBI(dst, src Buffer, peer int) error {
	if err := pe.local("the destination", dst.span); err != nil {
		return err
	}
	if src.Len() == 0 {
		return pe.checkPeer(peer)
	}
	offset, err := pe.remote("the source", src, peer)
	if err != nil {
		return err
	}
	if dst.Len() < src.Len() {
		return tooShort("Get", dst, src)
	}
	return pe.endpoint.Get(dst.span.Slice(0, src.Len()), offset, peer)
}

// PutSignal is a Put followed by a signal: whoever sees the signal sees the data.
// src may be empty. One PE's signals to a word arrive in order, whatever their paths.
func (pe *PE) PutSignal(dst, src Buffer, signal Signal, peer int) error {
	return pe.thenQuiet(pe.PutSignalNBI(dst, src, signal, peer))
}

// PutSignalNBI starts a PutSignal. src may be reused after Quiet.
func (pe *PE) PutSignalNBI(dst, src Buffer, signal Signal, peer int) error {
	offset, err := pe.word("the signal word", signal.Word, peer)
	if err != nil {
		return err
	}
	if signal.Op > SignalAdd {
		return fmt.Errorf("shmem: signal operation %d: use SignalSet or SignalAdd", signal.Op)
	}
	if signal.Op == SignalAdd {
		if err := pe.checkAdd(peer); err != nil {
			return err
		}
	}
	if err := pe.PutNBI(dst, src, peer); err != nil {
		return err
	}
	return pe.endpoint.Signal(backend.Signal{Offset: offset, Value: signal.Value, Op: uint32(signal.Op)}, peer)
}

// WaitUntil waits until this PE's own symmetric word compares with value, and
// returns what the word then held.
func (pe *PE) WaitUntil(word Buffer, comparison Comparison, value uint64) (uint64, error) {
	offset, err := pe.word("the word", word, pe.info.Me)
	if err != nil {
		return 0, err
	}
	if comparison > LessEqual {
		return 0, fmt.Errorf("shmem: comparison %d: use one from Equal to LessEqual", comparison)
	}
	return pe.endpoint.WaitUntil(offset, uint32(comparison), value)
}

// AtomicFetchAdd adds value to a symmetric 64-bit word on peer, and returns what it held.
func (pe *PE) AtomicFetchAdd(word Buffer, value uint64, peer int) (uint64, error) {
	offset, err := pe.word("the word", word, peer)
	if err == nil {
		err = pe.checkAdd(peer)
	}
	if err != nil {
		return 0, err
	}
	return pe.endpoint.FetchAdd(offset, value, peer)
}

func (pe *PE) checkAdd(peer int) error {
	if pe.info.Links.NoAdds>>peer&1 != 0 {
		return fmt.Errorf("shmem: the link from PE %d to PE %d has no atomics, so an add could be lost: use SignalSet, with a word for each writer", pe.info.Me, peer)
	}
	return nil
}

// Quiet completes all of this PE's puts and gets, on both paths.
func (pe *PE) Quiet() error {
	if pe.closed.Load() {
		return ErrClosed
	}
	return pe.endpoint.Quiet()
}

// Fence makes this PE's earlier puts to each peer arrive before its later ones.
// Nothing orders a queue against stores short of draining it, so it costs as much as Quiet.
func (pe *PE) Fence() error { return pe.Quiet() }

func (pe *PE) thenQuiet(err error) error {
	if err != nil {
		return err
	}
	return pe.Quiet()
}

func (pe *PE) checkPeer(peer int) error {
	if pe.closed.Load() {
		return ErrClosed
	}
	if peer < 0 || peer >= pe.info.PEs {
		return fmt.Errorf("shmem: there is no PE %d: use 0 to %d", peer, pe.info.PEs-1)
	}
	return nil
}

func (pe *PE) remote(name string, b Buffer, peer int) (int64, error) {
	if err := pe.checkPeer(peer); err != nil {
		return 0, err
	}
	return pe.symmetric(name, b)
}

// word checks a buffer that starts with a symmetric 64-bit word.
func (pe *PE) word(name string, b Buffer, peer int) (int64, error) {
	offset, err := pe.remote(name, b, peer)
	if err == nil && (b.Len() < 8 || offset%8 != 0) {
		err = fmt.Errorf("shmem: %s has %d bytes at offset %d: give 8 bytes at a multiple of 8", name, b.Len(), offset-abi.HeapReserve)
	}
	return offset, err
}
