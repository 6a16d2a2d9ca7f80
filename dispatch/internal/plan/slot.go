package plan

import (
	"fmt"
	"hash/fnv"
	"unsafe"

	"github.com/moeshmem/moeshmem/heap"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/size"
)

// Footprint is an amount of memory on each PE, or a place in it.
type Footprint struct{ Heap, Private int64 }

// PrivateHeader bytes precede the slots in private memory. Kernels claim the fault record there.
const PrivateHeader = heap.MinAlign

// Slot locates the buffers of one lane.
type Slot struct {
	abi.Slot
	Internode abi.Internode
	Tiling    abi.Tiling
	// Shown has the heap offset of each array that the caller sees. It is one of the protocol's own
	// buffers, unless the epilogue fills it. One that Plan.ShowsPrivately has a private address, here and above.
	Shown [ArrayCount]uint64
	// HeapEnd follows the slot's last buffer in the heap. Its first is the mailboxes.
	HeapEnd uint64
}

// Region returns where a source's tokens lie in the receive buffer.
func (s *Slot) Region(source int) abi.RecvRegion {
	n, each := uint64(source), &s.RecvStrides
	return abi.RecvRegion{
		Rows: s.RecvRows + n*each.Rows, Scales: s.RecvScales + n*each.Scales, IDs: s.RecvIDs + n*each.IDs,
		Weights: s.RecvWeights + n*each.Weights, Tokens: s.RecvTokens + n*each.Tokens,
	}
}

// Slots places every lane, in memory that starts at base.
func (p *Plan) Slots(base Footprint) []Slot {
	next, slots := allocator{Footprint: Footprint{base.Heap, base.Private + PrivateHeader}, room: p.room}, make([]Slot, p.Lanes)
	for lane := range slots {
		slots[lane] = p.placeSlot(&next)
	}
	return slots
}

func (p *Plan) sizeSlots() {
	var one allocator
	s := p.placeSlot(&one)
	p.room, p.HandleBytes = one.room, int(s.Routes-s.Batch)
	p.Footprint = Footprint{int64(p.Lanes) * one.Heap, PrivateHeader + int64(p.Lanes)*one.Private}
}

// allocator hands out aligned buffers of count items, one after another. The first slot that it
// places sets each buffer's room, which is then the same in every slot and every shape.
type allocator struct {
	Footprint
	room []int64
	next int
}

func (a *allocator) heap(count, each int) uint64    { return a.advance(&a.Heap, count, each) }
func (a *allocator) private(count, each int) uint64 { return a.advance(&a.Private, count, each) }

func (a *allocator) advance(cursor *int64, count, each int) uint64 {
	if a.next == len(a.room) {
		a.room = append(a.room, size.RoundUp(int64(count)*int64(each), heap.MinAlign))
	}
	at := *cursor
	*cursor += a.room[a.next]
	a.next++
	return uint64(at)
}

// RecvBufferRows is the length of the receive buffer. Across machines, rows by expert need none,
// as they go from messages straight to their experts.
func (p *Plan) RecvBufferRows() int { return OnlyIf(!p.ByExpert || !p.Multinode(), p.PEs*p.MaxTokens) }

func (p *Plan) placeSlot(a *allocator) (s Slot) {
	s.Internode, s.InboxStride, a.next = p.Internode, uint64(p.InboxStride), 0
	if p.Flexible {
		p.placeFlexible(&s, a)
	} else {
		p.placeInHeap(&s, a)
		p.placeShown(&s, a)
		p.placePrivate(&s, a)
		p.placeTiling(&s, a)
	}
	if p.Multinode() {
		p.placeMessages(&s.Internode, a)
	}
	s.HeapEnd = uint64(a.Heap)
	return s
}

// placeInHeap places what peers write or read. All that must start as zero comes before RecvIDs.
func (p *Plan) placeInHeap(s *Slot, a *allocator) {
	received, groups := p.RecvBufferRows(), max(p.PEs, OnlyIf(p.ByExpert, p.mostLocal))
	s.Mailboxes = a.heap(p.PEs, int(unsafe.Sizeof(abi.Mailbox{})))
	s.CountTable = a.heap(OnlyIf(p.ByExpert, 2*p.PEs*p.Experts), 4)
	shown := a.heap
	if p.OverlapsHostHeap() {
		shown, s.Tiling.Progress = a.private, a.heap(p.PEs, 8)
	}
	s.Counts, s.Offsets = shown(groups, 4), shown(groups, 4)
	s.RecvIDs = a.heap(received, 4*p.TopK)
	s.RecvWeights = a.heap(OnlyIf(!p.ByExpert, received), 4*p.TopK)
	s.RecvScales, s.RecvRows = a.heap(received, p.ScaleBytes), a.heap(received, p.RowBytes)
	each := func(bytes int) uint64 { return uint64(p.MaxTokens * bytes) }
	s.RecvStrides = abi.RecvRegion{Rows: each(p.RowBytes), Scales: each(p.ScaleBytes), IDs: each(4 * p.TopK), Weights: each(4 * p.TopK), Tokens: each(4)}
	s.Scales, s.Rows = s.RecvScales, s.RecvRows
	if p.ByExpert {
		s.Scales, s.Rows = shown(p.scaleRows(), p.ShownScaleBytes()), shown(p.Capacity, p.RowBytes)
	}
	s.Results = a.heap(p.Capacity, p.ResultBytes)
	s.Inbox = a.heap(p.inboxTotal, p.InboxBytes)
	s.RecvTokens = a.heap(OnlyIf(p.Sources, received), 4*max(1, OnlyIf(p.External, p.TopK))) // fewer choices allow more tokens
	if p.ByExpert {
		s.RowExperts, s.RowTokens = shown(p.Capacity, 4), shown(OnlyIf(p.Sources, p.Capacity), 4)
		s.SourceCounts = a.heap(OnlyIf(p.Sources, p.PEs*p.mostLocal), 4)
	} else {
		s.ResultWeights = a.heap(received, 4*p.TopK)
	}
}

// placeShown shows the caller the protocol's own buffers, and makes room for those that the epilogue fills.
func (p *Plan) placeShown(s *Slot, a *allocator) {
	s.Shown = [ArrayCount]uint64{
		RowsArray: s.Rows, ScalesArray: s.Scales, IDsArray: s.RecvIDs, WeightsArray: s.RecvWeights,
		CountsArray: s.Counts, OffsetsArray: s.Offsets, SourcesArray: s.RecvTokens,
		SourceCountsArray: s.SourceCounts, ResultsArray: s.Results,
	}
	if p.ByExpert {
		s.Shown[IDsArray], s.Shown[SourcesArray] = s.RowExperts, s.RowTokens
	}
	copied := [ArrayCount]bool{
		RowsArray: p.Compacts, WeightsArray: p.Compacts, SourcesArray: p.Compacts,
		IDsArray:     p.Compacts || p.CopiesIDs(),
		ScalesArray:  p.Compacts || (p.LaysOutScales() && !p.ByExpert),
		ResultsArray: p.Compacts || p.FP8Results, RowScalesArray: p.Format.RowScale,
	}
	for i, array := range p.Arrays(0) {
		if copied[i] {
			s.Shown[i] = a.heap(1, int(array.Bytes))
		}
	}
}

func (p *Plan) placePrivate(s *Slot, a *allocator) {
	p.placeTables(s, a, p.Experts, p.mostLocal)
	staged := OnlyIf(p.StagesRows, p.RecvBufferRows())
	s.StagedRows, s.StagedScales = a.private(staged, p.RowBytes), a.private(staged, p.ScaleBytes)
	s.StagedResults = a.private(p.StagedResultRows, p.ResultBytes)
}

// choiceWords is the length of an array with a word for each choice of a batch.
func (p *Plan) choiceWords() int {
	if p.Flexible {
		return p.Room / (4 * choicesShare)
	}
	return p.MaxTokens * p.MostChoices()
}

// placeTables places the slot's state, with room for that many experts in all and on a PE.
func (p *Plan) placeTables(s *Slot, a *allocator, experts, local int) {
	choices := p.choiceWords()
	s.State = a.private(1, int(unsafe.Sizeof(abi.SlotState{})))

	// A handle copies all from Batch up to Routes at once, so every table that a combine needs belongs here.
	s.Batch = a.private(1, int(unsafe.Sizeof(abi.BatchState{})))
	if p.ByExpert {
		s.FirstRows, s.FirstInboxRows = a.private(experts, 4), a.private(experts, 4)
		s.SourceRows, s.SourceLens = a.private(p.PEs*local, 4), a.private(p.PEs*local, 4)
	}
	s.Internode.InboxOffsets = a.private(OnlyIf(p.Multinode(), p.PEs), 4)
	s.Internode.RelayedRows = a.private(OnlyIf(p.SumsFirst() && p.ByExpert, int(p.Internode.Buffers)*experts), 4)
	s.Chosen = a.private(OnlyIf(p.Elastic, choices), 4)
	s.Routes = a.private(choices, 4)

	s.RoutedIDs = a.private(choices, 4)
	s.Weights = a.private(OnlyIf(p.ByExpert, choices), 4)
	s.Indices = a.private(OnlyIf(p.ByExpert || p.Multinode(), choices), 4)
}

// HandleParts returns where a batch's routes and weights start in its handle, and where those end.
// The fingerprint comes first, and then the batch's state and tables.
func (p *Plan) HandleParts(shape BatchShape) (routes, weights, end int64) {
	listed := 4 * shape.Tokens * shape.Choices
	routes = int64(abi.HandleHeader + p.HandleBytes)
	weights = routes + int64(listed)
	return routes, weights, weights + int64(OnlyIf(p.ByExpert, listed))
}

// Fingerprint tells one PE's handles for this plan from any other bytes, once a batch's shape is mixed in.
func (p *Plan) Fingerprint(pe int) uint64 {
	hash := fnv.New64a()
	_, _ = fmt.Fprint(hash, pe, p.PEs, p.Name, p.Experts, p.TopK, p.MaxTokens, p.Alignment, p.Capacity,
		OnlyIf(p.Multinode(), p.InboxRows), OnlyIf(p.SumsFirst(), int(p.Internode.Buffers)))
	return hash.Sum64() | 1<<63
}
