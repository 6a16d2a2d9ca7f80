package cpu

import (
	"math"
	"testing"
)

func TestEncodeBF16RoundsAroundEveryValue(t *testing.T) {
	var src []float32
	for _, high := range everyBF16() {
		for _, low := range []uint32{0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF} {
			src = append(src, math.Float32frombits(uint32(high)<<16|low))
		}
	}
	want := mapped(src, plainEncode)
	eachVersion(t, func(t *testing.T) {
		dst := newOutput[uint16](seeded(), len(src))
		EncodeBF16(dst.data, src)
		dst.require(t, want)
	})
}

func TestDecodeBF16KeepsEveryValue(t *testing.T) {
	src := everyBF16()
	eachVersion(t, func(t *testing.T) {
		dst := newOutput[float32](seeded(), len(src))
		DecodeBF16(dst.data, src)
		dst.require(t, mapped(src, plainDecode))
	})
}

func TestBF16StopsAtTheShorterSlice(t *testing.T) {
	eachVersion(t, func(t *testing.T) {
		rng := seeded()
		for _, dstLen := range lengths {
			for _, srcLen := range lengths {
				n := min(dstLen, srcLen)

				wide, encoded := randomBits[float32](rng, srcLen), newOutput[uint16](rng, dstLen)
				EncodeBF16(encoded.data, wide)
				encoded.require(t, mapped(wide[:n], plainEncode))

				narrow, decoded := randomBits[uint16](rng, srcLen), newOutput[float32](rng, dstLen)
				DecodeBF16(decoded.data, narrow)
				decoded.require(t, mapped(narrow[:n], plainDecode))
			}
		}
	})
}
