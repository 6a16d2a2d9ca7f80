package cpu

// sumBlock is how many channels the portable sums accumulate at a time.
const sumBlock = 128

// WeightedSum adds rows of BF16, each times its weight. It starts from +0 and
// takes the rows in order, rounding each product and each sum to float32; the
// total is rounded once, as by EncodeBF16. Rows without a weight are ignored,
// and no rows gives zeros. dst may be one of the rows.
func WeightedSum(dst []uint16, rows [][]uint16, weights []float32) {
	rows = rows[:min(len(rows), len(weights))]
	dst = dst[:shortest(len(dst), rows)]
	for start := weightedSumVector(dst, rows, weights); start < len(dst); start += sumBlock {
		var block [sumBlock]float32
		totals := block[:min(sumBlock, len(dst)-start)]
		for r, row := range rows {
			weight := weights[r]
			for i, x := range row[start:][:len(totals)] {
				// The conversion forbids a fused multiply-add.
				totals[i] += float32(weight * fromBF16(x))
			}
		}
		EncodeBF16(dst[start:], totals)
	}
}

// StreamWeightedSum is WeightedSum for output that will not be read soon: it goes
// around the cache if dst is aligned to 32 bytes and has a multiple of 64 channels.
func StreamWeightedSum(dst []uint16, rows [][]uint16, weights []float32) {
	rows = rows[:min(len(rows), len(weights))]
	if dst = dst[:shortest(len(dst), rows)]; !streamSumVector(dst, rows, weights) {
		WeightedSum(dst, rows, weights)
	}
}

// Sum is WeightedSum with every weight 1.
func Sum(dst []uint16, rows [][]uint16) {
	dst = dst[:shortest(len(dst), rows)]
	for start := sumVector(dst, rows); start < len(dst); start += sumBlock {
		var block [sumBlock]float32
		totals := block[:min(sumBlock, len(dst)-start)]
		for _, row := range rows {
			for i, x := range row[start:][:len(totals)] {
				totals[i] += fromBF16(x)
			}
		}
		EncodeBF16(dst[start:], totals)
	}
}

// SumFloat32 adds rows in order, from +0. No rows gives zeros. dst may be one of the rows.
func SumFloat32(dst []float32, rows [][]float32) {
	dst = dst[:shortest(len(dst), rows)]
	for i := sumFloat32Vector(dst, rows); i < len(dst); i++ {
		var total float32
		for _, row := range rows {
			total += row[i]
		}
		dst[i] = total
	}
}

// shortest returns the least of n and the rows' lengths.
func shortest[T any](n int, rows [][]T) int {
	for _, row := range rows {
		n = min(n, len(row))
	}
	return n
}
