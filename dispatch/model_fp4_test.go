package dispatch_test

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/moeshmem/moeshmem/dispatch"
)

// The model's 4-bit rows.

var e2m1 = []float64{0, 0.5, 1, 1.5, 2, 3, 4, 6}

// largestOf is NaN if any value is.
func largestOf(values []uint16) (peak float32) {
	for _, x := range values {
		peak = max(peak, fromBF16(x&0x7FFF))
	}
	return peak
}

// mxExponent is the least, from -127 on, whose power of two brings a peak within largest.
func mxExponent(peak, largest float32) int {
	exponent := -127
	for math.Ldexp(1, exponent) < float64(peak*(1/largest)) {
		exponent++
	}
	return exponent
}

// quantizeFP4 ends per-token scales with the row's own.
func (s *step) quantizeFP4(row []uint16, global float32) (quantized, scales []byte) {
	if s.Scales == dispatch.PerTokenScales {
		global = min(2688/largestOf(row), math.MaxFloat32)
	}
	size, nan, usable := 32, byte(0xFF), true
	if s.Rows == dispatch.NVFP4 {
		size, nan, usable = 16, 0x7F, global >= 0x1p-126 && global <= math.MaxFloat32
	}
	for group := range slices.Chunk(row, size) {
		var factor float32
		switch peak := largestOf(group); {
		case !usable || !(peak <= math.MaxFloat32):
			quantized, scales = append(quantized, make([]byte, len(group)/2)...), append(scales, nan)
			continue
		case s.Rows == dispatch.MXFP4:
			exponent := mxExponent(peak, 6)
			scales, factor = append(scales, byte(exponent+127)), float32(math.Ldexp(1, -exponent))
		default:
			code := nearest(e4m3[:0x7F], peak*(global*(1.0/6)))
			scales, factor = append(scales, code), min(1/(float32(e4m3[code])*(1/global)), math.MaxFloat32)
		}
		code := func(x uint16) byte { return nearest(e2m1, fromBF16(x)*factor) | byte(x>>15<<3) }
		for pair := range slices.Chunk(group, 2) {
			quantized = append(quantized, code(pair[0])|code(pair[1])<<4)
		}
	}
	scales = append(scales, make([]byte, -len(scales)&3)...)
	if s.Scales != dispatch.PerTokenScales {
		return quantized, scales
	} else if !usable {
		return quantized, binary.LittleEndian.AppendUint32(scales, 0x7FC00000)
	}
	return quantized, binary.LittleEndian.AppendUint32(scales, math.Float32bits(1/global))
}
