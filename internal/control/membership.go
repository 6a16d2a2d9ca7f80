package control

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/moeshmem/moeshmem/internal/abi"
)

// ErrMasked is the error of a PE that the others have excluded.
var ErrMasked = errors.New("shmem: the other PEs have masked this one and gone on: call Rejoin, or close it")

// Membership says who is in the job. A value never changes. A Mask, an admission, or a rendezvous to which any PE
// brings news of an exclusion makes the next, alike on all survivors.
type Membership struct {
	Excluded abi.PESet
	// Generation is 0 at the start, and grows with each admission and each Mask, even one that names no PE.
	Generation uint64
}

// generationShift places a generation above any count of calls.
const generationShift = 40

// FirstCount is where counts of calls begin in this generation. Survivors may differ on how many calls they
// began, so after a Mask they all count on from here.
func (m *Membership) FirstCount() uint64 { return m.Generation << generationShift }

var firstMembership Membership

// Membership returns the job's, as of this PE's last collective call.
func (p *PE) Membership() *Membership {
	if m := p.membership.Load(); m != nil { // pairs with the stores in adopt and enter
		return m
	}
	return &firstMembership
}

// IsExcluded says whether the Membership excludes pe.
func (p *PE) IsExcluded(pe int) bool { return p.Membership().Excluded.Has(pe) }

func (p *PE) isLive(pe int) bool { return !p.IsExcluded(pe) }

// Live yields the PEs that are not excluded.
func (p *PE) Live() iter.Seq[int] { return p.those(false) }

// ExcludedPEs yields the others.
func (p *PE) ExcludedPEs() iter.Seq[int] { return p.those(true) }

func (p *PE) those(excluded bool) iter.Seq[int] {
	return func(yield func(int) bool) {
		m := p.Membership()
		for pe := range p.PEs {
			if m.Excluded.Has(pe) == excluded && !yield(pe) {
				return
			}
		}
	}
}

// Excluded returns ErrMasked if any PE has excluded this one.
func (p *PE) Excluded() error {
	if p.away.Load() || p.block.excluded.has(p.Me) { // these pair with enter and addUnlessHas
		return ErrMasked
	}
	return nil
}

// Masked returns the PEs that this machine knows to be excluded by now, which may be more than the Membership has.
func (p *PE) Masked() abi.PESet {
	set := p.block.excluded.load() // pairs with addUnlessHas
	if p.away.Load() {
		set.Add(p.Me)
	}
	return set
}

// Exclude excludes some PEs, of which this may be one, and tells the other machines. It waits for nobody.
func (p *PE) Exclude(pes abi.PESet) error {
	generation := p.Membership().Generation
	if p.away.Load() || !p.block.excluded.addUnlessHas(p.Me, pes) {
		return ErrMasked
	}
	p.announce(generation, p.block.excluded.load())
	return nil
}

// announce tells every PE of the excluded set. The generation must be read first, or an older set could pass for new.
func (p *PE) announce(generation uint64, excluded abi.PESet) {
	p.wakeAll()
	p.remote.send(header{Kind: kindExcluded, Number: generation, Excluded: excluded}, nil, AnyPE)
}

// adopt makes the next Membership, from a set on which the survivors agree.
func (p *PE) adopt(excluded abi.PESet, generation uint64) error {
	newly := Without(excluded, p.Membership().Excluded)
	// The store comes first, so that a get which ShutOut cuts off can tell why it ended.
	p.membership.Store(&Membership{Excluded: excluded, Generation: generation})
	return p.Data.ShutOut(newly)
}

// Mask excludes some PEs, and waits for all the others to call it too, whichever PEs they name.
// Collective calls then work again among the survivors.
func (p *PE) Mask(lost []int) error {
	if slices.ContainsFunc(lost, p.remote.has) {
		// A PE that has just woken from a stall may have been excluded meanwhile. It must read that
		// message before it excludes the PEs that went on.
		p.AwaitNeeding(AnyPE, 50*time.Millisecond, func() bool { return p.Excluded() != nil })
	}
	if p.away.Load() || !p.block.excluded.addUnlessHas(p.Me, SetOf(lost...)) {
		return ErrMasked
	}
	round := p.slot(p.Me).maskRound.Load()
	if !p.masking && p.Excluded() == nil {
		round = p.slot(p.Me).maskRound.Add(1) // pairs with the load in hasJoinedMask
	}
	p.masking = true
	p.wakeAll()
	excluded, err := p.agreeOnExcluded(round)
	if err == nil {
		err = p.adopt(excluded, round)
	}
	if p.outOfStep = err; err != nil {
		return err
	}
	p.masking, p.sequence = false, p.Membership().FirstCount()
	if p.outOfStep = p.Agree(fmt.Sprintf("Mask(PEs %v)", slices.Collect(p.ExcludedPEs()))); p.outOfStep == nil {
		p.outOfStep = p.Data.Reconcile()
	}
	return p.outOfStep
}

// agreeOnExcluded waits until every PE is excluded or has joined the round, and returns the excluded.
//
// Each machine has a set of its own, and merges into it the sets of the PEs that it has not excluded. A PE sends
// its set to the remote PEs whenever it grows, and waits until theirs are the same. So the sets end equal, even if
// a PE was lost while it sent its own. Two PEs that name each other may both be excluded.
func (p *PE) agreeOnExcluded(round uint64) (excluded abi.PESet, err error) {
	sent, absent := false, 0
	missing := func(pe int) bool { return !excluded.Has(pe) && !p.hasJoinedMask(pe, round, excluded) }
	// The timeout is doubled, as a survivor may have only just begun the wait that must time out before it joins.
	if !p.AwaitNeeding(missing, 2*p.Timeout, func() bool {
		if now := p.block.excluded.load(); now != excluded || !sent {
			excluded, sent, absent = now, true, 0
			// The excluded PEs get it too, and so learn of it if they wake or their link heals.
			p.remote.send(header{Kind: kindMask, Number: round, Excluded: excluded}, nil, AnyPE)
		}
		for absent < p.PEs && !missing(absent) {
			absent++
		}
		// A PE adds to the set before it joins, so the set may have grown since it was read.
		return excluded.Has(p.Me) || absent == p.PEs && p.block.excluded.load() == excluded
	}) {
		return excluded, p.Stalled(p.DeadOr(min(absent, p.PEs-1), missing), "PE %d to join Mask")
	}
	return excluded, p.Excluded()
}

func (pl *Plane) hasJoinedMask(pe int, round uint64, excluded abi.PESet) bool {
	return pl.slot(pe).maskRound.Load() >= round && (!pl.remote.has(pe) || pl.remote.slots[pe].excluded.load() == excluded)
}
