package cpu

import (
	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	vector "github.com/moeshmem/moeshmem/kernels/cpu"
)

// returnDirectly sends results back within a machine. Those that must move anyway, as packets or because
// they are in the caller's memory, are pushed, as are all of an elastic exchange. callers is empty if the slot holds the results.
func (e *Executor) returnDirectly(callers []byte) (err error) {
	if len(callers) != 0 {
		err = e.checkExtent(len(callers) / e.ResultBytes)
	}
	for step := 1; err == nil && step <= e.PEs; step++ {
		pe := (e.me + step) % e.PEs
		pushed, stalled := e.returnSegment(pe, callers)
		if err = queueFault(pe, stalled); err == nil {
			flag := e.combineFlag() | uint64(plan.OnlyIf(pushed, abi.ResultsPushed))
			err = e.raiseFlag(pe, combinedWord, flag) // pairs with awaitResults
		}
	}
	return err
}

// returnSegment brings pe's results to where it will read them, and says whether that is its inbox.
func (e *Executor) returnSegment(pe int, callers []byte) (pushed bool, err error) {
	rows := int(e.batch.ReceiveCounts[pe])
	if !e.isLive(pe) {
		return false, nil // it may still be reading its inbox
	}
	fits := rows != 0 && rows <= e.InboxRows
	if fits && e.packs(pe, rows, e.ResultBytes) {
		e.state.Queued[pe] = 1
		return true, e.submitResults(pe, rows, callers)
	}
	e.pe.CountStores(pe, int64(rows)*int64(e.ResultBytes))
	if len(callers) == 0 {
		if callers = e.ownResults(); !e.Elastic {
			return false, nil
		}
	}
	streaming := e.outgrowsCache(rows * e.PEs * e.ResultBytes)
	if !fits {
		e.eachResultRange(callers, pe, 0, rows, func(_, row int, results []byte) {
			vector.Scatter(append(e.targets, e.ownResults()[row*e.ResultBytes:][:len(results)]), results, streaming)
		})
		return false, nil
	}
	// Packets of a combine that pe never received could land on top of these stores.
	if e.state.Queued[pe] != 0 {
		if err := e.pe.Complete(endpoint.Only(pe)); err != nil {
			return false, err
		}
		e.state.Queued[pe] = 0
	}
	e.gatherResults(e.inboxOn(pe, rows), callers, pe, 0, rows, streaming)
	return true, nil
}

// submitResults sends a segment as packets. By rank it is contiguous in the slot, and needs no staging.
func (e *Executor) submitResults(pe, rows int, results []byte) (err error) {
	inbox := e.inboxOn(pe, rows)
	if len(results) == 0 {
		if results = e.ownResults(); !e.ByExpert {
			_, err = e.pe.SubmitCopy(pe, inbox, results[pe*e.MaxTokens*e.ResultBytes:][:len(inbox)])
			return err
		}
	}
	cut := cutSegment(rows, e.chunkRows(e.ResultBytes))
	for chunk := 0; err == nil && chunk < cut.count; chunk++ {
		first, count := cut.bounds(chunk)
		err = e.pe.SubmitStaged(pe, inbox[first*e.ResultBytes:][:count*e.ResultBytes], func(buffer []byte) {
			e.gatherResults(buffer, results, pe, first, first+count, false)
		})
	}
	return err
}

func (e *Executor) inboxOn(pe, rows int) []byte {
	return e.rowsOn(pe, e.inboxOf(e.me), e.InboxBytes, 0, rows)
}
