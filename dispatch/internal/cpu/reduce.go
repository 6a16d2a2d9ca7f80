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
		out := shmem.View[uint16](call.Out)[token*e.Hidden:][:e.Hidden]
		if e.SumsFirst() {
			e.sumPartialSums(out, e.partialRoutesOf(token, call.Choices), streaming)
			continue
		}
		given := ones
		if call.Weights.Len() != 0 {
			given = shmem.View[float32](call.Weights)[token*e.TopK:]
		} else if e.ByExpert {
			given = e.keptWeights(token)
		}
		var buffer [abi.MaxTopK]float32
		rows, weights := e.targets, buffer[:0]
		for k, route := range e.routesOf(token, call.Choices) {
			dropped, err := e.isDropped(call, token, k, route)
			if err != nil {
				return err
			}
			if route != abi.NoRoute && !dropped {
				rows, weights = append(rows, e.locateResult(route)), append(weights, given[k])
			}
		}
		e.sumRows(out, rows, weights, streaming)
	}
	return e.checkForAborts()
}

// isDropped says whether the caller has made a choice's id negative since the dispatch. Any other change is a fault.
func (e *Executor) isDropped(call *plan.Combine, token, k int, route uint32) (bool, error) {
	if call.IDs.Buffer.Len() == 0 {
		return false, nil
	}
	id := idAt(call.IDs, token*e.TopK+k)
	switch expert, _ := splitRoute(route); {
	case id < 0:
		return true, nil
	case route != abi.NoRoute && (call.Indirect || id == int64(expert)):
	case route == abi.NoRoute && e.Maskable && (call.Indirect || e.isLost(int(id))):
	default:
		return false, e.tokenFault(abi.FaultChangedID, token, id, 0)
	}
	return false, nil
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
