package dispatch

import (
	"sync/atomic"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/size"
)

// The expert layout's count exchange, as in kernels/src/moe/counts.h.

// countsOn returns source's count words on a PE. Tables alternate, so writing one
// needs no leave: a PE cannot be two epochs ahead.
func (l *cpuLane) countsOn(pe, source int) []uint32 {
	return shm.View[uint32](l.rowsOn(pe, l.at.ExpertCounts, 4*l.Experts, int(l.state.Epoch%2)*l.pes+source, 1))
}

func (l *cpuLane) count(source, expert int) int {
	if !l.isLive(source) {
		return 0
	}
	return int(l.countsOn(l.me, source)[expert] % (1 << abi.CountBits))
}

func (l *cpuLane) countTag() uint32 { return uint32(l.state.Epoch) << abi.CountBits }

func (l *cpuLane) publishCounts() {
	last := l.Experts - 1
	for pe := range l.pes {
		if !l.isLive(pe) {
			continue
		}
		words := l.countsOn(pe, l.me)
		for expert, count := range l.mine[:last] {
			words[expert] = l.countTag() | count
		}
		atomic.StoreUint32(&words[last], l.countTag()|l.mine[last]) // pairs with hasCounts
		l.pe.Wake(pe)
	}
}

// roomFor returns the rows that an expert with that many tokens takes.
func (l *cpuLane) roomFor(tokens uint32) uint32 {
	return max(l.shape.ExpertRows, size.RoundUp(tokens, l.shape.Alignment))
}

func (l *cpuLane) hasCounts(source int) bool {
	// Pairs with publishCounts.
	return (atomic.LoadUint32(&l.countsOn(l.me, source)[l.Experts-1])^l.countTag())>>abi.CountBits == 0
}

// locateOwnRows waits for all counts, and finds where this PE's tokens lie at
// each expert. It returns the first PE that is over capacity, or -1, and its rows.
func (l *cpuLane) locateOwnRows() (overflowed, needed int, err error) {
	if err := l.awaitAll(l.hasCounts); err != nil {
		return 0, 0, err
	}
	// These first hold each expert's tokens from lower PEs, and from all.
	pullRows, pushRows := l.words(l.at.PullRows, l.Experts), l.words(l.at.PushRows, l.Experts)
	clear(pushRows)
	for source := range l.pes {
		if source == l.me {
			copy(pullRows, pushRows)
		}
		if !l.isLive(source) {
			continue
		}
		for expert, word := range l.countsOn(l.me, source) {
			pushRows[expert] += word % (1 << abi.CountBits)
		}
	}
	overflowed = -1
	for pe := range l.pes {
		first, count := l.LocalExperts(pe, l.pes)
		var rows, due uint32
		for expert := first; expert < first+count; expert++ {
			pullRows[expert] += rows
			rows += l.roomFor(pushRows[expert])
			pushRows[expert] = due
			due += l.mine[expert]
		}
		if overflowed < 0 && int(rows) > l.capacity {
			overflowed, needed = pe, int(rows)
		}
	}
	return overflowed, needed, nil
}

// locateReceivedRows finds where each source's tokens lie at each local expert,
// and gives the caller the counts and the rows' ids.
func (l *cpuLane) locateReceivedRows(overflowed bool) {
	first, share := l.LocalExperts(l.me, l.pes)
	starts, lengths := l.words(l.at.SegmentRows, l.pes*share), l.words(l.at.SegmentLens, l.pes*share)
	counts, offsets := l.ownWords(l.at.Counts, share), l.ownWords(l.at.Offsets, share)
	ids := shm.View[int32](l.rowsOn(l.me, l.at.RowExperts, 4, 0, l.capacity))
	for local, count := range counts {
		markUnused(ids[offsets[local]:][:count])
	}
	clear(l.state.Owed[:])
	l.state.UsedRows = 0
	row := 0
	for local := range share {
		start := row
		for source := range l.pes {
			length := l.count(source, first+local) * one(!overflowed)
			starts[source*share+local], lengths[source*share+local] = uint32(row), uint32(length)
			l.state.Owed[source] += uint32(length)
			row += length
		}
		counts[local], offsets[local] = uint32(row-start), uint32(start)
		for i := start; i < row; i++ {
			ids[i] = int32(first + local)
		}
		l.state.UsedRows += uint32(row - start)
		row = start + int(l.roomFor(uint32(row-start)))
	}
	if l.Sources {
		copy(l.ownWords(l.at.SourceCounts, len(lengths)), lengths)
	}
}
