package proxy

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

// The fuzzed proxy has two regions that touch, with memory on both sides that no packet may reach.
const (
	fuzzMemoryBytes = 256
	fuzzLow         = 64
	fuzzMiddle      = 128
	fuzzHigh        = 192
	smallRingBytes  = 256
)

// smallRing has its read pointer at start, and its doorbell rung bytes further.
func smallRing(t *testing.T, start, rung uint64) (*sdma.Ring, []byte) {
	memory := make([]byte, sdma.PacketsOffset+smallRingBytes)
	*shm.At[uint64](memory[sdma.DoorbellOffset:]), *shm.At[uint64](memory[sdma.ReadPtrOffset:]) = start+rung, start
	ring, err := sdma.NewRing(memory)
	require.NoError(t, err)
	return ring, memory
}

// runPlainly does to memory what one packet says, or reports that a proxy must refuse it.
func runPlainly(p sdma.Packet, memory []byte) bool {
	inside := func(at, length uint64) bool {
		return at >= fuzzLow && at < fuzzHigh && at+length <= fuzzHigh && (at >= fuzzMiddle || at+length <= fuzzMiddle)
	}
	switch {
	case p.Op == sdma.Nop:
	case p.Op == sdma.Copy && inside(p.Dst, p.Bytes) && inside(p.Src, p.Bytes):
		copy(memory[p.Dst:], memory[p.Src:p.Src+p.Bytes])
	case p.Op == sdma.Fence && inside(p.Dst, 4) && p.Dst%4 == 0:
		binary.LittleEndian.PutUint32(memory[p.Dst:], uint32(p.Value))
	case p.Op == sdma.Add && inside(p.Dst, 8) && p.Dst%8 == 0:
		binary.LittleEndian.PutUint64(memory[p.Dst:], binary.LittleEndian.Uint64(memory[p.Dst:])+p.Value)
	default:
		return false
	}
	return true
}

// drainPlainly runs the packets one at a time, and checks that each encodes back to itself.
func drainPlainly(t *testing.T, ring []byte, start, rung uint64, memory []byte) bool {
	if rung > smallRingBytes {
		return false
	}
	at := start % smallRingBytes
	beforeEnd := min(rung, smallRingBytes-at)
	for _, rest := range [][]byte{ring[at:][:beforeEnd], ring[:rung-beforeEnd]} {
		for len(rest) > 0 {
			p, length, err := sdma.Decode(rest)
			if err != nil {
				return false
			}
			again, sameLength, err := sdma.Decode(p.Append(nil))
			require.True(t, err == nil && again == p && sameLength == length, "%+v came back as %+v (%v)", p, again, err)
			if rest = rest[length:]; !runPlainly(p, memory) {
				return false
			}
		}
	}
	return true
}

// FuzzDrain gives a proxy any bytes as packets, at any cursor and with any doorbell.
func FuzzDrain(f *testing.F) {
	set := sdma.Set(72, 0x0102030405060708)
	for _, packets := range [][]sdma.Packet{
		{{Op: sdma.Copy, Dst: 128, Src: 64, Bytes: 10}, {Op: sdma.Copy, Dst: 138, Src: 74, Bytes: 20}, set[0], set[1]},
		{{Op: sdma.Copy, Dst: 74, Src: 64, Bytes: 10}, {Op: sdma.Nop, Bytes: 8}, {Op: sdma.Copy, Dst: 84, Src: 74, Bytes: 10}},
		{{Op: sdma.Copy, Dst: 120, Src: 64, Bytes: 8}, {Op: sdma.Copy, Dst: 128, Src: 72, Bytes: 8}},
		{{Op: sdma.Add, Dst: 184, Value: 1 << 63}, {Op: sdma.Fence, Dst: 188, Value: 7}},
		{{Op: sdma.Copy, Dst: 190, Src: 64, Bytes: 3}},
		{{Op: sdma.Copy, Dst: 1<<64 - 1, Src: 64, Bytes: 1 << 30}},
		{{Op: sdma.Word, Dst: 64, Bytes: 8}},
	} {
		var encoded []byte
		for _, p := range packets {
			encoded = p.Append(encoded)
		}
		f.Add(encoded, uint64(0), uint16(len(encoded)))
		f.Add(encoded, uint64(1<<32-28), uint16(len(encoded)))
	}
	f.Fuzz(func(t *testing.T, packets []byte, start uint64, rung uint16) {
		ring, ringMemory := smallRing(t, start, uint64(rung))
		for i, b := range packets[:min(len(packets), smallRingBytes)] {
			ringMemory[sdma.PacketsOffset+(start+uint64(i))%smallRingBytes] = b
		}
		memory := shm.Bytes(make([]uint64, fuzzMemoryBytes/8))
		for i := range memory {
			memory[i] = byte(i)
		}
		want := slices.Clone(memory)
		valid := drainPlainly(t, ringMemory[sdma.PacketsOffset:], start, uint64(rung), want)

		reader := &drain.Reader{Ring: ring, Sink: hostSink{ring, func() {}}, Cursor: start}
		err := reader.Drain(drain.Regions{
			{Base: fuzzLow, Bytes: fuzzMiddle - fuzzLow, Host: memory[fuzzLow:]},
			{Base: fuzzMiddle, Bytes: fuzzHigh - fuzzMiddle, Host: memory[fuzzMiddle:]},
		})
		if valid {
			require.NoError(t, err)
			require.Equal(t, want, memory)
			require.Equal(t, ring.Rung(), ring.Done())
			return
		}
		require.Error(t, err)
		require.Equal(t, start, ring.Done(), "nothing is passed off as done")
		require.True(t, bytes.Equal(want[:fuzzLow], memory[:fuzzLow]) && bytes.Equal(want[fuzzHigh:], memory[fuzzHigh:]), "a write strayed")
	})
}

func awaitCursor(cursor *atomic.Uint64, target uint64) bool {
	for deadline := time.Now().Add(20 * time.Second); cursor.Load() < target; runtime.Gosched() {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// startThread starts a proxy for a small ring whose cursors are at start, and registers new memory with it.
func startThread(t *testing.T, start uint64, bytes int64) (*sdma.Ring, []byte, *Thread) {
	memory, err := shm.Private(bytes)
	require.NoError(t, err)
	ring, _ := smallRing(t, start, 0)
	thread := StartThread([]*sdma.Ring{ring}, func(int) {}, func(err error) { t.Error(err) })
	t.Cleanup(func() { thread.Close(); require.NoError(t, shm.Unmap(memory)) })
	thread.Register(memory)
	return ring, memory, thread
}

func TestManyProducersWrapTheRingAcross32Bits(t *testing.T) {
	const producers, each, chunk = 8, 300, 48
	ring, memory, thread := startThread(t, 1<<32-100*abi.SlotBytes, 2*producers*each*chunk+8*producers)
	src, dst, counters := memory[:producers*each*chunk], memory[producers*each*chunk:][:producers*each*chunk], memory[2*producers*each*chunk:]
	_, _ = rand.NewChaCha8([32]byte{}).Read(src)

	var running sync.WaitGroup
	for producer := range producers {
		running.Go(func() {
			counter := counters[8*producer:]
			for i := range each {
				at := (producer*each + i) * chunk
				for _, slot := range []sdma.Slot{
					{{Op: sdma.Copy, Dst: shm.Address(dst[at:]), Src: shm.Address(src[at:]), Bytes: chunk}},
					{{Op: sdma.Add, Dst: shm.Address(counter), Value: 1}},
				} {
					_, ok := ring.Submit(slot, awaitCursor)
					assert.True(t, ok)
					thread.Kick()
				}
				// A counter never runs ahead of the data before it.
				done := int(shm.At[atomic.Uint64](counter).Load()) * chunk
				assert.True(t, bytes.Equal(src[producer*each*chunk:][:done], dst[producer*each*chunk:][:done]))
			}
		})
	}
	running.Wait()
	require.Eventually(t, func() bool { return ring.Done() == ring.Rung() }, 20*time.Second, time.Millisecond)
	require.Greater(t, ring.Done(), uint64(1<<32))
	require.True(t, bytes.Equal(src, dst))
	for _, count := range shm.View[uint64](counters) {
		require.EqualValues(t, each, count)
	}
}

func TestWithOneCoreTheCPUsPacketsDoNotWaitForTheirProducerToRest(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	ring, word, thread := startThread(t, 0, 8)
	ring.Submit(sdma.Set(shm.Address(word), 7), nil)
	thread.Kick()
	require.EqualValues(t, 7, shm.At[atomic.Uint64](word).Load())
}
