package cpu

import "math"

// E2M1 has a sign in bit 3, and codes 0 to 7 for 0, 0.5, 1, 1.5, 2, 3, 4 and 6. A byte holds two
// channels, the even one in its low half. It has no NaN, so a group with a NaN or an infinity
// gets codes of 0 and a scale of NaN. None of these routines has a vector version.
const (
	e2m1Max  = 6
	ue8m0NaN = 0xFF
	nvGroup  = 16
)

// QuantizeMXFP4 converts one row of BF16 to E2M1, with a UE8M0 scale for each 32 channels.
// The scale is QuantizeMXFP8's, with 6 in place of 448.
func QuantizeMXFP4(dst, scales []byte, src []uint16) {
	quantizeFP4(dst, scales, src, mxGroup, ue8m0NaN, func(peak float32) (byte, float32) { return mxScale(peak, e2m1Max) })
}

// QuantizeNVFP4 converts one row of BF16 to E2M1, with an E4M3 scale for each 16 channels. In float32 arithmetic,
//
//	scale = E4M3(peak * (global * (1/6)))
//	code  = E2M1(x * min(1 / (scale * (1/global)), the largest float32))
//
// It returns 1/global. If global is not a positive normal number, that and every scale are NaN.
func QuantizeNVFP4(dst, scales []byte, src []uint16, global float32) (inverse float32) {
	sixth, inverse := global*(1.0/e2m1Max), 1/global
	usable := global >= 0x1p-126 && global <= math.MaxFloat32
	quantizeFP4(dst, scales, src, nvGroup, e4m3NaN, func(peak float32) (byte, float32) {
		if !usable {
			return e4m3NaN, 0
		}
		scale := toE4M3(peak * sixth)
		return scale, min(1/(e4m3Values[scale]*inverse), math.MaxFloat32)
	})
	if !usable {
		const quietNaN = 0x7FC00000
		return math.Float32frombits(quietNaN)
	}
	return inverse
}

// NVFP4GlobalScale returns the global scale that takes a row's largest magnitude to 448 * 6, and is
// at most the largest float32. A row with a NaN or an infinity has 0.
func NVFP4GlobalScale(src []uint16) float32 {
	if peak, finite := finitePeak(src); finite {
		return min(e4m3Max*e2m1Max/peak, math.MaxFloat32)
	}
	return 0
}

func finitePeak(src []uint16) (peak float32, finite bool) {
	var largest uint16
	for _, x := range src {
		largest = max(largest, x&bf16Magnitude)
	}
	return fromBF16(largest), largest < bf16Infinity
}

// quantizeFP4 takes channels in pairs. scaleFor gives a finite group's scale, and the multiplier for its values.
func quantizeFP4(dst, scales []byte, src []uint16, size int, nan byte, scaleFor func(peak float32) (byte, float32)) {
	n := min(2*len(dst), len(src)&^1, len(scales)*size)
	for first := 0; first < n; first += size {
		group := src[first:min(first+size, n)]
		codes, scale, multiplier := dst[first/2:][:len(group)/2], nan, float32(0)
		if peak, finite := finitePeak(group); finite {
			scale, multiplier = scaleFor(peak)
		}
		if scales[first/size] = scale; scale == nan {
			clear(codes)
			continue
		}
		for i := range codes {
			codes[i] = toE2M1(fromBF16(group[2*i])*multiplier) | toE2M1(fromBF16(group[2*i+1])*multiplier)<<4
		}
	}
}

// e2m1Codes has the code for each magnitude below 8. Its index is the exponent and two bits of
// the mantissa, from 0.125 on, and then a bit that says whether any lower one is set.
var e2m1Codes = [48]byte{
	0, 0, 0, 0, 0, 0, 0, 0, // from 0.125
	0, 1, 1, 1, 1, 1, 1, 1, // from 0.25
	1, 1, 1, 1, 2, 2, 2, 2, // from 0.5
	2, 2, 2, 3, 3, 3, 4, 4, // from 1
	4, 4, 4, 5, 5, 5, 6, 6, // from 2
	6, 6, 6, 7, 7, 7, 7, 7, // from 4
}

// toE2M1 rounds to nearest, with ties to the even code, saturates, and keeps the sign of zero.
func toE2M1(x float32) byte {
	const dropped, first = 21, (127 - 3) << 3
	bits := math.Float32bits(x)
	magnitude := bits & float32Magnitude
	index := int(magnitude>>dropped + (magnitude+1<<dropped-1)>>dropped)
	return byte(bits>>28&8) | e2m1Codes[min(max(index-first, 0), len(e2m1Codes)-1)]
}
