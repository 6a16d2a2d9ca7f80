package cpu

import (
	"encoding/binary"
	"math"

	"github.com/moeshmem/moeshmem/internal/size"
)

// packedBlock is how many channels of a packed row are handled at a time.
const packedBlock = 8 * ScaleGroup

// PackedBytes returns the size of a packed row: an E4M3 code for each channel and
// then a float32 scale for each ScaleGroup, both parts padded to 16 bytes.
func PackedBytes(channels int) int {
	return size.RoundUp(scaleOffset(channels, channels+ScaleGroup-1), 16)
}

func scaleOffset(channels, channel int) int {
	return size.RoundUp(channels, 16) + channel/ScaleGroup*4
}

// Pack quantises a row of BF16 as QuantizeFP8 does, into a packed row. It leaves
// the padding alone, and does nothing if dst is too short.
func Pack(dst []byte, src []uint16) {
	if len(dst) < PackedBytes(len(src)) {
		return
	}
	for start := 0; start < len(src); start += packedBlock {
		var scales [packedBlock / ScaleGroup]float32
		block := src[start:min(start+packedBlock, len(src))]
		QuantizeFP8(dst[start:], scales[:], block)
		for i := 0; i < len(block); i += ScaleGroup {
			binary.LittleEndian.PutUint32(dst[scaleOffset(len(src), start+i):], math.Float32bits(scales[i/ScaleGroup]))
		}
	}
}

// WeightedSumPacked is WeightedSum for packed rows of len(dst) channels. A term is
// value * (weight * scale). It does nothing if a row is too short.
func WeightedSumPacked(dst []uint16, rows [][]byte, weights []float32) {
	rows = rows[:min(len(rows), len(weights))]
	if bytes := PackedBytes(len(dst)); shortest(bytes, rows) < bytes {
		return
	}
	var totalBuffer, termBuffer [packedBlock]float32
	var factors [packedBlock / ScaleGroup]float32
	for start := 0; start < len(dst); start += packedBlock {
		totals := totalBuffer[:min(packedBlock, len(dst)-start)]
		terms := termBuffer[:len(totals)]
		clear(totals)
		for r, row := range rows {
			for i := 0; i < len(totals); i += ScaleGroup {
				factors[i/ScaleGroup] = weights[r] * math.Float32frombits(binary.LittleEndian.Uint32(row[scaleOffset(len(dst), start+i):]))
			}
			DequantizeFP8(terms, row[start:], factors[:])
			SumFloat32(totals, [][]float32{totals, terms})
		}
		EncodeBF16(dst[start:], totals)
	}
}
