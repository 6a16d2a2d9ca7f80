package endpoint

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/moeshmem/moeshmem/heap"
	"github.com/moeshmem/moeshmem/internal/control"
)

// A new process runs the job's set-up code alone, and must get the survivors' offsets. So every PE keeps a history of
// its allocations. One that is like a freed one takes that one's turn, and any other takes a new turn. A joiner follows
// the same rule, and finds each turn's offset in a survivor's history. So it also finds a buffer that the job has made anew.

// Allocation is an entry of the history.
type Allocation struct {
	Maker                string // the call that made an exchange or a communicator, or empty
	Offset, Bytes, Align uint64
	Freed                bool

	turn       int
	inherited  bool // it is from a survivor's history
	used, held bool // by this PE, ever and now
	freedAfter int  // how many allocations
}

func (a *Allocation) isLike(other *Allocation) bool {
	return a.Maker == other.Maker && a.Bytes == other.Bytes && a.Align == other.Align
}

func (a *Allocation) extent() extent {
	return extent{a.Offset, a.Bytes, a.Align, uint64(crc32.ChecksumIEEE([]byte(a.Maker)))}
}

func (a *Allocation) call() string {
	if a.Maker == "" && a.Align != 0 {
		return fmt.Sprintf("Align(%d, %d)", a.Align, a.Bytes)
	}
	return cmp.Or(a.Maker, fmt.Sprintf("Malloc(%d)", a.Bytes))
}

// history has the entries that no held block has.
type history struct {
	allocations int
	freed       []*Allocation // by turn
	// makerAt is the count of agreed calls at which an exchange or a communicator that is being made allocates.
	makerAt uint64

	inherited []*Allocation // until the PE is admitted
	survivor  int           // whose they are
}

// mostFreed bounds the history. It keeps the earliest, as those are the set-up's.
const mostFreed = 256

// predecessor returns the freed entry whose turn a new allocation takes, or nil. It is the last that is like it, but
// those that were freed together are taken in their old order.
func (h *history) predecessor(a *Allocation) (found *Allocation) {
	for _, freed := range h.freed {
		if freed.isLike(a) && (found == nil || freed.freedAfter > found.freedAfter) {
			found = freed
		}
	}
	return found
}

// record gives a new allocation its turn.
func (h *history) record(a *Allocation) {
	h.allocations++
	before := a
	if !a.inherited {
		if a.turn, before = h.allocations, h.predecessor(a); before != nil {
			a.turn = before.turn
		}
	}
	a.used, a.held = true, true
	h.freed = slices.DeleteFunc(h.freed, func(freed *Allocation) bool { return freed == before })
}

func (h *history) release(a *Allocation) {
	a.held, a.freedAfter, a.Freed = false, h.allocations, a.Freed || !a.inherited
	at, _ := slices.BinarySearchFunc(h.freed, a, byTurn)
	h.freed = slices.Insert(h.freed, at, a)
	h.freed = h.freed[:min(len(h.freed), mostFreed)]
}

func byTurn(a, b *Allocation) int { return cmp.Compare(a.turn, b.turn) }

// History returns the entries in order. Any goroutine may call it.
func (b *Blocks) History() (all []Allocation) {
	b.mu.Lock()
	defer b.mu.Unlock()
	entries := slices.Clone(b.history.freed)
	for _, block := range b.all {
		if block.held {
			entries = append(entries, block.entry)
		}
	}
	for _, a := range slices.SortedFunc(slices.Values(entries), byTurn) {
		all = append(all, Allocation{Maker: a.Maker, Offset: a.Offset, Bytes: a.Bytes, Align: a.Align, Freed: a.Freed})
	}
	return all
}

// Inherit has a joiner's allocations follow a survivor's history.
func (b *Blocks) Inherit(survivor int, all []Allocation) {
	b.mu.Lock()
	defer b.mu.Unlock()
	h := &b.history
	for _, a := range all {
		h.allocations++
		a.turn, a.inherited = h.allocations, true
		h.inherited = append(h.inherited, &a)
	}
	h.survivor = survivor
}

// own makes the inherited entries the joiner's own, once it is known to hold what the survivors do.
func (h *history) own() {
	for _, a := range h.inherited {
		if a.inherited, a.Freed = false, !a.held; !a.used {
			h.release(a)
		}
	}
	h.inherited = nil
}

// placeAlone chooses the offset of a joiner's allocation, and returns its entry. A block that the survivors do not have
// goes where they have none, and is refused while one that they have is still to be made.
func (b *Blocks) placeAlone(wanted *Allocation) (*Allocation, error) {
	h := &b.history
	free := heap.New(uint64(b.pe.HeapBytes))
	var like, missing *Allocation
	if like = h.predecessor(wanted); like != nil && !like.inherited {
		like = nil
	}
	for _, a := range h.inherited {
		if !a.used && like == nil && a.isLike(wanted) {
			like = a
		}
		if a.Freed {
			continue
		}
		_ = free.AllocAt(a.Offset, a.Bytes) // the survivor's allocator has placed it
		if !a.held && (missing == nil || !isSameKind(missing, wanted) && isSameKind(a, wanted)) {
			missing = a
		}
	}
	for _, block := range b.all {
		_ = free.AllocAt(block.Offset, block.Bytes) // it may be one of those above
	}
	offset, full := free.Alloc(wanted.Bytes, wanted.Align)
	switch {
	case like == nil && missing != nil:
		return nil, &control.MismatchError{PEs: [2]int{h.survivor, b.pe.Me}, Calls: [2]string{missing.call(), wanted.call()}}
	case like == nil:
		wanted.Offset = offset
		return wanted, full
	case like.Freed && full == nil:
		like.Offset = offset
	}
	return like, nil
}

func isSameKind(a, b *Allocation) bool {
	kind, _, _ := strings.Cut(a.call(), "(")
	return strings.HasPrefix(b.call(), kind+"(")
}
