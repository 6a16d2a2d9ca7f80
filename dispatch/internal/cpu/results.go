package cpu

import (
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	vector "github.com/moeshmem/moeshmem/kernels/cpu"
)

// A result stays where its expert wrote it and is pulled, or is pushed to the inbox of its token's PE.

// locateResult returns the result that one of this PE's routes names.
func (e *Executor) locateResult(route uint32) []byte {
	target, index := splitRoute(route)
	if pe := e.peOfTarget(target); e.pe.Near(pe) && !e.pushed[pe] {
		return e.pulledResult(e.me, e.slot.FirstRows, route)
	}
	if e.ByExpert {
		index += int(e.privateWords(e.slot.FirstInboxRows, e.Experts)[target])
	}
	return e.pushedResult(e.peOfTarget(target), index)[:e.ResultBytes]
}

// pulledResult returns a source's result on a near PE. By expert, firstRows has the source's first row at each expert.
func (e *Executor) pulledResult(source int, firstRows uint64, route uint32) []byte {
	target, index := splitRoute(route)
	first := source * e.MaxTokens
	if e.ByExpert {
		first = int(e.privateWords(firstRows, e.Experts)[target])
	}
	return e.rowsOn(e.peOfTarget(target), e.slot.Results, e.ResultBytes, first+index, 1)
}

func (e *Executor) pushedResult(from, index int) []byte {
	return e.rowsOn(e.me, e.inboxOf(from), e.InboxBytes, index, 1)
}

// inboxOf returns the heap offset of a source's region of the inbox.
func (e *Executor) inboxOf(source int) uint64 { return e.slot.Inbox + uint64(source*e.InboxStride) }

func (e *Executor) ownResults() []byte {
	return e.rowsOn(e.me, e.slot.Results, e.ResultBytes, 0, e.Capacity)
}

// gatherResults copies rows [first, end) of the segment that goes back to pe.
func (e *Executor) gatherResults(to, results []byte, pe, first, end int, streaming bool) {
	e.eachResultRange(results, pe, first, end, func(index, _ int, some []byte) {
		vector.Scatter(append(e.targets, to[(index-first)*e.ResultBytes:][:len(some)]), some, streaming)
	})
}

// eachResultRange visits the contiguous parts of those rows. It gives the first row of each, both in
// the segment and in the slot. By expert there is one part at each local expert.
func (e *Executor) eachResultRange(results []byte, pe, first, end int, visit func(index, row int, some []byte)) {
	if !e.ByExpert {
		row := pe*e.MaxTokens + first
		from := row
		if e.Compacts && shm.Address(results) != shm.Address(e.ownResults()) {
			from = first
			for _, count := range e.batch.ReceiveCounts[:pe] {
				from += int(count)
			}
		}
		if first < end {
			visit(first, row, results[from*e.ResultBytes:][:(end-first)*e.ResultBytes])
		}
		return
	}
	starts, lengths := e.sourceRowsOf(pe)
	for local, at := 0, 0; at < end; local++ {
		if from, to := max(at, first), min(at+int(lengths[local]), end); from < to {
			row := int(starts[local]) + from - at
			visit(from, row, results[row*e.ResultBytes:][:(to-from)*e.ResultBytes])
		}
		at += int(lengths[local])
	}
}

// resultWeights returns the weights beside a result by rank. A remote PE or a gateway has sent them behind the row.
func (e *Executor) resultWeights(route uint32) []byte {
	if pe, index := splitRoute(route); !e.pe.Near(pe) || e.SumsFirst() {
		return e.pushedResult(pe, index)[e.ResultBytes:][:4*e.TopK]
	}
	return e.pulledWeights(e.me, route)
}

// pulledWeights returns those of a source's result on a near PE.
func (e *Executor) pulledWeights(source int, route uint32) []byte {
	pe, index := splitRoute(route)
	return e.rowsOn(pe, e.slot.ResultWeights, 4*e.TopK, source*e.MaxTokens+index, 1)
}

// checkExtent declines the round if the caller's results have fewer rows than the batch uses.
func (e *Executor) checkExtent(rows int) error {
	if rows < e.Capacity {
		if extent := e.extent(); extent > rows {
			e.decline(e.me)
			return fault(abi.FaultShortResults, e.me, int64(extent))
		}
	}
	return nil
}
