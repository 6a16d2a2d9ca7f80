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

func giveUp(*atomic.Uint64, uint64) bool { return false }

// recorder drains a small ring into itself, and only lists the calls that it gets.
type recorder struct {
	Reader
	memory []byte // of the ring
	calls  []string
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
	r.Ring.Retire(cursor)
	return nil
}

var twoRegions = Regions{{Base: 1000, Bytes: 1000}, {Base: 2000, Bytes: 1000}}

func newRecorder(t *testing.T) *recorder {
	r := &recorder{memory: make([]byte, sdma.PacketsOffset+slots*abi.SlotBytes)}
	ring, err := sdma.NewRing(r.memory)
	require.NoError(t, err)
	r.Reader = Reader{Ring: ring, Sink: r}
	return r
}

func drained(t *testing.T, submitted ...sdma.Slot) ([]string, error) {
	r := newRecorder(t)
	for _, slot := range submitted {
		_, ok := r.Ring.Submit(slot, giveUp)
		require.True(t, ok)
	}
	err := r.Drain(twoRegions)
	return r.calls, err
}

func copyOf(dst, src, bytes uint64) sdma.Slot {
	return sdma.Slot{{Op: sdma.Copy, Dst: dst, Src: src, Bytes: bytes}}
}

func TestAFullRingHoldsItsProducerUntilTheProxyMoves(t *testing.T) {
	r := newRecorder(t)
	var want []string
	submit := func(value uint64, stalled func(*atomic.Uint64, uint64) bool) bool {
		want = append(want, fmt.Sprintf("add %d at 1000", value))
		_, ok := r.Ring.Submit(sdma.Slot{{Op: sdma.Add, Dst: 1000, Value: value}}, stalled)
		return ok
	}
	for value := range uint64(slots - 1) {
		require.True(t, submit(value, giveUp))
	}
	stalls := 0
	require.True(t, submit(99, func(cursor *atomic.Uint64, target uint64) bool {
		stalls++
		require.Less(t, cursor.Load(), target)
		require.NoError(t, r.Drain(twoRegions))
		return true
	}))
	require.Equal(t, 1, stalls)
	require.NoError(t, r.Drain(twoRegions))
	require.Equal(t, want, r.calls)

	for value := range uint64(slots - 1) {
		require.True(t, submit(value, giveUp))
	}
	require.False(t, submit(0, giveUp), "a producer that gives up")
}

func TestAProxyJoinsWhatOneOperationCanDo(t *testing.T) {
	for _, c := range []struct {
		slots []sdma.Slot
		want  []string
	}{
		{[]sdma.Slot{copyOf(2000, 1000, 10), copyOf(2010, 1010, 20), copyOf(2030, 1030, 5)}, []string{"copy 35 from 1000 to 2000"}},
		{[]sdma.Slot{copyOf(2000, 1000, 10), copyOf(2010, 1011, 20)}, []string{"copy 10 from 1000 to 2000", "copy 20 from 1011 to 2010"}},
		// The second reads what the first wrote.
		{[]sdma.Slot{copyOf(1010, 1000, 10), copyOf(1020, 1010, 10)}, []string{"copy 10 from 1000 to 1010", "copy 10 from 1010 to 1020"}},
		// Regions that touch for the producer need not for the reader.
		{[]sdma.Slot{copyOf(1990, 1000, 10), copyOf(2000, 1010, 10)}, []string{"copy 10 from 1000 to 1990", "copy 10 from 1010 to 2000"}},
		{[]sdma.Slot{sdma.Set(1000, 0x100000002), sdma.Set(1008, 3)}, []string{"store 8 bytes 0x100000002 at 1000", "store 8 bytes 0x3 at 1008"}},
		{[]sdma.Slot{{{Op: sdma.Fence, Dst: 1004, Value: 7}}}, []string{"store 4 bytes 0x7 at 1004"}},
	} {
		calls, err := drained(t, c.slots...)
		require.NoError(t, err)
		require.Equal(t, c.want, calls)
	}
}

func TestAProxyRefusesBadPackets(t *testing.T) {
	for says, slot := range map[string]sdma.Slot{
		"11 bytes at 0xbae, outside": copyOf(2990, 1000, 11),
		"8 bytes at 0x3e7, outside":  copyOf(2000, 999, 8),
		"8 bytes at 0x8, outside":    sdma.Set(8, 1),
		"not aligned":                {{Op: sdma.Add, Dst: 1004}},
		"does not run operation 127": {{Op: sdma.Word, Dst: 1000, Bytes: 8}},
	} {
		calls, err := drained(t, slot)
		require.ErrorContains(t, err, says)
		require.Empty(t, calls)
	}

	r := newRecorder(t)
	r.memory[sdma.PacketsOffset] = 0x63
	shm.At[atomic.Uint64](r.memory[sdma.DoorbellOffset:]).Store(abi.SlotBytes)
	require.ErrorContains(t, r.Drain(twoRegions), "unknown packet header")
	shm.At[atomic.Uint64](r.memory[sdma.DoorbellOffset:]).Store(1 << 20)
	require.ErrorContains(t, r.Drain(twoRegions), "doorbell went from 0 to 1048576")
	require.Zero(t, r.Ring.Done(), "nothing is passed off as done")
}

func TestALogGivesEachTransferOnceOrCountsItLost(t *testing.T) {
	const size = 8
	log := NewLog(shm.Bytes(make([]uint64, LogBytes(size)/8)))
	var next int64
	for _, count := range []int{0, 3, size - 1, size, 0, 3*size + 1, 1} {
		for range count {
			next++
			log.Add(Transfer{Bytes: next})
		}
		transfers, lost := log.Take()
		require.Len(t, transfers, min(count, size-1))
		require.Equal(t, count-len(transfers), lost)
		for i, transfer := range transfers {
			require.Equal(t, next-int64(len(transfers)-1-i), transfer.Bytes)
		}
	}
}
