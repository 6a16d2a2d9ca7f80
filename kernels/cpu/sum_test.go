package cpu

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func ones(n int) []float32 { return slices.Repeat([]float32{1}, n) }

// checkSums runs each sum into a dst of dstLen, and expects n channels.
func checkSums(t *testing.T, rng *rand.Rand, dstLen, n int, rows [][]uint16, weights []float32) {
	t.Helper()
	dst := newOutput[uint16](rng, dstLen)
	WeightedSum(dst.data, rows, weights)
	dst.require(t, plainWeightedSum(n, rows, weights))

	// One of these places is aligned for streaming.
	memory := make([]uint16, dstLen+32)
	for offset := 0; offset < 16; offset += 4 {
		want := slices.Repeat([]uint16{0xA5A5}, len(memory))
		copy(memory, want)
		copy(want[offset:], plainWeightedSum(n, rows, weights))
		StreamWeightedSum(memory[offset:][:dstLen], rows, weights)
		require.True(t, slices.Equal(want, memory), "streaming %d channels to offset %d", n, offset)
	}

	dst = newOutput[uint16](rng, dstLen)
	Sum(dst.data, rows)
	dst.require(t, plainWeightedSum(n, rows, ones(len(rows))))
}

func randomRows(rng *rand.Rand, count, n int) (rows [][]uint16, weights []float32) {
	for range count {
		rows, weights = append(rows, activations(rng, n)), append(weights, rng.Float32())
	}
	return rows, weights
}

func TestSumsOfAnyShape(t *testing.T) {
	eachVersion(t, func(t *testing.T) {
		rng := seeded()
		for _, count := range []int{0, 1, 2, 3, 8, 65} {
			for _, n := range lengths {
				rows, weights := randomRows(rng, count, n)
				checkSums(t, rng, n, n, rows, weights)
			}
		}
	})
}

func TestSumsOfEveryValue(t *testing.T) {
	eachVersion(t, func(t *testing.T) {
		rng := seeded()
		all := everyBF16()
		for _, weight := range []float32{1, -1, 0, 0.3, 0x1p-140, 0x1p100, float32(math.Inf(1)), float32(math.NaN())} {
			checkSums(t, rng, len(all), len(all), [][]uint16{all}, []float32{weight})
		}
		rows := [][]uint16{all, randomBits[uint16](rng, len(all)), all}
		checkSums(t, rng, len(all), len(all), rows, []float32{0.7, 1.5, -0.7})
	})
}

// Cancellation lifts the float32 rounding errors into the BF16 result, so a
// fused multiply-add or another order of rows shows.
func TestSumsRoundEveryStepInOrder(t *testing.T) {
	eachVersion(t, func(t *testing.T) {
		const n = 300
		rng := seeded()
		large := mapped(activations(rng, n), func(x uint16) uint16 { return x + 22<<7 })
		opposite := mapped(large, func(x uint16) uint16 { return x ^ 0x8000 })
		rows := [][]uint16{activations(rng, n), large, opposite, activations(rng, n)}
		checkSums(t, rng, n, n, rows, []float32{0.9, 0.3, 0.3, 0.1})
	})
}

func TestSumsStopAtTheShortestSlice(t *testing.T) {
	eachVersion(t, func(t *testing.T) {
		rng := seeded()
		for _, n := range lengths {
			rows, weights := randomRows(rng, 3, n+200)
			checkSums(t, rng, n, n, rows, weights)
			rows[2] = rows[2][:n]
			checkSums(t, rng, n+200, n, rows, append(weights, 5))

			dst := newOutput[uint16](rng, n+200)
			WeightedSum(dst.data, rows, weights[:2])
			dst.require(t, plainWeightedSum(n+200, rows[:2], weights))
		}
	})
}

func TestSumsInPlace(t *testing.T) {
	eachVersion(t, func(t *testing.T) {
		const n = 300
		rng := seeded()
		rows, weights := randomRows(rng, 3, n)
		dst := newOutput[uint16](rng, n)
		copy(dst.data, rows[1])
		rows[1] = dst.data

		want := plainWeightedSum(n, rows, weights)
		WeightedSum(dst.data, rows, weights)
		dst.require(t, want)

		want = plainWeightedSum(n, rows, ones(len(rows)))
		Sum(dst.data, rows)
		dst.require(t, want)
	})
}
