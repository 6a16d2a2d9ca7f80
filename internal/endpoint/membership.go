package endpoint

import (
	"errors"
	"iter"

	"github.com/moeshmem/moeshmem/internal/abi"
)

// ErrMasked is the error of a PE that the others have gone on without.
var ErrMasked = errors.New("shmem: the other PEs have masked this one and gone on: close it")

// Membership says who is in the job. A value never changes: each Mask makes the next, alike on all survivors.
type Membership struct {
	Masked abi.PESet
	// Generation is 0 at the start, and grows with each Mask, even one that names no PE.
	Generation uint64
}

// generationShift places a generation above any count of calls. Survivors may differ on how many
// calls they began, so each Mask has them all count on from the generation's start.
const generationShift = 40

// start is where counts of calls begin in this generation.
func (m *Membership) start() uint64 { return m.Generation << generationShift }

var firstMembership Membership

// Membership returns the job's, as of this PE's last Mask.
func (p *PE) Membership() *Membership {
	if m := p.membership.Load(); m != nil { // pairs with the store in adopt
		return m
	}
	return &firstMembership
}

// IsMasked says whether this PE no longer waits for pe.
func (p *PE) IsMasked(pe int) bool { return p.Membership().Masked.Has(pe) }

// Live yields the PEs that are not masked.
func (p *PE) Live() iter.Seq[int] { return p.those(false) }

// Masked yields the others.
func (p *PE) Masked() iter.Seq[int] { return p.those(true) }

func (p *PE) those(masked bool) iter.Seq[int] {
	return func(yield func(int) bool) {
		m := p.Membership()
		for pe := range p.PEs {
			if m.Masked.Has(pe) == masked && !yield(pe) {
				return
			}
		}
	}
}

// Excluded returns ErrMasked if any PE has masked this one.
func (p *PE) Excluded() error {
	if p.Node.control.masked.has(p.Me) { // pairs with addUnlessHolding
		return ErrMasked
	}
	return nil
}
