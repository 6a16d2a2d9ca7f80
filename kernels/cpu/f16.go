package cpu

import "math"

const (
	f16Sign      = 0x8000
	f16Infinity  = 0x7C00
	f16NaN       = 0x7FFF
	f16Dropped   = 23 - 10          // bits of a float32 mantissa
	f16Rebias    = (127 - 15) << 10 // between the two exponent fields
	f16MinNormal = 0x1p-14
	f16Subnormal = 0x1p-24 // the distance between subnormals
	f16Overflow  = 65520   // rounds to infinity
)

// EncodeF16 rounds src to IEEE half precision, to nearest even. Subnormals are
// kept, and every NaN becomes 0x7FFF.
func EncodeF16(dst []uint16, src []float32) {
	n := min(len(dst), len(src))
	for i := encodeF16Vector(dst[:n], src); i < n; i++ {
		dst[i] = toF16(src[i])
	}
}

// DecodeF16 widens src to float32. It is exact, and every NaN has the bits 0x7FFFFFFF.
func DecodeF16(dst []float32, src []uint16) {
	n := min(len(dst), len(src))
	for i := decodeF16Vector(dst[:n], src); i < n; i++ {
		dst[i] = fromF16(src[i])
	}
}

func toF16(x float32) uint16 {
	bits := math.Float32bits(x)
	sign := uint16(bits>>16) & f16Sign
	bits &= float32Magnitude
	switch magnitude := math.Float32frombits(bits); {
	case magnitude < f16MinNormal:
		// The last bit of this sum is worth one subnormal, so the addition rounds.
		return sign | uint16(math.Float32bits(magnitude+f16Subnormal*(1<<23)))
	case magnitude < f16Overflow:
		bits += 1<<(f16Dropped-1) - 1 + bits>>f16Dropped&1
		return sign | uint16(bits>>f16Dropped-f16Rebias)
	case magnitude >= f16Overflow:
		return sign | f16Infinity
	default:
		return f16NaN
	}
}

func fromF16(x uint16) float32 {
	code := uint32(x &^ f16Sign)
	bits := (code + f16Rebias) << f16Dropped
	switch {
	case code > f16Infinity:
		return math.Float32frombits(float32NaN)
	case code == f16Infinity:
		bits = float32Infinity
	case code < 1<<10:
		bits = math.Float32bits(float32(code) * f16Subnormal)
	}
	return math.Float32frombits(bits | uint32(x&f16Sign)<<16)
}
