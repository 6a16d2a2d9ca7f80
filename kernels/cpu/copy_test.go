package cpu

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCopiesOfAnyLengthAndAlignment(t *testing.T) {
	sizes := append([]int{2*copyChunk + 77}, lengths...)
	for n := range 600 {
		sizes = append(sizes, n)
	}
	eachVersion(t, func(t *testing.T) {
		rng := seeded()
		for _, routine := range []func(dst, src []byte){Copy, Stream} {
			for _, n := range sizes {
				src := randomBits[byte](rng, n+100)
				for _, room := range []struct{ dst, src int }{{n, n}, {n + 100, n}, {n, n + 100}} {
					dst := newOutput[byte](rng, room.dst)
					routine(dst.data, src[:room.src])
					dst.require(t, src[:n])
				}
			}
		}
	})
}

// Go aligns large slices to a page, so these take the string moves.
func TestAlignedCopiesEndWhereTheyShould(t *testing.T) {
	const room = 2 * maxCachedBytes
	src := randomBits[byte](seeded(), room)
	for _, n := range []int{2047, 2048, scatterChunk + 2049, maxCachedBytes, maxCachedBytes + 1} {
		dsts := [][]byte{make([]byte, room), make([]byte, room), make([]byte, room)}
		Copy(dsts[0], slices.Clone(src)[:n])
		Scatter(dsts[1:], slices.Clone(src)[:n], false)
		want := append(slices.Clone(src[:n]), make([]byte, room-n)...)
		for i, dst := range dsts {
			require.True(t, slices.Equal(want, dst), "destination %d of %d bytes", i, n)
		}
	}
}

func TestScatterFillsEveryDestination(t *testing.T) {
	eachVersion(t, func(t *testing.T) {
		rng := seeded()
		for _, streaming := range []bool{false, true} {
			for _, count := range []int{0, 1, 2, 3, 8} {
				for _, n := range append([]int{2*scatterChunk + 77}, lengths...) {
					// One slice sets the length: a destination, or else the source.
					short := rng.IntN(count + 1)
					room := func(i int) int {
						if i == short {
							return n
						}
						return n + rng.IntN(200)
					}
					src := randomBits[byte](rng, room(count))
					dsts := make([]output[byte], count)
					for i := range dsts {
						dsts[i] = newOutput[byte](rng, room(i))
					}
					Scatter(mapped(dsts, func(o output[byte]) []byte { return o.data }), src, streaming)
					for _, dst := range dsts {
						dst.require(t, src[:n])
					}
				}
			}
		}
	})
}
