package oracle

import (
	"math"

	"github.com/moeshmem/moeshmem/hip"
)

// FromBF16 widens a BF16 value, which is exact.
func FromBF16(bits uint16) float32 { return math.Float32frombits(uint32(bits) << 16) }

// ToBF16 rounds to nearest, with ties to even.
func ToBF16(x float32) uint16 {
	if x != x {
		return 0x7FFF
	}
	bits := math.Float32bits(x)
	return uint16((bits + 0x7FFF + bits>>16&1) >> 16)
}

// IntegerToF16 converts an integer of at most 11 bits to IEEE half precision, which is exact.
func IntegerToF16(x float32) uint16 {
	bits := math.Float32bits(x * 0x1p-112) // this changes the exponent's bias from 127 to 15
	return uint16(bits>>16&0x8000 | bits>>13&0x7FFF)
}

// FromF16 widens IEEE half precision. Infinities and NaNs become magnitudes of 65536 and more.
func FromF16(bits uint16) float32 {
	return math.Float32frombits(uint32(bits&0x8000)<<16|uint32(bits&0x7FFF)<<13) * 0x1p112
}

// Widen returns BF16 values as float32.
func Widen(row []uint16) []float32 {
	values := make([]float32, len(row))
	for i, bits := range row {
		values[i] = FromBF16(bits)
	}
	return values
}

// e4m3 is a kind of FP8 with a sign, 4 bits of exponent and 3 of mantissa.
type e4m3 struct {
	bias    uint32
	largest float32
	nan     byte // FNUZ has no negative zero, and uses its code for NaN
	values  [256]float32
}

var e4m3Kinds = map[hip.FP8Format]*e4m3{hip.OCP: newE4M3(7, 448, 0x7F), hip.FNUZ: newE4M3(8, 240, 0x80)}

func newE4M3(bias uint32, largest float32, nan byte) *e4m3 {
	f := &e4m3{bias: bias, largest: largest, nan: nan}
	for code := range 128 {
		exponent, mantissa := code>>3, code&7
		value := float32(math.Ldexp(float64(mantissa+8*min(exponent, 1)), max(exponent, 1)-int(bias)-3))
		f.values[code], f.values[code|0x80] = value, -value
	}
	f.values[nan], f.values[nan|0x80] = float32(math.NaN()), float32(math.NaN())
	return f
}

// encode rounds to nearest, with ties to even, and saturates.
func (f *e4m3) encode(x float32) byte {
	const signBit = 1 << 31
	if x != x {
		return f.nan
	}
	sign, magnitude := math.Float32bits(x)&signBit, min(math.Float32bits(x)&^signBit, math.Float32bits(f.largest))
	code := (magnitude+0x7FFFF+magnitude>>20&1)>>20 - (127-f.bias)<<3
	if subnormal := magnitude>>23 <= 127-f.bias; subnormal {
		code = uint32(math.RoundToEven(float64(math.Float32frombits(magnitude) / f.values[1])))
		if code == 0 && f.nan == 0x80 {
			sign = 0
		}
	}
	return byte(sign>>24 | code)
}
