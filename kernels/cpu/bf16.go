package cpu

import "math"

const (
	bf16Magnitude = 0x7FFF
	bf16Infinity  = 0x7F80
	bf16NaN       = 0x7FFF

	float32Magnitude = 0x7FFFFFFF
	float32Infinity  = 0x7F800000
	float32NaN       = 0x7FFFFFFF
)

// EncodeBF16 rounds src to BF16, to nearest even. Subnormals are kept, and
// every NaN becomes 0x7FFF.
func EncodeBF16(dst []uint16, src []float32) {
	n := min(len(dst), len(src))
	dst, src = dst[:n], src[:n]
	for i := encodeBF16Vector(dst, src); i < n; i++ {
		dst[i] = toBF16(src[i])
	}
}

// DecodeBF16 widens src to float32. It is exact, and keeps the bits of a NaN.
func DecodeBF16(dst []float32, src []uint16) {
	n := min(len(dst), len(src))
	dst, src = dst[:n], src[:n]
	for i := decodeBF16Vector(dst, src); i < n; i++ {
		dst[i] = fromBF16(src[i])
	}
}

func toBF16(x float32) uint16 {
	bits := math.Float32bits(x)
	if bits&float32Magnitude > float32Infinity {
		return bf16NaN
	}
	return uint16((bits + 0x7FFF + bits>>16&1) >> 16)
}

func fromBF16(x uint16) float32 {
	return math.Float32frombits(uint32(x) << 16)
}
