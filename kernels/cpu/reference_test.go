package cpu

import (
	"math"
	"slices"
)

// The references share nothing with the code they check. They compute in
// float64, which is wide enough that rounding a sum, product or quotient of two
// float32 values again gives the float32 result.

func plainDecode(x uint16) float32 { return math.Float32frombits(uint32(x) << 16) }

func plainEncode(x float32) uint16 {
	if math.IsNaN(float64(x)) {
		return 0x7FFF
	}
	_, exponent := math.Frexp(float64(x))
	step := math.Ldexp(1, max(exponent, -125)-8)
	rounded := math.RoundToEven(float64(x)/step) * step
	if math.Abs(rounded) > math.MaxFloat32 {
		rounded *= math.Inf(1)
	}
	return uint16(math.Float32bits(float32(rounded)) >> 16)
}

// plainE4M3 holds the finite magnitudes, by code.
var plainE4M3 = func() (table []float64) {
	for code := range 127 {
		exponent, mantissa := code/8, float64(code%8)/8
		if exponent == 0 {
			table = append(table, math.Ldexp(mantissa, -6))
		} else {
			table = append(table, math.Ldexp(1+mantissa, exponent-7))
		}
	}
	return table
}()

// nearestIn saturates, and gives a tie to the even code.
func nearestIn(table []float64, magnitude float64) int {
	magnitude = min(magnitude, table[len(table)-1])
	code, exact := slices.BinarySearch(table, magnitude)
	if !exact {
		below, above := magnitude-table[code-1], table[code]-magnitude
		if below < above || below == above && code%2 == 1 {
			code--
		}
	}
	return code
}

func nearestE4M3(x float64) byte {
	if math.IsNaN(x) {
		return 0x7F
	}
	code := nearestIn(plainE4M3, math.Abs(x))
	if math.Signbit(x) {
		code += 0x80
	}
	return byte(code)
}

func single(x float64) float64 { return float64(float32(x)) }

func plainQuantize(src []uint16) (codes []byte, scales []float32) {
	return plainQuantizeTo(448, nearestE4M3, src)
}

func plainQuantizeTo(largest float64, nearest func(float64) byte, src []uint16) (codes []byte, scales []float32) {
	for group := range slices.Chunk(src, 128) {
		peak := single(1e-4)
		for _, x := range group {
			if magnitude := math.Abs(float64(plainDecode(x))); magnitude > peak {
				peak = magnitude
			}
		}
		scales = append(scales, float32(peak/largest))
		for _, x := range group {
			codes = append(codes, nearest(single(float64(plainDecode(x))*single(largest/peak))))
		}
	}
	return codes, scales
}

func plainDequantize(src []byte, scales []float32) []float32 {
	out := make([]float32, len(src))
	for i, code := range src {
		x := math.NaN()
		if code%128 < 127 {
			x = plainE4M3[code%128]
		}
		if code >= 128 {
			x = -x
		}
		x *= float64(scales[i/128])
		out[i] = float32(x)
		if math.IsNaN(x) {
			out[i] = math.Float32frombits(0x7FFFFFFF)
		}
	}
	return out
}

func plainWeightedSum(n int, rows [][]uint16, weights []float32) []uint16 {
	out := make([]uint16, n)
	for i := range out {
		total := 0.0
		for r, row := range rows {
			total = single(total + single(float64(weights[r])*float64(plainDecode(row[i]))))
		}
		out[i] = plainEncode(float32(total))
	}
	return out
}
