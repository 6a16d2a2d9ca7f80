package balance

import (
	"errors"
	"slices"

	"github.com/moeshmem/moeshmem/internal/control"
)

// Recover makes the PEs agree on the placement again, after one has been lost or has joined, or after a move has failed. It
// is collective, and comes between steps. A move that some PE has committed is committed on all, and any other is dropped.
//
// The slots of a PE that has just joined are empty, and get no tokens until a move fills them. Those of a masked PE stay
// in the table, where a dispatch passes over them, and counts the tokens whose expert has no other replica.
func (b *Balancer) Recover() error {
	return b.collective("Balancer.Recover()", nil, func() error {
		versions, err := control.GatherValues(&b.info.PE, int64(b.version))
		if err != nil {
			return err
		}
		if b.move != nil && slices.Contains(versions, int64(b.move.version)) {
			err = b.finishMove()
		}
		if err := b.info.FirstFailure(errors.Join(err, b.endMove())); err != nil {
			return err
		}
		newest := slices.Max(versions)
		merged, err := b.gatherSlots(slices.Index(versions, newest) == b.pe.Rank())
		if err != nil {
			return err
		}
		b.version = uint64(newest)
		return b.install(merged)
	})
}

// gatherSlots has each PE say what its own slots hold. One PE also speaks for the masked.
func (b *Balancer) gatherSlots(forMasked bool) (Placement, error) {
	type holding struct{ slot, expert, share int32 }
	var mine []holding
	for slot, pe := range b.config.owners(b.pe.Size()) {
		if expert := b.present.Experts[slot]; expert != Empty && (pe == b.pe.Rank() || forMasked && b.info.IsExcluded(pe)) {
			mine = append(mine, holding{int32(slot), expert, b.present.Shares[slot]})
		}
	}
	merged, replicas := emptyPlacement(b.config.Slots), make([]int, b.config.Experts)
	err := control.GatherEach(&b.info.PE, mine, func(h holding) {
		// A PE that missed a move may bring back more replicas than a row has room for.
		if replicas[h.expert]++; replicas[h.expert] <= b.config.Width {
			merged.Experts[h.slot], merged.Shares[h.slot] = h.expert, h.share
		}
	})
	return merged, err
}
