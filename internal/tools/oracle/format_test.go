package oracle

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/hip"
)

func TestFP8RoundsToTheNearestEvenCode(t *testing.T) {
	ocpFP8, fnuzFP8 := e4m3Kinds[hip.OCP], e4m3Kinds[hip.FNUZ]
	for _, f := range []*e4m3{ocpFP8, fnuzFP8} {
		code := byte(0)
		for ; f.values[code] < f.largest; code++ {
			middle := (f.values[code] + f.values[code+1]) / 2
			require.Equal(t, code, f.encode(math.Nextafter32(middle, 0)))
			require.Equal(t, code+code%2, f.encode(middle))
			require.Equal(t, code+1|0x80, f.encode(-math.Nextafter32(middle, f.largest)))
		}
		require.Equal(t, code, f.encode(1e9))
	}
	require.Equal(t, []float32{0x1p-9, 448}, []float32{ocpFP8.values[1], ocpFP8.values[0x7E]})
	require.Equal(t, []float32{0x1p-10, 240}, []float32{fnuzFP8.values[1], fnuzFP8.values[0x7F]})
	require.Equal(t, []byte{0x80, 0}, []byte{ocpFP8.encode(-1e-9), fnuzFP8.encode(-1e-9)})
}

func TestHalfPrecisionHasIEEEsBits(t *testing.T) {
	for x, bits := range map[float32]uint16{0: 0, 1: 0x3C00, -3: 0xC200, 2047: 0x67FF} {
		require.Equal(t, []any{bits, x}, []any{IntegerToF16(x), FromF16(bits)})
	}
}

func TestMXFP8RoundsEachScaleUpToAPowerOfTwo(t *testing.T) {
	// The groups' peaks are 448 beside a NaN, just over 448, zero, tiny, and 1 in a short last group.
	row := make([]uint16, 4*32+8)
	for at, x := range map[int]float32{0: -448, 1: float32(math.NaN()), 32: 450, 96: 0x1p-100, 135: 1} {
		row[at] = ToBF16(x)
	}
	for kind, want := range map[hip.FP8Format][]byte{hip.OCP: {127, 128, 0, 19, 119, 0, 0, 0}, hip.FNUZ: {128, 128, 0, 20, 120, 0, 0, 0}} {
		codec := FormatOf(dispatch.MXFP8).NewCodec(len(row), kind)
		wire, scales := codec.Encode(row)
		require.Equal(t, want, scales, kind)
		values := codec.Decode(wire, scales)
		require.Equal(t, []float32{-448, 448, 0, 0x1p-100, 1}, []float32{values[0], values[32], values[64], values[96], values[135]}, kind)
		require.True(t, math.IsNaN(float64(values[1])), kind)
	}
}
