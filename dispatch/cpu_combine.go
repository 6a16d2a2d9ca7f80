package dispatch

import (
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/kernels/cpu"
	"github.com/moeshmem/moeshmem/shmem"
)

// combine follows kernels/src/push.h and combine.h.
func (l *cpuLane) combine(_ shmem.Stream, f form, weights, out shmem.Buffer, phases uint32) (err error) {
	if l.state.Void != 0 {
		err = ErrBatchFailed
	} else if phases&abi.PhaseSend != 0 {
		l.state.Round = (l.state.Round + 1) % (1 << abi.RoundBits)
		err = l.sendResults()
	}
	if err != nil || phases&abi.PhaseReceive == 0 {
		return l.conclude(err)
	}
	if err = l.awaitResults(func(int) bool { return true }); err == nil {
		l.state.Combined = 1
		err = l.sumTokens(f, weights, out)
	}
	return l.conclude(err)
}

func (l *cpuLane) sumTokens(f form, weights, out shmem.Buffer) error {
	output, all := shmem.View[uint16](out), shmem.View[float32](weights)
	if len(all) == 0 && l.byExpert {
		all = l.keptWeights(f.tokens * f.choices)
	}
	streaming := l.outgrowsCache(f.tokens * l.outputBytes)
	for token := range f.tokens {
		l.sum(output[token*l.Hidden:][:l.Hidden], token*f.choices, f.choices, all, streaming)
	}
	return l.checkPeersStayed()
}

func (l *cpuLane) combineFlag() uint64 { return l.state.Epoch<<abi.RoundBits | uint64(l.state.Round) }

// pushed says whether a run of results goes as packets. Both ends of a link know its length.
func (l *cpuLane) pushed(pe int, rows uint32) bool {
	return l.packets && l.linkHasPackets(pe) && rows >= l.shape.MinPushRows && rows <= l.shape.InboxRows
}

func (l *cpuLane) sendResults() (err error) {
	for step := 1; err == nil && step <= l.pes; step++ {
		pe := (l.me + step) % l.pes
		if run := l.state.Owed[pe]; l.pushed(pe, run) {
			err = l.lostIf(pe, l.push(pe, int(run)))
		} else {
			l.pe.CountStores(pe, int64(run)*int64(l.resultBytes))
		}
		if err == nil {
			err = l.flag(pe, combinedWord, l.combineFlag()) // pairs with awaitResults
		}
	}
	return err
}

func (l *cpuLane) push(pe, run int) (err error) {
	inbox := l.rowsOn(pe, l.at.Inbox, l.resultBytes, l.me*l.inboxRows, run)
	if !l.byExpert {
		_, err = l.pe.SubmitCopy(pe, inbox, l.rowsOn(l.me, l.at.Results, l.resultBytes, pe*l.MaxTokens, run))
		return err
	}
	// Half a staging buffer, since the last chunk may be nearly twice as long.
	cut := cutRun(run, int(l.shape.MinPushRows), abi.StagingSlotBytes/2/l.resultBytes)
	for chunk := 0; err == nil && chunk < cut.count; chunk++ {
		first, rows := cut.bounds(chunk)
		err = l.pe.SubmitStaged(pe, inbox[first*l.resultBytes:][:rows*l.resultBytes], func(buffer []byte) {
			l.gather(buffer, pe, first, first+rows)
		})
	}
	return err
}

// gather copies rows [first, end) of pe's run, which lies in a segment at each local expert.
func (l *cpuLane) gather(buffer []byte, pe, first, end int) {
	_, share := l.LocalExperts(l.me, l.pes)
	starts, lengths := l.words(l.at.SegmentRows, l.pes*share)[pe*share:], l.words(l.at.SegmentLens, l.pes*share)[pe*share:]
	for local, at := 0, 0; at < end; local++ {
		if from, to := max(at, first), min(at+int(lengths[local]), end); from < to {
			cpu.Copy(buffer[(from-first)*l.resultBytes:], l.rowsOn(l.me, l.at.Results, l.resultBytes, int(starts[local])+from-at, to-from))
		}
		at += int(lengths[local])
	}
}

// awaitResults waits for the senders to have begun this round of this batch, or a later one.
func (l *cpuLane) awaitResults(sends func(pe int) bool) error {
	flag := l.combineFlag()
	err := l.awaitAll(func(source int) bool {
		seen := l.mail(source, combinedWord).Load() // pairs with sendResults
		begun := seen>>abi.RoundBits == flag>>abi.RoundBits && (seen-flag)>>(abi.RoundBits-1)&1 == 0
		return begun || l.hasLeft(source) || !sends(source)
	})
	if err != nil {
		return err
	}
	return l.checkPeersStayed()
}

// sum adds the rows of one token's routes, which start at first.
func (l *cpuLane) sum(out []uint16, first, choices int, allWeights []float32, streaming bool) {
	var buffer [abi.MaxTopK]float32
	rows, weights := l.targets, buffer[:0]
	for k, route := range l.words(l.at.Routes, first+choices)[first:] {
		if route == abi.NoRoute {
			continue
		}
		rows, weights = append(rows, l.result(route)), append(weights, 1)
		if l.byExpert {
			weights[len(weights)-1] = allWeights[first+k]
		}
	}
	l.addUp(out, rows, weights, streaming)
}

func (l *cpuLane) addUp(out []uint16, rows [][]byte, weights []float32, streaming bool) {
	if l.Results == FP8 {
		cpu.WeightedSumPacked(out, rows, weights)
		return
	}
	terms := l.terms
	for _, row := range rows {
		terms = append(terms, shm.View[uint16](row))
	}
	switch {
	case streaming:
		cpu.StreamWeightedSum(out, terms, weights)
	case l.byExpert:
		cpu.WeightedSum(out, terms, weights)
	default:
		cpu.Sum(out, terms)
	}
}

// result returns a row of results: in the inbox if it was pushed, or else where its expert left it.
func (l *cpuLane) result(route uint32) []byte {
	pe, row := splitRoute(route)
	pulledFrom, pushedFrom := l.me*l.MaxTokens, 0
	if expert := pe; l.byExpert {
		pe = int(l.owners[expert])
		pulledFrom, pushedFrom = int(l.words(l.at.PullRows, l.Experts)[expert]), int(l.words(l.at.PushRows, l.Experts)[expert])
	}
	if !l.pe.Near(pe) || l.pushed(pe, l.state.Due[pe]) {
		return l.inboxRow(pe, pushedFrom+row)[:l.resultBytes]
	}
	return l.rowsOn(pe, l.at.Results, l.resultBytes, pulledFrom+row, 1)
}

func (l *cpuLane) inboxRow(from, row int) []byte {
	return l.rowsOn(l.me, l.at.Inbox, l.returnBytes, from*l.inboxRows+row, 1)
}
