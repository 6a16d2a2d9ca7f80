package main

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"

	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/tools/oracle"
	"github.com/moeshmem/moeshmem/internal/tools/workload"
	"github.com/moeshmem/moeshmem/shmem"
	"github.com/moeshmem/moeshmem/shmem/collective"
)

// A buffer is made and checked a chunk at a time, so the host holds no second copy of it, and Ctrl-C is soon seen.

const chunkBytes = 1 << 20

// contents returns what a buffer should hold from an offset on.
type contents func(at, length int64) []byte

// randomBytes returns contents that differ from chunk to chunk.
func randomBytes(seed uint64) contents {
	return func(at, length int64) []byte {
		data, key := make([]byte, length), seed+uint64(at/chunkBytes)
		_, _ = rand.NewChaCha8([32]byte{byte(key), byte(key >> 8), byte(key >> 16), byte(key >> 24)}).Read(data)
		return data
	}
}

func (j *job) inChunks(b shmem.Buffer, visit func(at int64, chunk shmem.Buffer) error) error {
	return workload.InChunks(j.ctx, int(b.Len()), chunkBytes, 1, func(at, bytes int) error {
		return visit(int64(at), b.Slice(int64(at), int64(bytes)))
	})
}

func (j *job) write(b shmem.Buffer, data contents) error {
	return j.inChunks(b, func(at int64, chunk shmem.Buffer) error {
		return j.pe.Copy(chunk, shmem.HostBuffer(data(at, chunk.Len())))
	})
}

// fill is PE.Fill that Ctrl-C can end, for a buffer's first touch, which is slow.
func (j *job) fill(b shmem.Buffer, value byte) error {
	return j.inChunks(b, func(_ int64, chunk shmem.Buffer) error { return j.pe.Fill(chunk, value) })
}

// sumOverChunks adds up what count finds in each chunk of b.
func (j *job) sumOverChunks(b shmem.Buffer, count func(at int64, got []byte) int64) (sum int64, err error) {
	got := make([]byte, min(chunkBytes, b.Len()))
	err = j.inChunks(b, func(at int64, chunk shmem.Buffer) error {
		err := j.pe.Copy(shmem.HostBuffer(got), chunk)
		sum += count(at, got[:chunk.Len()])
		return err
	})
	return sum, err
}

// differences counts the bytes of b that are not as wanted.
func (j *job) differences(b shmem.Buffer, wanted contents) (int64, error) {
	return j.sumOverChunks(b, func(at int64, got []byte) (wrong int64) {
		want := wanted(at, int64(len(got)))
		if bytes.Equal(got, want) {
			return 0
		}
		for i := range got {
			if got[i] != want[i] {
				wrong++
			}
		}
		return wrong
	})
}

// period is prime, so data in the wrong place does not pass for right.
const period = 65521

// elementType is a value of the flag -type.
type elementType struct {
	collective.Type
	bytes int64
	// encode and decode convert types of 2 bytes, and are nil for float32.
	encode func(float32) uint16
	decode func(uint16) float32
}

var elementTypes = map[string]elementType{
	"fp32": {collective.Float32, 4, nil, nil},
	"bf16": {collective.BFloat16, 2, oracle.ToBF16, oracle.FromBF16},
	"fp16": {collective.Float16, 2, oracle.IntegerToF16, oracle.FromF16},
}

// numbers are the collectives' inputs: small random integers, whose sums are exact in any type and order.
type numbers struct {
	elementType
	inputs [][]float32 // one period for each PE
}

const largestInput = 3

func newNumbers(typ elementType, pes int, seed uint64) numbers {
	n := numbers{elementType: typ}
	for pe := range pes {
		random, values := rand.New(rand.NewPCG(seed, uint64(pe))), make([]float32, period)
		for i := range values {
			values[i] = float32(random.IntN(2*largestInput+1) - largestInput)
		}
		n.inputs = append(n.inputs, values)
	}
	return n
}

// from returns contents that repeat one period of values without end, from element first on.
func (n numbers) from(values []float32, first int64) contents {
	one := shm.Bytes(values)
	if n.encode != nil {
		one = make([]byte, 0, 2*period)
		for _, value := range values {
			one = binary.LittleEndian.AppendUint16(one, n.encode(value))
		}
	}
	return func(at, length int64) []byte {
		return bytes.Repeat(one, int(length)/len(one)+2)[(first*n.bytes+at)%int64(len(one)):][:length]
	}
}

func (n numbers) element(data []byte, i int64) float32 {
	if n.decode == nil {
		return shm.View[float32](data)[i]
	}
	return n.decode(shm.View[uint16](data)[i])
}

func (n numbers) input(pe int) contents { return n.from(n.inputs[pe], 0) }

// wrongElements counts the elements of this PE's output that are not exact or, if they were rounded to FP8 on the
// way, not within FP8's error.
func (j *job) wrongElements(p pattern, output shmem.Buffer, rounded bool) (wrong int64, err error) {
	n := j.numbers
	shares, slack := n.inputs, largestInput/15.0
	if p.reduces {
		sums := make([]float32, period)
		for _, values := range n.inputs {
			for i, value := range values {
				sums[i] += value
			}
		}
		shares, slack = [][]float32{sums}, slack*float64(len(n.inputs))
	}
	each := output.Len() / int64(len(shares))
	for from, values := range shares {
		var first int64
		if p.scatters {
			first = int64(j.me) * each / n.bytes
		}
		exact := n.from(values, first)
		count, err := j.sumOverChunks(output.Slice(int64(from)*each, each), func(at int64, got []byte) (wrong int64) {
			if bytes.Equal(got, exact(at, int64(len(got)))) {
				return 0
			}
			for i := range int64(len(got)) / n.bytes {
				want := float64(values[(first+at/n.bytes+i)%period])
				off := math.Abs(float64(n.element(got, i)) - want)
				if off != 0 && (!rounded || math.IsNaN(off) || off > slack+(math.Abs(want)+slack)/15) {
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
