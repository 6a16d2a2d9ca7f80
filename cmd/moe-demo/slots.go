package main

import (
	"cmp"
	"context"
	"slices"

	"github.com/moeshmem/moeshmem/dispatch/balance"
	"github.com/moeshmem/moeshmem/heap"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/size"
	"github.com/moeshmem/moeshmem/internal/tools/cli"
	"github.com/moeshmem/moeshmem/internal/tools/oracle"
	"github.com/moeshmem/moeshmem/internal/tools/peutil"
	"github.com/moeshmem/moeshmem/internal/tools/workload"
	"github.com/moeshmem/moeshmem/shmem"
)

// This file lets experts move. Each PE then computes with the weights in its own slots, which lie in the symmetric
// heap, and tokens reach the slots through a balancer's table.

// useSlots gives the PEs at least so many slots, and each PE as many.
func (p *plan) useSlots(least int) error {
	slots := (least + p.pes - 1) / p.pes * p.pes
	if slots > abi.MaxExperts {
		return cli.Usagef("%d experts would have %d slots, and an exchange takes %d: lower -experts or -spare", p.Model.Experts, slots, abi.MaxExperts)
	}
	p.slots, p.Exchange.Experts = &balance.Config{Experts: p.Model.Experts, Slots: slots}, slots
	return nil
}

func (p *plan) slotsPerPE() int { return p.slots.Slots / p.pes }

func (p *plan) slotBytes() int64 { return 4 * int64(p.experts.length) }

// slotsHeapBytes is the heap for a PE's slots, and for the spare memory of a move that fills them all.
func (p *plan) slotsHeapBytes() int64 {
	if p.slots == nil {
		return 0
	}
	return 2 * int64(p.slotsPerPE()) * size.RoundUp(p.slotBytes(), heap.MinAlign)
}

// inBlocks places the experts as an exchange without slots does, and leaves each PE's last slots empty.
func (p *plan) inBlocks() balance.Placement {
	experts := slices.Repeat([]int32{balance.Empty}, p.slots.Slots)
	for pe := range p.pes {
		first, count := workload.Share(p.Model.Experts, pe, p.pes)
		for i := range count {
			experts[pe*p.slotsPerPE()+i] = int32(first + i)
		}
	}
	return balance.Placement{Experts: experts}
}

// openSlots makes the balancer, and fills the slots with NaN, so that one whose weights never arrive fails the run.
func (w *worker) openSlots() (err error) {
	w.held = held{w.arena.Malloc(int64(w.slotsPerPE()) * w.slotBytes()), w.experts.length}
	if err := cmp.Or(w.arena.Err, w.pe.Fill(w.held.memory, oracle.Poison)); err != nil {
		return err
	}
	w.balancer, err = balance.New(w.pe, *w.slots, []balance.Array{{Memory: w.held.memory, SlotBytes: w.slotBytes()}})
	return err
}

// loadSlots writes the weights that a placement changes, as an engine does from its checkpoint.
func (w *worker) loadSlots(ctx context.Context, p balance.Placement) error {
	first, present := w.pe.Rank()*w.slotsPerPE(), w.balancer.Placement()
	if err := w.withHeartbeat(ctx, func(context.Context) (err error) {
		for i, expert := range p.Experts[first:][:w.slotsPerPE()] {
			if expert != balance.Empty && expert != present.Experts[first+i] && err == nil {
				err = w.pe.Copy(peutil.Rows(w.held.memory, int(w.slotBytes()), i, 1), shmem.HostBuffer(w.experts.weightsOf(expert)))
			}
		}
		return err
	}); err != nil {
		return err
	}
	return w.balancer.Adopt(p)
}

// throughTable returns a copy of a batch, in which sent has the slot that each choice takes under the present placement.
// The tokens of absent PEs take none.
func (w *worker) throughTable(b *batch) (*batch, error) {
	mapped, present := *b, w.balancer.Placement()
	mapped.sent.IDs = slices.Clone(b.routed.IDs)
	absent := w.absent()
	for pe := range w.pes {
		table, err := present.Table(*w.slots, pe, w.pes)
		if err != nil {
			return nil, err
		}
		width := len(table) / w.Model.Experts
		tokens := mapped.sent.Slice(workload.Share(b.routed.Tokens, pe, w.pes))
		for i, expert := range tokens.IDs {
			if expert < 0 || slices.Contains(absent, pe) {
				tokens.IDs[i] = -1
				continue
			}
			row := table[int(expert)*width:][:width]
			if end := slices.Index(row, -1); end >= 0 {
				row = row[:end]
			}
			for turn := range row {
				if tokens.IDs[i] = row[(i/tokens.TopK+pe+turn)%len(row)]; !slices.Contains(absent, int(tokens.IDs[i])/w.slotsPerPE()) {
					break
				}
			}
		}
	}
	return &mapped, nil
}
