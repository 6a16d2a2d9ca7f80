package cpu

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func groupsIn(n int) int { return (n + ScaleGroup - 1) / ScaleGroup }

func checkQuantize(t *testing.T, src []uint16) {
	wantCodes, wantScales := plainQuantize(src)
	eachVersion(t, func(t *testing.T) {
		rng := seeded()
		codes, scales := newOutput[byte](rng, len(src)), newOutput[float32](rng, len(wantScales))
		QuantizeFP8(codes.data, scales.data, src)
		scales.require(t, wantScales)
		codes.require(t, wantCodes)
	})
}

// underPeak deals values into whole groups that each hold peak, in a lane that
// moves from group to group.
func underPeak(peak uint16, values []uint16) (row []uint16) {
	for chunk := range slices.Chunk(values, ScaleGroup-1) {
		group := make([]uint16, ScaleGroup-1, ScaleGroup)
		copy(group, chunk)
		row = append(row, slices.Insert(group, (int(peak)+len(row)/ScaleGroup)%ScaleGroup, peak)...)
	}
	return row
}

func TestQuantizeEveryValueInOrder(t *testing.T) {
	checkQuantize(t, everyBF16())
}

// Rounding depends on the two mantissas and on the distance between exponents.
func TestQuantizeEveryRatioToThePeak(t *testing.T) {
	var src []uint16
	for peak := uint16(0x4000); peak < 0x4080; peak++ {
		var values []uint16
		for x := peak - 21<<7; x <= peak; x++ {
			values = append(values, x, x|0x8000)
		}
		src = append(src, underPeak(peak|peak<<15, values)...)
	}
	checkQuantize(t, src)
}

func TestQuantizeEveryValueUnderExtremePeaks(t *testing.T) {
	var src []uint16
	// The first two lie either side of 1e-4; then 448, the largest and infinity.
	for _, peak := range []uint16{0x38D1, 0x38D2, 0x43E0, 0x7F7F, 0x7F80} {
		values := slices.DeleteFunc(everyBF16(), func(x uint16) bool {
			return x&0x7FFF > peak && x&0x7FFF <= 0x7F80
		})
		src = append(src, underPeak(peak, values)...)
	}
	checkQuantize(t, src)
}

func TestQuantizeResumesAfterInfinityAndNaN(t *testing.T) {
	rng := seeded()
	src := activations(rng, 300*ScaleGroup+5)
	for range 40 {
		for _, x := range []uint16{0x7F80, 0xFF80, 0x7F81, 0xFFFF} {
			src[rng.IntN(len(src))] = x
		}
	}
	src[len(src)-2] = 0xFFC0
	checkQuantize(t, src)
}

func TestDequantizeEveryCode(t *testing.T) {
	rng := seeded()
	factors := append(randomBits[float32](rng, 200), mapped([]uint32{
		0, 0x80000000, 1, 0x007FFFFF, 0x3F800000, 0x7B7FFFFF, 0x7B800000, 0xFB800000,
		0x7F7FFFFF, 0x7F800000, 0xFF800000, 0x7F800001, 0xFFC00000,
	}, math.Float32frombits)...)

	// The NaNs get groups of their own, as they send a group to the portable code.
	var src []byte
	var scales []float32
	for f, scale := range factors {
		for _, sign := range []byte{0, 0x80} {
			group := make([]byte, ScaleGroup)
			for i := range group {
				group[i] = sign | byte((i+f)%127)
			}
			src = append(src, group...)
			group[f%ScaleGroup] = sign | 0x7F
			src = append(src, group...)
			scales = append(scales, scale, scale)
		}
	}
	eachVersion(t, func(t *testing.T) {
		dst := newOutput[float32](rng, len(src))
		DequantizeFP8(dst.data, src, scales)
		dst.require(t, plainDequantize(src, scales))
	})
}

func TestFP8StopsAtTheShortestSlice(t *testing.T) {
	eachVersion(t, func(t *testing.T) {
		rng := seeded()
		for _, n := range lengths {
			long := n + 300
			for _, room := range []struct{ dst, src, scales int }{
				{n, n, groupsIn(n)},
				{n, long, groupsIn(long)},
				{long, n, groupsIn(long)},
				{long, long, groupsIn(n)},
			} {
				common := min(room.dst, room.src, room.scales*ScaleGroup)
				row := activations(rng, room.src)

				codes, scales := newOutput[byte](rng, room.dst), newOutput[float32](rng, room.scales)
				QuantizeFP8(codes.data, scales.data, row)
				wantCodes, wantScales := plainQuantize(row[:common])
				codes.require(t, wantCodes)
				scales.require(t, wantScales)

				src, srcScales := plainQuantize(activations(rng, long))
				values := newOutput[float32](rng, room.dst)
				DequantizeFP8(values.data, src[:room.src], srcScales[:room.scales])
				values.require(t, plainDequantize(src[:common], srcScales))
			}
		}
	})
}

func TestFP8GivesZerosBack(t *testing.T) {
	const n = 3 * ScaleGroup
	zeroGroup := activations(seeded(), n)
	clear(zeroGroup[ScaleGroup : 2*ScaleGroup])
	subnormal := mapped(randomBits[uint16](seeded(), n), func(x uint16) uint16 { return x & 0x807F })

	eachVersion(t, func(t *testing.T) {
		for name, row := range map[string][]uint16{"zero row": make([]uint16, n), "zero group": zeroGroup, "subnormal row": subnormal} {
			codes, scales, back := poisoned[byte](n), poisoned[float32](groupsIn(n)), poisoned[float32](n)
			QuantizeFP8(codes, scales, row)
			DequantizeFP8(back, codes, scales)
			for _, scale := range scales {
				require.True(t, scale > 0 && scale <= math.MaxFloat32, "%s has the scale %g", name, scale)
			}
			for i, x := range row {
				if x&0x7F80 == 0 {
					require.Equal(t, uint32(x&0x8000)<<16, math.Float32bits(back[i]), "%s, channel %d", name, i)
				}
			}
		}
	})
}

func TestMXFP8ScalesAtTheirEdges(t *testing.T) {
	for peak, want := range map[uint16][2]byte{
		0x0000: {0, 0x00}, 0x7FC0: {0, 0x7F}, 0x7F80: {255, 0x7F}, // zero, NaN and infinity
		0xC3E0: {127, 0xFE}, 0x43E1: {128, 0x76}, // -448 fits a scale of 1, and 450 does not
	} {
		codes, scales := []byte{0xA5}, []byte{0xA5}
		QuantizeMXFP8(codes, scales, []uint16{peak})
		require.Equal(t, want, [2]byte{scales[0], codes[0]}, "%#x", peak)
	}
}
