package backend

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"
)

// ErrMasked is the error of a PE that the others have gone on without.
var ErrMasked = errors.New("shmem: the other PEs have masked this one and gone on: close it")

// Masked has a bit for each PE of this machine, from its first on, that this one no longer waits for.
func (p *PE) Masked() uint64 { return p.maskedNear.Load() }

// MaskedSet is Masked for the whole job.
func (p *PE) MaskedSet() PESet { return p.masked.load() }

// IsMasked says whether this PE no longer waits for pe.
func (p *PE) IsMasked(pe int) bool { return p.masked.has(pe) }

// Live yields the PEs that are not masked.
func (p *PE) Live() iter.Seq[int] {
	return func(yield func(int) bool) {
		for pe := range p.PEs {
			if !p.IsMasked(pe) && !yield(pe) {
				return
			}
		}
	}
}

// Outcast returns ErrMasked if any PE has masked this one.
func (p *PE) Outcast() error {
	if p.Node.control.masked.has(p.Me) { // pairs with addUnlessHolding
		return ErrMasked
	}
	return nil
}

// verdictWait lets a PE that has just woken read that it was masked meanwhile, before it masks those who went on.
const verdictWait = 50 * time.Millisecond

// Mask adds to the job's masked PEs, and waits for all the others to call it too,
// whichever they name. Collectives then work again, among those.
func (p *PE) Mask(lost []int) error {
	c := p.Node.control
	var named PESet
	for _, pe := range lost {
		named.Add(pe)
	}
	if slices.ContainsFunc(lost, p.Node.far.has) {
		p.AwaitFor(verdictWait, func() bool { return p.Outcast() != nil })
	}
	if !c.masked.addUnlessHolding(p.Me, named) {
		return ErrMasked
	}
	round := c.seats[p.Me].regroups.Load()
	if !p.regrouping && p.Outcast() == nil {
		round = c.seats[p.Me].regroups.Add(1) // pairs with the load in regrouped
	}
	p.regrouping = true
	for pe := range p.PEs {
		p.Wake(pe)
	}
	masked, err := p.regroup(round)
	if p.lost = err; err != nil {
		return err
	}
	p.masked.store(masked) // first, so that a get which a dropped link ends can tell
	var all []int
	for pe := range p.PEs {
		if masked.Has(pe) {
			all = append(all, pe)
			if p.Near(pe) {
				p.maskedNear.Or(1 << (pe - p.Home.First))
			} else if p.lost = p.network.Drop(pe); p.lost != nil { // so that a quiet no longer waits for it
				return p.lost
			}
		}
	}
	// Survivors may differ on how many collectives they began, so all jump past any such count.
	p.regrouping, p.collectives = false, round<<40
	if err := p.Agree(fmt.Sprintf("Mask(PEs %v, after %d collective calls)", all, p.met)); err != nil {
		p.lost = err // their heaps may differ
	}
	return p.lost
}

// regroup waits until every PE is masked or has joined the round, and returns the masked.
//
// Each machine has a set of its own, and takes in those of PEs that it has not masked. A PE tells
// the far ones whenever its set grows, and waits until theirs are the same. So the sets end equal,
// even if a PE was lost while it told of its own. Two PEs that name each other may both be masked.
func (p *PE) regroup(round uint64) (masked PESet, err error) {
	told, absent := false, 0
	// A survivor may have only just begun the wait that it has to run out of.
	if !p.AwaitFor(2*p.Timeout, func() bool {
		if now := p.Node.control.masked.load(); now != masked || !told {
			masked, told, absent = now, true, 0
			p.Node.far.tellMask(round, masked)
		}
		for absent < p.PEs && (masked.Has(absent) || p.Node.regrouped(absent, round, masked)) {
			absent++
		}
		// A PE adds to the set before it joins, so look again.
		return masked.Has(p.Me) || absent == p.PEs && p.Node.control.masked.load() == masked
	}) {
		return masked, p.Stalled(min(absent, p.PEs-1), "PE %d to join Mask")
	}
	return masked, p.Outcast()
}

func (n *Node) regrouped(pe int, round uint64, masked PESet) bool {
	return n.seat(pe).regroups.Load() >= round && (!n.far.has(pe) || n.far.seats[pe].masks.load() == masked)
}
