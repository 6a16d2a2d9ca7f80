package dispatch

import (
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/kernels/cpu"
	"github.com/moeshmem/moeshmem/shmem"
)

// combine follows kernels/src/combine.h.
func (l *cpuLane) combine(_ shmem.Stream, r returning, phases uint32) (err error) {
	if l.state.Void != 0 {
		err = ErrBatchFailed
	} else if phases&abi.PhaseSend != 0 {
		l.state.Round = (l.state.Round + 1) % (1 << abi.RoundBits)
		err = l.sendResults(shmem.View[byte](r.results))
	}
	if err != nil || phases&abi.PhaseReceive == 0 {
		return l.conclude(err)
	}
	if err = l.awaitResults(func(int) bool { return true }); err == nil {
		l.state.Combined = 1
		err = l.sumTokens(&r)
	}
	return l.conclude(err)
}

func (l *cpuLane) sumTokens(r *returning) error {
	f, output, all := r.form, shmem.View[uint16](r.out), shmem.View[float32](r.weights)
	if len(all) == 0 && l.byExpert {
		all = l.keptWeights(f.tokens * f.choices)
	}
	streaming := l.outgrowsCache(f.tokens * l.outputBytes)
	for token := range f.tokens {
		l.sum(output[token*l.Hidden:][:l.Hidden], token*f.choices, f.choices, all, streaming)
	}
	return l.checkPeersStayed()
}

func (l *cpuLane) combineFlag() uint64 {
	return (l.state.Epoch<<abi.RoundBits | uint64(l.state.Round)) << abi.RoundShift
}

// awaitResults waits for the senders to have begun this round of this batch, or a later one.
func (l *cpuLane) awaitResults(sends func(pe int) bool) error {
	const epochShift = abi.RoundBits + abi.RoundShift
	flag := l.combineFlag()
	err := l.awaitAll(func(source int) bool {
		seen := l.mail(source, combinedWord).Load() // pairs with sendResults
		begun := seen>>epochShift == flag>>epochShift && (seen-flag)>>(epochShift-1)&1 == 0
		l.pushed[source] = seen&abi.ResultsPushed != 0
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
	if !l.pe.Near(pe) || l.pushed[pe] {
		return l.inboxRow(pe, pushedFrom+row)[:l.resultBytes]
	}
	return l.rowsOn(pe, l.at.Results, l.resultBytes, pulledFrom+row, 1)
}

func (l *cpuLane) inboxRow(from, row int) []byte {
	return l.rowsOn(l.me, l.at.Inbox, l.returnBytes, from*l.inboxRows+row, 1)
}
