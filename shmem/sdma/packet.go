// Package sdma carries long puts as SDMA 4.4 packets: a producer writes them
// into a ring and rings a doorbell, and an engine moves the bytes. Package shmem
// sets all of this up; programs need not use it themselves.
//
// A packet is a run of little-endian 32-bit words. The first has the operation
// in bits 0-7 and a sub-operation in bits 8-15. Addresses have the low word first.
//
//	NOP        0/0   n<<16 | then n skipped words, so a zero word is a NOP
//	COPY       1/0         | bytes-1 | 0 | source | destination
//	FENCE      5/0         | address | value
//	POLL       8/0   flags | address | reference | mask | retries<<16 + interval
//	ATOMIC    10/0  47<<25 | address | operand (2) | 0 (3)
//	TIMESTAMP 13/2         | address
//
// The network engine runs one more, which SDMA does not have:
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

// The operations. Engines of this package run all but Poll and Timestamp.
const (
	Nop       Op = 0  // skips Bytes, its own included
	Copy      Op = 1  // copies Bytes from Src to Dst
	Fence     Op = 5  // stores the low 32 bits of Value at Dst
	Poll      Op = 8  // holds the queue until the 32 bits at Src equal Value
	Add       Op = 10 // adds Value to the 64 bits at Dst
	Timestamp Op = 13 // stores the global clock at Dst

	// Word is the atomic operation Mode, with Value and Expected, on the Bytes at Dst.
	Word Op = abi.WordPacket
)

const (
	pollHeader      = uint32(Poll) | 3<<28 | 1<<31 // memory, for equality
	pollForEver     = 0xFFF<<16 | 4
	addHeader       = uint32(Add) | 47<<25
	timestampHeader = uint32(Timestamp) | 2<<8
	nopCountMask    = 0x3FFF << 16
	copyCountMask   = 1<<30 - 1
)

// Packet is one command to an engine.
type Packet struct {
	Op       Op
	Dst, Src uint64
	Bytes    uint64
	Value    uint64

	Expected uint64
	Mode     uint8
	// Answer counts from 1 the link's buffer that gets what a Word held, or is 0.
	Answer uint32
}

// Append appends the packet's encoding to to. A Copy has 1 to 2^30 bytes, and a
// Nop a multiple of 4 up to 65536.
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
	case Poll:
		return words(pollHeader, srcLow, srcHigh, uint32(p.Value), 0xFFFFFFFF, pollForEver)
	case Add:
		return words(addHeader, dstLow, dstHigh, uint32(p.Value), uint32(p.Value>>32), 0, 0, 0)
	case Word:
		return words(uint32(Word)|uint32(p.Mode)<<8|uint32(p.Bytes)<<16, dstLow, dstHigh,
			uint32(p.Value), uint32(p.Value>>32), uint32(p.Expected), uint32(p.Expected>>32), p.Answer)
	case Timestamp:
		return words(timestampHeader, dstLow, dstHigh)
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
	case header == pollHeader:
		p, length = Packet{Op: Poll, Src: pair(1), Value: word(3)}, 24
	case header == addHeader:
		p, length = Packet{Op: Add, Dst: pair(1), Value: pair(3)}, 32
	case header == timestampHeader:
		p, length = Packet{Op: Timestamp, Dst: pair(1)}, 12
	case Op(header) == Word:
		p = Packet{Op: Word, Mode: uint8(header >> 8), Bytes: uint64(header >> 16), Dst: pair(1), Value: pair(3), Expected: pair(5), Answer: uint32(word(7))}
		length = 32
	default:
		return Packet{}, 0, fmt.Errorf("sdma: unknown packet header %#08x", header)
	}
	if length > len(from) {
		return Packet{}, 0, fmt.Errorf("sdma: a packet of %d bytes is cut off after %d", length, len(from))
	}
	return p, length, nil
}
