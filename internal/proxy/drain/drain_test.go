package drain

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

const slots = 8

func smallRing(t *testing.T) *sdma.Ring {
	ring, err := sdma.NewRing(make([]byte, sdma.PacketsOffset+slots*abi.SlotBytes))
	require.NoError(t, err)
	return ring
}

func giveUp(*atomic.Uint64, uint64) bool { return false }

// recorder is a mover that only lists what it is asked.
type recorder struct {
	ring  *sdma.Ring
	calls []string
}

func (r *recorder) note(format string, args ...any) error {
	r.calls = append(r.calls, fmt.Sprintf(format, args...))
	return nil
}
func (r *recorder) Copy(dst, src Region) error {
	return r.note("copy %d from %d to %d", dst.Bytes, src.Base, dst.Base)
}
func (r *recorder) Store(dst Region, v uint64) error {
	return r.note("store %d bytes %#x at %d", dst.Bytes, v, dst.Base)
}
func (r *recorder) Add(dst Region, v uint64) error { return r.note("add %d at %d", v, dst.Base) }
func (r *recorder) Word(p sdma.Packet) error       { return Unsupported(p) }
func (r *recorder) Retire(cursor uint64) error {
	r.ring.Retire(cursor)
	return nil
}

var twoRegions = Regions{{Base: 1000, Bytes: 1000}, {Base: 2000, Bytes: 1000}}

func drained(t *testing.T, submitted ...sdma.Slot) ([]string, error) {
	sink := &recorder{ring: smallRing(t)}
	for _, slot := range submitted {
		_, ok := sink.ring.Submit(slot, giveUp)
		require.True(t, ok)
	}
	err := (&Reader{Ring: sink.ring, Sink: sink}).Drain(twoRegions)
	return sink.calls, err
}

func copyOf(dst, src, bytes uint64) sdma.Slot {
	return sdma.Slot{{Op: sdma.Copy, Dst: dst, Src: src, Bytes: bytes}}
}

func TestAFullRingHoldsItsProducerUntilTheEngineMoves(t *testing.T) {
	sink := &recorder{ring: smallRing(t)}
	engine := &Reader{Ring: sink.ring, Sink: sink}
	var want []string
	submit := func(value uint64, stalled func(*atomic.Uint64, uint64) bool) bool {
		want = append(want, fmt.Sprintf("add %d at 1000", value))
		_, ok := sink.ring.Submit(sdma.Slot{{Op: sdma.Add, Dst: 1000, Value: value}}, stalled)
		return ok
	}
	for value := range uint64(slots - 1) {
		require.True(t, submit(value, giveUp))
	}
	stalls := 0
	require.True(t, submit(99, func(cursor *atomic.Uint64, target uint64) bool {
		stalls++
		require.Less(t, cursor.Load(), target)
		require.NoError(t, engine.Drain(twoRegions))
		return true
	}))
	require.Equal(t, 1, stalls)
	require.NoError(t, engine.Drain(twoRegions))
	require.Equal(t, want, sink.calls)

	for value := range uint64(slots - 1) {
		require.True(t, submit(value, giveUp))
	}
	require.False(t, submit(0, giveUp), "a producer that gives up")
}

func TestAnEngineJoinsWhatOneOperationCanDo(t *testing.T) {
	for _, c := range []struct {
		slots []sdma.Slot
		want  []string
	}{
		{[]sdma.Slot{copyOf(2000, 1000, 10), copyOf(2010, 1010, 20), copyOf(2030, 1030, 5)}, []string{"copy 35 from 1000 to 2000"}},
		{[]sdma.Slot{copyOf(2000, 1000, 10), copyOf(2010, 1011, 20)}, []string{"copy 10 from 1000 to 2000", "copy 20 from 1011 to 2010"}},
		// The second reads what the first wrote.
		{[]sdma.Slot{copyOf(1010, 1000, 10), copyOf(1020, 1010, 10)}, []string{"copy 10 from 1000 to 1010", "copy 10 from 1010 to 1020"}},
		// Regions that touch for the producer need not for the engine.
		{[]sdma.Slot{copyOf(1990, 1000, 10), copyOf(2000, 1010, 10)}, []string{"copy 10 from 1000 to 1990", "copy 10 from 1010 to 2000"}},
		{[]sdma.Slot{sdma.Set(1000, 0x100000002), sdma.Set(1008, 3)}, []string{"store 8 bytes 0x100000002 at 1000", "store 8 bytes 0x3 at 1008"}},
		{[]sdma.Slot{{{Op: sdma.Fence, Dst: 1004, Value: 7}}}, []string{"store 4 bytes 0x7 at 1004"}},
	} {
		calls, err := drained(t, c.slots...)
		require.NoError(t, err)
		require.Equal(t, c.want, calls)
	}
}

func TestAnEngineRefusesBadPackets(t *testing.T) {
	for says, slot := range map[string]sdma.Slot{
		"11 bytes at 0xbae, outside": copyOf(2990, 1000, 11),
		"8 bytes at 0x3e7, outside":  copyOf(2000, 999, 8),
		"8 bytes at 0x8, outside":    sdma.Set(8, 1),
		"not aligned":                {{Op: sdma.Add, Dst: 1004}},
		"does not run operation 8":   {{Op: sdma.Poll, Src: 1000}},
	} {
		calls, err := drained(t, slot)
		require.ErrorContains(t, err, says)
		require.Empty(t, calls)
	}

	memory := make([]byte, sdma.PacketsOffset+slots*abi.SlotBytes)
	ring, err := sdma.NewRing(memory)
	require.NoError(t, err)
	engine := &Reader{Ring: ring, Sink: &recorder{ring: ring}}
	memory[sdma.PacketsOffset] = 0x63
	shm.At[atomic.Uint64](memory[sdma.DoorbellOffset:]).Store(abi.SlotBytes)
	require.ErrorContains(t, engine.Drain(twoRegions), "unknown packet header")
	shm.At[atomic.Uint64](memory[sdma.DoorbellOffset:]).Store(1 << 20)
	require.ErrorContains(t, engine.Drain(twoRegions), "doorbell went from 0 to 1048576")
	require.Zero(t, ring.Done(), "nothing is passed off as done")
}
