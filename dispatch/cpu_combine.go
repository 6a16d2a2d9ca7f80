package dispatch

import (
	"cmp"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/kernels/cpu"
	"github.com/moeshmem/moeshmem/shmem"
)

// combine follows kernels/src/moe/combine.h.
func (l *cpuLane) combine(_ shmem.Stream, r returning, phases uint32) (err error) {
	if l.state.Void != 0 {
		err = ErrBatchFailed
	} else if phases&abi.PhaseSend != 0 {
		l.beginRound()
		err = l.sendResults(shmem.View[byte](r.results))
	}
	if err != nil || phases&abi.PhaseReceive == 0 {
		return l.conclude(err)
	}
	decliner, err := l.awaitResults(func(int) bool { return true }, l.hasSkipped)
	if err = cmp.Or(err, l.failIfDeclined(decliner)); err == nil {
		l.state.Combined = 1
		err = l.sumTokens(&r)
	}
	return l.conclude(err)
}

// decline tells the peers that this round's results will not come, because those of origin were refused.
// It follows kernels/src/moe/decline.h.
func (l *cpuLane) decline(origin int) {
	l.state.Void, l.state.Returning = 1, 1
	l.tell(declinedWord, l.combineFlag()|uint64(origin)) // pairs with awaitResults
}

func (l *cpuLane) beginRound() { l.state.Round = (l.state.Round + 1) % (1 << abi.RoundBits) }

// failIfDeclined takes the PE that awaitResults has named.
func (l *cpuLane) failIfDeclined(decliner int) error {
	if decliner < 0 {
		return nil
	}
	l.state.Void = 1
	return l.fault(abi.FaultDeclined, decliner, 0)
}

// hasSkipped says whether source has begun its next dispatch without this round.
func (l *cpuLane) hasSkipped(source int) bool {
	released := l.mail(source, releasedWord).Load() // pairs with send
	return released>>abi.RoundBits == l.state.Epoch+1 && (released-uint64(l.state.Round))>>(abi.RoundBits-1)&1 != 0
}

func (l *cpuLane) sumTokens(r *returning) error {
	f, output, all := r.form, shmem.View[uint16](r.out), shmem.View[float32](r.weights)
	if len(all) == 0 && l.byExpert {
		all = l.keptWeights(f.tokens * f.choices)
	}
	streaming := l.outgrowsCache(f.tokens * l.outputBytes)
	for token := range f.tokens {
		dropped, err := l.droppedChoices(r, token)
		if err != nil {
			return err
		}
		l.sum(output[token*l.Hidden:][:l.Hidden], token*f.choices, f.choices, dropped, all, streaming)
	}
	return l.checkPeersStayed()
}

// droppedChoices returns a bit for each of a token's choices whose id has become negative.
func (l *cpuLane) droppedChoices(r *returning, token int) (dropped uint32, err error) {
	first := token * l.TopK
	for k := range l.TopK * one(r.ids.words.Len() != 0) {
		id, route := r.ids.at(first+k), l.words(l.at.Routes, first+l.TopK)[first+k]
		expert, _ := splitRoute(route)
		switch {
		case id < 0:
			dropped |= 1 << k
		case route != abi.NoRoute && (r.indirect || id == int64(expert)):
		case route == abi.NoRoute && l.Maskable && (r.indirect || l.isLost(int(id))):
		default:
			return 0, l.explain(l.pe.PE, abi.Status{Fault: abi.FaultChangedID, PE: int32(l.me), Token: int32(token), Value: id})
		}
	}
	return dropped, nil
}

func (l *cpuLane) combineFlag() uint64 {
	return (l.state.Epoch<<abi.RoundBits | uint64(l.state.Round)) << abi.RoundShift
}

// awaitResults waits for the senders to have begun this round of this batch, or a later one, or to have
// declined it. It returns a PE whose results were refused, or -1.
func (l *cpuLane) awaitResults(sends, skipped func(pe int) bool) (decliner int, err error) {
	const epochShift = abi.RoundBits + abi.RoundShift
	flag, decliner, skipper := l.combineFlag(), -1, -1
	err = l.awaitAll(func(source int) bool {
		seen := l.mail(source, combinedWord).Load() // pairs with sendResults
		begun := seen>>epochShift == flag>>epochShift && (seen-flag)>>(epochShift-1)&1 == 0
		l.pushed[source] = seen&abi.ResultsPushed != 0
		if begun || l.hasLeft(source) || !sends(source) {
			return true
		}
		if origin := l.mail(source, declinedWord).Load() ^ flag; origin < abi.MaxPEs { // pairs with decline
			decliner = int(origin)
		} else if skipped(source) {
			skipper = source
		} else {
			return false
		}
		return true
	})
	if err == nil {
		err = l.checkPeersStayed()
	}
	if err == nil && skipper >= 0 {
		l.state.Void = 1
		err = l.fault(abi.FaultSkipped, skipper, int64(l.state.Epoch))
	}
	return decliner, err
}

// sum adds the rows of one token's routes, which start at first.
func (l *cpuLane) sum(out []uint16, first, choices int, dropped uint32, allWeights []float32, streaming bool) {
	var buffer [abi.MaxTopK]float32
	rows, weights := l.targets, buffer[:0]
	for k, route := range l.words(l.at.Routes, first+choices)[first:] {
		if route == abi.NoRoute || dropped>>k&1 != 0 {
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
