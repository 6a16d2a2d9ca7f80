package cpu

import (
	"fmt"
	"slices"
	"sync"
	"testing"
)

// Rates count the bytes read, except for the copies, which count those written.

const benchChannels = 7168

// benchRows returns rows that together outgrow the cache, in shuffled order as
// routing leaves them.
var benchRows = sync.OnceValue(func() [][]uint16 {
	const count = 512 << 20 / (2 * benchChannels)
	rng := seeded()
	rows := slices.Collect(slices.Chunk(slices.Repeat(activations(rng, benchChannels), count), benchChannels))
	rng.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
	return rows
})

// benchOnRows times step on count rows: the same ones each time, then fresh ones.
func benchOnRows(b *testing.B, count, bytes int, step func(rows [][]uint16)) {
	all := benchRows()
	for _, source := range []struct {
		name string
		rows [][]uint16
	}{{"cache", all[:count]}, {"dram", all}} {
		b.Run(source.name, func(b *testing.B) {
			b.SetBytes(int64(bytes))
			left := source.rows
			for b.Loop() {
				if len(left) < count {
					left = source.rows
				}
				step(left[:count])
				left = left[count:]
			}
		})
	}
}

func BenchmarkEncodeBF16(b *testing.B) {
	eachVersion(b, func(b *testing.B) {
		dst := make([]uint16, benchChannels/2)
		src := mapped(activations(seeded(), len(dst)), plainDecode)
		b.SetBytes(int64(4 * len(src)))
		for b.Loop() {
			EncodeBF16(dst, src)
		}
	})
}

func BenchmarkDecodeBF16(b *testing.B) {
	dst := make([]float32, benchChannels)
	eachVersion(b, func(b *testing.B) {
		benchOnRows(b, 1, 2*benchChannels, func(rows [][]uint16) { DecodeBF16(dst, rows[0]) })
	})
}

func BenchmarkQuantizeFP8(b *testing.B) {
	dst, scales := make([]byte, benchChannels), make([]float32, groupsIn(benchChannels))
	eachVersion(b, func(b *testing.B) {
		benchOnRows(b, 1, 2*benchChannels, func(rows [][]uint16) { QuantizeFP8(dst, scales, rows[0]) })
	})
}

func BenchmarkDequantizeFP8(b *testing.B) {
	dst := make([]float32, benchChannels)
	src, scales := plainQuantize(activations(seeded(), benchChannels))
	eachVersion(b, func(b *testing.B) {
		b.SetBytes(benchChannels)
		for b.Loop() {
			DequantizeFP8(dst, src, scales)
		}
	})
}

func benchSum(b *testing.B, sum func(dst []uint16, rows [][]uint16)) {
	dst := make([]uint16, benchChannels)
	eachVersion(b, func(b *testing.B) {
		for _, count := range []int{2, 8, 64} {
			b.Run(fmt.Sprint(count, "rows"), func(b *testing.B) {
				benchOnRows(b, count, count*2*benchChannels, func(rows [][]uint16) { sum(dst, rows) })
			})
		}
	})
}

func BenchmarkSum(b *testing.B) { benchSum(b, Sum) }

func BenchmarkWeightedSum(b *testing.B) {
	weights := slices.Repeat([]float32{0.3}, 64)
	benchSum(b, func(dst []uint16, rows [][]uint16) { WeightedSum(dst, rows, weights) })
}

// The portable versions are the built-in copy, and so the baseline.
func benchCopy(b *testing.B, routine func(dst, src []byte)) {
	eachVersion(b, func(b *testing.B) {
		for _, n := range []int{2048, 4096, 2 * benchChannels} {
			b.Run(fmt.Sprint(n, "B"), func(b *testing.B) {
				benchOnRows(b, 2, n, func(rows [][]uint16) { routine(bytesOf(rows[0]), bytesOf(rows[1])[:n]) })
			})
		}
	})
}

func BenchmarkCopy(b *testing.B)   { benchCopy(b, Copy) }
func BenchmarkStream(b *testing.B) { benchCopy(b, Stream) }

func BenchmarkScatter(b *testing.B) {
	eachVersion(b, func(b *testing.B) {
		for _, streaming := range []bool{false, true} {
			for _, count := range []int{2, 8} {
				b.Run(fmt.Sprintf("streaming=%t/%drows", streaming, count), func(b *testing.B) {
					dsts := make([][]byte, count)
					benchOnRows(b, count+1, count*2*benchChannels, func(rows [][]uint16) {
						for i := range dsts {
							dsts[i] = bytesOf(rows[i])
						}
						Scatter(dsts, bytesOf(rows[count]), streaming)
					})
				})
			}
		}
	})
}
