package cpu

import (
	"encoding/binary"
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPackedRowsSumAsTheirCodesAndScalesSay(t *testing.T) {
	eachVersion(t, func(t *testing.T) {
		rng := seeded()
		for _, n := range []int{8, 136, packedBlock + 264} {
			weights, totals := []float32{0.75, -3, 1e-3}, make([]float32, n)
			var rows [][]byte
			for _, weight := range weights {
				values, row := randomBits[uint16](rng, n), make([]byte, PackedBytes(n))
				codes, scales := make([]byte, n), make([]float32, (n+ScaleGroup-1)/ScaleGroup)
				Pack(row, values)
				QuantizeFP8(codes, scales, values)
				require.Equal(t, codes, row[:n])
				for i, code := range codes {
					require.Equal(t, math.Float32bits(scales[i/ScaleGroup]), binary.LittleEndian.Uint32(row[(n+15)/16*16+i/ScaleGroup*4:]))
					totals[i] += float32(e4m3Values[code] * (weight * scales[i/ScaleGroup]))
				}
				rows = append(rows, row)
			}
			want, got := make([]uint16, n), newOutput[uint16](rng, n)
			EncodeBF16(want, totals)
			WeightedSumPacked(got.data, rows, weights)
			got.require(t, want)

			short := newOutput[byte](rng, PackedBytes(n)-1)
			Pack(short.data, want)
			short.require(t, nil)
			untouched := newOutput[uint16](rng, n)
			WeightedSumPacked(untouched.data, [][]byte{short.data}, weights)
			untouched.require(t, nil)
		}
	})
}
