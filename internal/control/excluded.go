package control

import (
	"sync/atomic"
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/abi"
)

// excludedSet is a machine's set of excluded PEs. GPUs that read one line of host memory are served one at a time,
// which costs 8 of them 11 µs. So each PE has a count of its own, and its kernels read the set only when that has grown.
type excludedSet struct {
	AtomicSet
	exclusions [abi.MaxPEs]struct {
		_     [120]byte
		count atomic.Uint64
	}
}

// ExcludedOffset tells kernels where the set is in the shared block.
const ExcludedOffset = uint64(unsafe.Offsetof(block{}.excluded))

// ExclusionsOffset does the same for a PE's count.
func ExclusionsOffset(pe int) uint64 {
	var s excludedSet
	return ExcludedOffset + uint64(unsafe.Offsetof(s.exclusions)+uintptr(pe)*unsafe.Sizeof(s.exclusions[0])+unsafe.Offsetof(s.exclusions[0].count))
}

func (s *excludedSet) Add(pe int) { s.AddAll(SetOf(pe)) }

func (s *excludedSet) AddAll(more abi.PESet) {
	defer s.countIfChanged(s.load())
	s.AtomicSet.AddAll(more)
}

func (s *excludedSet) addUnlessHas(pe int, more abi.PESet) (added bool) {
	defer s.countIfChanged(s.load())
	return s.AtomicSet.addUnlessHas(pe, more)
}

func (s *excludedSet) countIfChanged(before abi.PESet) {
	if s.load() == before {
		return
	}
	for pe := range s.exclusions {
		s.exclusions[pe].count.Add(1) // pairs with the load in elastic_prologue
	}
}
