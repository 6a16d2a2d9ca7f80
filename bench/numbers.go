package main

import (
	"bytes"
	"math"
	"math/rand/v2"

	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/kernels/cpu"
	"github.com/moeshmem/moeshmem/shmem"
	"github.com/moeshmem/moeshmem/shmem/collective"
)

// period is prime, so data in the wrong place does not pass for right.
const period = 65521

// numbers are the collectives' inputs: small random integers, whose sums are exact in any type and order.
type numbers struct {
	typ    collective.Type
	inputs [][]float32 // a period of each PE's
}

const largestInput = 3

func newNumbers(typ collective.Type, pes int, seed uint64) numbers {
	n := numbers{typ: typ}
	for pe := range pes {
		random, values := rand.New(rand.NewPCG(seed, uint64(pe))), make([]float32, period)
		for i := range values {
			values[i] = float32(random.IntN(2*largestInput+1) - largestInput)
		}
		n.inputs = append(n.inputs, values)
	}
	return n
}

func (n numbers) elementBytes() int64 {
	if n.typ == collective.Float32 {
		return 4
	}
	return 2
}

// repeated returns length bytes of a period's elements, from element first on.
func (n numbers) repeated(values []float32, first, length int64) []byte {
	one, halves := shm.Bytes(values), make([]uint16, period)
	if n.typ != collective.Float32 {
		map[collective.Type]func([]uint16, []float32){collective.BFloat16: cpu.EncodeBF16, collective.Float16: cpu.EncodeF16}[n.typ](halves, values)
		one = shm.Bytes(halves)
	}
	return bytes.Repeat(one, int(length)/len(one)+2)[first%period*n.elementBytes():][:length]
}

func (n numbers) decode(data []byte) []float32 {
	if n.typ == collective.Float32 {
		return shm.View[float32](data)
	}
	values := make([]float32, len(data)/2)
	map[collective.Type]func([]float32, []uint16){collective.BFloat16: cpu.DecodeBF16, collective.Float16: cpu.DecodeF16}[n.typ](values, shm.View[uint16](data))
	return values
}

// from returns a period's elements without end, from element first on.
func (n numbers) from(values []float32, first int64) contents {
	return func(at, length int64) []byte { return n.repeated(values, first+at/n.elementBytes(), length) }
}

func (n numbers) input(pe int) contents { return n.from(n.inputs[pe], 0) }

// wrongElements counts those of this PE's output that are not exact or, if it went as FP8, within the bound.
func (j *job) wrongElements(p pattern, output shmem.Buffer, rounded bool) (wrong int64, err error) {
	n := j.numbers
	chunks, slack := n.inputs, largestInput/15.0
	if p.reduces {
		sums := make([]float32, period)
		for _, values := range n.inputs {
			for i, value := range values {
				sums[i] += value
			}
		}
		chunks, slack = [][]float32{sums}, slack*float64(len(n.inputs))
	}
	each := output.Len() / int64(len(chunks))
	for from, values := range chunks {
		var first int64
		if p.scatters {
			first = int64(j.me) * each / n.elementBytes()
		}
		count, err := j.sumOverPieces(output.Slice(int64(from)*each, each), func(at int64, got []byte) (wrong int64) {
			if bytes.Equal(got, n.from(values, first)(at, int64(len(got)))) {
				return 0
			}
			for i, value := range n.decode(got) {
				want := float64(values[(first+at/n.elementBytes()+int64(i))%period])
				if off := math.Abs(float64(value) - want); off != 0 && (!rounded || math.IsNaN(off) || off > slack+(math.Abs(want)+slack)/15) {
					wrong++
				}
			}
			return wrong
		})
		if wrong += count; err != nil {
			return wrong, err
		}
	}
	return wrong, nil
}
