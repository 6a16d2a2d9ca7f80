package control

import (
	"math/bits"
	"sync/atomic"

	"github.com/moeshmem/moeshmem/internal/abi"
)

// SetOf returns the set of these PEs.
func SetOf(pes ...int) (set abi.PESet) {
	for _, pe := range pes {
		set.Add(pe)
	}
	return set
}

// Members returns the PEs of a set, in order.
func Members(set abi.PESet) (pes []int) {
	for i, word := range set.Words {
		for ; word != 0; word &= word - 1 {
			pes = append(pes, 64*i+bits.TrailingZeros64(word))
		}
	}
	return pes
}

// Union returns the PEs that are in either set.
func Union(a, b abi.PESet) abi.PESet {
	for i, word := range b.Words {
		a.Words[i] |= word
	}
	return a
}

// Without returns the PEs of a that are not in b.
func Without(a, b abi.PESet) abi.PESet {
	for i, word := range b.Words {
		a.Words[i] &^= word
	}
	return a
}

// Common returns the PEs that are in both sets.
func Common(a, b abi.PESet) abi.PESet { return Without(a, Without(a, b)) }

// Empty says whether a set has no PE.
func Empty(set abi.PESet) bool { return set == abi.PESet{} }

// everyone returns the set of the job's PEs.
func (p *PE) everyone() abi.PESet { return Machine{Count: p.PEs}.Set() }

// AtomicSet is an abi.PESet that goroutines or processes share. Each word is atomic and the whole is not, so a
// reader may see half an update, and the rest later.
type AtomicSet [len(abi.PESet{}.Words)]atomic.Uint64

// Add adds pe.
func (s *AtomicSet) Add(pe int) { s[pe/64].Or(1 << (pe % 64)) } // pairs with the swap in Take

// AddAll adds every PE of more.
func (s *AtomicSet) AddAll(more abi.PESet) {
	for i, word := range more.Words {
		s[i].Or(word) // pairs with the swap in Take, and the loads in has and load
	}
}

// Take empties the set, and returns what it held.
func (s *AtomicSet) Take() (taken abi.PESet) {
	for i := range s {
		if s[i].Load() != 0 { // a swap costs far more, and most words are empty
			taken.Words[i] = s[i].Swap(0)
		}
	}
	return taken
}

func (s *AtomicSet) has(pe int) bool { return s[pe/64].Load()>>(pe%64)&1 != 0 }

func (s *AtomicSet) load() (set abi.PESet) {
	for i := range s {
		set.Words[i] = s[i].Load()
	}
	return set
}

func (s *AtomicSet) store(set abi.PESet) {
	for i, word := range set.Words {
		s[i].Store(word) // pairs with the loads in load
	}
}

func (s *AtomicSet) remove(some abi.PESet) {
	for i, word := range some.Words {
		s[i].And(^word) // pairs with the loads in has and load, and with those of kernels
	}
}

// addUnlessHas adds more, unless the set has pe. Of two PEs that add each other, the first stays out of the set.
// If their bits lie in different words, both may end up in it.
func (s *AtomicSet) addUnlessHas(pe int, more abi.PESet) (added bool) {
	for own := &s[pe/64]; ; {
		before := own.Load()
		if before>>(pe%64)&1 != 0 {
			return false
		}
		if own.CompareAndSwap(before, before|more.Words[pe/64]) {
			s.AddAll(more)
			return true
		}
	}
}
