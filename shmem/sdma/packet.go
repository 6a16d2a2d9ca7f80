// Package sdma encodes the packets of AMD's System DMA (SDMA) 4.4 copy engines, and has the ring that carries them.
// A producer writes packets into a ring and rings its doorbell. The consumer, which is a copy engine on AMD and a
// proxy elsewhere, runs them in order. Package shmem sets all of this up, so programs need not use this package.
//
// A packet is a sequence of little-endian 32-bit words. The first has the operation in bits 0-7 and a sub-operation in
// bits 8-15. Addresses and 64-bit values have the low word first.
//
//	NOP        0/0   n<<16 | then n skipped words, so a zero word is a NOP
//	COPY       1/0         | bytes-1 | 0 | source | destination
//	FENCE      5/0         | address | value
//	ATOMIC    10/0  47<<25 | address | operand (2) | 0 (3)
//
// The network proxy runs one more, which SDMA does not have:
//
//	WORD     127/operation  bytes<<16 | address | value (2) | expected (2) | answer
package sdma

import (
	"encoding/binary"
	"fmt"

	"github.com/moeshmem/moeshmem/internal/abi"
)

// Op is a packet's operation.
type Op uint8

// The operations that the library uses. The hardware has more.
const (
	Nop   Op = 0  // skips Bytes, its own included
	Copy  Op = 1  // copies Bytes from Src to Dst
	Fence Op = 5  // stores the low 32 bits of Value at Dst
	Add   Op = 10 // adds Value to the 64 bits at Dst

	// Word is the atomic operation Mode, with Value and Expected, on the Bytes at Dst.
	Word Op = abi.WordPacket
)

const (
	addHeader     = uint32(Add) | 47<<25
	nopCountMask  = 0x3FFF << 16
	copyCountMask = 1<<30 - 1
)

// Packet is one command to a ring's consumer.
type Packet struct {
	Op       Op
	Dst, Src uint64
	Bytes    uint64
	Value    uint64

	Expected uint64
	Mode     uint8
	// Answer names the ring's staging buffer, counted from 1, that gets a Word's old value. With 0 none does.
	Answer uint32
}

// Append appends the packet's encoding. A Copy has 1 to 2^30 bytes, and a Nop a multiple of 4 up to 65536.
func (p Packet) Append(to []byte) []byte {
	words := func(values ...uint32) []byte {
		for _, value := range values {
			to = binary.LittleEndian.AppendUint32(to, value)
		}
		return to
	}
	dstLow, dstHigh, srcLow, srcHigh := uint32(p.Dst), uint32(p.Dst>>32), uint32(p.Src), uint32(p.Src>>32)
	switch p.Op {
	case Copy:
		return words(uint32(Copy), uint32(p.Bytes-1)&copyCountMask, 0, srcLow, srcHigh, dstLow, dstHigh)
	case Fence:
		return words(uint32(Fence), dstLow, dstHigh, uint32(p.Value))
	case Add:
		return words(addHeader, dstLow, dstHigh, uint32(p.Value), uint32(p.Value>>32), 0, 0, 0)
	case Word:
		return words(uint32(Word)|uint32(p.Mode)<<8|uint32(p.Bytes)<<16, dstLow, dstHigh,
			uint32(p.Value), uint32(p.Value>>32), uint32(p.Expected), uint32(p.Expected>>32), p.Answer)
	}
	skipped := uint32(max(p.Bytes/4, 1)-1) << 16 & nopCountMask
	return append(words(skipped), make([]byte, skipped>>16*4)...)
}

// Decode reads the packet at the start of from, and returns its length.
func Decode(from []byte) (p Packet, length int, err error) {
	// Words past the end read as zero, and the length check below refuses them.
	word := func(i int) uint64 {
		if len(from) < 4*i+4 {
			return 0
		}
		return uint64(binary.LittleEndian.Uint32(from[4*i:]))
	}
	pair := func(i int) uint64 { return word(i) | word(i+1)<<32 }
	switch header := uint32(word(0)); {
	case header&^nopCountMask == 0:
		length = 4 + 4*int(header>>16)
		p = Packet{Op: Nop, Bytes: uint64(length)}
	case header == uint32(Copy):
		p, length = Packet{Op: Copy, Bytes: word(1)&copyCountMask + 1, Src: pair(3), Dst: pair(5)}, 28
	case header == uint32(Fence):
		p, length = Packet{Op: Fence, Dst: pair(1), Value: word(3)}, 16
	case header == addHeader:
		p, length = Packet{Op: Add, Dst: pair(1), Value: pair(3)}, 32
	case Op(header) == Word:
		p, length = Packet{Op: Word, Mode: uint8(header >> 8), Bytes: uint64(header >> 16), Dst: pair(1)}, 32
		p.Value, p.Expected, p.Answer = pair(3), pair(5), uint32(word(7))
	default:
		return Packet{}, 0, fmt.Errorf("sdma: unknown packet header %#08x", header)
	}
	if length > len(from) {
		return Packet{}, 0, fmt.Errorf("sdma: a packet of %d bytes is cut off after %d", length, len(from))
	}
	return p, length, nil
}
