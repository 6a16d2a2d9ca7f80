package sdma

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/shm"
)

// The fuzzed engine has two regions that touch, with memory on both sides that no packet may reach.
const (
	fuzzMemoryBytes = 256
	fuzzLow         = 64
	fuzzMiddle      = 128
	fuzzHigh        = 192
	fuzzRingBytes   = 256
)

// runPlainly does to memory what one packet says, or reports that an engine must refuse it.
func runPlainly(p Packet, memory []byte) bool {
	inside := func(at, length uint64) bool {
		return at >= fuzzLow && at < fuzzHigh && at+length <= fuzzHigh && (at >= fuzzMiddle || at+length <= fuzzMiddle)
	}
	switch {
	case p.Op == Nop:
	case p.Op == Copy && inside(p.Dst, p.Bytes) && inside(p.Src, p.Bytes):
		copy(memory[p.Dst:], memory[p.Src:p.Src+p.Bytes])
	case p.Op == Fence && inside(p.Dst, 4) && p.Dst%4 == 0:
		binary.LittleEndian.PutUint32(memory[p.Dst:], uint32(p.Value))
	case p.Op == Add && inside(p.Dst, 8) && p.Dst%8 == 0:
		binary.LittleEndian.PutUint64(memory[p.Dst:], binary.LittleEndian.Uint64(memory[p.Dst:])+p.Value)
	default:
		return false
	}
	return true
}

// drainPlainly runs the packets one at a time, and checks that each encodes back to itself.
func drainPlainly(t *testing.T, ring []byte, start, rung uint64, memory []byte) bool {
	if rung > fuzzRingBytes {
		return false
	}
	at := start % fuzzRingBytes
	beforeEnd := min(rung, fuzzRingBytes-at)
	for _, rest := range [][]byte{ring[at:][:beforeEnd], ring[:rung-beforeEnd]} {
		for len(rest) > 0 {
			p, length, err := Decode(rest)
			if err != nil {
				return false
			}
			again, sameLength, err := Decode(p.Append(nil))
			require.True(t, err == nil && again == p && sameLength == length, "%+v came back as %+v (%v)", p, again, err)
			if rest = rest[length:]; !runPlainly(p, memory) {
				return false
			}
		}
	}
	return true
}

// FuzzDrain gives an engine any bytes as packets, at any cursor and with any doorbell.
func FuzzDrain(f *testing.F) {
	set := Set(72, 0x0102030405060708)
	for _, packets := range [][]Packet{
		{{Op: Copy, Dst: 128, Src: 64, Bytes: 10}, {Op: Copy, Dst: 138, Src: 74, Bytes: 20}, set[0], set[1]},
		{{Op: Copy, Dst: 74, Src: 64, Bytes: 10}, {Op: Nop, Bytes: 8}, {Op: Copy, Dst: 84, Src: 74, Bytes: 10}},
		{{Op: Copy, Dst: 120, Src: 64, Bytes: 8}, {Op: Copy, Dst: 128, Src: 72, Bytes: 8}},
		{{Op: Add, Dst: 184, Value: 1 << 63}, {Op: Fence, Dst: 188, Value: 7}},
		{{Op: Copy, Dst: 190, Src: 64, Bytes: 3}},
		{{Op: Copy, Dst: 1<<64 - 1, Src: 64, Bytes: 1 << 30}},
		{{Op: Poll, Src: 64}, {Op: Timestamp, Dst: 64}},
	} {
		var encoded []byte
		for _, p := range packets {
			encoded = p.Append(encoded)
		}
		f.Add(encoded, uint64(0), uint16(len(encoded)))
		f.Add(encoded, uint64(1<<32-28), uint16(len(encoded)))
	}
	f.Fuzz(func(t *testing.T, packets []byte, start uint64, rung uint16) {
		ring, err := NewRing(make([]byte, PacketsOffset+fuzzRingBytes))
		require.NoError(t, err)
		for i, b := range packets[:min(len(packets), fuzzRingBytes)] {
			ring.packets[(start+uint64(i))%fuzzRingBytes] = b
		}
		ring.read.Store(start)
		ring.doorbell.Store(start + uint64(rung))
		memory := shm.Bytes(make([]uint64, fuzzMemoryBytes/8))
		for i := range memory {
			memory[i] = byte(i)
		}
		want := slices.Clone(memory)
		valid := drainPlainly(t, ring.packets, start, uint64(rung), want)

		engine := &reader{ring: ring, mover: hostMover{ring, func() {}}, cursor: start}
		err = engine.drain(regions{
			{base: fuzzLow, bytes: fuzzMiddle - fuzzLow, host: memory[fuzzLow:]},
			{base: fuzzMiddle, bytes: fuzzHigh - fuzzMiddle, host: memory[fuzzMiddle:]},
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
