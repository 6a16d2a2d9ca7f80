package cpu

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

// plainFNUZ holds the magnitudes, by code.
var plainFNUZ = func() (table []float64) {
	for code := range 128 {
		exponent, mantissa := code/8, float64(code%8)/8
		table = append(table, math.Ldexp(float64(min(exponent, 1))+mantissa, max(exponent, 1)-8))
	}
	return table
}()

func nearestFNUZ(x float64) byte {
	if math.IsNaN(x) {
		return 0x80
	}
	code := nearestIn(plainFNUZ, math.Abs(x))
	if x < 0 && code != 0 {
		code += 0x80
	}
	return byte(code)
}

func TestFNUZRoundsEveryValueAndItsNeighbours(t *testing.T) {
	require.Equal(t, []byte{0x40, 0x7F, 0x01}, []byte{toFNUZ(1), toFNUZ(240), toFNUZ(0x1p-10)})
	for _, x := range everyBF16() {
		for _, bits := range []uint32{uint32(x)<<16 - 1, uint32(x) << 16, uint32(x)<<16 + 1} {
			if value := math.Float32frombits(bits); toFNUZ(value) != nearestFNUZ(float64(value)) {
				require.Equal(t, nearestFNUZ(float64(value)), toFNUZ(value), "the code of %g", value)
			}
		}
	}
}

func TestQuantizeFNUZ(t *testing.T) {
	rng := seeded()
	for _, src := range [][]uint16{everyBF16(), activations(rng, 30*ScaleGroup+5), nil} {
		wantCodes, wantScales := plainQuantizeTo(240, nearestFNUZ, src)
		codes, scales := newOutput[byte](rng, len(src)+9), newOutput[float32](rng, len(wantScales)+1)
		QuantizeFNUZ(codes.data, scales.data, src)
		codes.require(t, wantCodes)
		scales.require(t, wantScales)
	}
}
