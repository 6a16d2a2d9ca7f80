package dispatch

import (
	"slices"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/kernels/cpu"
	"github.com/moeshmem/moeshmem/shmem"
)

// receive follows kernels/src/moe/receive.h.
func (l *cpuLane) receive(into totals) (err error) {
	var flags [abi.MaxNearPEs]uint64
	if err := l.awaitAll(func(source int) bool {
		flags[source] = l.mail(source, dispatchedWord).Load() // pairs with sending.finish
		return isOfEpoch(flags[source], l.state.Epoch)
	}); err != nil {
		return err
	}
	overflowed, needed := -1, 0
	if l.byExpert {
		if overflowed, needed, err = l.locateOwnRows(); err != nil {
			return err
		}
		l.locateReceivedRows(overflowed >= 0)
	}
	for source, flag := range flags[:l.pes] {
		rows := int(flag & abi.FlagRows)
		if !l.byExpert {
			l.ownWords(l.at.Counts, l.pes)[source], l.state.Owed[source] = uint32(rows), uint32(rows)
		} else if overflowed < 0 {
			l.expand(source, rows, flag&abi.FlagLanded != 0)
		}
	}
	return l.judge(flags[:l.pes], overflowed, needed, into)
}

// judge says whether a batch stands. Every PE sees the same flags and counts, so it does on all of them or on none.
func (l *cpuLane) judge(flags []uint64, overflowed, needed int, into totals) error {
	_, share := l.LocalExperts(l.me, l.pes)
	if into.counts.Len() != 0 {
		copy(shmem.View[uint32](into.counts), l.ownWords(l.at.Counts, share))
	}
	tag, dissenter := tagOf(flags[l.me]), -1
	for pe, flag := range slices.Backward(flags) {
		if l.isLive(pe) && (flag&abi.FlagError != 0 || tagOf(flag) != tag) {
			dissenter = pe
		}
	}
	l.state.Void = uint32(one(dissenter >= 0 || overflowed >= 0))
	switch {
	case flags[l.me]&abi.FlagError != 0: // the sender has said why
	case dissenter >= 0 && flags[dissenter]&abi.FlagError != 0:
		return l.fault(abi.FaultPeerRejected, dissenter, 0)
	case dissenter >= 0:
		return l.explain(l.pe.PE, abi.Status{
			Fault: abi.FaultTag, PE: int32(dissenter), Token: int32(tag), Value: int64(l.state.Epoch), Other: int64(tagOf(flags[dissenter])),
		})
	case overflowed >= 0:
		return l.fault(abi.FaultCapacity, overflowed, int64(needed))
	case l.byExpert && into.load.Len() != 0:
		load := shmem.View[int32](into.load)
		for local, tokens := range l.ownWords(l.at.Counts, share) {
			load[local] += int32(tokens)
		}
	}
	return nil
}

// expand copies each token from source to those of its rows that lack it.
func (l *cpuLane) expand(source, tokens int, landed bool) {
	first, share := l.LocalExperts(l.me, l.pes)
	starts := l.words(l.at.SegmentRows, l.pes*share)[source*share:]
	streaming := l.outgrowsCache(int(l.state.UsedRows) * l.rowBytes)
	for landing := source * l.MaxTokens; landing < source*l.MaxTokens+tokens; landing++ {
		var row, scales []byte
		if landed {
			row = l.rowsOn(l.me, l.at.LandRows, l.rowBytes, landing, 1)
		}
		scalesLanded := landed || l.scaleLayout.BlockRows != 0
		if scalesLanded {
			scales = l.rowsOn(l.me, l.at.LandScales, l.scaleBytes, landing, 1)
		}
		targets := l.targets
		for _, route := range shm.View[uint32](l.rowsOn(l.me, l.at.LandIDs, 4*l.TopK, landing, 1)) {
			if route == abi.NoRoute {
				continue
			}
			expert, place := splitRoute(route)
			index := int(starts[expert-first]) + place
			target := l.rowsOn(l.me, l.at.Rows, l.rowBytes, index, 1)
			if l.Sources {
				l.ownWords(l.at.RowTokens, index+1)[index] = l.ownWords(l.at.LandTokens, landing+1)[landing]
			}
			if row == nil && !scalesLanded {
				scales = l.rowsOn(l.me, l.at.Scales, l.scaleBytes, index, 1)
			} else {
				l.storeScales(index, scales)
			}
			if row == nil {
				row = target
			} else {
				targets = append(targets, target)
			}
		}
		if len(targets) > 0 {
			cpu.Scatter(targets, row, streaming)
		}
	}
}
