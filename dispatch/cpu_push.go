package dispatch

import (
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/kernels/cpu"
)

// sendResults follows kernels/src/moe/push.h. callers is empty if the lane holds the results.
func (l *cpuLane) sendResults(callers []byte) (err error) {
	if rows := len(callers) / l.resultBytes; len(callers) != 0 && rows < l.capacity {
		if extent := l.extent(l.Layout == Compact); extent > rows {
			l.decline(l.me)
			return l.fault(abi.FaultShortResults, l.me, int64(extent))
		}
	}
	for step := 1; err == nil && step <= l.pes; step++ {
		pe := (l.me + step) % l.pes
		pushed, stalled := l.sendSegment(pe, callers)
		if err = l.lostIf(pe, stalled); err == nil {
			err = l.flag(pe, combinedWord, l.combineFlag()|uint64(abi.ResultsPushed*one(pushed))) // pairs with awaitResults
		}
	}
	return err
}

// sendSegment brings pe's results to where it will read them, and says whether that is its inbox.
func (l *cpuLane) sendSegment(pe int, callers []byte) (pushed bool, err error) {
	rows := int(l.state.Owed[pe])
	fits := rows != 0 && rows <= l.inboxRows
	if fits && l.packs(pe, rows, l.resultBytes) {
		l.state.Queued[pe] = 1
		return true, l.submitResults(pe, rows, callers)
	}
	l.pe.CountStores(pe, int64(rows)*int64(l.resultBytes))
	if len(callers) == 0 {
		return false, nil
	}
	streaming := l.outgrowsCache(rows * l.pes * l.resultBytes)
	if !fits {
		l.eachResultRange(callers, pe, 0, rows, func(_, row int, results []byte) {
			cpu.Scatter(append(l.targets, l.ownResults()[row*l.resultBytes:][:len(results)]), results, streaming)
		})
		return false, nil
	}
	// Packets of a combine that pe never received could land on top of these stores.
	if l.state.Queued[pe] != 0 {
		if err := l.pe.Complete(endpoint.Only(pe)); err != nil {
			return false, err
		}
		l.state.Queued[pe] = 0
	}
	l.gather(l.inboxOn(pe, rows), callers, pe, 0, rows, streaming)
	return true, nil
}

func (l *cpuLane) submitResults(pe, rows int, results []byte) (err error) {
	inbox := l.inboxOn(pe, rows)
	if len(results) == 0 {
		if results = l.ownResults(); !l.byExpert {
			_, err = l.pe.SubmitCopy(pe, inbox, results[pe*l.MaxTokens*l.resultBytes:][:len(inbox)])
			return err
		}
	}
	cut := cutSegment(rows, l.chunkRows(l.resultBytes))
	for chunk := 0; err == nil && chunk < cut.count; chunk++ {
		first, count := cut.bounds(chunk)
		err = l.pe.SubmitStaged(pe, inbox[first*l.resultBytes:][:count*l.resultBytes], func(buffer []byte) {
			l.gather(buffer, results, pe, first, first+count, false)
		})
	}
	return err
}

func (l *cpuLane) inboxOn(pe, rows int) []byte {
	return l.rowsOn(pe, l.at.Inbox, l.resultBytes, l.me*l.inboxRows, rows)
}

func (l *cpuLane) ownResults() []byte {
	return l.rowsOn(l.me, l.at.Results, l.resultBytes, 0, l.capacity)
}

// gather copies rows [first, end) of pe's segment of the results.
func (l *cpuLane) gather(to, results []byte, pe, first, end int, streaming bool) {
	l.eachResultRange(results, pe, first, end, func(index, _ int, some []byte) {
		cpu.Scatter(append(l.targets, to[(index-first)*l.resultBytes:][:len(some)]), some, streaming)
	})
}

// eachResultRange visits the contiguous parts of rows [first, end) of pe's segment, with the
// first row of each in the segment and in the lane. By expert there is one at each local expert.
func (l *cpuLane) eachResultRange(results []byte, pe, first, end int, visit func(index, row int, some []byte)) {
	if !l.byExpert {
		row := pe*l.MaxTokens + first
		from := row
		if l.Layout == Compact {
			from = first
			for _, owed := range l.state.Owed[:pe] {
				from += int(owed)
			}
		}
		if first < end {
			visit(first, row, results[from*l.resultBytes:][:(end-first)*l.resultBytes])
		}
		return
	}
	_, share := l.LocalExperts(l.me, l.pes)
	starts, lengths := l.words(l.at.SegmentRows, l.pes*share)[pe*share:], l.words(l.at.SegmentLens, l.pes*share)[pe*share:]
	for local, at := 0, 0; at < end; local++ {
		if from, to := max(at, first), min(at+int(lengths[local]), end); from < to {
			row := int(starts[local]) + from - at
			visit(from, row, results[row*l.resultBytes:][:(to-from)*l.resultBytes])
		}
		at += int(lengths[local])
	}
}
