package cpu

import (
	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	vector "github.com/moeshmem/moeshmem/kernels/cpu"
)

// returnAcrossMachines sends results back in a job of several machines. Near PEs pull theirs. A remote PE's
// are first copied to the send buffer, where a caller that has given up cannot overwrite them.
func (e *Executor) returnAcrossMachines(weighted bool) (err error) {
	e.state.Returning = 1
	// A segment keeps its place from round to round, as the last round's may still be leaving.
	first := 0
	for step := 0; err == nil && step < e.PEs; step++ {
		pe := (e.pe.Home.First + step) % e.PEs
		count := int(e.batch.ReceiveCounts[pe])
		if e.pe.Near(pe) {
			e.pe.CountStores(pe, int64(count)*int64(e.ResultBytes))
			if e.Elastic && e.isLive(pe) { // it pulls nothing
				e.fillSendBuffer(e.inboxOn(pe, count), pe, count)
			}
			if weighted {
				_ = e.raiseFlag(pe, weightedWord, e.combineFlag()) // pairs with findUnweighted, and fails only if the next does
			}
			err = e.returnRows(pe, 0, nil, 0)
		} else if !e.SumsFirst() && (e.isLive(pe) || !e.Elastic) {
			// Results for a masked PE may go on leaving for ever, so each PE of an elastic exchange has its own rows.
			if e.Elastic {
				first = pe * e.InboxStride
			}
			rows := e.sendBuffer(first, count)
			first += len(rows)
			e.fillSendBuffer(rows, pe, count)
			err = e.returnRows(pe, 0, rows, 0)
		}
	}
	if err == nil && e.SumsFirst() {
		err = e.sumForSources(weighted)
	}
	return err
}

// sendBuffer returns count rows of the send buffer, from its byte first on.
func (e *Executor) sendBuffer(first, count int) []byte {
	return e.private[int(e.slot.Internode.SendBuffer)+first:][:count*e.InboxBytes]
}

// fillSendBuffer gathers the results for pe. By rank, each row's weights follow it.
func (e *Executor) fillSendBuffer(to []byte, pe, count int) {
	if e.ByExpert {
		e.gatherResults(to, e.ownResults(), pe, 0, count, false)
		return
	}
	for i := range count {
		row := pe*e.MaxTokens + i
		vector.Copy(to[i*e.InboxBytes:], e.rowsOn(e.me, e.slot.Results, e.ResultBytes, row, 1))
		copy(to[i*e.InboxBytes+e.ResultBytes:], e.rowsOn(e.me, e.slot.ResultWeights, 4*e.TopK, row, 1))
	}
}

// returnRows puts rows in pe's inbox after that many others, and raises the flag behind them, which pairs with awaitResults.
// units is 0 unless more will follow.
func (e *Executor) returnRows(pe, before int, rows []byte, units uint64) error {
	if !e.isLive(pe) {
		return nil
	}
	first := int(e.privateWords(e.slot.Internode.InboxOffsets, e.PEs)[pe]) + before
	if err := e.put(pe, int64(e.inboxOf(e.me))+int64(first)*int64(e.InboxBytes), rows); err != nil {
		return err
	}
	pushed := plan.OnlyIf(e.Elastic && e.batch.ReceiveCounts[pe] != 0, abi.ResultsPushed)
	return e.raiseFlag(pe, combinedWord, e.combineFlag()|uint64(pushed)|units)
}

// settleReturns waits for the last round of results from other machines, if no call has yet.
// Even a dispatch must, as they may still be landing where the next batch's will.
func (e *Executor) settleReturns() (decliner int, err error) {
	if !e.Multinode() || e.state.Returning == 0 {
		return -1, nil
	}
	e.state.Returning = 0
	return e.awaitResults(e.returnsHere)
}

// returnsHere says whether a PE sends results here. All do, unless gateways sum them first.
func (e *Executor) returnsHere(pe int) bool {
	return !e.SumsFirst() || e.pe.Near(pe) || int(e.gateways.To[e.gateways.MachineOf[pe]].PE) == pe
}
