package endpoint

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/moeshmem/moeshmem/heap"
	"github.com/moeshmem/moeshmem/internal/abi"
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
	history   history
}

type block struct {
	extent
	held  bool
	entry *Allocation // while it is held
	// exposedTo has the excluded PEs whose exclusion the block is older than.
	exposedTo abi.PESet
}

func (b *block) exposed() bool { return !control.Empty(b.exposedTo) }

// extent is what PEs tell each other of a block. Offsets do not count abi.HeapReserve.
type extent struct {
	Offset, Bytes, Align uint64
	Maker                uint64 // a checksum of Allocation.Maker
}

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
	entry := &Allocation{Bytes: bytes, Align: align}
	if count, previous := b.pe.Agreements(); count == b.history.makerAt {
		entry.Maker = previous
	}
	if !b.pe.Alone() {
		entry.Offset, err = b.allocator.Alloc(bytes, align)
	} else if entry, err = b.placeAlone(entry); err == nil {
		err = b.allocator.AllocAt(entry.Offset, bytes)
	}
	if err != nil {
		return 0, b.explain(err)
	}
	b.hold(entry)
	return entry.Offset, nil
}

func (b *Blocks) hold(entry *Allocation) {
	b.history.record(entry)
	b.all[entry.Offset] = &block{extent: entry.extent(), held: true, entry: entry}
}

// expectMaker says that the next call on which the PEs agree makes an object, and the one after it allocates for that.
func (b *Blocks) expectMaker() {
	b.mu.Lock()
	defer b.mu.Unlock()
	count, _ := b.pe.Agreements()
	b.history.makerAt = count + 2
}

// explain adds, to the error of a full heap, the memory that a user would expect to be free.
func (b *Blocks) explain(full error) error {
	var kept uint64
	for _, block := range b.all {
		if block.exposed() && !block.held {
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
	entry := &Allocation{Offset: old, Bytes: bytes, Align: before.Align}
	if b.pe.Alone() {
		if entry, err = b.placeAlone(entry); err != nil {
			return 0, err
		}
	}
	if entry.Offset == old && !before.exposed() && b.allocator.Resize(old, bytes) {
		b.history.release(before.entry)
		b.hold(entry)
		return old, nil
	}
	if offset, err = b.alloc(bytes, before.Align); err == nil && bytes == before.Bytes && !b.pe.Alone() {
		// A block that only moves keeps its turn.
		moved := b.all[offset].entry
		moved.turn, before.entry.turn = before.entry.turn, moved.turn
	}
	return offset, err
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
	b.history.release(block.entry)
	if block.held = false; !block.exposed() {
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
	live := len(slices.Collect(b.pe.Present()))
	b.mu.Lock()
	// The gather itself may have brought news of an exclusion.
	maps.DeleteFunc(releases, func(offset uint64, pes int) bool { return pes < live || !b.reusable[offset] })
	b.mu.Unlock()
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

// expose keeps every present block from being reused. It follows the exclusion of these PEs.
func (b *Blocks) expose(pes abi.PESet) {
	b.mu.Lock()
	defer b.mu.Unlock()
	clear(b.reusable)
	for _, block := range b.all {
		block.exposedTo = control.Union(block.exposedTo, pes)
	}
}

// record is what PEs tell each other of a block when they merge their records.
type record struct {
	extent
	ExposedTo abi.PESet
	Released  bool // by any of them
}

// merge makes the PEs' records equal, after a call that succeeded on only some survivors, or an admission.
// Each takes in the blocks that it lacks, as ones that it has released. A PE that was not a survivor adds nothing,
// and gets an error unless it holds the same blocks as the survivors.
func (b *Blocks) merge(survivor bool) error {
	var mine []record
	before := b.pe.Membership().Excluded
	b.mu.Lock()
	for _, block := range b.all {
		if survivor {
			mine = append(mine, record{block.extent, control.Common(block.exposedTo, before), !block.held})
		}
	}
	b.mu.Unlock()
	union := map[uint64]record{}
	if err := control.GatherEach(&b.pe.PE, mine, func(theirs record) {
		r := union[theirs.Offset]
		if theirs.Bytes > r.Bytes {
			r.extent = theirs.extent
		}
		r.ExposedTo, r.Released = control.Union(r.ExposedTo, theirs.ExposedTo), r.Released || theirs.Released
		union[theirs.Offset] = r
	}); err != nil {
		return err
	}
	records := slices.SortedFunc(maps.Values(union), func(a, b record) int { return cmp.Compare(a.Offset, b.Offset) })
	b.mu.Lock()
	defer b.mu.Unlock()
	if !survivor {
		if err := b.checkHoldsTheSame(records); err != nil {
			return err
		}
		b.history.own()
	}
	return b.replace(records, control.Without(b.pe.Membership().Excluded, before))
}

// checkHoldsTheSame compares a joiner's blocks with the survivors' records.
func (b *Blocks) checkHoldsTheSame(records []record) error {
	differ := func(theirs, mine string, offset uint64) error {
		return fmt.Errorf("shmem: PE %d cannot join: at offset %d of the heap the others hold %s, and it holds %s: "+
			"close it, and start a joiner that makes the same buffers, exchanges and communicators as they have", b.pe.Me, offset, theirs, mine)
	}
	known := map[uint64]bool{}
	for _, r := range records {
		known[r.Offset] = true
		switch own := b.all[r.Offset]; {
		case own != nil && own.held && own.extent != r.extent:
			return differ(r.String(), own.String(), r.Offset)
		case (own == nil || !own.held) && !r.Released:
			return differ(r.String(), "nothing", r.Offset)
		}
	}
	for offset, own := range b.all {
		if own.held && !known[offset] {
			return differ("nothing", own.String(), offset)
		}
	}
	return nil
}

func (e extent) String() string {
	if e.Maker != 0 {
		return fmt.Sprintf("an exchange or a communicator of %d bytes whose configuration has the checksum %08x", e.Bytes, e.Maker)
	}
	return fmt.Sprintf("a block of %d bytes", e.Bytes)
}

// replace takes the merged records for this PE's own. The blocks are also exposed to the PEs that were lost meanwhile.
func (b *Blocks) replace(records []record, lost abi.PESet) (err error) {
	old := b.all
	b.allocator, b.all, b.reusable = heap.New(uint64(b.pe.HeapBytes)), map[uint64]*block{}, map[uint64]bool{}
	for _, r := range records {
		merged := &block{extent: r.extent, exposedTo: control.Union(r.ExposedTo, lost)}
		if own := old[r.Offset]; own != nil {
			merged.held, merged.entry = own.held, own.entry
		}
		if b.all[r.Offset] = merged; !merged.held && !merged.exposed() {
			b.reusable[r.Offset] = true
		}
		err = errors.Join(err, b.allocator.AllocAt(r.Offset, r.Bytes))
	}
	return err
}
