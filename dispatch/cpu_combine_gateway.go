package dispatch

import (
	"cmp"
	"math"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/kernels/cpu"
	"github.com/moeshmem/moeshmem/shmem"
)

// combine follows kernels/src/moe/combine_gateway.h.
func (l *internodeCPULane) combine(_ shmem.Stream, r returning, phases uint32) (err error) {
	if l.state.Void != 0 {
		return ErrBatchFailed
	}
	if phases&abi.PhaseSend != 0 {
		l.beginRound()
		l.state.Returning = 1
		if err = l.sendReturns(); err == nil && l.sumsFirst() {
			err = l.sendSums()
		}
	}
	if err != nil || phases&abi.PhaseReceive == 0 {
		return l.conclude(err)
	}
	decliner, err := l.settleReturns()
	if err = cmp.Or(err, l.failIfDeclined(decliner)); err == nil && l.sumsFirst() {
		l.sumPartials(r.form, shmem.View[uint16](r.out))
	} else if err == nil {
		err = l.sumTokens(&r)
	}
	return l.conclude(err)
}

// settleReturns waits for the last round of results, if nobody has. They may still be landing where the next batch's will.
func (l *internodeCPULane) settleReturns() (decliner int, err error) {
	if l.state.Returning == 0 {
		return -1, nil
	}
	l.state.Returning = 0
	return l.awaitResults(func(pe int) bool {
		return l.pe.Near(pe) || !l.sumsFirst() || int(l.roads.To[l.roads.MachineOf[pe]].Gateway) == pe
	}, l.hasSkipped)
}

// hasSkipped says whether source has posted its next message without this round.
func (l *internodeCPULane) hasSkipped(source int) bool {
	flag := l.messageFlag(source, l.state.Epoch+1)
	return isOfEpoch(flag, l.state.Epoch+1) && int8(uint8(flag>>abi.FlagArrivalShift)-uint8(l.state.Round)) < 0
}

// returnRows returns rows of the memory that results leave from.
func (l *internodeCPULane) returnRows(first, count int) []byte {
	return l.private[int(l.internode.Returns)+first*l.returnBytes:][:count*l.returnBytes]
}

// deliver puts rows in pe's inbox, and sets the flag behind them, which pairs with awaitResults.
func (l *internodeCPULane) deliver(pe int, rows []byte) error {
	if err := l.put(pe, int64(l.at.Inbox)+int64(l.words(l.internode.Inlets, l.pes)[pe])*int64(l.returnBytes), rows); err != nil {
		return err
	}
	return l.flag(pe, combinedWord, l.combineFlag())
}

func (l *internodeCPULane) sendReturns() (err error) {
	// A run keeps its place from round to round, as the last may still be leaving.
	first := 0
	for step := 0; err == nil && step < l.pes; step++ {
		pe := (l.pe.Home.First + step) % l.pes
		run := int(l.state.Owed[pe])
		if l.pe.Near(pe) {
			l.pe.CountStores(pe, int64(run)*int64(l.resultBytes))
			err = l.deliver(pe, nil)
		} else if !l.sumsFirst() {
			rows := l.returnRows(first, run)
			first += run
			l.gatherReturns(rows, pe, run)
			err = l.deliver(pe, rows)
		}
	}
	return err
}

func (l *internodeCPULane) gatherReturns(to []byte, pe, run int) {
	if l.byExpert {
		l.gather(to, l.ownResults(), pe, 0, run, false)
		return
	}
	for i := range run {
		row := pe*l.MaxTokens + i
		cpu.Copy(to[i*l.returnBytes:], l.rowsOn(l.me, l.at.Results, l.resultBytes, row, 1))
		copy(to[i*l.returnBytes+l.resultBytes:], l.rowsOn(l.me, l.at.ResultWeights, 4*l.TopK, row, 1))
	}
}

// sendSums sums this machine's results for each entry of the messages that this PE holds.
func (l *internodeCPULane) sendSums() error {
	decliner, err := l.awaitResults(l.pe.Near, l.hasSkipped)
	if err == nil && decliner >= 0 {
		l.decline(decliner) // the sums would lack its results
		return l.failIfDeclined(decliner)
	}
	for step := 1; err == nil && step <= l.pes; step++ {
		source := (l.me + step) % l.pes
		drop, entries := l.roads.From[source], int(l.tally.Arrived[source])
		if int(drop.Gateway) != l.me {
			continue
		}
		sums := l.returnRows(int(drop.Slot)*l.MaxTokens, entries)
		if source == l.me {
			sums = l.rowsOn(l.me, l.at.Inbox, l.returnBytes, l.me*l.inboxRows, entries)
		}
		for index := range entries {
			l.sumEntry(shm.View[uint16](sums[index*l.returnBytes:][:l.outputBytes]), source, l.messageFrom(source).entry(index))
		}
		if err = l.checkPeersStayed(); err == nil && source != l.me {
			err = l.deliver(source, sums)
		}
	}
	return err
}

func (l *internodeCPULane) sumEntry(out []uint16, source int, e entry) {
	var buffer [abi.MaxTopK]float32
	rows, weights := l.targets, buffer[:0]
	for k, route := range e.routes {
		target, row := splitRoute(route)
		if route == abi.NoRoute || !l.pe.Near(l.peOf(target)) {
			continue
		}
		first, weight := source*l.MaxTokens, float32(1)
		if l.byExpert {
			first, weight = int(l.relayedRows(source)[target]), math.Float32frombits(e.metadata[2*k+1])
		}
		rows, weights = append(rows, l.rowsOn(l.peOf(target), l.at.Results, l.resultBytes, first+row, 1)), append(weights, weight)
	}
	l.addUp(out, rows, weights, false)
}

func (l *internodeCPULane) sumPartials(f form, out []uint16) {
	streaming := l.outgrowsCache(f.tokens * l.outputBytes)
	for token := range f.tokens {
		rows := l.targets
		for _, route := range l.words(l.internode.Partials, (token+1)*f.choices)[token*f.choices:] {
			if gateway, index := splitRoute(route); route != abi.NoRoute {
				rows = append(rows, l.inboxRow(gateway, index)[:l.outputBytes])
			}
		}
		l.addUp(out[token*l.Hidden:][:l.Hidden], rows, ones[:len(rows)], streaming)
	}
}
