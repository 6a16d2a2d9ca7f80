// Package heap is the symmetric heap's allocator. It hands out offsets and touches no memory.
//
// An Allocator is deterministic: PEs that make the same calls in the same order get the same
// offsets, so an object's address on a peer is the peer's base plus the offset.
package heap

import (
	"errors"
	"fmt"
	"math"
)

// MinAlign divides every block's offset and rounded size, so blocks never share a GPU cache line.
const MinAlign = 128

// Allocator places each block at the lowest offset where it fits. It is not safe for concurrent use.
//
// The blocks, at their rounded sizes, and the gaps tile [0, capacity) exactly.
type Allocator struct {
	capacity uint64
	used     uint64
	blocks   map[uint64]block // by offset
	gaps     gapList
}

// block is an allocation as it was asked for.
type block struct{ size, align uint64 }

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
	a := &Allocator{capacity: size &^ (MinAlign - 1), blocks: map[uint64]block{}}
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
	align = max(align, MinAlign)
	offset, ok := a.gaps.takeFirstFit(rounded(size), align)
	if !ok {
		return 0, &FullError{Asked: size, Free: a.capacity - a.used, Largest: a.gaps.largest(), Capacity: a.capacity}
	}
	a.blocks[offset] = block{size, align}
	a.used += rounded(size)
	return offset, nil
}

// AllocAt reserves size bytes at offset, as another allocator has done.
func (a *Allocator) AllocAt(offset, size uint64) error {
	if size == 0 || offset%MinAlign != 0 || !a.gaps.takeAt(offset, rounded(size)) {
		return fmt.Errorf("heap: cannot allocate %d bytes at offset %d: name a free range that starts at a multiple of %d", size, offset, MinAlign)
	}
	a.blocks[offset] = block{size, MinAlign}
	a.used += rounded(size)
	return nil
}

// Realloc resizes the block at offset, in place when it can. A moved block keeps its alignment and
// does not overlap the old one, which is free on return: copy the contents before the next Alloc.
// On failure the block is unchanged.
func (a *Allocator) Realloc(offset, size uint64) (newOffset uint64, err error) {
	old, ok := a.blocks[offset]
	if !ok {
		return 0, unknownOffset("resize", offset)
	}
	if size == 0 {
		return 0, fmt.Errorf("heap: cannot resize the block at offset %d to 0 bytes: free it instead", offset)
	}
	if a.Resize(offset, size) {
		return offset, nil
	}
	if newOffset, err = a.Alloc(size, old.align); err != nil {
		return 0, err
	}
	return newOffset, a.Free(offset)
}

// Resize is a Realloc that never moves the block. It says whether it succeeded.
func (a *Allocator) Resize(offset, size uint64) bool {
	old, ok := a.blocks[offset]
	if !ok || size == 0 {
		return false
	}
	have, want := rounded(old.size), rounded(size)
	if want <= have {
		a.gaps.add(offset+want, have-want)
	} else if !a.gaps.takeAt(offset+have, want-have) {
		return false
	}
	a.blocks[offset] = block{size, old.align}
	a.used = a.used - have + want
	return true
}

// Free releases the block at offset and joins it with the gaps on either side.
func (a *Allocator) Free(offset uint64) error {
	b, ok := a.blocks[offset]
	if !ok {
		return unknownOffset("free", offset)
	}
	delete(a.blocks, offset)
	a.used -= rounded(b.size)
	a.gaps.add(offset, rounded(b.size))
	return nil
}

// SizeOf returns the size asked for the block that starts at offset, if there is one.
func (a *Allocator) SizeOf(offset uint64) (size uint64, ok bool) {
	b, ok := a.blocks[offset]
	return b.size, ok
}

// Used returns the bytes that blocks occupy, each rounded up to a multiple of MinAlign.
func (a *Allocator) Used() uint64 { return a.used }

// rounded rounds size up to a multiple of MinAlign. On overflow it returns a size that no heap holds.
func rounded(size uint64) uint64 {
	if size > math.MaxUint64-(MinAlign-1) {
		return math.MaxUint64
	}
	return (size + MinAlign - 1) &^ (MinAlign - 1)
}

func unknownOffset(verb string, offset uint64) error {
	return fmt.Errorf("heap: cannot %s offset %d: no block starts there; pass an allocation's own offset, and free it only once",
		verb, offset)
}
