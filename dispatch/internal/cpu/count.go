package cpu

import (
	"sync/atomic"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/size"
)

// In a layout by expert, every PE learns how many tokens each source has for each expert.
// From that table any PE can name any token's final row.

// countsOn returns source's row of the count table on pe. The table is double-buffered by the
// epoch's parity. No peer is ever two epochs ahead, so a write needs no handshake.
func (e *Executor) countsOn(pe, source int) []uint32 {
	return shm.View[uint32](e.rowsOn(pe, e.slot.CountTable, 4*e.CountStride(), int(e.state.Epoch%2)*e.PEs+source, 1))[:e.Experts]
}

// renewSpareColumn is for shapes that share the table. A word that this one leaves alone would pass
// for current again once the epoch's bits wrap around, so each receive renews one column.
func (e *Executor) renewSpareColumn() {
	spare := int(e.state.Epoch / 2 % abi.MaxExperts)
	for source := range plan.OnlyIf(e.Experts <= spare && spare < e.CountStride(), e.PEs) {
		e.countsOn(e.me, source)[:e.CountStride()][spare] = e.countTag()
	}
}

func (e *Executor) countTag() uint32 { return uint32(e.state.Epoch) << abi.CountBits }

func (e *Executor) count(source, expert int) uint32 {
	if !e.isLive(source) {
		return 0
	}
	return e.countsOn(e.me, source)[expert] % (1 << abi.CountBits)
}

func (e *Executor) publishCounts() {
	last := e.Experts - 1
	for pe := range e.PEs {
		if !e.isLive(pe) {
			continue
		}
		words := e.countsOn(pe, e.me)
		for expert, count := range e.sendCounts[:last] {
			words[expert] = e.countTag() | count
		}
		atomic.StoreUint32(&words[last], e.countTag()|e.sendCounts[last]) // pairs with hasCounts
		e.pe.Wake(pe)
	}
}

func (e *Executor) hasCounts(source int) bool {
	// Pairs with publishCounts, which writes the last word last.
	return (atomic.LoadUint32(&e.countsOn(e.me, source)[e.Experts-1])^e.countTag())>>abi.CountBits == 0
}

// roomFor returns the rows that an expert with that many tokens takes.
func (e *Executor) roomFor(tokens uint32) uint32 {
	return max(uint32(e.ExpertRows), size.RoundUp(tokens, uint32(e.Alignment)))
}

// overflow is the first PE that needs more rows than its capacity, or -1.
type overflow struct{ pe, rows int }

// locateOwnRows waits for all counts. It then finds where this PE's tokens lie at each expert, and
// where their results will lie if they are pushed back.
func (e *Executor) locateOwnRows() (found overflow, err error) {
	// A source with fewer experts never writes the last count. Its flag then fails the batch.
	if err := e.awaitAll(func(source int) bool {
		return e.hasCounts(source) || isOfEpoch(e.mailbox(source, dispatchedWord).Load(), e.state.Epoch) // pairs with finishSegment
	}); err != nil {
		return found, err
	}
	firstRows, firstInboxRows := e.privateWords(e.slot.FirstRows, e.Experts), e.privateWords(e.slot.FirstInboxRows, e.Experts)
	clear(e.expertTotals)
	for source := range e.PEs {
		if source == e.me {
			copy(firstRows, e.expertTotals) // this PE's tokens follow those of the lower PEs
		}
		if e.isLive(source) {
			for expert, word := range e.countsOn(e.me, source) {
				e.expertTotals[expert] += word % (1 << abi.CountBits)
			}
		}
	}
	found.pe = -1
	var inboxRow uint32
	for pe := range e.PEs {
		first, count := e.LocalExperts(pe)
		var expertStart uint32
		if e.Internode.PackedInbox == 0 {
			inboxRow = 0 // each PE has a part of the inbox to itself
		}
		for expert := first; expert < first+count; expert++ {
			firstRows[expert] += expertStart
			expertStart += e.roomFor(e.expertTotals[expert])
			firstInboxRows[expert] = inboxRow
			inboxRow += e.sendCounts[expert]
		}
		if found.pe < 0 && int(expertStart) > e.Capacity {
			found = overflow{pe, int(expertStart)}
		}
	}
	return found, nil
}

// sourceRowsOf returns where a source's rows start at each local expert, and how many there are.
func (e *Executor) sourceRowsOf(source int) (starts, lengths []uint32) {
	_, share := e.LocalExperts(e.me)
	end := (source + 1) * share
	return e.privateWords(e.slot.SourceRows, end)[end-share:], e.privateWords(e.slot.SourceLens, end)[end-share:]
}

// locateReceivedRows fills those in, and gives the caller the counts, offsets and rows' ids.
func (e *Executor) locateReceivedRows(failed bool) {
	first, share := e.LocalExperts(e.me)
	starts, lengths := e.privateWords(e.slot.SourceRows, e.PEs*share), e.privateWords(e.slot.SourceLens, e.PEs*share)
	counts, offsets, ids := e.ownWords(e.slot.Counts, share), e.ownWords(e.slot.Offsets, share), e.ownWords(e.slot.RowExperts, e.Capacity)
	hasIDs := e.slot.RowExperts != 0
	for local := range plan.OnlyIf(hasIDs, share) {
		markUnused(ids[offsets[local]:][:counts[local]])
	}
	clear(e.batch.ReceiveCounts[:])
	var row uint32
	for local := range share {
		start := row
		for source := range e.PEs {
			var length uint32
			if !failed {
				length = e.count(source, first+local)
			}
			starts[source*share+local], lengths[source*share+local] = row, length
			e.batch.ReceiveCounts[source] += length
			row += length
		}
		counts[local], offsets[local] = row-start, start
		for i := start; hasIDs && i < row; i++ {
			ids[i] = uint32(first + local)
		}
		row = start + e.roomFor(row-start)
	}
	if e.Sources {
		copy(e.ownWords(e.slot.SourceCounts, len(lengths)), lengths)
	}
}

// countByRank is all the counting that a layout by rank needs, since each source has rows of its own.
func (e *Executor) countByRank(source int, rows uint32) {
	e.ownWords(e.slot.Counts, e.PEs)[source], e.batch.ReceiveCounts[source] = rows, rows
}
