package endpoint

import (
	"fmt"
	"slices"
	"time"

	"github.com/moeshmem/moeshmem/internal/abi"
)

// verdictWait lets a PE that has just woken read that it was masked meanwhile, before it masks those who went on.
const verdictWait = 50 * time.Millisecond

// Mask adds to the job's masked PEs, and waits for all the others to call it too,
// whichever they name. Collectives then work again, among those.
func (p *PE) Mask(lost []int) error {
	c := p.Node.control
	var named abi.PESet
	for _, pe := range lost {
		named.Add(pe)
	}
	if slices.ContainsFunc(lost, p.Node.remote.has) {
		p.AwaitFor(verdictWait, func() bool { return p.Excluded() != nil })
	}
	if !c.masked.addUnlessHolding(p.Me, named) {
		return ErrMasked
	}
	round := c.seats[p.Me].regroups.Load()
	if !p.regrouping && p.Excluded() == nil {
		round = c.seats[p.Me].regroups.Add(1) // pairs with the load in regrouped
	}
	p.regrouping = true
	for pe := range p.PEs {
		p.Wake(pe)
	}
	masked, err := p.regroup(round)
	if err == nil {
		err = p.adopt(&Membership{Masked: masked, Generation: round})
	}
	if p.lost = err; err != nil {
		return err
	}
	p.regrouping, p.collectives = false, p.Membership().start()
	if p.lost = p.Agree(fmt.Sprintf("Mask(PEs %v)", slices.Collect(p.Masked()))); p.lost == nil {
		p.lost = p.Blocks.merge()
	}
	return p.lost
}

// adopt makes m this PE's membership, and shuts the masked PEs out of its memory.
func (p *PE) adopt(m *Membership) error {
	if m.Masked != p.Membership().Masked {
		p.Blocks.expose()
	}
	p.membership.Store(m) // first, so that a get which a dropped link ends can tell
	for pe := range p.Masked() {
		if p.Near(pe) {
			continue
		}
		// A quiet then no longer waits for it, and nothing that it sends is applied.
		if err := p.network.Drop(pe); err != nil {
			return err
		}
	}
	return nil
}

// allCame says whether the present collective was complete before this PE was masked, and the others' notes are still there.
func (p *PE) allCame() bool {
	for pe := range p.Live() {
		// Pairs with the store in meet.
		if at := p.Node.seat(pe).arrived.Load(); at < p.collectives || at>>generationShift != p.Membership().Generation || p.hasGivenUp(pe) {
			return false
		}
	}
	return true
}

// regroup waits until every PE is masked or has joined the round, and returns the masked.
//
// Each machine has a set of its own, and takes in those of PEs that it has not masked. A PE tells
// the remote ones whenever its set grows, and waits until theirs are the same. So the sets end equal,
// even if a PE was lost while it told of its own. Two PEs that name each other may both be masked.
func (p *PE) regroup(round uint64) (masked abi.PESet, err error) {
	told, absent := false, 0
	// A survivor may have only just begun the wait that it has to run out of.
	missing := func(pe int) bool { return !masked.Has(pe) && !p.Node.regrouped(pe, round, masked) }
	if !p.AwaitNeeding(missing, 2*p.Timeout, func() bool {
		if now := p.Node.control.masked.load(); now != masked || !told {
			masked, told, absent = now, true, 0
			p.Node.remote.tellMask(round, masked)
		}
		for absent < p.PEs && (masked.Has(absent) || p.Node.regrouped(absent, round, masked)) {
			absent++
		}
		// A PE adds to the set before it joins, so look again.
		return masked.Has(p.Me) || absent == p.PEs && p.Node.control.masked.load() == masked
	}) {
		return masked, p.Stalled(p.DeadOr(min(absent, p.PEs-1), missing), "PE %d to join Mask")
	}
	return masked, p.Excluded()
}

func (n *Node) regrouped(pe int, round uint64, masked abi.PESet) bool {
	return n.seat(pe).regroups.Load() >= round && (!n.remote.has(pe) || n.remote.seats[pe].masks.load() == masked)
}

// Regrouped implements Endpoint. No masked PE's count reaches the new ones, so a barrier with one never passes.
func (c *CPU) Regrouped() error {
	for pe := range c.barriers {
		c.barriers[pe] = c.Membership().start()
	}
	return nil
}
