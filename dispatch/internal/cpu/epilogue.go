package cpu

import (
	"slices"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	vector "github.com/moeshmem/moeshmem/kernels/cpu"
	"github.com/moeshmem/moeshmem/shmem"
)

// Epilogue moves data between the slot and the caller's layout.
func (e *Executor) Epilogue(_ shmem.Stream, call plan.Epilogue) (err error) {
	switch {
	case call.Op == abi.SumWeights:
		err = e.sumWeights(&call)
	case e.batch.Failed != 0:
	case call.Op == abi.PermuteOut:
		err = e.permuteOut(&call)
	case call.Op == abi.SumIn:
		err = e.sumIn(&call)
	default:
		err = e.permuteIn(&call)
	}
	return e.conclude(err)
}

// usedRows is the used rows of one group: where they start in the slot and in the caller's arrays.
type usedRows struct{ group, slots, callers, count int }

func (e *Executor) eachGroup(visit func(rows usedRows)) {
	for group, before := 0, 0; group < e.Groups(e.me); group++ {
		rows := usedRows{group: group}
		if !e.ByExpert {
			rows.slots, rows.count = group*e.MaxTokens, int(e.batch.ReceiveCounts[group])
		}
		// The slot's tables are used and not the caller's counts, as a resumed batch has only the tables.
		for source := plan.OnlyIf(e.ByExpert, e.PEs) - 1; source >= 0; source-- {
			starts, lengths := e.sourceRowsOf(source)
			rows.slots, rows.count = int(starts[group]), rows.count+int(lengths[group])
		}
		if rows.callers = rows.slots; e.Compacts {
			rows.callers = before
		}
		visit(rows)
		before += rows.count
	}
}

// extent returns how many rows the caller's arrays need.
func (e *Executor) extent() (extent int) {
	e.eachGroup(func(rows usedRows) { extent = max(extent, plan.OnlyIf(rows.count > 0, rows.callers+rows.count)) })
	return extent
}

// copyRows copies a group between one of the slot's arrays and the caller's, if the caller has it.
func (e *Executor) copyRows(call *plan.Epilogue, rows usedRows, array uint64, callers shmem.Buffer, rowBytes int) {
	if callers.Len() == 0 || rows.count == 0 {
		return
	}
	dst := shmem.View[byte](callers)[rows.callers*rowBytes:][:rows.count*rowBytes]
	src := e.rowsOn(e.me, array, rowBytes, rows.slots, rows.count)
	if call.Op == abi.PermuteIn {
		dst, src = src, dst
	}
	vector.Scatter(append(e.targets, dst), src, e.outgrowsCache(len(src)))
}

func (e *Executor) permuteOut(call *plan.Epilogue) error {
	extent, layout, ids := e.extent(), e.ScaleLayout(), shmem.View[uint32](call.IDs)
	if extent > call.Capacity {
		return &plan.Fault{Status: abi.Status{Fault: abi.FaultShortRows, PE: int32(e.me), Value: int64(extent), Other: int64(call.Capacity)}}
	}
	e.eachGroup(func(rows usedRows) {
		e.copyRows(call, rows, e.slot.Rows, call.Rows, e.RowBytes)
		e.copyRows(call, rows, e.slot.RecvIDs, call.IDs, 4*e.TopK)
		e.copyRows(call, rows, e.slot.RecvWeights, call.Weights, 4*e.TopK)
		e.copyRows(call, rows, e.slot.RecvTokens, call.Sources, 4)
		if layout.Enabled == 0 {
			e.copyRows(call, rows, e.slot.Scales, call.Scales, e.ScaleBytes)
		} else if call.Scales.Len() != 0 {
			for i := range rows.count {
				e.layOutScales(&layout, shmem.View[uint32](call.Scales), rows.callers+i, e.rowsOn(e.me, e.slot.Scales, e.ScaleBytes, rows.slots+i, 1))
			}
		}
		if call.Load.Len() != 0 {
			e.countLoad(shmem.View[int32](call.Load), rows)
		}
		if e.Compacts {
			e.ownWords(e.slot.Offsets, e.PEs)[rows.group] = uint32(rows.callers)
		} else if len(ids) != 0 {
			markUnused(ids[(rows.slots+rows.count)*e.TopK : (rows.slots+e.MaxTokens)*e.TopK])
		}
	})
	if e.Compacts && len(ids) != 0 {
		markUnused(ids[extent*e.TopK : call.Capacity*e.TopK])
	}
	return nil
}

// countLoad counts a token once for an expert, however often it names it.
func (e *Executor) countLoad(load []int32, rows usedRows) {
	first, share := e.LocalExperts(e.me)
	for row := range rows.count {
		ids := e.idsOn(e.me, e.slot.RecvIDs, rows.slots+row, 1)
		for k, id := range ids {
			if local := id - uint32(first); local < uint32(share) && !slices.Contains(ids[:k], id) {
				load[local]++
			}
		}
	}
}

// declineShortResults declines the round of the combine that has not yet begun.
func (e *Executor) declineShortResults(needed int) error {
	e.beginRound()
	e.decline(e.me)
	return fault(abi.FaultShortResults, e.me, int64(needed))
}

func (e *Executor) permuteIn(call *plan.Epilogue) error {
	if extent := e.extent(); extent > call.Capacity {
		return e.declineShortResults(extent)
	}
	if call.Weighted {
		e.tellAll(weightedWord, e.flagOfRound(e.state.Round+1)) // pairs with findUnweighted
	}
	e.eachGroup(func(rows usedRows) {
		e.copyRows(call, rows, e.slot.ResultWeights, call.Weights, 4*e.TopK)
		if !e.FP8Results {
			e.copyRows(call, rows, e.slot.Results, call.Rows, e.ResultBytes)
			return
		}
		for i := range rows.count {
			row := shmem.View[uint16](call.Rows)[(rows.callers+i)*e.Hidden:][:e.Hidden]
			vector.Pack(e.rowsOn(e.me, e.slot.Results, e.ResultBytes, rows.slots+i, 1), row)
		}
	})
	return nil
}

// findUnweighted returns a PE that has sent no weights in this round, or -1. It asks the PEs of which asks holds.
func (e *Executor) findUnweighted(asks func(pe int) bool) int {
	for pe := range e.PEs {
		switch rest := e.mailbox(pe, weightedWord).Load() ^ e.combineFlag(); { // pairs with permuteIn and sendSums
		case rest == 0 || !e.isLive(pe) || !asks(pe):
		case rest <= abi.MaxPEs:
			return int(rest) - 1 // a gateway has named it
		default:
			return pe
		}
	}
	return -1
}

// sumWeights follows a combine, which has waited for every PE's weights.
func (e *Executor) sumWeights(call *plan.Epilogue) error {
	if pe := e.findUnweighted(e.returnsHere); pe >= 0 {
		return fault(abi.FaultUnweighted, pe, 0)
	}
	for token := range call.Tokens {
		sums, routes := shmem.View[float32](call.Weights)[token*e.TopK:][:e.TopK], e.routesOf(token, call.Choices)
		if clear(sums); e.SumsFirst() {
			routes = e.partialRoutesOf(token, call.Choices)
		}
		for _, route := range routes {
			if route == abi.NoRoute {
				break
			}
			addWeights(sums, e.resultWeights(route))
		}
	}
	return e.checkForAborts()
}

func addWeights(sums []float32, weights []byte) {
	for k, weight := range shm.View[float32](weights) {
		sums[k] += weight
	}
}
