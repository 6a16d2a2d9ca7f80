package cpu

import "math"

// QuantizeFP8PowerOfTwo is QuantizeFP8 with each scale rounded up to a power of
// two, and each value divided by that. It has no vector version.
func QuantizeFP8PowerOfTwo(dst []byte, scales []float32, src []uint16) {
	const mantissa = 1<<23 - 1
	n := scaledLength(min(len(dst), len(src)), scales)
	for first := 0; first < n; first += ScaleGroup {
		group := src[first:min(first+ScaleGroup, n)]
		scale := math.Float32frombits((math.Float32bits(peakOf(group)/e4m3Max) + mantissa) &^ mantissa)
		scales[first/ScaleGroup] = scale
		multiplier := 1 / scale
		for i, x := range group {
			dst[first+i] = toE4M3(float32(fromBF16(x) * multiplier))
		}
	}
}
