package backend

import (
	"math/bits"
	"sync/atomic"

	"github.com/moeshmem/moeshmem/internal/abi"
)

// PESet has a bit for each PE.
type PESet [abi.MaxPEs / 64]uint64

// Add puts pe in the set.
func (s *PESet) Add(pe int) { s[pe/64] |= 1 << (pe % 64) }

// Has says whether pe is in the set.
func (s *PESet) Has(pe int) bool { return s[pe/64]>>(pe%64)&1 != 0 }

// firstShared returns the lowest PE that is in both sets, or -1.
func (s *PESet) firstShared(other *PESet) int {
	for i, word := range s {
		if both := word & other[i]; both != 0 {
			return 64*i + bits.TrailingZeros64(both)
		}
	}
	return -1
}

// sharedSet is a PESet that only grows, so a reader that catches half an update sees the rest later.
type sharedSet [len(PESet{})]atomic.Uint64

func (s *sharedSet) has(pe int) bool { return s[pe/64].Load()>>(pe%64)&1 != 0 }

func (s *sharedSet) load() (set PESet) {
	for i := range s {
		set[i] = s[i].Load()
	}
	return set
}

func (s *sharedSet) store(set PESet) {
	for i := range s {
		s[i].Store(set[i])
	}
}

// addUnlessHolding adds more, unless the set holds pe. Of two PEs that add each other,
// the first stays out of the set. If their bits lie in different words, perhaps neither does.
func (s *sharedSet) addUnlessHolding(pe int, more PESet) (added bool) {
	for own := &s[pe/64]; ; {
		before := own.Load()
		if before>>(pe%64)&1 != 0 {
			return false
		}
		if own.CompareAndSwap(before, before|more[pe/64]) {
			break
		}
	}
	for i := range s {
		s[i].Or(more[i])
	}
	return true
}
