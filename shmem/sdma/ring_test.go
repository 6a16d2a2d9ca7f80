package sdma

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
)

const slots = 8

// smallRing starts its cursors at start.
func smallRing(t *testing.T, start uint64) *Ring {
	memory := make([]byte, PacketsOffset+slots*abi.SlotBytes)
	*shm.At[uint64](memory[DoorbellOffset:]), *shm.At[uint64](memory[ReadPtrOffset:]) = start, start
	ring, err := NewRing(memory)
	require.NoError(t, err)
	return ring
}

func giveUp(*atomic.Uint64, uint64) bool { return false }

func patiently(cursor *atomic.Uint64, target uint64) bool {
	for deadline := time.Now().Add(20 * time.Second); cursor.Load() < target; runtime.Gosched() {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// recorder is a mover that only lists what it is asked.
type recorder struct {
	ring  *Ring
	calls []string
}

func (r *recorder) note(format string, args ...any) error {
	r.calls = append(r.calls, fmt.Sprintf(format, args...))
	return nil
}
func (r *recorder) copy(dst, src region) error {
	return r.note("copy %d from %d to %d", dst.bytes, src.base, dst.base)
}
func (r *recorder) store(dst region, v uint64) error {
	return r.note("store %d bytes %#x at %d", dst.bytes, v, dst.base)
}
func (r *recorder) add(dst region, v uint64) error { return r.note("add %d at %d", v, dst.base) }
func (r *recorder) retire(cursor uint64) error {
	r.ring.read.Store(cursor)
	return nil
}

var twoRegions = regions{{base: 1000, bytes: 1000}, {base: 2000, bytes: 1000}}

func drained(t *testing.T, submitted ...Slot) ([]string, error) {
	mover := &recorder{ring: smallRing(t, 0)}
	for _, slot := range submitted {
		_, ok := mover.ring.Submit(slot, giveUp)
		require.True(t, ok)
	}
	err := (&reader{ring: mover.ring, mover: mover}).drain(twoRegions)
	return mover.calls, err
}

func copyOf(dst, src, bytes uint64) Slot { return Slot{{Op: Copy, Dst: dst, Src: src, Bytes: bytes}} }

func TestAFullRingHoldsItsProducerUntilTheEngineMoves(t *testing.T) {
	mover := &recorder{ring: smallRing(t, 0)}
	engine := &reader{ring: mover.ring, mover: mover}
	var want []string
	submit := func(value uint64, stalled func(*atomic.Uint64, uint64) bool) bool {
		want = append(want, fmt.Sprintf("add %d at 1000", value))
		_, ok := mover.ring.Submit(Slot{{Op: Add, Dst: 1000, Value: value}}, stalled)
		return ok
	}
	for value := range uint64(slots - 1) {
		require.True(t, submit(value, giveUp))
	}
	stalls := 0
	require.True(t, submit(99, func(cursor *atomic.Uint64, target uint64) bool {
		stalls++
		require.Less(t, cursor.Load(), target)
		require.NoError(t, engine.drain(twoRegions))
		return true
	}))
	require.Equal(t, 1, stalls)
	require.NoError(t, engine.drain(twoRegions))
	require.Equal(t, want, mover.calls)

	for value := range uint64(slots - 1) {
		require.True(t, submit(value, giveUp))
	}
	require.False(t, submit(0, giveUp), "a producer that gives up")
}

func TestManyProducersWrapTheRingAcross32Bits(t *testing.T) {
	const producers, each, piece = 8, 300, 48
	memory, err := shm.Private(2*producers*each*piece + 8*producers)
	require.NoError(t, err)
	defer func() { require.NoError(t, shm.Unmap(memory)) }()
	src, dst, counters := memory[:producers*each*piece], memory[producers*each*piece:][:producers*each*piece], memory[2*producers*each*piece:]
	_, _ = rand.NewChaCha8([32]byte{}).Read(src)

	ring := smallRing(t, 1<<32-100*abi.SlotBytes)
	engine := StartThread([]*Ring{ring}, func(int) {}, func(err error) { t.Error(err) })
	defer engine.Close()
	engine.Register(memory)
	var running sync.WaitGroup
	for producer := range producers {
		running.Go(func() {
			counter := counters[8*producer:]
			for i := range each {
				at := (producer*each + i) * piece
				for _, slot := range []Slot{
					copyOf(shm.Address(dst[at:]), shm.Address(src[at:]), piece),
					{{Op: Add, Dst: shm.Address(counter), Value: 1}},
				} {
					_, ok := ring.Submit(slot, patiently)
					assert.True(t, ok)
					engine.Kick()
				}
				// A counter never runs ahead of the data before it.
				done := int(shm.At[atomic.Uint64](counter).Load()) * piece
				assert.True(t, bytes.Equal(src[producer*each*piece:][:done], dst[producer*each*piece:][:done]))
			}
		})
	}
	running.Wait()
	require.True(t, patiently(ring.read, ring.Rung()))
	require.Greater(t, ring.Done(), uint64(1<<32))
	require.True(t, bytes.Equal(src, dst))
	for _, count := range shm.View[uint64](counters) {
		require.EqualValues(t, each, count)
	}
}

func TestAnEngineJoinsWhatOneOperationCanDo(t *testing.T) {
	for _, c := range []struct {
		slots []Slot
		want  []string
	}{
		{[]Slot{copyOf(2000, 1000, 10), copyOf(2010, 1010, 20), copyOf(2030, 1030, 5)}, []string{"copy 35 from 1000 to 2000"}},
		{[]Slot{copyOf(2000, 1000, 10), copyOf(2010, 1011, 20)}, []string{"copy 10 from 1000 to 2000", "copy 20 from 1011 to 2010"}},
		// The second reads what the first wrote.
		{[]Slot{copyOf(1010, 1000, 10), copyOf(1020, 1010, 10)}, []string{"copy 10 from 1000 to 1010", "copy 10 from 1010 to 1020"}},
		// Regions that touch for the producer need not for the engine.
		{[]Slot{copyOf(1990, 1000, 10), copyOf(2000, 1010, 10)}, []string{"copy 10 from 1000 to 1990", "copy 10 from 1010 to 2000"}},
		{[]Slot{Set(1000, 0x100000002), Set(1008, 3)}, []string{"store 8 bytes 0x100000002 at 1000", "store 8 bytes 0x3 at 1008"}},
		{[]Slot{{{Op: Fence, Dst: 1004, Value: 7}}}, []string{"store 4 bytes 0x7 at 1004"}},
	} {
		calls, err := drained(t, c.slots...)
		require.NoError(t, err)
		require.Equal(t, c.want, calls)
	}
}

func TestAnEngineRefusesBadPackets(t *testing.T) {
	for says, slot := range map[string]Slot{
		"11 bytes at 0xbae, outside": copyOf(2990, 1000, 11),
		"8 bytes at 0x3e7, outside":  copyOf(2000, 999, 8),
		"8 bytes at 0x8, outside":    Set(8, 1),
		"not aligned":                {{Op: Add, Dst: 1004}},
		"does not run operation 8":   {{Op: Poll, Src: 1000}},
	} {
		calls, err := drained(t, slot)
		require.ErrorContains(t, err, says)
		require.Empty(t, calls)
	}

	ring := smallRing(t, 0)
	engine := &reader{ring: ring, mover: &recorder{ring: ring}}
	ring.packets[0] = 0x63
	ring.doorbell.Store(abi.SlotBytes)
	require.ErrorContains(t, engine.drain(twoRegions), "unknown packet header")
	ring.doorbell.Store(1 << 20)
	require.ErrorContains(t, engine.drain(twoRegions), "doorbell went from 0 to 1048576")
	require.Zero(t, ring.Done(), "nothing is passed off as done")
}
