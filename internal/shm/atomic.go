package shm

import (
	"encoding/binary"
	"sync/atomic"

	"github.com/moeshmem/moeshmem/internal/abi"
)

// Update does an atomic operation on a word of host memory, and returns the word's old value. Words of 1 and 2 bytes
// can only be set and read. It pairs with the loads of whoever waits on the word.
func Update(word []byte, op uint32, value, expected uint64) (held uint64) {
	switch {
	case len(word) == 8:
		return update(At[atomic.Uint64](word), op, value, expected)
	case len(word) == 4:
		return uint64(update(At[atomic.Uint32](word), op, uint32(value), uint32(expected)))
	case len(word) == 2 && op == abi.AtomicRead:
		return uint64(binary.NativeEndian.Uint16(word))
	case len(word) == 2:
		binary.NativeEndian.PutUint16(word, uint16(value))
	case op == abi.AtomicRead:
		return uint64(word[0])
	default:
		word[0] = byte(value)
	}
	return 0
}

type atomicWord[T any] interface {
	Load() T
	Add(T) T
	Swap(T) T
	CompareAndSwap(T, T) bool
}

func update[T uint32 | uint64](word atomicWord[T], op uint32, value, expected T) T {
	switch op {
	case abi.AtomicRead:
		return word.Load()
	case abi.AtomicAdd:
		return word.Add(value) - value
	case abi.AtomicSet:
		return word.Swap(value)
	}
	for {
		held := word.Load()
		if op == abi.AtomicCompareSwap && held != expected {
			return held
		}
		next := [...]T{abi.AtomicAnd: held & value, abi.AtomicOr: held | value, abi.AtomicXor: held ^ value, abi.AtomicCompareSwap: value}
		if word.CompareAndSwap(held, next[op]) {
			return held
		}
	}
}
