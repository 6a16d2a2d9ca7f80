package shmem

import (
	"cmp"
	"fmt"
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// Word is an integer that atomics and waits take.
type Word interface {
	~int32 | ~uint32 | ~int64 | ~uint64
}

// AtomicOp is what an atomic does to its word.
type AtomicOp uint32

// The operations.
const (
	AtomicAdd  AtomicOp = abi.AtomicAdd
	AtomicAnd  AtomicOp = abi.AtomicAnd
	AtomicOr   AtomicOp = abi.AtomicOr
	AtomicXor  AtomicOp = abi.AtomicXor
	AtomicSet  AtomicOp = abi.AtomicSet  // a swap, when it fetches
	AtomicRead AtomicOp = abi.AtomicRead // ignores the value
)

// Atomic starts an operation on the symmetric T at the start of word, on peer. It is done after Quiet. Atomics order
// nothing, so put a Fence before one that publishes data.
func Atomic[T Word](on Issuer, op AtomicOp, word Buffer, value T, peer int) error {
	_, err := onWord(on, op.check(), endpoint.Atomic{Op: uint32(op)}, word, value, peer)
	return err
}

// FetchAtomic is an Atomic that waits, and returns what the word held.
func FetchAtomic[T Word](on Issuer, op AtomicOp, word Buffer, value T, peer int) (T, error) {
	return onWord(on, op.check(), endpoint.Atomic{Op: uint32(op), Fetch: true}, word, value, peer)
}

// CompareSwap stores value if the word holds expected, and returns what it held.
func CompareSwap[T Word](on Issuer, word Buffer, expected, value T, peer int) (T, error) {
	return onWord(on, nil, endpoint.Atomic{Op: abi.AtomicCompareSwap, Expected: uint64(expected), Fetch: true}, word, value, peer)
}

// AtomicFetchAdd adds value to a symmetric 64-bit word on peer, and returns what it held.
func (o *origin) AtomicFetchAdd(word Buffer, value uint64, peer int) (uint64, error) {
	return FetchAtomic(o, AtomicAdd, word, value, peer)
}

// PutValue starts to store one value at the start of dst, which is symmetric, on peer.
func PutValue[T Number](on Issuer, dst Buffer, value T, peer int) error {
	_, err := onWord(on, nil, endpoint.Atomic{Op: abi.AtomicSet}, dst, value, peer)
	return err
}

// GetValue returns the value at the start of src, which is symmetric, on peer.
func GetValue[T Number](on Issuer, src Buffer, peer int) (T, error) {
	return onWord(on, nil, endpoint.Atomic{Op: abi.AtomicRead, Fetch: true}, src, T(0), peer)
}

func (op AtomicOp) check() error {
	if op > AtomicRead {
		return fmt.Errorf("shmem: atomic operation %d: use one from AtomicAdd to AtomicRead", op)
	}
	return nil
}

// onWord carries out a, unless refused is an error. Values travel as the low bytes of 64 bits.
func onWord[T Number](on Issuer, refused error, a endpoint.Atomic, word Buffer, value T, peer int) (held T, err error) {
	o := on.from()
	a.Bytes = int64(unsafe.Sizeof(value))
	copy(shm.BytesOf(&a.Value), shm.BytesOf(&value))
	a.Offset, err = o.pe.wordOn("the word", word, a.Bytes, peer)
	if err = cmp.Or(o.usable(), refused, err); err != nil {
		return 0, err
	}
	if plain := a.Op == abi.AtomicRead || (a.Op == abi.AtomicSet && !a.Fetch); !plain {
		if err := o.pe.checkAtomics(peer); err != nil {
			return 0, err
		}
	}
	if a.Fetch {
		if err := o.pe.info.CheckReadable(peer); err != nil {
			return 0, err
		}
	}
	defer o.noteTransfer(0, peer)
	err = o.pe.guard(func() error {
		bits, err := o.issuer.Atomic(a, peer)
		copy(shm.BytesOf(&held), shm.BytesOf(&bits))
		return err
	})
	if err == nil && a.Fetch {
		err = o.pe.info.CheckReadable(peer)
	}
	return held, err
}

func (pe *PE) checkAtomics(peer int) error {
	if pe.info.Links[peer].Atomics == endpoint.NoAtomics {
		return fmt.Errorf("shmem: the link from PE %d to PE %d has no atomics, so an update could be lost: use SignalSet or PutValue, with a word for each writer", pe.info.Me, peer)
	}
	return nil
}
