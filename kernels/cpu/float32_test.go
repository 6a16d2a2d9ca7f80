package cpu

import (
	"math"
	"testing"
)

// halfValue is the definition of IEEE half precision, with 2^16 in the place of infinity.
func halfValue(code int) float32 {
	exponent, mantissa := code>>10, float64(code&1023)
	if exponent > 0 {
		mantissa += 1024
	}
	return float32(math.Ldexp(mantissa, max(exponent, 1)-25))
}

func TestF16HasEveryValueAndRoundsToEven(t *testing.T) {
	infinity, nan := float32(math.Inf(1)), math.Float32frombits(float32NaN)
	codes, values := []uint16{0x7C00, 0xFC00, 0x7C01, 0xFE00}, []float32{infinity, -infinity, nan, nan}
	rounded, inputs := []uint16{0x7C00, 0xFC00, 0x7FFF}, []float32{1e9, -infinity, math.Float32frombits(0xFF800001)}
	for code := range 0x7C00 {
		low := halfValue(code)
		middle := (low + halfValue(code+1)) / 2
		c := uint16(code)
		codes, values = append(codes, c, c|0x8000), append(values, low, -low)
		inputs = append(inputs, low, -math.Nextafter32(middle, 0), middle, -math.Nextafter32(middle, infinity))
		rounded = append(rounded, c, c|0x8000, c+c%2, (c+1)|0x8000)
	}
	eachVersion(t, func(t *testing.T) {
		decoded, encoded := newOutput[float32](seeded(), len(codes)), newOutput[uint16](seeded(), len(inputs))
		DecodeF16(decoded.data, codes)
		decoded.require(t, values)
		EncodeF16(encoded.data, inputs)
		encoded.require(t, rounded)
	})
}

func TestSumFloat32AddsInOrder(t *testing.T) {
	eachVersion(t, func(t *testing.T) {
		rng := seeded()
		for i, n := range lengths {
			want, rows := make([]float32, n), make([][]float32, i%6)
			for r := range rows {
				for c := range n {
					rows[r] = append(rows[r], float32(rng.NormFloat64()))
					want[c] += rows[r][c]
				}
			}
			out := newOutput[float32](rng, n)
			SumFloat32(out.data, rows)
			out.require(t, want)
		}
	})
}
