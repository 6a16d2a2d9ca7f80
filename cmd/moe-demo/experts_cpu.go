package main

import (
	"context"
	"slices"

	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/kernels/cpu"
	"github.com/moeshmem/moeshmem/shmem"
)

// runExpertsOnCPU fills the results of the received rows, as src/experts.cpp does on a GPU.
func (w *worker) runExpertsOnCPU(ctx context.Context) error {
	in, hidden, slots := &w.received, w.Model.Hidden, w.idsPerRow()
	rows, scales, results := shmem.View[byte](in.Rows), shmem.View[byte](in.Scales), shmem.View[uint16](in.Results)
	allIDs, weights := shmem.View[int32](in.IDs), shmem.View[float32](in.Weights)
	isLocal := func(id int32) bool { return w.livesOn(id, w.pe.Rank()) }
	return w.inPieces(ctx, in.Capacity, func(first, count int) error {
		x, sum := make([]float32, hidden), make([]float32, hidden)
		for row := first; row < first+count; row++ {
			ids := allIDs[row*slots:][:slots]
			if !slices.ContainsFunc(ids, isLocal) {
				continue
			}
			if wire := rows[row*in.RowStride:][:in.RowStride]; w.quantized() {
				cpu.DequantizeFP8(x, wire, shm.View[float32](scales[row*in.ScaleStride:][:in.ScaleStride]))
			} else {
				cpu.DecodeBF16(x, shm.View[uint16](wire))
			}
			clear(sum)
			for slot, id := range ids {
				switch {
				case w.byExpert():
					w.experts.add(sum, id, 1, x) // combine applies the weight
				case isLocal(id):
					w.experts.add(sum, id, weights[row*slots+slot], x)
				}
			}
			cpu.EncodeBF16(results[row*hidden:][:hidden], sum)
		}
		return nil
	})
}
