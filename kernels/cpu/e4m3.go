package cpu

import "math"

// E4M3 has a sign, 4 exponent bits with a bias of 7, and 3 mantissa bits. It
// has no infinity, and a magnitude of all ones is NaN.
const (
	e4m3Sign      = 0x80
	e4m3NaN       = 0x7F
	e4m3MaxCode   = 0x7E
	e4m3Max       = 448
	e4m3MinNormal = 0x1p-6
	e4m3Subnormal = 0x1p-9 // the distance between subnormals

	e4m3DroppedBits = 23 - 3         // of a float32 mantissa
	e4m3Rebias      = (127 - 7) << 3 // between the two exponent fields
)

// e4m3Values holds the value of every code.
var e4m3Values = func() (values [256]float32) {
	for code := range uint32(e4m3NaN) {
		x := math.Float32frombits((code + e4m3Rebias) << e4m3DroppedBits)
		if x < e4m3MinNormal {
			x = float32(code) * e4m3Subnormal
		}
		values[code], values[code|e4m3Sign] = x, -x
	}
	nan := math.Float32frombits(float32NaN)
	values[e4m3NaN], values[e4m3NaN|e4m3Sign] = nan, nan
	return values
}()

// toE4M3 rounds to nearest even and saturates, as cvt.rn.satfinite does.
func toE4M3(x float32) byte {
	bits := math.Float32bits(x)
	sign := byte(bits>>24) & e4m3Sign
	bits &= float32Magnitude
	switch magnitude := math.Float32frombits(bits); {
	case magnitude < e4m3MinNormal:
		// The last bit of this sum is worth one subnormal, so the addition rounds.
		return sign | byte(math.Float32bits(magnitude+e4m3Subnormal*(1<<23)))
	case magnitude < e4m3Max:
		bits += 1<<(e4m3DroppedBits-1) - 1 + bits>>e4m3DroppedBits&1
		return sign | byte(bits>>e4m3DroppedBits-e4m3Rebias)
	case magnitude >= e4m3Max:
		return sign | e4m3MaxCode
	default:
		return e4m3NaN
	}
}
