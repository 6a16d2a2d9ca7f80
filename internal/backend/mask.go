package backend

import (
	"errors"
	"fmt"
	"iter"
)

// ErrMasked is the error of a PE that the others have gone on without.
var ErrMasked = errors.New("shmem: the other PEs have masked this one and gone on: close it")

// Masked has a bit for each PE that this one no longer waits for.
func (p *PE) Masked() uint64 { return p.masked.Load() }

// IsMasked says whether this PE no longer waits for pe.
func (p *PE) IsMasked(pe int) bool { return p.Masked()>>pe&1 != 0 }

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
	if p.Node.control.masked.Load()>>p.Me&1 != 0 { // pairs with the swap in Mask
		return ErrMasked
	}
	return nil
}

// Mask adds to the job's masked PEs, and waits for all the others to call it too,
// whichever they name. Collectives then work again, among those.
func (p *PE) Mask(lost uint64) error {
	c := p.Node.control
	// Of two PEs that name each other, the first to get here stays.
	for before := c.masked.Load(); ; before = c.masked.Load() {
		if before>>p.Me&1 != 0 {
			return ErrMasked
		}
		if c.masked.CompareAndSwap(before, before|lost) {
			break
		}
	}
	if err := p.Outcast(); err != nil {
		p.lost = err
		return err
	}
	round := c.seats[p.Me].regroups.Load()
	if !p.regrouping {
		round = c.seats[p.Me].regroups.Add(1) // pairs with the load below
	}
	p.regrouping = true
	for pe := range p.PEs {
		p.Wake(pe)
	}
	absent := 0
	// A survivor may have only just begun the wait that it has to run out of.
	if !p.AwaitFor(2*p.Timeout, func() bool {
		for absent < p.PEs && (c.masked.Load()>>absent&1 != 0 || c.seats[absent].regroups.Load() >= round) {
			absent++
		}
		return absent == p.PEs
	}) {
		p.lost = p.Stalled(absent, "PE %d to join Mask")
		return p.lost
	}
	// Survivors may differ on how many collectives they began, so all jump past any such count.
	p.masked.Store(c.masked.Load())
	p.regrouping, p.collectives, p.lost = false, round<<40, nil
	if err := p.Agree(fmt.Sprintf("Mask(PEs %#b, after %d collective calls)", p.Masked(), p.met)); err != nil {
		p.lost = err // their heaps may differ
	}
	return p.lost
}
