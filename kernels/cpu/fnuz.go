package cpu

// FNUZ is the E4M3 of AMD's gfx942. Its bias is 8, so a code is worth half of what
// it is in OCP. Negative zero's code is the only NaN, and all ones is a number.
const (
	fnuzNaN     = 0x80
	fnuzMaxCode = 0x7F
	fnuzMax     = 240
)

func toFNUZ(x float32) byte {
	const lastTie = 232 // between 224, whose code is even, and 240
	switch code := toE4M3(2 * x); {
	case code == e4m3NaN:
		return fnuzNaN
	case code == e4m3Sign:
		return 0
	case x > lastTie || x < -lastTie:
		return code | fnuzMaxCode
	default:
		return code
	}
}

// QuantizeFNUZ is QuantizeFP8 with the bits of a gfx942: 240 takes the place of
// 448, every zero is 0 and every NaN 0x80. It has no vector code.
func QuantizeFNUZ(dst []byte, scales []float32, src []uint16) {
	n := scaledLength(min(len(dst), len(src)), scales)
	for i := 0; i < n; i += ScaleGroup {
		group := src[i:min(i+ScaleGroup, n)]
		peak := peakOf(group)
		scales[i/ScaleGroup] = peak / fnuzMax
		multiplier := fnuzMax / peak
		for j, x := range group {
			dst[i+j] = toFNUZ(float32(fromBF16(x) * multiplier))
		}
	}
}
