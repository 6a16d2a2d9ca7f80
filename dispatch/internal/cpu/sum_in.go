package cpu

import (
	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	vector "github.com/moeshmem/moeshmem/kernels/cpu"
	"github.com/moeshmem/moeshmem/shmem"
)

// sumIn takes the caller's results by expert into the slot, as one sum for each token.
func (e *Executor) sumIn(call *plan.Epilogue) (err error) {
	results, rowMap := shmem.View[uint16](call.Rows), shmem.View[int32](call.IDs)
	given, needed := len(results)/e.Hidden, int(e.batch.ArrangedRows)
	if needed <= given {
		given, needed = call.Capacity, e.extent()
	}
	if needed > given {
		return e.declineShortResults(needed)
	}
	e.eachArrival(func(index, _, row int) {
		terms := e.terms
		for _, from := range rowMap[index*(abi.MapHeader+e.TopK)+abi.MapHeader:][:e.TopK] {
			if from < -1 || int(from) >= len(results)/e.Hidden {
				err = fault(abi.FaultRowMap, e.me, 0)
			} else if from >= 0 {
				terms = append(terms, results[int(from)*e.Hidden:][:e.Hidden])
			}
		}
		vector.Sum(shm.View[uint16](e.rowsOn(e.me, e.slot.Results, e.ResultBytes, row, 1)), terms)
	})
	return err
}
