package endpoint

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/moeshmem/moeshmem/heap"
	"github.com/moeshmem/moeshmem/internal/control"
)

// Blocks is a PE's record of the symmetric heap, which is the same on every PE.
//
// A PE releases a block by itself, in any state of the job. A later allocation reuses the block once
// every live PE has released it, unless an excluded PE knew of it and so may still write to it.
type Blocks struct {
	pe *PE

	mu        sync.Mutex
	allocator *heap.Allocator
	all       map[uint64]*block // by offset
	reusable  map[uint64]bool   // by offset: the blocks that are released here, and not exposed
	leftovers []func() error    // see freeLater
}

type block struct {
	extent
	held bool
	// exposed says that the block is older than the exclusion of some PE.
	exposed bool
}

// extent is what PEs tell each other of a block. Offsets do not count abi.HeapReserve.
type extent struct{ Offset, Bytes, Align uint64 }

func newBlocks(p *PE) *Blocks {
	return &Blocks{pe: p, allocator: heap.New(uint64(p.HeapBytes)), all: map[uint64]*block{}, reusable: map[uint64]bool{}}
}

// Alloc is collective. Every PE must have completed its puts, and have agreed on the call.
func (b *Blocks) Alloc(bytes, align uint64) (offset uint64, err error) {
	if err := b.reclaim(); err != nil {
		return 0, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.alloc(bytes, align)
}

func (b *Blocks) alloc(bytes, align uint64) (offset uint64, err error) {
	if offset, err = b.allocator.Alloc(bytes, align); err != nil {
		return 0, b.explain(err)
	}
	b.all[offset] = &block{extent: extent{offset, bytes, align}, held: true}
	return offset, nil
}

// explain adds, to the error of a full heap, the memory that a user would expect to be free.
func (b *Blocks) explain(full error) error {
	var kept uint64
	for _, block := range b.all {
		if block.exposed && !block.held {
			kept += block.Bytes
		}
	}
	if kept == 0 {
		return full
	}
	return fmt.Errorf("%w (%d freed bytes are not reused, as a masked PE may still write to them)", full, kept)
}

// Resize is called as Alloc is, on a block that the PE holds. If it returns another offset, the PE holds both blocks.
func (b *Blocks) Resize(old, bytes uint64) (offset uint64, err error) {
	if err := b.reclaim(); err != nil {
		return 0, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	before := b.all[old]
	if !before.exposed && b.allocator.Resize(old, bytes) {
		before.Bytes = bytes
		return old, nil
	}
	return b.alloc(bytes, before.Align)
}

// Held returns the size of the block at offset, if this PE holds one.
func (b *Blocks) Held(offset uint64) (bytes uint64, held bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if block := b.all[offset]; block != nil && block.held {
		return block.Bytes, true
	}
	return 0, false
}

// Release gives up this PE's use of a block that it holds. It waits for nothing.
func (b *Blocks) Release(offset uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	block := b.all[offset]
	if block.held = false; !block.exposed {
		b.reusable[offset] = true
	}
}

// freeLater puts off the freeing of private memory, which packets may still be reading, until the next allocation.
func (b *Blocks) freeLater(free func() error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.leftovers = append(b.leftovers, free)
}

// reclaim frees the blocks that every live PE has released.
func (b *Blocks) reclaim() error {
	b.mu.Lock()
	mine, leftovers := slices.Collect(maps.Keys(b.reusable)), b.leftovers
	b.leftovers = nil
	b.mu.Unlock()
	for _, free := range leftovers {
		if err := free(); err != nil {
			b.pe.Log.Warn("the memory of a closed exchange or communicator could not be freed", "pe", b.pe.Me, "error", err)
		}
	}
	releases := map[uint64]int{}
	if err := control.GatherEach(&b.pe.PE, mine, func(offset uint64) { releases[offset]++ }); err != nil {
		return err
	}
	live := len(slices.Collect(b.pe.Live()))
	maps.DeleteFunc(releases, func(_ uint64, pes int) bool { return pes < live })
	if len(releases) == 0 {
		return nil
	}
	var err error
	b.mu.Lock()
	for offset := range releases {
		delete(b.all, offset)
		delete(b.reusable, offset)
		err = errors.Join(err, b.allocator.Free(offset))
	}
	b.mu.Unlock()
	// No PE places a new block over an old one until all have dropped that, or merge could find both.
	return b.pe.FirstFailure(err)
}

// expose keeps every present block from being reused. It follows the exclusion of a PE.
func (b *Blocks) expose() {
	b.mu.Lock()
	defer b.mu.Unlock()
	clear(b.reusable)
	for _, block := range b.all {
		block.exposed = true
	}
}

// merge makes the survivors' records equal again, after a call that succeeded on only some of them.
// Each takes in the blocks that it lacks, as ones that it has released.
func (b *Blocks) merge() error {
	var mine []extent
	b.mu.Lock()
	for _, block := range b.all {
		mine = append(mine, block.extent)
	}
	b.mu.Unlock()
	union := map[uint64]extent{}
	if err := control.GatherEach(&b.pe.PE, mine, func(theirs extent) {
		if theirs.Bytes > union[theirs.Offset].Bytes {
			union[theirs.Offset] = theirs
		}
	}); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.allocator = heap.New(uint64(b.pe.HeapBytes))
	var err error
	for _, e := range slices.SortedFunc(maps.Values(union), func(a, b extent) int { return cmp.Compare(a.Offset, b.Offset) }) {
		if b.all[e.Offset] == nil {
			b.all[e.Offset], b.reusable[e.Offset] = &block{}, true
		}
		b.all[e.Offset].extent = e
		err = errors.Join(err, b.allocator.AllocAt(e.Offset, e.Bytes))
	}
	return err
}
