package cpu

import (
	"cmp"
	"slices"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/size"
	vector "github.com/moeshmem/moeshmem/kernels/cpu"
	"github.com/moeshmem/moeshmem/shmem"
)

// Arrange gives the caller a batch that was received by rank: one row for each token, or for each token and local expert.
func (e *Executor) Arrange(_ shmem.Stream, call plan.Arrange) error {
	first, share := e.LocalExperts(e.me)
	counts, tokens := e.expertTotals[:share], 0
	clear(counts)
	e.eachArrival(func(_, _, row int) {
		tokens++
		ids := e.idsOn(e.me, e.slot.RecvIDs, row, 1)
		for k, id := range ids {
			if local := id - uint32(first); local < uint32(share) && slices.Index(ids, id) == k {
				counts[local]++
			}
		}
	})
	// Each count then becomes its expert's next row.
	totals, rows, next := shmem.View[uint32](call.Totals), uint32(0), counts
	for local, count := range counts {
		next[local], rows = rows, rows+size.RoundUp(count, uint32(call.Alignment))
		if len(totals) != 0 {
			totals[e.PEs+local], totals[e.PEs+share+local], totals[e.PEs+2*share+local] = count, next[local]+count, rows
		}
	}
	for source, sum := 0, uint32(0); len(totals) != 0 && source < e.PEs; source++ {
		sum += e.batch.ReceiveCounts[source] * (1 - e.batch.Failed)
		totals[source] = sum
	}
	if call.Handle.Len() != 0 {
		e.saveArranged(&call, rows*plan.Bit(call.ByExpert))
	}
	if !call.ByExpert {
		rows = uint32(tokens)
	}
	short := func(needed, given int) error {
		return &plan.Fault{Status: abi.Status{Fault: abi.FaultShortRows, PE: int32(e.me), Value: int64(needed), Other: int64(given)}}
	}
	switch {
	case call.Rows.Len() == 0:
		return nil
	case int(rows) > call.Capacity:
		return short(int(rows), call.Capacity)
	case call.Map.Len() != 0 && tokens > call.MapTokens:
		return short(tokens, call.MapTokens)
	}
	streaming := e.outgrowsCache(int(rows) * e.RowBytes)
	e.eachArrival(func(index, source, row int) { e.arrangeToken(&call, next, index, source, row, streaming) })
	e.fillUnused(&call, next, tokens)
	return nil
}

// eachArrival visits the received tokens in order, with the index of each among all and its row in the slot.
func (e *Executor) eachArrival(visit func(index, source, row int)) {
	for source, index := 0, 0; source < e.PEs && e.batch.Failed == 0; source++ {
		for i := range int(e.batch.ReceiveCounts[source]) {
			visit(index, source, source*e.MaxTokens+i)
			index++
		}
	}
}

// arrangeToken copies a token to its rows. A repeated id shares one row, which gets both weights.
func (e *Executor) arrangeToken(call *plan.Arrange, next []uint32, index, source, row int, streaming bool) {
	first, share := e.LocalExperts(e.me)
	ids, weights := e.idsOn(e.me, e.slot.RecvIDs, row, 1), shm.View[float32](e.rowsOn(e.me, e.slot.RecvWeights, 4*e.TopK, row, 1))
	localIDs, shownWeights, targets := shmem.View[int64](call.IDs), shmem.View[float32](call.Weights), e.targets
	give := func(to int) {
		targets = append(targets, shmem.View[byte](call.Rows)[to*e.RowBytes:][:e.RowBytes])
		for word := range plan.OnlyIf(call.Scales.Len() != 0, e.ScaleBytes/4) {
			shmem.View[uint32](call.Scales)[to*call.RowWords+word*call.ColumnWords] = shm.View[uint32](e.rowsOn(e.me, e.slot.Scales, e.ScaleBytes, row, 1))[word]
		}
	}
	var entry [abi.MapHeader + abi.MaxTopK]int32
	entry[0] = int32(source*call.RankStride) + int32(e.ownWords(e.slot.RecvTokens, row+1)[row])
	entry[1] = int32(source * e.TopK)
	for k, id := range ids {
		local, to := int(id)-first, -1
		if local < 0 || local >= share {
			local = -1
		} else if entry[1], to = int32(source*e.TopK+k), index; call.ByExpert {
			earliest := slices.Index(ids, id)
			if to = -1; earliest == k {
				to = int(next[local])
				next[local]++
				give(to)
			}
			if len(shownWeights) != 0 && to >= 0 {
				shownWeights[to] = weights[k]
			} else if len(shownWeights) != 0 {
				shownWeights[entry[abi.MapHeader+earliest]] += weights[k]
			}
		}
		if entry[abi.MapHeader+k] = int32(to); len(localIDs) != 0 {
			localIDs[index*e.TopK+k] = int64(local)
		}
	}
	if !call.ByExpert {
		give(index)
		if len(shownWeights) != 0 {
			copy(shownWeights[index*e.TopK:], weights)
		}
	}
	if width := abi.MapHeader + e.TopK; call.Map.Len() != 0 {
		copy(shmem.View[int32](call.Map)[index*width:], entry[:width])
	}
	vector.Scatter(targets, e.rowsOn(e.me, e.slot.Rows, e.RowBytes, row, 1), streaming)
}

// fillUnused gives ids of -1 to the unused rows by token, or zeros to the rows between the experts.
func (e *Executor) fillUnused(call *plan.Arrange, ends []uint32, tokens int) {
	for i := tokens * e.TopK; call.IDs.Len() != 0 && i < call.Capacity*e.TopK; i++ {
		shmem.View[int64](call.IDs)[i] = -1
	}
	for _, end := range ends {
		for row := int(end); call.ZeroPadding && row%call.Alignment != 0; row++ {
			clear(shmem.View[byte](call.Rows)[row*e.RowBytes:][:e.RowBytes])
			for word := range plan.OnlyIf(call.Scales.Len() != 0, e.ScaleBytes/4) {
				shmem.View[uint32](call.Scales)[row*call.RowWords+word*call.ColumnWords] = 0
			}
			if call.Weights.Len() != 0 {
				shmem.View[float32](call.Weights)[row] = 0
			}
		}
	}
}

// saveArranged saves the handle, with each token's routes in the order of the last choice that each PE holds.
func (e *Executor) saveArranged(call *plan.Arrange, arrangedRows uint32) {
	e.saveHandle(&plan.Control{BatchShape: call.BatchShape, Handle: call.Handle})
	saved := shmem.View[byte](call.Handle)
	batch := shm.At[abi.BatchState](saved[abi.HandleHeader:])
	batch.ArrangedRows, batch.ArrangedShape = arrangedRows, e.shapeTag
	for i := range plan.OnlyIf(call.SavedIDs.Len() != 0, call.Tokens*e.TopK) {
		shmem.View[int64](call.SavedIDs)[i] = idAt(&call.TokenIDs, i)
	}
	at, end, _ := e.HandleParts(call.BatchShape)
	for token := range plan.OnlyIf(call.TokenIDs.Buffer.Len() != 0, call.Tokens) {
		lastChoice := func(route uint32) (last int) {
			if route == abi.NoRoute {
				return abi.MaxTopK
			}
			pe, _ := splitRoute(route)
			for k := range e.TopK {
				if id := idAt(&call.TokenIDs, token*e.TopK+k); id >= 0 && id < int64(e.Experts) && int(e.owners[id]) == pe {
					last = k
				}
			}
			return last
		}
		routes := shm.View[uint32](saved[at:end])[token*call.Choices:][:call.Choices]
		slices.SortStableFunc(routes, func(a, b uint32) int { return cmp.Compare(lastChoice(a), lastChoice(b)) })
	}
}
