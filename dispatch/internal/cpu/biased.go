package cpu

import (
	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/shm"
	vector "github.com/moeshmem/moeshmem/kernels/cpu"
	"github.com/moeshmem/moeshmem/shmem"
)

// sumFromBiases is sumRows for a sum that starts from the caller's biases, or stays in FP32.
func (e *Executor) sumFromBiases(call *plan.Combine, token int, rows [][]byte, weights []float32) {
	sums, term := e.sums[:e.Hidden], e.sums[e.Hidden:]
	add := func(row []uint16, weight float32) {
		vector.DecodeBF16(term, row[:e.Hidden])
		for i, value := range term {
			sums[i] += float32(weight * value) // the conversion keeps it unfused
		}
	}
	clear(sums)
	for _, bias := range call.Biases {
		if bias.Len() != 0 {
			add(shmem.View[uint16](bias)[token*e.Hidden:], 1)
		}
	}
	for k, row := range rows {
		add(shm.View[uint16](row), weights[k])
	}
	if call.Float32 {
		copy(shmem.View[float32](call.Out)[token*e.Hidden:], sums)
	} else {
		vector.EncodeBF16(shmem.View[uint16](call.Out)[token*e.Hidden:][:e.Hidden], sums)
	}
}
