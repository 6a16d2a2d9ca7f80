package collective

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/kernels/cpu"
	"github.com/moeshmem/moeshmem/shmem"
)

// small has every threshold, and several rounds, within a few KiB.
var small = Config{
	FlatBytes: 1536, AllGatherSDMABytes: 6144, AllToAllSDMABytes: 12288, LowPrecisionBytes: 24576,
	ScratchBytes: 8 * leastScratch, Workgroups: 2,
}

// shortestShare is an SDMA threshold that leaves the choice of packets to a small Config.
const shortestShare = 512

// leastScratch is what each member needs, on one machine or several.
const leastScratch = 4 * (abi.MessageHeaderBytes + abi.StripeUnit)

var everywhere = []Target{CPU, GPU, CPUMultinode, GPUMultinode}

const guardBytes, poison = 32, 0xA5

// rig is one member under test.
type rig struct {
	*Communicator
	t             *testing.T
	stream        shmem.Stream
	heap, private shmem.Buffer // each holds a source and a destination
	// checkFailure requires NaN in the output of the trial last prepared, and no other change.
	checkFailure func()
	// absent has a bit for each rank that a trial's check expects the call to have gone on without.
	absent uint64
}

func newRig(t *testing.T, pe *shmem.PE, config Config, mostBytes int64) *rig {
	room := 2 * (mostBytes + 4*guardBytes)
	r := &rig{t: t, stream: pe.Stream(), heap: Must(pe.Malloc(room))(t), private: Must(pe.Alloc(room))(t)}
	r.Communicator = Must(New(pe, config))(t)
	return r
}

// eachJob runs body on the PEs of a job, on each target in turn.
func eachJob(t *testing.T, targets []Target, pes int, body func(t *testing.T, pe *shmem.PE)) {
	Each(t, targets, func(t *testing.T, target Target) { target.Run(t, pes, func(pe *shmem.PE) { body(t, pe) }) })
}

// trial is one call, made alike by every member.
type trial struct {
	signature
	// count is the elements of a chunk, or about that many in AllToAllV.
	count                    int
	inHeap, inPlace, shifted bool
	// magnitude scales the inputs by a power of two.
	magnitude int
	seed      int
	absent    uint64 // as in rig
}

// countOf returns how many elements one rank sends another.
func (tr trial) countOf(from, to int) int {
	switch {
	case (tr.kind == reduce || tr.kind == gather) && to != tr.root, tr.kind == scatter && from != tr.root:
		return 0
	case tr.kind != allToAllV:
		return tr.count
	}
	if tr.inPlace {
		from, to = min(from, to), max(from, to)
	}
	return tr.count * ((from*3 + to*2 + tr.seed) % 4) / 3
}

// lengths returns the elements in a rank's buffers.
func (tr trial) lengths(rank, size int) (dst, src int) {
	for other := range size {
		dst, src = dst+tr.countOf(other, rank), src+tr.countOf(rank, other)
	}
	switch tr.kind {
	case allReduce, broadcast:
		return tr.count, tr.count
	case allGather:
		return dst, tr.count
	case reduceScatter:
		return tr.count, src
	case reduce:
		return dst / size, tr.count
	}
	return dst, src
}

func encode(typ Type, values []float32) []byte {
	halves := make([]uint16, len(values))
	switch typ {
	case Float32:
		return shm.Bytes(values)
	case BFloat16:
		cpu.EncodeBF16(halves, values)
	case Float16:
		cpu.EncodeF16(halves, values)
	case Byte:
		bytes := make([]byte, len(values))
		for i, value := range values {
			bytes[i] = byte(math.Float32bits(value) >> 8)
		}
		return bytes
	}
	return shm.Bytes(halves)
}

func decode(typ Type, data []byte) []float32 {
	values := make([]float32, int64(len(data))/typ.bytes())
	if typ != Byte {
		widen(typ, values, data)
		return values
	}
	for i, b := range data {
		values[i] = float32(b)
	}
	return values
}

// values returns count elements of a rank's source, from first on. Their magnitude wanders, so
// that groups need different scales.
func (tr trial) values(rank, first, count int) []byte {
	values, scale := make([]float32, count), float32(math.Ldexp(1, tr.magnitude))
	start := (tr.seed*64+rank)*7919 + first
	for i := range values {
		values[i] = noise[(start+i)%len(noise)] * scale / float32(int(1)<<((first+i)/100%8))
	}
	return encode(tr.typ, values)
}

// noise has a prime length, so that data in the wrong place does not pass for right.
var noise = func() (values [131071]float32) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range values {
		values[i] = 2*random.Float32() - 1
	}
	return values
}()

// run is some of a rank's input.
type run []float32

// terms returns, for each stripe of rank's output in turn, the runs that are reduced to give it.
func (tr trial) terms(rank, size int) (stripes [][]run) {
	var all []run
	for from := range size {
		start := 0
		if tr.kind == reduceScatter || tr.kind == allToAll || tr.kind == allToAllV || tr.kind == scatter {
			for to := range rank {
				start += tr.countOf(from, to)
			}
		}
		if tr.absent>>from&1 == 0 {
			all = append(all, decode(tr.typ, tr.values(from, start, tr.countOf(from, rank))))
		} else if !tr.kind.reduces() {
			all = append(all, make(run, tr.countOf(from, rank)))
		}
	}
	switch {
	case tr.kind.reduces():
		return [][]run{all}
	case tr.kind == broadcast:
		all = all[tr.root:][:1]
	}
	return slices.Collect(slices.Chunk(all, 1))
}

// reference reduces element i in any precision.
func reference[T float32 | float64](op Op, runs []run, i int) T {
	result := T(runs[0][i])
	for _, r := range runs[1:] {
		switch op {
		case Min:
			result = min(result, T(r[i]))
		case Max:
			result = max(result, T(r[i]))
		default:
			result += T(r[i])
		}
	}
	if op == Avg {
		result /= T(len(runs))
	}
	return result
}

// addFP8Error adds the documented bound on one conversion of each value, times a factor.
func addFP8Error(bounds []float64, values []float32, factor float64) {
	for group := range slices.Chunk(values, 128) {
		peak := float64(max(slices.Max(group), -slices.Min(group)))
		for i, value := range group {
			bounds[i] += factor * (math.Abs(float64(value))/16 + peak/(1<<18))
		}
		bounds = bounds[len(group):]
	}
}

// verify compares an output with float64 arithmetic and, unless it went as FP8, bit for bit with float32's.
func (r *rig) verify(tr trial, rounded bool, output []byte) {
	got := decode(tr.typ, output)
	unit := [...]float64{Float32: 0x1p-23, BFloat16: 0x1p-8, Float16: 0x1p-11, Byte: 0}[tr.typ]
	least := [...]float64{Float16: 0x1p-25, Byte: 0}[tr.typ]
	var exact []float32
	for _, runs := range tr.terms(r.Rank(), r.Size()) {
		bounds := make([]float64, len(runs[0]))
		for i := 0; rounded && i < len(runs); i++ {
			addFP8Error(bounds, runs[i], 1)
		}
		if rounded && tr.kind == allReduce {
			addFP8Error(bounds, got, 1.2) // of the sum, which is known here only once it is rounded
		}
		for i, slack := range bounds {
			want, value := reference[float64](tr.op, runs, i), float64(got[len(exact)])
			for _, terms := range runs {
				slack += math.Abs(float64(terms[i])) * 0x1p-21
			}
			if slack += unit*math.Abs(value) + least; !(math.Abs(value-want) <= slack) || math.IsInf(value, 0) {
				require.Failf(r.t, "wrong result", "%v on rank %d: element %d is %g, not %g ± %g", tr, r.Rank(), len(exact), value, want, slack)
			}
			exact = append(exact, reference[float32](tr.op, runs, i))
		}
	}
	if !rounded && tr.typ != Byte {
		Same(r.t, decode(tr.typ, encode(tr.typ, exact)), got, "%v on rank %d", tr, r.Rank())
	}
}

func (tr trial) String() string {
	return fmt.Sprintf("%v of %d %v, %v, root %d (in the heap %t, in place %t, shifted %t)", tr.kind, tr.count, tr.typ, tr.op, tr.root, tr.inHeap, tr.inPlace, tr.shifted)
}

// prepare lays out a trial's buffers amid poison. It returns the call, and a check that returns the output.
func (r *rig) prepare(tr trial) (call func() error, check func() []byte) {
	me, size, each := r.Rank(), r.Size(), tr.typ.bytes()
	dstCount, srcCount := tr.lengths(me, size)
	dstBytes, srcBytes := int64(dstCount)*each, int64(srcCount)*each
	// Members' buffers lie at different offsets.
	srcAt := guardBytes + 16*int64(me%2)
	if tr.shifted {
		srcAt += each
	}
	dstAt := srcAt + (srcBytes+15)/16*16 + guardBytes
	if own := int64(me*tr.count) * each; tr.inPlace || tr.kind == broadcast {
		if dstAt = srcAt; tr.kind == allGather || tr.kind == gather {
			srcAt += own
		} else if tr.kind == reduceScatter || tr.kind == scatter {
			dstAt += own
		}
	}
	memory := r.private
	if tr.inHeap {
		memory = r.heap
	}
	memory = memory.Slice(0, max(dstAt+dstBytes, srcAt+srcBytes)+guardBytes)
	before := slices.Repeat([]byte{poison}, int(memory.Len()))
	copy(before[srcAt:], tr.values(me, 0, srcCount))
	Write(r.t, r.pe, memory, before)

	dst, src := memory.Slice(dstAt, dstBytes), memory.Slice(srcAt, srcBytes)
	receives, sends := make([]int64, size), make([]int64, size)
	for rank := range size {
		receives[rank], sends[rank] = int64(tr.countOf(rank, me)), int64(tr.countOf(me, rank))
	}
	call = map[kind]func() error{
		allReduce:     func() error { return r.AllReduce(r.stream, dst, src, tr.typ, tr.op) },
		reduceScatter: func() error { return r.ReduceScatter(r.stream, dst, src, tr.typ, tr.op) },
		allGather:     func() error { return r.AllGather(r.stream, dst, src, tr.typ) },
		allToAll:      func() error { return r.AllToAll(r.stream, dst, src, tr.typ) },
		allToAllV:     func() error { return r.AllToAllV(r.stream, dst, src, tr.typ, receives, sends) },
		broadcast:     func() error { return r.Broadcast(r.stream, dst, tr.typ, tr.root) },
		reduce:        func() error { return r.Reduce(r.stream, dst, src, tr.typ, tr.op, tr.root) },
		gather:        func() error { return r.Gather(r.stream, dst, src, tr.typ, tr.root) },
		scatter:       func() error { return r.Scatter(r.stream, dst, src, tr.typ, tr.root) },
	}[tr.kind]
	r.checkFailure = func() {
		after := Read[byte](r.t, r.pe, memory)
		if output := after[dstAt:][:dstBytes]; tr.kind != broadcast || tr.root != me {
			for i, value := range decode(tr.typ, output) {
				if !math.IsNaN(float64(value)) && (tr.typ != Byte || value != 255) {
					require.Failf(r.t, "a failed output is not NaN", "%v on rank %d: element %d is %g", tr, me, i, value)
				}
			}
			copy(before[dstAt:], output)
		}
		Same(r.t, before, after, "the memory around the failed output of %v", tr)
	}
	return call, func() []byte {
		require.NoError(r.t, r.Wait(r.stream), tr)
		after := Read[byte](r.t, r.pe, memory)
		output := slices.Clone(after[dstAt:][:dstBytes])
		tr.absent = r.absent
		r.verify(tr, tr.algorithm == lowPrecision, output)
		copy(before[dstAt:], output)
		Same(r.t, before, after, "the memory around the output of %v", tr)
		return output
	}
}

// try makes a trial, and returns its output.
func (r *rig) try(tr trial) []byte {
	call, check := r.prepare(tr)
	require.NoError(r.t, call(), tr)
	return check()
}
