package cpu

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// The arguments live on the stack, so one that escapes counts too.
func TestNothingAllocates(t *testing.T) {
	eachVersion(t, func(t *testing.T) {
		require.Zero(t, testing.AllocsPerRun(10, func() {
			var (
				row, total            [300]uint16
				wide                  [300]float32
				codes, copied, second [300]byte
				scales                [3]float32
			)
			EncodeBF16(row[:], wide[:])
			DecodeBF16(wide[:], row[:])
			QuantizeFP8(codes[:], scales[:], row[:])
			QuantizeMXFP4(codes[:], second[:], row[:])
			QuantizeNVFP4(codes[:], second[:], row[:], NVFP4GlobalScale(row[:]))
			DequantizeFP8(wide[:], codes[:], scales[:])
			WeightedSum(total[:], [][]uint16{row[:], row[:]}, []float32{1, 2})
			Sum(total[:], [][]uint16{row[:], row[:]})
			Copy(copied[:], codes[:])
			Stream(copied[:], codes[:])
			Scatter([][]byte{copied[:], second[:]}, codes[:], false)
			Scatter([][]byte{copied[:], second[:]}, codes[:], true)
		}))
	})
}
