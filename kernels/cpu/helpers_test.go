package cpu

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"
	"unsafe"
)

// runner is a *testing.T or a *testing.B.
type runner[T any] interface {
	Run(name string, body func(T)) bool
}

type element interface{ byte | uint16 | float32 }

// lengths straddle every loop's step.
var lengths = []int{0, 1, 7, 15, 16, 17, 63, 64, 65, 127, 128, 129, 191, 192, 255, 256, 257, 383, 1000, 2880, 7168}

const poison = 0xA5

func seeded() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

func bytesOf[T element](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(s[0])))
}

func poisoned[T element](n int) []T {
	s := make([]T, n)
	copy(bytesOf(s), bytes.Repeat([]byte{poison}, len(bytesOf(s))))
	return s
}

// output is a poisoned destination, at a random alignment between guards.
type output[T element] struct {
	data  []T
	whole []T
	start int
}

func newOutput[T element](rng *rand.Rand, n int) output[T] {
	const guard = 256
	start := guard + rng.IntN(64)
	whole := poisoned[T](start + n + guard)
	return output[T]{whole[start : start+n], whole, start}
}

// require checks that data starts with want, and that nothing else was written.
func (o output[T]) require(t *testing.T, want []T) {
	t.Helper()
	whole := poisoned[T](len(o.whole))
	copy(whole[o.start:], want)
	if bytes.Equal(bytesOf(whole), bytesOf(o.whole)) {
		return
	}
	for i := range whole {
		if got, want := bytesOf(o.whole[i:i+1]), bytesOf(whole[i:i+1]); !bytes.Equal(got, want) {
			t.Fatalf("element %d of %d has the bytes % x, want % x", i-o.start, len(o.data), got, want)
		}
	}
}

// randomBits returns n elements of any bit pattern, at a random alignment.
func randomBits[T element](rng *rand.Rand, n int) []T {
	skip := rng.IntN(64)
	s := make([]T, skip+n)[skip:]
	for i, raw := 0, bytesOf(s); i < len(raw); i++ {
		raw[i] = byte(rng.Uint32())
	}
	return s
}

// activations returns n normally distributed BF16 values, at a random alignment.
func activations(rng *rand.Rand, n int) []uint16 {
	row := randomBits[uint16](rng, n)
	for i := range row {
		row[i] = uint16(math.Float32bits(float32(rng.NormFloat64())) >> 16)
	}
	return row
}

func everyBF16() []uint16 {
	all := make([]uint16, 1<<16)
	for i := range all {
		all[i] = uint16(i)
	}
	return all
}

func mapped[From, To any](s []From, f func(From) To) []To {
	out := make([]To, len(s))
	for i, x := range s {
		out[i] = f(x)
	}
	return out
}
