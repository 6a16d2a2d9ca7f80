package backend

import (
	"encoding/binary"
	"sync/atomic"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
)

type atomicWord[T any] interface {
	Load() T
	Add(T) T
	Swap(T) T
	CompareAndSwap(T, T) bool
}

// update carries out an atomic, and returns what the word held.
func update[T uint32 | uint64](word atomicWord[T], a Atomic) uint64 {
	value := T(a.Value)
	switch a.Op {
	case abi.AtomicRead:
		return uint64(word.Load())
	case abi.AtomicAdd:
		return uint64(word.Add(value) - value)
	case abi.AtomicSet:
		return uint64(word.Swap(value))
	}
	for {
		held := word.Load()
		if a.Op == abi.AtomicCompareSwap && held != T(a.Expected) {
			return uint64(held)
		}
		next := [...]T{abi.AtomicAnd: held & value, abi.AtomicOr: held | value, abi.AtomicXor: held ^ value, abi.AtomicCompareSwap: value}
		if word.CompareAndSwap(held, next[a.Op]) {
			return uint64(held)
		}
	}
}

// Atomic implements Issuer.
func (c *CPU) Atomic(a Atomic, pe int) (held uint64, _ error) {
	// These pair with the loads in WaitUntil and Watch.
	switch word := c.Heaps[pe].Host[a.Offset:]; {
	case a.Bytes == 8:
		held = update(shm.At[atomic.Uint64](word), a)
	case a.Bytes == 4:
		held = update(shm.At[atomic.Uint32](word), a)
	case a.Bytes == 2 && a.Op == abi.AtomicRead:
		held = uint64(binary.NativeEndian.Uint16(word))
	case a.Bytes == 2:
		binary.NativeEndian.PutUint16(word, uint16(a.Value))
	case a.Op == abi.AtomicRead:
		held = uint64(word[0])
	default:
		word[0] = byte(a.Value)
	}
	c.Wake(pe)
	return held, nil
}

// WaitUntil implements Queue.
func (c *CPU) WaitUntil(offset int64, comparison uint32, value uint64) (seen uint64, err error) {
	word := c.Word(c.Me, offset)
	if !c.Await(func() bool {
		seen = word.Load() // pairs with Signal, Atomic or the engine's store
		return Compare(seen, comparison, value)
	}) {
		err = c.stalledOnWord(seen)
	}
	return seen, err
}

// load reads the words from the start of memory.
func (w Words) load(values []uint64, memory []byte) {
	for i := range values {
		// Both pair with Signal, Atomic or the engine's store.
		if at := memory[int64(i)*w.Bytes:]; w.Bytes == 8 {
			values[i] = shm.At[atomic.Uint64](at).Load()
		} else {
			values[i] = uint64(shm.At[atomic.Uint32](at).Load())
		}
	}
}

// Watch implements Endpoint.
func (c *CPU) Watch(w Words, ready func(values []uint64) bool) error {
	values := make([]uint64, w.Count)
	if !c.Await(func() bool {
		w.load(values, c.Heaps[c.Me].Host[w.Offset:])
		return ready(values)
	}) {
		return c.Stalled(-1, awaitedWords)
	}
	return nil
}

// Barrier implements Queue, as kernels/include/moeshmem/team.h does.
func (c *CPU) Barrier(team abi.Team) error {
	if err := c.Quiet(); err != nil {
		return err
	}
	c.Node.meetings.Add(1)
	for rank := range team.Size {
		pe := int(team.Start + rank*team.Stride)
		c.barriers[pe]++
		c.Word(pe, 8*int64(c.Me)).Store(c.barriers[pe]) // pairs with the load below
		c.Wake(pe)
	}
	for rank := range team.Size {
		pe := int(team.Start + rank*team.Stride)
		if !c.AwaitPeer(c.Timeout, &pe, func() bool { return c.Word(c.Me, 8*int64(pe)).Load() >= c.barriers[pe] }) {
			return c.Stalled(pe, awaitedBarrier)
		}
	}
	c.Node.meetings.Load()
	return nil
}
