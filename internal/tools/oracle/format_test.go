package oracle

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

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
