package main

import (
	"context"
	"embed"
	"math"
	"slices"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/tools/model"
	"github.com/moeshmem/moeshmem/internal/tools/oracle"
	"github.com/moeshmem/moeshmem/internal/tools/peutil"
	"github.com/moeshmem/moeshmem/internal/tools/workload"
	"github.com/moeshmem/moeshmem/shmem"
)

const (
	mlpExpert   = "mlp"
	scaleExpert = "scale"

	widthUnit = 4
	maxWidth  = 256 // also in src/experts.cpp
	mlpStride = 32
)

// experts is what every expert computes.
//
// An MLP is a gate, an up and a down vector for each inner unit. Expert e's vectors start
// at e*stride in one pool of random values. Shifted random vectors are as
// unrelated as fresh ones, and thousands of experts then fit in a cache. An expert that scales has only its factor.
type experts struct {
	hidden int
	width  int // 0 for experts that scale
	// Each expert has length weights in the pool.
	pool           []float32
	length, stride int
	// These keep the variance near 1 on the way into and out of an MLP.
	inScale, outScale float32
}

func newExperts(o *options, m model.Model) *experts {
	e := &experts{hidden: m.Hidden, length: 1, stride: 1}
	if o.expert == scaleExpert {
		for expert := range m.Experts {
			e.pool = append(e.pool, float32(expert+1)/float32(m.Experts))
		}
		return e
	}
	e.width, e.length, e.stride = o.width, 3*o.width*e.hidden, mlpStride
	e.inScale, e.outScale = float32(1/math.Sqrt(float64(e.hidden))), float32(1/math.Sqrt(float64(e.width)))
	const noToken = -1
	random := make([]uint16, e.length+m.Experts*e.stride)
	workload.Row(random, o.Seed, noToken)
	e.pool = oracle.Widen(random)
	return e
}

func (e *experts) weightsOf(expert int32) []float32 { return e.pool[int(expert)*e.stride:][:e.length] }

// held is the weights that a PE computes with: those of each of its experts, stride values apart.
type held struct {
	memory shmem.Buffer
	stride int
}

// holdPool gives the PE its own experts' part of the pool.
func (w *worker) holdPool() {
	first, _ := w.Exchange.LocalExperts(w.pe.Rank(), w.pes)
	if w.held = (held{shmem.HostBuffer(w.experts.pool[first*w.experts.stride:]), w.experts.stride}); w.pe.Device() != nil {
		w.held.memory = w.arena.Upload(w.held.memory)
	}
}

// heldWeights returns the weights of one of a CPU PE's experts.
func (w *worker) heldWeights(id int32) []float32 {
	first, _ := w.Exchange.LocalExperts(w.pe.Rank(), w.pes)
	return shmem.View[float32](w.held.memory)[(int(id)-first)*w.held.stride:]
}

// result writes the row that a PE returns for an input x: the output of each of the ids that is its own, times its
// weight. There are no weights by expert, where combine applies them. sum is scratch space.
func (w *worker) result(row []uint16, sum, x []float32, pe int, ids []int32, weights []float32, weightsOf func(id int32) []float32) {
	clear(sum)
	for k, id := range ids {
		if w.oracle.ByExpert {
			w.experts.add(sum, weightsOf(id), 1, x)
		} else if w.oracle.LivesOn(id, pe) {
			w.experts.add(sum, weightsOf(id), weights[k], x)
		}
	}
	for i, value := range sum {
		row[i] = oracle.ToBF16(value)
	}
}

// add adds an expert's output for x, times weight, to sum.
func (e *experts) add(sum, expert []float32, weight float32, x []float32) {
	if e.width == 0 {
		// The conversions forbid fusing, so a GPU gets the same bits.
		factor := expert[0]
		for i, value := range x {
			sum[i] += float32(weight * float32(value*factor))
		}
		return
	}
	const gate, up, down = 0, 1, 2
	for first := 0; first < e.width; first += widthUnit {
		vectors := func(kind int) (v [widthUnit][]float32) {
			for i := range v {
				v[i] = expert[(3*(first+i)+kind)*e.hidden:]
			}
			return v
		}
		gates, activations := dots(vectors(gate), x), dots(vectors(up), x)
		for i := range activations {
			activations[i] *= e.inScale * silu(gates[i]*e.inScale) * e.outScale * weight
		}
		addScaled(sum, vectors(down), activations)
	}
}

func silu(x float32) float32 { return x / (1 + float32(math.Exp(-float64(x)))) }

// dots takes four vectors at once, so that an addition need not wait for the one before.
func dots(v [widthUnit][]float32, x []float32) [widthUnit]float32 {
	v0, v1, v2, v3 := v[0][:len(x)], v[1][:len(x)], v[2][:len(x)], v[3][:len(x)]
	var s0, s1, s2, s3 float32
	for i, value := range x {
		s0, s1, s2, s3 = s0+v0[i]*value, s1+v1[i]*value, s2+v2[i]*value, s3+v3[i]*value
	}
	return [widthUnit]float32{s0, s1, s2, s3}
}

func addScaled(sum []float32, v [widthUnit][]float32, by [widthUnit]float32) {
	v0, v1, v2, v3 := v[0][:len(sum)], v[1][:len(sum)], v[2][:len(sum)], v[3][:len(sum)]
	b0, b1, b2, b3 := by[0], by[1], by[2], by[3]
	for i := range sum {
		sum[i] += (v0[i]*b0 + v1[i]*b1) + (v2[i]*b2 + v3[i]*b3)
	}
}

// runExpertsOnCPU fills the results of the received rows, as src/experts.cpp does on a GPU.
func (w *worker) runExpertsOnCPU(ctx context.Context) error {
	in, hidden, topK := &w.received, w.Model.Hidden, w.idsPerRow()
	rows, scales, results := shmem.View[byte](in.Rows), shmem.View[byte](in.Scales), shmem.View[uint16](in.Results)
	ids, weights := shmem.View[int32](in.IDs), shmem.View[float32](in.Weights)
	isLocal := func(id int32) bool { return w.oracle.LivesOn(id, w.pe.Rank()) }
	return w.oracle.InChunks(ctx, in.Capacity, func(first, count int) error {
		codec, sum := w.oracle.NewCodec(), make([]float32, hidden)
		for row := first; row < first+count; row++ {
			if chosen := ids[row*topK:][:topK]; slices.ContainsFunc(chosen, isLocal) {
				x := codec.Decode(rows[row*in.RowStride:], scales[row*in.ScaleStride:])
				w.result(results[row*hidden:], sum, x, w.pe.Rank(), chosen, weights[min(row*topK, len(weights)):], w.heldWeights)
			}
		}
		return nil
	})
}

//go:embed objects
var compiled embed.FS

const expertThreads, expertWorkgroupsPerUnit = 256, 4

const expertKernel, clockKernel = "moe_demo_experts", "moe_demo_clock"

// expertArgs is ExpertArgs in src/experts.cpp.
type expertArgs struct {
	Rows, Scales, IDs, Weights, Results, Held   hip.Ptr
	Capacity, RowStride, ScaleStride, IDsPerRow uint32
	Hidden, Width                               uint32
	ExpertStride, FirstExpert, LocalExperts     uint32
	Group, ScaleBytes, FP4                      uint32
	InverseGlobalScale, InScale, OutScale       float32
}

// loadExperts sets runExperts. It is collective, and must come before the first dispatch.
func (w *worker) loadExperts() (err error) {
	w.runExperts = w.runExpertsOnCPU
	block := peutil.Block{Threads: expertThreads}
	w.program, err = peutil.Load(w.pe, compiled, "experts", map[string]peutil.Block{
		expertKernel: block, tileKernel: block, poisonKernel: block, clockKernel: block,
	})
	if w.flags.overlap && err == nil {
		w.useTileExperts()
	}
	if w.flags.overlap || w.program == nil || err != nil {
		return err
	}
	call := hip.NewCall[expertArgs](w.program.Kernels[expertKernel])
	w.runExperts = func(context.Context) error {
		*call.Args = w.expertArgs()
		workgroups := min(w.received.Capacity, expertWorkgroupsPerUnit*w.pe.Device().Units)
		return call.Launch(w.pe.Stream(), workgroups)
	}
	return nil
}

func (w *worker) expertArgs() expertArgs {
	in, e, format := &w.received, w.experts, oracle.FormatOf(w.Exchange.Rows)
	first, count := w.Exchange.LocalExperts(w.pe.Rank(), w.pes)
	args := expertArgs{
		Rows: in.Rows.DevicePtr(), Scales: in.Scales.DevicePtr(), IDs: in.IDs.DevicePtr(),
		Results: in.Results.DevicePtr(), Held: w.held.memory.DevicePtr(),
		Capacity: uint32(in.Capacity), RowStride: uint32(in.RowStride), ScaleStride: uint32(in.ScaleStride),
		IDsPerRow: uint32(w.idsPerRow()), Hidden: uint32(e.hidden), Width: uint32(e.width),
		ExpertStride: uint32(w.held.stride), FirstExpert: uint32(first), LocalExperts: uint32(count),
		Group: uint32(format.Group), ScaleBytes: uint32(format.ScaleBytes), InScale: e.inScale, OutScale: e.outScale,
	}
	if format.FP4 {
		args.FP4 = 1
	}
	if w.globalScale.Len() != 0 {
		args.InverseGlobalScale = 1 / oracle.GlobalScale
	}
	if !w.oracle.ByExpert {
		args.Weights = in.Weights.DevicePtr()
	}
	return args
}
