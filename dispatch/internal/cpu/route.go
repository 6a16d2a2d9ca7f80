package cpu

import (
	"slices"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/shmem"
)

func makeRoute(target, index int) uint32 { return uint32(target<<abi.RouteBits | index) }

func splitRoute(route uint32) (target, index int) {
	return int(route >> abi.RouteBits), int(route % (1 << abi.RouteBits))
}

// routesOf returns where a token goes, and so where its results will be, in the order that a combine adds them.
// By expert that is one route for each choice. By rank each PE is listed once, in PE order.
func (e *Executor) routesOf(token, choices int) []uint32 {
	return e.privateWords(e.slot.Routes, (token+1)*choices)[token*choices:]
}

// route lists every token's routes, and counts the tokens for each target. It takes a bad id as
// padding, and returns the fault of the first.
func (e *Executor) route(call *plan.Dispatch) (badID error) {
	clear(e.sendCounts)
	clear(e.lastToken)
	for token := range call.Tokens {
		routes, listed := e.routesOf(token, call.Choices), 0
		markUnused(routes)
		for k := range routes {
			id := idAt(&call.IDs, token*call.Choices+k)
			if uint64(id) >= uint64(e.Experts) {
				if id != -1 && badID == nil {
					badID = e.tokenFault(abi.FaultBadID, token, id, 0)
				}
				continue
			}
			target := int(id)
			if !e.ByExpert {
				target = int(e.owners[id])
			}
			// A token that names a target again shares its first row there.
			first := e.lastToken[target] != int32(token+1)
			if first {
				e.lastToken[target] = int32(token + 1)
				e.sendCounts[target]++
			}
			if route := makeRoute(target, int(e.sendCounts[target])-1); e.ByExpert {
				routes[k] = route
			} else if first {
				routes[listed] = route
				listed++
			}
		}
		if slices.Sort(routes[:listed]); e.ByExpert {
			copy(e.keptWeights(token), e.weightsOf(call, token))
		}
	}
	return badID
}

// isDistinct says whether a token's k-th route needs a row of its own.
func isDistinct(routes []uint32, k int) bool {
	return routes[k] != abi.NoRoute && !slices.Contains(routes[:k], routes[k])
}

var ones = slices.Repeat([]float32{1}, abi.MaxTopK)

func (e *Executor) weightsOf(call *plan.Dispatch, token int) []float32 {
	if call.Weights.Len() == 0 {
		return ones[:e.TopK]
	}
	return shmem.View[float32](call.Weights)[token*e.TopK:][:e.TopK]
}

// keptWeights returns the weights that a combine by expert applies, unless it is given others.
func (e *Executor) keptWeights(token int) []float32 {
	return shm.View[float32](e.private[e.slot.Weights:])[token*e.TopK:][:e.TopK]
}

func idAt(ids *plan.IDs, index int) int64 {
	if ids.Wide {
		return shmem.View[int64](ids.Buffer)[index]
	}
	return int64(shmem.View[int32](ids.Buffer)[index])
}

const noID = 0xFFFFFFFF

// showIDs writes the ids that a token's receivers see by rank. A bad id fails the batch, but
// experts may run before the caller knows that, so it is shown as padding.
func (e *Executor) showIDs(into []uint32, call *plan.Dispatch, token int) {
	switch ids := &call.ShownIDs; {
	case ids.Buffer.Len() == 0:
		markUnused(into)
	case ids.Wide:
		keepExperts(into, shmem.View[int64](ids.Buffer)[token*e.TopK:], e.Experts)
	default:
		keepExperts(into, shmem.View[int32](ids.Buffer)[token*e.TopK:], e.Experts)
	}
}

func keepExperts[ID int32 | int64](into []uint32, ids []ID, experts int) {
	for k, id := range ids[:len(into)] {
		if into[k] = noID; uint64(id) < uint64(experts) {
			into[k] = uint32(id)
		}
	}
}

func markUnused(ids []uint32) {
	for i := range ids {
		ids[i] = noID
	}
}
