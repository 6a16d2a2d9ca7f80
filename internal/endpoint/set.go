package endpoint

import (
	"math/bits"
	"sync/atomic"

	"github.com/moeshmem/moeshmem/internal/abi"
)

// firstShared returns the lowest PE that is in both sets, or -1.
func firstShared(a, b *abi.PESet) int {
	for i, word := range a.Words {
		if both := word & b.Words[i]; both != 0 {
			return 64*i + bits.TrailingZeros64(both)
		}
	}
	return -1
}

// sharedSet is an abi.PESet that only grows, so a reader that catches half an update sees the rest later.
type sharedSet [len(abi.PESet{}.Words)]atomic.Uint64

func (s *sharedSet) has(pe int) bool { return s[pe/64].Load()>>(pe%64)&1 != 0 }

func (s *sharedSet) load() (set abi.PESet) {
	for i := range s {
		set.Words[i] = s[i].Load()
	}
	return set
}

func (s *sharedSet) store(set abi.PESet) {
	for i := range s {
		s[i].Store(set.Words[i])
	}
}

// addUnlessHolding adds more, unless the set holds pe. Of two PEs that add each other,
// the first stays out of the set. If their bits lie in different words, perhaps neither does.
func (s *sharedSet) addUnlessHolding(pe int, more abi.PESet) (added bool) {
	for own := &s[pe/64]; ; {
		before := own.Load()
		if before>>(pe%64)&1 != 0 {
			return false
		}
		if own.CompareAndSwap(before, before|more.Words[pe/64]) {
			break
		}
	}
	for i := range s {
		s[i].Or(more.Words[i])
	}
	return true
}
