package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/moeshmem/moeshmem/dispatch/balance"
	"github.com/moeshmem/moeshmem/internal/size"
)

// mostSlotsShown is how many of a PE's slots fit on a line.
const mostSlotsShown = 80

func (w *worker) describeBalance(before, after *loadSummary) string {
	var p page
	p.linef("\n== balance: %d tokens, %d experts in %d slots ==\n", after.Tokens, w.Model.Experts, w.slots.Slots)
	p.linef("Tokens that each PE's experts got in a step (| is the mean)")
	p.linef("%4s  %-*s  %s", "PE", loadBarWidth+9, beforeBatch, afterBatch)
	full := max(1, slices.Max(before.Load), slices.Max(after.Load))
	for pe := range w.pes {
		p.linef("%4d  %s  %s", pe, before.bar(pe, full), strings.TrimRight(after.bar(pe, full), " "))
	}
	if w.slotsPerPE() <= mostSlotsShown {
		p.linef("\nSlots of each PE (= the same expert, > one that moved here, + a new replica, . empty)")
		for pe, letters := range slices.Collect(slices.Chunk(slotLetters(before.Placement, after.Placement), w.slotsPerPE())) {
			p.linef("%4d  %s", pe, letters)
		}
	}
	move := after.Move
	p.linef("\nBusiest   %.2f times the mean before, and %.2f after", before.Imbalance, after.Imbalance)
	p.linef("Moved     %d experts, %s of weights; steps that ran meanwhile: %d; the commit took %s",
		move.Experts, size.Format(move.Bytes), move.Steps, duration(move.CommitUS))
	p.overlap(after.Overlap)
	p.linef("Digest    %s before, and %s after", before.Digest, after.Digest)
	worse := after
	if !before.Verified || after.Verified && *before.RelError > *after.RelError {
		worse = before
	}
	p.verdict(worse.summary, worse.all)
	return p.String()
}

// bar draws one PE's load, where full fills the width.
func (l *loadSummary) bar(pe int, full int64) string {
	var total int64
	for _, tokens := range l.Load {
		total += tokens
	}
	width := func(tokens int64) int { return int((tokens*loadBarWidth + full/2) / full) }
	bar, mean := fmt.Sprintf("%-*s", loadBarWidth, strings.Repeat("#", width(l.Load[pe]))), width(total/int64(len(l.Load)))
	return fmt.Sprintf("%7d %s|%s", l.Load[pe], bar[:mean], bar[mean:])
}

// slotLetters says what has become of each slot.
func slotLetters(before, after []int32) []byte {
	letters, placed := make([]byte, len(after)), map[int32]bool{}
	for slot, expert := range after {
		placed[expert] = placed[expert] || expert == before[slot]
	}
	for slot, expert := range after {
		switch {
		case expert == balance.Empty:
			letters[slot] = '.'
		case expert == before[slot]:
			letters[slot] = '='
		case placed[expert]:
			letters[slot] = '+'
		default:
			letters[slot], placed[expert] = '>', true
		}
	}
	return letters
}
