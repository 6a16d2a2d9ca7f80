package dispatch

import (
	"slices"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/kernels/cpu"
)

// receiveMessages follows kernels/src/moe/place_gateway.h.
func (l *internodeCPULane) receiveMessages(into totals) (err error) {
	var flags [abi.MaxPEs]uint64
	if err := l.awaitAll(func(source int) bool {
		flags[source] = l.messageFlag(source, l.state.Epoch)
		return isOfEpoch(flags[source], l.state.Epoch)
	}); err != nil {
		return err
	}
	overflowed, needed := -1, 0
	if !l.byExpert {
		l.countByRank()
	} else if overflowed, needed, err = l.countByExpert(); err != nil {
		return err
	}
	rows := 0
	for _, owed := range l.state.Owed[:l.pes] {
		rows += int(owed)
	}
	for source, flag := range flags[:l.pes] {
		l.tally.Arrived[source] = uint32(flag&abi.FlagRows) * uint32(one(overflowed < 0))
		if l.state.Owed[source] > 0 {
			l.unpack(source, l.outgrowsCache(rows*l.rowBytes))
		}
	}
	return l.judge(flags[:l.pes], overflowed, needed, into)
}

func (l *internodeCPULane) countByRank() {
	counts, inlets := l.ownWords(l.at.Counts, l.pes), l.words(l.internode.Inlets, l.pes)
	for source := range l.pes {
		rows := 0
		if l.isLive(source) {
			before := l.messageFrom(source).before()
			rows = int(before[l.me+1] - before[l.me])
		}
		markUnused(shm.View[int32](l.rowsOn(l.me, l.at.LandIDs, 4*l.TopK, source*l.MaxTokens+rows, max(0, int(counts[source])-rows))))
		counts[source], l.state.Owed[source], inlets[source] = uint32(rows), uint32(rows), uint32(l.me*l.inboxRows)
	}
}

// countByExpert fills this PE's count table from the messages, and goes on as on one machine.
func (l *internodeCPULane) countByExpert() (overflowed, needed int, err error) {
	first, _ := l.LocalExperts(l.me, l.pes)
	for source := range l.pes {
		if !l.isLive(source) {
			continue
		}
		before, counts := l.messageFrom(source).before(), l.countsOn(l.me, source)
		for expert := range counts {
			counts[expert] = l.countTag() | (before[expert+1] - before[expert])
		}
		l.words(l.internode.Inlets, l.pes)[source] = uint32(l.me*l.inboxRows) + before[first]*uint32(one(l.inboxRows == 0))
	}
	if overflowed, needed, err = l.locateOwnRows(); err != nil {
		return 0, 0, err
	}
	l.locateReceivedRows(overflowed >= 0)
	if l.inboxRows == 0 {
		copy(l.words(l.at.PushRows, l.Experts), l.messageFrom(l.me).before())
	}
	if l.sumsFirst() {
		l.locateRelayedRows()
	}
	return overflowed, needed, nil
}

// locateRelayedRows finds, at this machine's experts, the rows of each source whose gateway this PE is.
func (l *internodeCPULane) locateRelayedRows() {
	first, _ := l.LocalExperts(l.pe.Home.First, l.pes)
	last, share := l.LocalExperts(l.pe.Home.First+l.pe.Home.Count-1, l.pes)
	for expert := first; expert < last+share; expert++ {
		row := int(l.words(l.at.PullRows, l.Experts)[expert])
		for source := range l.me {
			row -= l.count(source, expert)
		}
		for source, drop := range l.roads.From[:l.pes] {
			if int(drop.Gateway) == l.me {
				l.relayedRows(source)[expert] = uint32(row)
			}
			row += l.count(source, expert)
		}
	}
}

func (l *internodeCPULane) relayedRows(source int) []uint32 {
	return l.words(l.internode.Relayed+4*uint64(l.roads.From[source].Slot)*uint64(l.Experts), l.Experts*one(l.byExpert))
}

// unpack copies each entry of a source's message to those of this PE's rows that want it.
func (l *internodeCPULane) unpack(source int, streaming bool) {
	first, share := l.LocalExperts(l.me, l.pes)
	from, tokens := l.messageFrom(source), l.at.LandTokens
	if l.byExpert {
		tokens = l.at.RowTokens
	}
	for index := range int(l.tally.Arrived[source]) {
		e, targets := from.entry(index), l.targets
		for k, route := range e.routes {
			target, row := splitRoute(route)
			if route == abi.NoRoute || l.peOf(target) != l.me || slices.Contains(e.routes[:k], route) {
				continue
			}
			if l.byExpert {
				row += int(l.words(l.at.SegmentRows, l.pes*share)[source*share+target-first])
			} else {
				row += source * l.MaxTokens
				l.unpackMetadata(e.metadata, row)
			}
			if l.Sources {
				l.ownWords(tokens, row+1)[row] = *e.token
			}
			l.storeScales(row, e.scales[:l.scaleBytes])
			targets = append(targets, l.rowsOn(l.me, l.at.Rows, l.rowBytes, row, 1))
		}
		if len(targets) > 0 {
			cpu.Scatter(targets, e.row, streaming)
		}
	}
}

func (l *internodeCPULane) unpackMetadata(metadata []uint32, row int) {
	ids, weights := l.ownWords(l.at.LandIDs, (row+1)*l.TopK)[row*l.TopK:], l.ownWords(l.at.LandWeights, (row+1)*l.TopK)[row*l.TopK:]
	for k := range ids {
		ids[k], weights[k] = metadata[2*k], metadata[2*k+1]
	}
}
