package cpu

import (
	"sync/atomic"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/shmem"
)

// Results go back in the order of the experts, as each row tile is signalled.

// returnPath is how the results for one PE get there.
type returnPath struct {
	to      []byte // the inbox or staging, or nil if they stay in their rows of the slot and are pulled
	packets bool
}

// chooseReturnPaths follows the rule for puts, since results that are written to staging cost no packing.
func (e *Executor) chooseReturnPaths() error {
	staging := e.private[e.slot.StagedResults:][:e.StagedResultRows*e.ResultBytes]
	for pe := range e.PEs {
		rows, path := int(e.batch.ReceiveCounts[pe]), &e.returnPaths[pe]
		bytes := rows * e.ResultBytes
		switch *path = (returnPath{}); {
		case !e.isLive(pe):
			continue
		case rows == 0 || rows > e.InboxRows:
		case e.pe.Links[pe].UsesPackets(int64(bytes)) && bytes <= len(staging):
			*path, staging = returnPath{staging[:bytes], true}, staging[bytes:]
		default:
			path.to = e.inboxOn(pe, rows)
		}
		// Packets of a combine that pe never received could land on top of these results, or still read the staging.
		if e.state.Queued[pe] != 0 {
			if err := e.pe.Complete(endpoint.Only(pe)); err != nil {
				return queueFault(pe, err)
			}
			e.state.Queued[pe] = 0
		}
	}
	return nil
}

// returnRange returns where some results for pe belong. The first has that index in its segment, and that row in the slot.
func (e *Executor) returnRange(pe, index, row, rows int) []byte {
	if to := e.returnPaths[pe].to; to != nil {
		return to[index*e.ResultBytes:][:rows*e.ResultBytes]
	}
	return e.rowsOn(e.me, e.slot.Results, e.ResultBytes, row, rows)
}

// eachSignalled visits the rows that each source has in each row tile, once that is signalled.
func (e *Executor) eachSignalled(done *plan.Done, visit func(source, row, rows int) error) error {
	for local := range e.Groups(e.me) {
		for source := range e.PEs {
			starts, lengths := e.sourceRowsOf(source)
			for row, end := int(starts[local]), int(starts[local]+lengths[local]); row < end; {
				rows, err := e.awaitDone(done, row, end)
				if err == nil {
					err = visit(source, row, rows)
				}
				if row += rows; err != nil {
					return err
				}
			}
		}
	}
	return e.checkTileWaits()
}

// awaitDone waits for a row's counter, and returns how many of the rows up to end it covers.
func (e *Executor) awaitDone(done *plan.Done, row, end int) (rows int, err error) {
	if done.Threshold == 0 {
		return end - row, nil
	}
	counters, tileRows, within := shmem.View[uint32](done.Counters), done.Rows, row
	if len(counters) == 0 {
		counters, tileRows = e.done(), e.Alignment
	} else if perExpert, _ := e.DoneCounters(e.me, tileRows); perExpert != 0 {
		counters, within = counters[row/e.ExpertRows*perExpert:], row%e.ExpertRows
	}
	// Pairs with the experts' adds.
	full := func() bool { return atomic.LoadUint32(&counters[within/tileRows]) >= uint32(done.Threshold) }
	if !e.pe.AwaitNeeding(control.NoPE, plan.WaitLimit(e.pe.Timeout), func() bool { return full() || e.checkTileWaits() != nil }) {
		return 0, fault(abi.FaultUnsignalled, e.me, int64(row))
	}
	return min(end-row, tileRows-within%tileRows), e.checkTileWaits()
}

func (e *Executor) checkTileWaits() error {
	if !e.Tiled {
		return nil
	}
	if aborted := atomic.LoadUint64(&e.rowTiles().Aborted); aborted != 0 { // pairs with AwaitTile
		return fault(abi.FaultTileWait, e.me, int64(aborted-1))
	}
	return nil
}

// AwaitTiles implements plan.Executor.
func (e *Executor) AwaitTiles(_ shmem.Stream, _ plan.BatchShape, done plan.Done) error {
	return e.conclude(e.eachSignalled(&done, func(int, int, int) error { return nil }))
}

// returnTiles is returnDirectly for results that are scattered, or that are still being written.
func (e *Executor) returnTiles(call *plan.Combine) (err error) {
	results := shmem.View[byte](call.Results)
	if !call.Scattered {
		if len(results) == 0 {
			results = e.ownResults()
		}
		if err = e.checkExtent(len(results) / e.ResultBytes); err == nil {
			err = e.chooseReturnPaths()
		}
	}
	if err != nil {
		return err
	}
	var written, sent [abi.MaxNearPEs]int
	err = e.eachSignalled(&call.Done, func(pe, row, rows int) error {
		if !call.Scattered {
			copy(e.returnRange(pe, written[pe], row, rows), results[row*e.ResultBytes:])
		}
		written[pe] += rows
		path, all, chunk := &e.returnPaths[pe], int(e.batch.ReceiveCounts[pe]), e.chunkRows(e.ResultBytes)
		// The last chunk takes the remainder, so none is short.
		if !path.packets || written[pe] != all && min(written[pe]-sent[pe], all-written[pe]) < chunk {
			return nil
		}
		first, end := sent[pe]*e.ResultBytes, written[pe]*e.ResultBytes
		sent[pe], e.state.Queued[pe] = written[pe], 1
		_, err := e.pe.SubmitCopy(pe, e.inboxOn(pe, all)[first:end], path.to[first:end])
		return queueFault(pe, err)
	})
	for step := 1; err == nil && step <= e.PEs; step++ {
		pe := (e.me + step) % e.PEs
		if !e.returnPaths[pe].packets {
			e.pe.CountStores(pe, int64(written[pe]*e.ResultBytes))
		}
		flag := e.combineFlag() | uint64(plan.OnlyIf(e.returnPaths[pe].to != nil, abi.ResultsPushed))
		err = e.raiseFlag(pe, combinedWord, flag) // pairs with awaitResults
	}
	return err
}
