package plan

import (
	"cmp"
	"math"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// A slot has room for the worst routing, but on the CPU only the pages that rows reach take memory.

// Usage is how each PE uses an exchange, on average.
type Usage struct {
	Tokens int // in the largest batch
	// PEsPerToken and ExpertsPerToken count the distinct ones that a token goes to.
	PEsPerToken, ExpertsPerToken float64
	// PacketBytes is the shortest segment that goes as packets, or 0 if none does.
	PacketBytes int64
	// Machines is 1 by default. Each has as many PEs as the others.
	Machines int
	// Processes says that each PE is one, and Split that sends are apart from their receives.
	Processes, Split bool
	// Combines says that there are results, and OwnResults that they lie in the caller's memory.
	Combines, OwnResults bool
}

// Resident estimates how much memory a PE on the CPU touches, in this machine's pages.
func (p *Plan) Resident(usage Usage) Footprint {
	slot := &p.Slots(Footprint{})[0]
	resident, full := p.Footprint, p.FullRowArrays(slot, usage.PacketBytes)
	for i, array := range p.rowArrays(slot, usage) {
		part := &resident.Heap
		if array.Private {
			part = &resident.Private
		}
		*part -= int64(p.Lanes) * array.Count * array.Bytes
		if array.touched {
			*part += int64(p.Lanes) * array.Resident(shm.PageBytes(usage.Processes && !array.Private, full[i].Sparse()))
		}
	}
	return resident
}

// RowArray is one of a slot's arrays of rows. All its other arrays are short, or are written in full.
type RowArray struct {
	shm.Segments
	Offset  uint64
	Private bool
	touched bool // the usage's calls move rows through it
}

// FullRowArrays lists them for batches of MaxTokens that are routed evenly.
func (p *Plan) FullRowArrays(s *Slot, packetBytes int64) []RowArray {
	owners, choices := float64(min(p.PEs, p.Experts)), float64(min(p.TopK, p.Experts))
	return p.rowArrays(s, Usage{
		Tokens: p.MaxTokens, PEsPerToken: owners * (1 - math.Pow(1-1/owners, choices)), ExpertsPerToken: choices,
		PacketBytes: packetBytes,
	})
}

// rowArrays lists the same arrays, in the same order, for any usage.
func (p *Plan) rowArrays(s *Slot, u Usage) (arrays []RowArray) {
	add := func(offset uint64, private bool, segments, segmentRows, rowBytes int, usedRows float64, touched bool) {
		if segments*segmentRows > 0 {
			rows := min(int(math.Ceil(usedRows/float64(segments))), segmentRows)
			bytes := func(rows int) int64 { return int64(rows) * int64(rowBytes) }
			arrays = append(arrays, RowArray{shm.Segments{Count: int64(segments), Bytes: bytes(segmentRows), Used: bytes(rows)}, offset, private, touched})
		}
	}
	const inHeap, private = false, true
	buffered := float64(u.Tokens) * u.PEsPerToken
	received, segments := buffered, p.PEs
	if p.ByExpert {
		received, segments = float64(u.Tokens)*u.ExpertsPerToken, cmp.Or(OnlyIf(p.FixedGroups, p.mostLocal), 1)
	}
	// Segments differ in length, so some go as packets while the mean is still short of the threshold.
	packs := func(rows float64, rowBytes int) bool {
		mean := rows / float64(p.PEs)
		return p.Packets && u.PacketBytes > 0 && min(mean+math.Sqrt(mean), rows)*float64(rowBytes) >= float64(u.PacketBytes)
	}
	staged, pushed := p.StagesRows && packs(buffered, p.RowBytes), u.Combines && packs(received, p.ResultBytes)
	copied := u.OwnResults || p.Compacts || p.Overlaps()
	pushed = pushed || u.Combines && p.Elastic

	if p.Overlaps() {
		buffered = float64(u.Tokens)
	}
	add(s.RecvRows, inHeap, p.RecvBufferRows()/p.MaxTokens, p.MaxTokens, p.RowBytes, buffered, !p.ByExpert || staged || u.Split || p.Maskable || p.Overlaps())
	add(s.Rows, inHeap, OnlyIf(p.ByExpert, segments), p.Capacity/segments, p.RowBytes, received, true)
	add(s.Results, inHeap, segments, p.Capacity/segments, p.ResultBytes, received, u.Combines && (!copied || p.InboxRows == 0 || p.Multinode()))
	if p.Compacts && !p.External {
		add(s.Shown[RowsArray], inHeap, 1, p.Capacity, p.RowBytes, received, true)
		segments = 1
	}
	if s.Shown[ResultsArray] != s.Results && !p.External {
		add(s.Shown[ResultsArray], inHeap, segments, p.Capacity/segments, p.OutputBytes, received, u.Combines && !u.OwnResults)
	}
	if !p.Multinode() {
		// Chunks alternate between two places, and the last may be twice as long.
		chunks := float64(3 * p.PEs * min(RowsToReach(u.PacketBytes, p.RowBytes), abi.StagingSlotBytes/2/p.RowBytes))
		add(s.Inbox, inHeap, p.PEs, p.InboxRows, p.InboxBytes, received, pushed || u.Combines && copied)
		add(s.StagedRows, private, OnlyIf(p.StagesRows, p.PEs), p.MaxTokens, p.RowBytes, min(buffered, chunks), staged)
		add(s.StagedResults, private, 1, p.StagedResultRows, p.ResultBytes, received, pushed && p.Overlaps())
		return arrays
	}
	m := &s.Internode
	machines, recordBytes := int(m.Machines), int(m.RecordBytes)
	records := 2 * float64(u.Tokens) * min(u.PEsPerToken, float64(machines)) // messages alternate between two places
	remote := received * float64(machines-1) / float64(machines)
	if p.SumsFirst() {
		received, remote = records/2, records/2
	}
	inboxes := cmp.Or(OnlyIf(m.PackedInbox == 0, p.PEs), 1)
	add(s.Inbox, inHeap, inboxes, p.inboxTotal/inboxes, p.InboxBytes, received, u.Combines)
	add(m.Messages, inHeap, 2*int(m.Buffers), p.MaxTokens, recordBytes, records, true)
	add(m.Outbound, private, 2*machines, p.MaxTokens, recordBytes, records, true)
	add(m.SendBuffer, private, 1, p.sendBufferRows(), p.InboxBytes, remote, u.Combines)
	return arrays
}
