package control

import (
	"sync"
	"sync/atomic"

	"github.com/moeshmem/moeshmem/internal/abi"
)

// skipping is what decides whom a PE's team barriers go on without.
type skipping struct {
	atOnce  atomic.Bool
	showing sync.Mutex // keeps an older set from replacing a newer one
}

// SkipAtOnce has team barriers go on without a PE as soon as it is excluded. A PE that has an elastic object asks for that.
func (p *PE) SkipAtOnce() { p.skipping.atOnce.Store(true) } // pairs with the load in Skipped

// Skipped returns the PEs that team barriers go on without. By default those are only the ones that this PE has agreed
// to lose. Otherwise another PE's Mask would end a barrier whose caller still counts on the lost PE's puts.
func (p *PE) Skipped() abi.PESet {
	set := p.Membership().Excluded
	if p.skipping.atOnce.Load() {
		set = Union(set, p.block.excluded.load())
	}
	return Without(set, SetOf(p.Me))
}

// ShowSkipped gives Skipped to the PE's kernels.
func (p *PE) ShowSkipped() {
	p.skipping.showing.Lock()
	defer p.skipping.showing.Unlock()
	for i, word := range p.Skipped().Words {
		atomic.StoreUint64(&p.liveness().Skipped[i], word) // pairs with the load in is_skipped, in team.h
	}
}
