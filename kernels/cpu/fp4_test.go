package cpu

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func rowOf(values ...float32) []uint16 {
	row := make([]uint16, len(values))
	EncodeBF16(row, values)
	return row
}

func TestE2M1RoundsToTheNearestEvenCode(t *testing.T) {
	for i, middle := range []float32{0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5} {
		code := byte(i)
		got := []byte{toE2M1(math.Nextafter32(middle, 0)), toE2M1(middle), toE2M1(-math.Nextafter32(middle, 6))}
		require.Equal(t, []byte{code, code + code%2, code + 1 | 8}, got, middle)
	}
	require.Equal(t, []byte{0, 8, 7, 15}, []byte{toE2M1(0), toE2M1(-1e-40), toE2M1(8), toE2M1(float32(math.Inf(-1)))})
}

// Each row is one short group. The bytes are its scale and its two codes, and what follows them is left alone.
func TestFP4GroupsAtTheirEdges(t *testing.T) {
	nan, infinity := float32(math.NaN()), float32(math.Inf(1))
	for _, c := range []struct {
		row    []uint16
		mx, nv [2]byte // NVFP4 has a global scale of 2
	}{
		{[]uint16{0, 0x8000}, [2]byte{0, 0x80}, [2]byte{0, 0x80}},
		{rowOf(6, -1.5), [2]byte{127, 0xB7}, [2]byte{0x40, 0xB7}},
		{rowOf(6.03125, 1), [2]byte{128, 0x15}, [2]byte{0x40, 0x27}},
		{rowOf(6*0x1p-127, 0x1p-127), [2]byte{0, 0x27}, [2]byte{0, 0x47}},
		{rowOf(3000, -224), [2]byte{136, 0x97}, [2]byte{0x7E, 0xA7}},
		{rowOf(1, nan), [2]byte{0xFF, 0}, [2]byte{0x7F, 0}},
		{rowOf(-infinity, 1), [2]byte{0xFF, 0}, [2]byte{0x7F, 0}},
	} {
		scales, codes := []byte{0xA5, 0xA5}, []byte{0xA5, 0xA5}
		QuantizeMXFP4(codes, scales, c.row)
		require.Equal(t, []byte{c.mx[0], 0xA5, c.mx[1], 0xA5}, slices.Concat(scales, codes), "MXFP4 of %#x", c.row)
		require.Equal(t, float32(0.5), QuantizeNVFP4(codes, scales, c.row, 2))
		require.Equal(t, []byte{c.nv[0], 0xA5, c.nv[1], 0xA5}, slices.Concat(scales, codes), "NVFP4 of %#x", c.row)
	}
	require.Equal(t, []float32{448, math.MaxFloat32, 0},
		[]float32{NVFP4GlobalScale(rowOf(1, -6)), NVFP4GlobalScale(rowOf(0, 0)), NVFP4GlobalScale(rowOf(1, nan))})
}

// 240 is the largest FP8 value of gfx942, whose kernels use the same shortcut.
func TestMXScalesOfEveryPeakAreRoundedUp(t *testing.T) {
	for _, largest := range []float32{6, 240, 448} {
		want := 0
		for bits := range uint16(bf16Infinity) {
			for math.Ldexp(1, want-127) < float64(fromBF16(bits)*(1/largest)) {
				want++
			}
			exponent, _ := mxScale(fromBF16(bits), largest)
			require.Equal(t, want, int(exponent), "%#x within %g", bits, largest)
		}
	}
}
