package main

import (
	"context"
	"slices"

	"github.com/moeshmem/moeshmem/shmem"
)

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
				w.result(results[row*hidden:], sum, x, w.pe.Rank(), chosen, weights[min(row*topK, len(weights)):])
			}
		}
		return nil
	})
}
