package dispatch

import (
	"cmp"
	"math"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// A lane has room for the worst routing, and on the CPU only the pages that rows reach take memory.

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

// Resident estimates how much of an exchange's memory a PE on the CPU touches, in this machine's pages.
func Resident(config Config, pes int, usage Usage) (Footprint, error) {
	config = config.withDefaults()
	if err := config.check(pes); err != nil {
		return Footprint{}, err
	}
	r := reach{packets: usage.PacketBytes > 0}
	if usage.Machines > 1 {
		r = reach{perMachine: max(pes/usage.Machines, 1)}
	}
	p := newPlan(config, pes, r)
	at := p.placeLane(&Footprint{})
	resident, full := p.footprint, p.rowArrays(at, p.fullUsage(usage.PacketBytes))
	for i, array := range p.rowArrays(at, usage) {
		part := &resident.Heap
		if array.private {
			part = &resident.Private
		}
		*part -= int64(p.Lanes) * array.Count * array.Bytes
		if array.touched {
			*part += int64(p.Lanes) * array.Resident(shm.PageBytes(usage.Processes && !array.private, full[i].Sparse()))
		}
	}
	return resident, nil
}

// rowArray is one of a lane's arrays of rows. All its other arrays are short, or are written in full.
type rowArray struct {
	shm.Segments
	offset  uint64
	private bool
	// touched says that the usage's calls pass rows through it at all.
	touched bool
}

// fullUsage is batches of MaxTokens that are routed evenly.
func (p *plan) fullUsage(packetBytes int64) Usage {
	owners, choices := float64(min(p.pes, p.Experts)), float64(min(p.TopK, p.Experts))
	return Usage{
		Tokens: p.MaxTokens, PEsPerToken: owners * (1 - math.Pow(1-1/owners, choices)), ExpertsPerToken: choices,
		PacketBytes: packetBytes,
	}
}

// rowArrays lists the same arrays, in the same order, for any usage.
func (p *plan) rowArrays(at places, u Usage) (arrays []rowArray) {
	add := func(offset uint64, private bool, segments, segmentRows, rowBytes int, usedRows float64, touched bool) {
		if segments*segmentRows > 0 {
			rows := min(int(math.Ceil(usedRows/float64(segments))), segmentRows)
			bytes := func(rows int) int64 { return int64(rows) * int64(rowBytes) }
			arrays = append(arrays, rowArray{shm.Segments{Count: int64(segments), Bytes: bytes(segmentRows), Used: bytes(rows)}, offset, private, touched})
		}
	}
	const inHeap, private = false, true
	landed := float64(u.Tokens) * u.PEsPerToken
	received, segments := landed, p.pes
	if p.byExpert {
		received, segments = float64(u.Tokens)*u.ExpertsPerToken, cmp.Or(p.mostLocal*one(p.Layout == Masked), 1)
	}
	// Segments differ in length, so some are packed while the mean is still short of the threshold.
	packs := func(rows float64, rowBytes int) bool {
		mean := rows / float64(p.pes)
		return p.packets && u.PacketBytes > 0 && min(mean+math.Sqrt(mean), rows)*float64(rowBytes) >= float64(u.PacketBytes)
	}
	staged, pushed := packs(landed, p.rowBytes), u.Combines && packs(received, p.resultBytes)
	copied := u.OwnResults || p.Layout == Compact

	add(at.LandRows, inHeap, p.landingRows()/p.MaxTokens, p.MaxTokens, p.rowBytes, landed, !p.byExpert || staged || u.Split || p.Maskable)
	add(at.Rows, inHeap, segments*one(p.byExpert), p.capacity/segments, p.rowBytes, received, true)
	add(at.Results, inHeap, segments, p.capacity/segments, p.resultBytes, received, u.Combines && (!copied || p.inboxRows == 0 || p.multinode()))
	if p.Layout == Compact {
		add(at.given.rows, inHeap, 1, p.capacity, p.rowBytes, received, true)
		segments = 1
	}
	if at.given.results != at.Results {
		add(at.given.results, inHeap, segments, p.capacity/segments, p.outputBytes, received, u.Combines && !u.OwnResults)
	}
	if !p.multinode() {
		// Chunks alternate between two places, and the last may be twice as long.
		chunks := float64(3 * p.pes * min(rowsToReach(u.PacketBytes, p.rowBytes), abi.StagingSlotBytes/2/p.rowBytes))
		add(at.Inbox, inHeap, p.pes, p.inboxRows, p.returnBytes, received, pushed || u.Combines && copied)
		add(at.Staging, private, p.pes*one(p.packets), p.MaxTokens, p.rowBytes, min(landed, chunks), staged)
		add(at.StagedResults, private, 1, p.stagedResults, p.resultBytes, 0, false) // only GPUs use it
		return arrays
	}
	machines, entryBytes := int(p.messages.Machines), int(p.messages.EntryBytes)
	entries := 2 * float64(u.Tokens) * min(u.PEsPerToken, float64(machines)) // messages alternate between two places
	remote := received * float64(machines-1) / float64(machines)
	if p.sumsFirst() {
		received, remote = entries/2, entries/2
	}
	inboxes := cmp.Or(p.pes*one(p.inboxRows > 0), 1)
	add(at.Inbox, inHeap, inboxes, p.inbox/inboxes, p.returnBytes, received, u.Combines)
	add(at.internode.Messages, inHeap, 2*int(p.messages.Slots), p.MaxTokens, entryBytes, entries, true)
	add(at.internode.Outbound, private, 2*machines, p.MaxTokens, entryBytes, entries, true)
	add(at.internode.Returns, private, 1, p.mostReturns(), p.returnBytes, remote, u.Combines)
	return arrays
}

// markSparse keeps huge pages, until Close, from those of a lane's arrays that even a full batch leaves mostly untouched.
func (ex *Exchange) markSparse(at places) {
	if ex.gpu != nil {
		return
	}
	for _, array := range ex.plan.rowArrays(at, ex.plan.fullUsage(ex.info.Threshold)) {
		switch bytes := array.Count * array.Bytes; {
		case !array.Sparse():
		case array.private:
			shm.SetSparse(ex.private.Host[array.offset:][:bytes], true)
		default:
			// Each process has its own view of a heap, and a page is as large as its first writer asks.
			mark := func(sparse bool) {
				for _, heap := range ex.info.Heaps[ex.info.Home.First:][:ex.info.Home.Count] {
					shm.SetSparse(heap.Host[ex.heapOffset()+array.offset:][:bytes], sparse)
				}
			}
			mark(true)
			ex.life.OnClose(func() error { mark(false); return nil })
		}
	}
}
