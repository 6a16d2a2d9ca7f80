package cpu

import (
	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	vector "github.com/moeshmem/moeshmem/kernels/cpu"
	"github.com/moeshmem/moeshmem/shmem"
)

// reduce sums each token's results in the order of its routes.
func (e *Executor) reduce(call *plan.Combine) error {
	streaming := e.outgrowsCache(call.Tokens * e.OutputBytes)
	for token := range call.Tokens {
		given := ones
		if call.Weights.Len() != 0 {
			given = shmem.View[float32](call.Weights)[token*e.TopK:]
		} else if e.ByExpert {
			given = e.keptWeights(token)
		}
		var buffer [abi.MaxTopK]float32
		rows, weights := e.targets, buffer[:0]
		for k, route := range e.routesOf(token, call.Choices) {
			if call.IDs.Buffer.Len() != 0 {
				if id := idAt(&call.IDs, token*e.TopK+k); id < 0 {
					continue // the caller has dropped this choice since the dispatch
				} else if !e.matchesRoute(id, route, call.Indirect) {
					return e.tokenFault(abi.FaultChangedID, token, id, 0)
				}
			}
			if route != abi.NoRoute {
				rows, weights = append(rows, e.locateResult(route)), append(weights, given[k])
			}
		}
		e.sumToken(call, token, rows, weights, streaming)
	}
	return e.checkForAborts()
}

func (e *Executor) sumToken(call *plan.Combine, token int, rows [][]byte, weights []float32, streaming bool) {
	if call.Biased() {
		e.sumFromBiases(call, token, rows, weights)
	} else {
		e.sumRows(shmem.View[uint16](call.Out)[token*e.Hidden:][:e.Hidden], rows, weights, streaming)
	}
}

// matchesRoute says whether id can be the one that was dispatched. A choice with no route may have lost its expert.
func (e *Executor) matchesRoute(id int64, route uint32, indirect bool) bool {
	if expert, _ := splitRoute(route); route != abi.NoRoute {
		return indirect || id == int64(expert)
	}
	return e.Maskable && (indirect || id < int64(e.Experts) && e.isLacking(int(e.owners[id])))
}

// sumRows adds in FP32, unfused and in order, and rounds once, so that every device gives the same bits.
func (e *Executor) sumRows(out []uint16, rows [][]byte, weights []float32, streaming bool) {
	if e.FP8Results {
		vector.WeightedSumPacked(out, rows, weights)
		return
	}
	terms := e.terms
	for _, row := range rows {
		terms = append(terms, shm.View[uint16](row))
	}
	switch {
	case streaming:
		vector.StreamWeightedSum(out, terms, weights)
	case e.ByExpert:
		vector.WeightedSum(out, terms, weights)
	default:
		vector.Sum(out, terms)
	}
}
