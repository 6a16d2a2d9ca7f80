// Package heap is the symmetric heap's allocator. It hands out offsets and touches no memory.
//
// An Allocator is deterministic: PEs that make the same calls in the same order get the same
// offsets, so an object's address on a peer is the peer's base plus the offset.
package heap

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
)

// MinAlign divides every block's offset and rounded size, so blocks never share a GPU cache line.
const MinAlign = 128

// Allocator places each block at the lowest offset where it fits. It is not safe for concurrent use.
//
// The blocks, at their rounded sizes, and the gaps tile [0, capacity) exactly.
type Allocator struct {
	capacity uint64
	blocks   map[uint64]uint64 // rounded sizes, by offset
	gaps     gapList
}

// FullError reports that no gap can hold a block. All fields are in bytes.
type FullError struct {
	Asked    uint64 // the size asked for, before rounding
	Free     uint64 // all gaps together
	Largest  uint64 // the largest gap, whatever its alignment
	Capacity uint64 // the whole heap
}

func (e *FullError) Error() string {
	return fmt.Sprintf("heap: no room for %d bytes: %d of %d bytes are free, and the largest gap has %d",
		e.Asked, e.Free, e.Capacity, e.Largest)
}

// New returns an empty allocator of size bytes, rounded down to a multiple of MinAlign.
func New(size uint64) *Allocator {
	a := &Allocator{capacity: size &^ (MinAlign - 1), blocks: map[uint64]uint64{}}
	a.gaps.add(0, a.capacity)
	return a
}

// Alloc reserves size bytes at a multiple of both align and MinAlign. As in shmem_align, align is a
// power of two and a multiple of 8; 0 means MinAlign. Lack of room is a [*FullError].
func (a *Allocator) Alloc(size, align uint64) (offset uint64, err error) {
	if size == 0 {
		return 0, errors.New("heap: cannot allocate 0 bytes: ask for at least 1")
	}
	if align%8 != 0 || align&(align-1) != 0 {
		return 0, fmt.Errorf("heap: alignment %d is invalid: use a power of two from 8 up, or 0 for %d", align, MinAlign)
	}
	offset, ok := a.gaps.takeFirstFit(rounded(size), max(align, MinAlign))
	if !ok {
		free, largest := a.gaps.measure()
		return 0, &FullError{Asked: size, Free: free, Largest: largest, Capacity: a.capacity}
	}
	a.blocks[offset] = rounded(size)
	return offset, nil
}

// AllocAt reserves size bytes at offset, as another allocator has done.
func (a *Allocator) AllocAt(offset, size uint64) error {
	if size == 0 || offset%MinAlign != 0 || !a.gaps.takeAt(offset, rounded(size)) {
		return fmt.Errorf("heap: cannot allocate %d bytes at offset %d: name a free range that starts at a multiple of %d", size, offset, MinAlign)
	}
	a.blocks[offset] = rounded(size)
	return nil
}

// Resize changes the size of the block at offset without moving it, and says whether it could.
func (a *Allocator) Resize(offset, size uint64) bool {
	have, ok := a.blocks[offset]
	if !ok || size == 0 {
		return false
	}
	want := rounded(size)
	if want <= have {
		a.gaps.add(offset+want, have-want)
	} else if !a.gaps.takeAt(offset+have, want-have) {
		return false
	}
	a.blocks[offset] = want
	return true
}

// Free releases the block at offset and joins it with the gaps on either side.
func (a *Allocator) Free(offset uint64) error {
	size, ok := a.blocks[offset]
	if !ok {
		return fmt.Errorf("heap: cannot free offset %d: no block starts there; pass an allocation's own offset, and free it only once", offset)
	}
	delete(a.blocks, offset)
	a.gaps.add(offset, size)
	return nil
}

// rounded rounds size up to a multiple of MinAlign. On overflow it returns a size that no heap holds.
func rounded(size uint64) uint64 {
	if size > math.MaxUint64-(MinAlign-1) {
		return math.MaxUint64
	}
	return (size + MinAlign - 1) &^ (MinAlign - 1)
}

// gap is the free range [start, end).
type gap struct{ start, end uint64 }

func (g gap) size() uint64 { return g.end - g.start }

// gapList is the free space, sorted by offset. No gap is empty and no two touch.
type gapList []gap

// search returns the index of the first gap at or after offset, and whether it starts at offset.
func (l gapList) search(offset uint64) (int, bool) {
	return slices.BinarySearchFunc(l, offset, func(g gap, offset uint64) int { return cmp.Compare(g.start, offset) })
}

// measure returns the size of all gaps together, and of the largest.
func (l gapList) measure() (total, largest uint64) {
	for _, g := range l {
		total, largest = total+g.size(), max(largest, g.size())
	}
	return total, largest
}

// add frees a range and joins it with the gaps it touches.
func (l *gapList) add(offset, size uint64) {
	if size == 0 {
		return
	}
	gaps, joined := *l, gap{offset, offset + size}
	from, _ := gaps.search(offset)
	to := from
	if to < len(gaps) && gaps[to].start == joined.end {
		joined.end = gaps[to].end
		to++
	}
	if from > 0 && gaps[from-1].end == joined.start {
		from--
		joined.start = gaps[from].start
	}
	*l = slices.Replace(gaps, from, to, joined)
}

// takeFirstFit removes the lowest free range of this size and alignment.
func (l *gapList) takeFirstFit(size, align uint64) (offset uint64, ok bool) {
	for i, g := range *l {
		// Compare lengths: an end offset could overflow.
		padding := -g.start & (align - 1)
		if padding <= g.size() && size <= g.size()-padding {
			l.cut(i, g.start+padding, size)
			return g.start + padding, true
		}
	}
	return 0, false
}

// takeAt removes size bytes from offset on, if they are all free.
func (l *gapList) takeAt(offset, size uint64) bool {
	i, found := l.search(offset)
	if !found {
		i--
	}
	if i < 0 || (*l)[i].end < offset || (*l)[i].end-offset < size {
		return false
	}
	l.cut(i, offset, size)
	return true
}

// cut removes a range that lies within gap i.
func (l *gapList) cut(i int, offset, size uint64) {
	sides := []gap{{(*l)[i].start, offset}, {offset + size, (*l)[i].end}}
	*l = slices.Replace(*l, i, i+1, slices.DeleteFunc(sides, func(g gap) bool { return g.size() == 0 })...)
}
