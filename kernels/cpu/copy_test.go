package cpu

import "testing"

func TestCopiesOfAnyLengthAndAlignment(t *testing.T) {
	sizes := append([]int{2*copyPiece + 77}, lengths...)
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

func TestScatterFillsEveryDestination(t *testing.T) {
	eachVersion(t, func(t *testing.T) {
		rng := seeded()
		for _, streaming := range []bool{false, true} {
			for _, count := range []int{0, 1, 2, 3, 8} {
				for _, n := range append([]int{2*scatterPiece + 77}, lengths...) {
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
