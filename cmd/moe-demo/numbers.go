package main

import (
	"math"

	"github.com/moeshmem/moeshmem/hip"
)

// The number formats, written apart from the library's so that one can check the other.

const scaleGroup = 128

func fromBF16(bits uint16) float32 { return math.Float32frombits(uint32(bits) << 16) }

// toBF16 rounds to nearest even.
func toBF16(x float32) uint16 {
	if x != x {
		return 0x7FFF
	}
	bits := math.Float32bits(x)
	return uint16((bits + 0x7FFF + bits>>16&1) >> 16)
}

// fp8 is a kind of E4M3: a sign, 4 bits of exponent and 3 of fraction.
type fp8 struct {
	bias         uint32
	largest      float32
	negativeZero bool
	values       [256]float32
}

var (
	ocpFP8  = newFP8(7, 448, true)
	fnuzFP8 = newFP8(8, 240, false)
)

// fp8Of returns the kind that a GPU uses, or for nil the CPU.
func fp8Of(device *hip.Device) *fp8 {
	if device.FP8() == hip.FNUZ {
		return fnuzFP8
	}
	return ocpFP8
}

func newFP8(bias uint32, largest float32, negativeZero bool) *fp8 {
	f := &fp8{bias: bias, largest: largest, negativeZero: negativeZero}
	for code := range 128 {
		exponent, fraction := code>>3, code&7
		value := float32(math.Ldexp(float64(fraction+8*min(exponent, 1)), max(exponent, 1)-int(bias)-3))
		if value > largest {
			value = float32(math.NaN())
		}
		f.values[code], f.values[code|0x80] = value, -value
	}
	if !negativeZero {
		f.values[0x80] = float32(math.NaN())
	}
	return f
}

// encode rounds a number to nearest even, and saturates.
func (f *fp8) encode(x float32) byte {
	const signBit = 1 << 31
	sign, magnitude := math.Float32bits(x)&signBit, min(math.Float32bits(x)&^signBit, math.Float32bits(f.largest))
	code := (magnitude+0x7FFFF+magnitude>>20&1)>>20 - (127-f.bias)<<3
	if subnormal := magnitude>>23 <= 127-f.bias; subnormal {
		code = uint32(math.RoundToEven(float64(math.Float32frombits(magnitude) / f.values[1])))
		if code == 0 && !f.negativeZero {
			sign = 0
		}
	}
	return byte(sign>>24 | code)
}

// quantize gives each group of channels the scale that takes its peak to the largest value.
func (f *fp8) quantize(codes []byte, scales []float32, row []uint16) {
	for group := range scales {
		channels := row[group*scaleGroup : min((group+1)*scaleGroup, len(row))]
		var peakBits uint16
		for _, bits := range channels {
			peakBits = max(peakBits, bits&0x7FFF)
		}
		peak := max(fromBF16(peakBits), 1e-4)
		scales[group] = peak / f.largest
		gain, groupCodes := f.largest/peak, codes[group*scaleGroup:]
		for i, bits := range channels {
			groupCodes[i] = f.encode(fromBF16(bits) * gain)
		}
	}
}

func (f *fp8) dequantize(values []float32, codes []byte, scales []float32) {
	for i := range values {
		values[i] = f.values[codes[i]] * scales[i/scaleGroup]
	}
}
