package cpu

import (
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	vector "github.com/moeshmem/moeshmem/kernels/cpu"
)

// place copies each token that has come since its last call to those of this PE's rows that still lack it.
// Within a machine, rows by rank are already where the caller reads them.
func (e *Executor) place() {
	if e.batch.Failed != 0 || !e.ByExpert && !e.Multinode() {
		return
	}
	rows := 0
	for _, count := range e.batch.ReceiveCounts[:e.PEs] {
		rows += int(count)
	}
	streaming := e.outgrowsCache(rows * e.RowBytes)
	for source, flag := range e.flags {
		for next := &e.placed[source]; e.batch.ReceiveCounts[source] > 0 && *next < int(flag&abi.FlagRows); *next++ {
			if e.Multinode() {
				e.placeRecord(source, e.messageFrom(source).record(*next), streaming)
			} else {
				e.placeNear(source, *next, flag&abi.FlagBuffered != 0, streaming)
			}
		}
	}
}

// rowOf returns the row of this PE that a source's route names.
func (e *Executor) rowOf(source int, route uint32) int {
	target, index := splitRoute(route)
	if !e.ByExpert {
		return source*e.MaxTokens + index
	}
	first, share := e.LocalExperts(e.me)
	return int(e.privateWords(e.slot.SourceRows, e.PEs*share)[source*share+target-first]) + index
}

// isCounted says whether the source's counts have room for that row.
func (e *Executor) isCounted(source int, route uint32) bool {
	target, index := splitRoute(route)
	if !e.ByExpert {
		return index < int(e.batch.ReceiveCounts[source])
	}
	first, _ := e.LocalExperts(e.me)
	_, lengths := e.sourceRowsOf(source)
	return index < int(lengths[target-first])
}

// placeNear places a token that a near PE has sent by expert. Unless its row is in the receive
// buffer too, the sender has filled the first of its rows here, and the others are copied from that.
func (e *Executor) placeNear(source, buffered int, rowBuffered, streaming bool) {
	var row, scales []byte
	region := e.slot.Region(source)
	if rowBuffered {
		row = e.rowsOn(e.me, region.Rows, e.RowBytes, buffered, 1)
	}
	scalesBuffered := rowBuffered || e.scaleLayout.Enabled != 0
	if scalesBuffered {
		scales = e.rowsOn(e.me, region.Scales, e.ScaleBytes, buffered, 1)
	}
	targets := e.targets
	for _, route := range e.idsOn(e.me, region.IDs, buffered, 1) {
		if route == abi.NoRoute {
			continue
		}
		index := e.rowOf(source, route)
		if e.Sources {
			e.ownWords(e.slot.RowTokens, index+1)[index] = e.ownWords(region.Tokens, buffered+1)[buffered]
		}
		if row == nil && !scalesBuffered {
			scales = e.rowsOn(e.me, e.slot.Scales, e.ScaleBytes, index, 1)
		} else {
			e.storeScales(index, scales)
		}
		if target := e.rowsOn(e.me, e.slot.Rows, e.RowBytes, index, 1); row == nil {
			row = target
		} else {
			targets = append(targets, target)
		}
	}
	if len(targets) > 0 {
		vector.Scatter(targets, row, streaming)
	}
}

// placeRecord places a token from a message, which every PE of the machine reads.
func (e *Executor) placeRecord(source int, r record, streaming bool) {
	targets := e.targets
	for k, route := range r.routes {
		if target, _ := splitRoute(route); route == abi.NoRoute || e.peOfTarget(target) != e.me || !isDistinct(r.routes, k) {
			continue
		}
		if !e.isCounted(source, route) {
			continue // this PE has been excluded since it read the counts, and the message is a later one
		}
		row, tokens := e.rowOf(source, route), e.slot.RowTokens
		if !e.ByExpert {
			tokens = e.slot.RecvTokens
			copy(e.idsOn(e.me, e.slot.RecvIDs, row, 1), r.ids)
			copy(shm.View[float32](e.rowsOn(e.me, e.slot.RecvWeights, 4*e.TopK, row, 1)), r.weights)
		}
		if e.Sources {
			e.ownWords(tokens, row+1)[row] = *r.token
		}
		e.storeScales(row, r.scales[:e.ScaleBytes])
		if e.ByExpert || source != e.me { // packToken has stored the others
			targets = append(targets, e.rowsOn(e.me, e.slot.Rows, e.RowBytes, row, 1))
		}
	}
	if len(targets) > 0 {
		vector.Scatter(targets, r.row, streaming)
	}
}
