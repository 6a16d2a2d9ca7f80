package cpu

import "math"

// ScaleGroup is the number of channels that share one FP8 scale.
const ScaleGroup = 128

// mxGroup is the same for the MX formats.
const mxGroup = 32

// minPeak keeps the scale of a group of zeros finite and above zero.
const minPeak = 1e-4

// QuantizeFP8 converts one row of BF16 to E4M3, with a scale for each
// ScaleGroup channels; the last group may be short. In float32 arithmetic,
//
//	peak  = max(1e-4, the group's largest magnitude, ignoring NaNs)
//	scale = peak / 448
//	byte  = E4M3(x * (448 / peak))
//
// The conversion rounds to nearest even, saturates to ±448, keeps subnormals
// and the sign of zero, and turns every NaN into 0x7F.
func QuantizeFP8(dst []byte, scales []float32, src []uint16) {
	n := scaledLength(min(len(dst), len(src)), scales)
	for i := 0; i < n; {
		done := quantizeVector(dst[i:n], scales[i/ScaleGroup:], src[i:n])
		if done == 0 {
			done = min(ScaleGroup, n-i)
			scales[i/ScaleGroup] = quantizeGroup(dst[i:i+done], src[i:i+done])
		}
		i += done
	}
}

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

// QuantizeMXFP8 converts one row of BF16 to E4M3, with a UE8M0 scale for each 32 channels. A scale
// byte b stands for 2^(b-127), and is the least for which peak * (1/448) is no larger. A group of
// zeros has 0, and one with an infinity has 255, which means NaN. It has no vector version.
func QuantizeMXFP8(dst, scales []byte, src []uint16) {
	n := min(len(dst), len(src), len(scales)*mxGroup)
	for first := 0; first < n; first += mxGroup {
		group := src[first:min(first+mxGroup, n)]
		exponent, multiplier := mxScale(largestMagnitude(group), e4m3Max)
		scales[first/mxGroup] = exponent
		for i, x := range group {
			dst[first+i] = toE4M3(float32(fromBF16(x) * multiplier))
		}
	}
}

// mxScale rounds peak/largest up to a power of two. As peak has only 8 bits, the exponent
// is that of a little less than twice as much.
func mxScale(peak, largest float32) (exponent byte, multiplier float32) {
	const mantissaBits = 23
	exponent = byte(math.Float32bits(peak*((2-0x1p-9)/largest)) >> mantissaBits)
	return exponent, math.Float32frombits(uint32(254-min(exponent, 254)) << mantissaBits)
}

// QuantizeFloat32 is QuantizeFP8 for float32, with a least peak of 2^-100, so that small values survive too.
func QuantizeFloat32(dst []byte, scales []float32, src []float32) {
	n := scaledLength(min(len(dst), len(src)), scales)
	for start := 0; start < n; start += ScaleGroup {
		group, peak := src[start:min(start+ScaleGroup, n)], float32(0x1p-100)
		for _, x := range group {
			if magnitude := math.Float32frombits(math.Float32bits(x) & float32Magnitude); magnitude > peak {
				peak = magnitude
			}
		}
		multiplier := e4m3Max / peak
		for i, x := range group {
			dst[start+i] = toE4M3(float32(x * multiplier))
		}
		scales[start/ScaleGroup] = peak / e4m3Max
	}
}

// DequantizeFP8 multiplies each E4M3 value of one row by the scale of its
// group. A product that is NaN has the bits 0x7FFFFFFF.
func DequantizeFP8(dst []float32, src []byte, scales []float32) {
	n := scaledLength(min(len(dst), len(src)), scales)
	for i := 0; i < n; {
		done := dequantizeVector(dst[i:n], src[i:n], scales[i/ScaleGroup:])
		if done == 0 {
			done = min(ScaleGroup, n-i)
			dequantizeGroup(dst[i:i+done], src[i:i+done], scales[i/ScaleGroup])
		}
		i += done
	}
}

// scaledLength returns how many of n channels have a scale.
func scaledLength(n int, scales []float32) int {
	if len(scales) > n/ScaleGroup {
		return n
	}
	return len(scales) * ScaleGroup
}

// peakOf returns a group's largest magnitude, ignoring NaNs, and at least minPeak.
func peakOf(src []uint16) float32 { return max(minPeak, largestMagnitude(src)) }

// largestMagnitude ignores NaNs.
func largestMagnitude(src []uint16) float32 {
	var largest uint16
	for _, x := range src {
		if x &= bf16Magnitude; x <= bf16Infinity {
			largest = max(largest, x)
		}
	}
	return fromBF16(largest)
}

func quantizeGroup(dst []byte, src []uint16) (scale float32) {
	peak := peakOf(src)
	multiplier := e4m3Max / peak
	for i, x := range src {
		dst[i] = toE4M3(float32(fromBF16(x) * multiplier))
	}
	return peak / e4m3Max
}

func dequantizeGroup(dst []float32, src []byte, scale float32) {
	for i, code := range src {
		x := e4m3Values[code] * scale
		// Processors disagree on the sign and payload of a NaN product.
		if math.Float32bits(x)&float32Magnitude > float32Infinity {
			x = math.Float32frombits(float32NaN)
		}
		dst[i] = x
	}
}
