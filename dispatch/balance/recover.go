package balance

import (
	"errors"
	"slices"
)

// Recover makes the PEs agree on the placement again, after one has been lost or has joined, or after a move has failed. It
// is collective, and comes between steps. A move that some PE has committed is committed on all, and any other is dropped.
// After PE.Admit has taken in a PE, the layer's dispatches fail until this call.
//
// The slots of a new PE are empty, and get no tokens until a move fills them. Those of a masked PE stay in
// the table, where a dispatch passes over them, and counts the tokens whose expert has no other replica.
func (b *Balancer) Recover() error {
	return b.collective("Balancer.Recover()", nil, func() error {
		versions, err := b.sumOverPEs(func() []int64 {
			mine := make([]int64, b.pe.Size())
			mine[b.pe.Rank()] = int64(b.version)
			return mine
		})
		if err != nil {
			return err
		}
		if b.move != nil && slices.Contains(versions, int64(b.move.version)) {
			err = b.finishMove()
		}
		if err := b.info.FirstFailure(errors.Join(err, b.endMove())); err != nil {
			return err
		}
		slots, err := b.sumOverPEs(func() []int64 { return b.describeSlots(versions) })
		if err != nil {
			return err
		}
		b.version = uint64(slices.Max(versions))
		return b.install(b.placementOf(slots))
	})
}

// describeSlots has a word for each slot, which is 0 unless this PE speaks for it and it has an expert. Each PE speaks for
// its own slots, and the first living one with the newest version also for those of the masked.
func (b *Balancer) describeSlots(versions []int64) []int64 {
	newest, me := b.pe.Rank(), b.pe.Rank()
	for pe := range b.info.Live() {
		if versions[pe] > versions[newest] || versions[pe] == versions[newest] && pe < newest {
			newest = pe
		}
	}
	words := make([]int64, b.config.Slots)
	for slot, pe := range b.config.owners(b.pe.Size()) {
		if expert := b.present.Experts[slot]; expert != Empty && (pe == me || newest == me && b.info.IsExcluded(pe)) {
			words[slot] = int64(expert)<<32 | int64(b.present.Shares[slot])
		}
	}
	return words
}

func (b *Balancer) placementOf(words []int64) Placement {
	p, replicas := emptyPlacement(b.config.Slots), make([]int, b.config.Experts)
	for slot, word := range words {
		// A PE that missed a move may bring back more replicas than a row has room for.
		if expert := int32(word >> 32); word != 0 && replicas[expert] < b.config.Width {
			p.Experts[slot], p.Shares[slot] = expert, int32(word)
			replicas[expert]++
		}
	}
	return p
}
