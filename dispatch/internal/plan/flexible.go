package plan

import (
	"unsafe"

	"github.com/moeshmem/moeshmem/heap"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/size"
)

// A flexible slot is sized by its Room alone, which is the bytes for all that a dispatch receives. Every
// other buffer has a fixed share of that, so a shape that fits does so in any job, maskable or not.
const (
	// The inbox holds the results of an even routing twice over, with a top-k of up to an eighth of the experts.
	inboxShare = 4
	// Across machines it must hold all of this PE's results.
	packedInboxShare = 2
	// All sources' tokens take this share at most, whether they are buffered or in messages.
	tokensShare = 2
	// Each array with a word for every choice takes this one.
	choicesShare = 128
	// Rows and results each have this one for staging, or more in a small room. What that cannot hold takes no packets.
	stagingShare, leastStagingBytes = 16, 32 << 20

	mostHeaderBytes = 4*abi.MaxExperts + heap.MinAlign
)

// LeastRoom returns the Room that the plan's shape needs.
func (p *Plan) LeastRoom() int {
	var all, region allocator
	p.placeReceived(new(Slot), &all, true)
	p.placeRegion(new(Slot), &region)
	tokens := max(int(region.Heap), p.MaxTokens*int(p.Internode.RecordBytes))
	return size.RoundUp(max(int(all.Heap), p.Capacity*p.ResultBytes, tokensShare*p.PEs*tokens,
		packedInboxShare*p.MaxTokens*min(p.TopK, p.Experts)*p.ResultBytes, choicesShare*4*p.MaxTokens*p.TopK), heap.MinAlign)
}

// sizeShares gives the messages and the inbox their shares, in place of what this shape alone needs.
func (p *Plan) sizeShares() {
	if p.sizeRecords(); p.Room == 0 {
		p.Room = p.LeastRoom()
	}
	p.Internode.MessageBytes = uint64(p.eachSource(tokensShare) + mostHeaderBytes)
	switch {
	case p.Maskable:
		p.InboxStride = p.eachSource(1)
	case !p.Multinode():
		p.InboxStride = p.eachSource(inboxShare)
	}
	p.InboxRows = min(p.InboxStride/p.InboxBytes, p.Capacity)
	p.StagedResultRows = min(p.StagedResultRows, p.stagingBytes()/p.ResultBytes)
	p.StagesRows = p.PEs*p.MaxTokens*(p.RowBytes+p.ScaleBytes) <= p.stagingBytes()
}

// eachSource divides a share of the room among the PEs.
func (p *Plan) eachSource(share int) int {
	return size.RoundUp(CeilDiv(p.Room, share*p.PEs), heap.MinAlign)
}

func (p *Plan) stagingBytes() int {
	return OnlyIf(p.Packets, min(p.Room/tokensShare, max(p.Room/stagingShare, leastStagingBytes)))
}

// placeRegion places the first source's region of the receive buffer. The others' follow it.
func (p *Plan) placeRegion(s *Slot, a *allocator) {
	s.RecvIDs, s.RecvTokens = a.heap(p.MaxTokens, 4*p.Listed()), a.heap(OnlyIf(p.Sources, p.MaxTokens), 4)
	s.RecvScales, s.RecvRows = a.heap(p.MaxTokens, p.ScaleBytes), a.heap(p.MaxTokens, p.RowBytes)
}

// placeReceived divides the room as this shape needs it. With buffered, that includes the receive buffer.
func (p *Plan) placeReceived(s *Slot, a *allocator, buffered bool) {
	if first := a.Heap; buffered {
		p.placeRegion(s, a)
		s.RecvStrides = sameStrides(int(a.Heap - first))
		a.heap(p.PEs-1, int(a.Heap-first))
	}
	s.RowTokens, s.Shown[RowScalesArray] = a.heap(OnlyIf(p.Sources, p.Capacity), 4), a.heap(OnlyIf(p.Format.RowScale, p.Capacity), 4)
	s.Scales, s.Rows = a.heap(p.scaleRows(), p.ShownScaleBytes()), a.heap(p.Capacity, p.RowBytes)
}

func sameStrides(bytes int) abi.RecvRegion {
	stride := uint64(bytes)
	return abi.RecvRegion{Rows: stride, Scales: stride, IDs: stride, Tokens: stride}
}

// placeFlexible places a slot whose buffers are the same for every shape. Only the arrays within them move.
func (p *Plan) placeFlexible(s *Slot, a *allocator) {
	inHeap := func(at uint64) *allocator { return &allocator{Footprint: Footprint{Heap: int64(at)}} }
	local := CeilDiv(abi.MaxExperts, p.PEs)
	s.Mailboxes = a.heap(p.PEs, int(unsafe.Sizeof(abi.Mailbox{})))
	s.CountTable = a.heap(2*p.PEs*p.CountStride(), 4)
	s.Counts, s.Offsets, s.SourceCounts = a.heap(local, 4), a.heap(local, 4), a.heap(p.PEs*local, 4)
	// An excluded PE may write late and in an earlier shape, so its region must never move.
	apart := p.Maskable && !p.Multinode()
	if apart {
		s.RecvStrides = sameStrides(p.eachSource(tokensShare))
		p.placeRegion(s, inHeap(a.heap(p.PEs, p.eachSource(tokensShare))))
	}
	p.placeReceived(s, inHeap(a.heap(1, p.Room)), !apart)
	s.Results = a.heap(1, p.Room)
	s.Inbox = a.heap(1, max(p.PEs*p.InboxStride, OnlyIf(p.Multinode(), p.Room/packedInboxShare)))
	s.Shown = [ArrayCount]uint64{
		RowsArray: s.Rows, ScalesArray: s.Scales, CountsArray: s.Counts, OffsetsArray: s.Offsets, SourcesArray: s.RowTokens,
		SourceCountsArray: s.SourceCounts, ResultsArray: s.Results, RowScalesArray: uint64(OnlyIf(p.Format.RowScale, int(s.Shown[RowScalesArray]))),
	}

	p.placeTables(s, a, abi.MaxExperts, local)
	s.StagedRows = a.private(1, p.stagingBytes())
	s.StagedScales = s.StagedRows + uint64(p.PEs*p.MaxTokens*p.RowBytes)
	s.StagedResults = a.private(1, p.stagingBytes())
}
