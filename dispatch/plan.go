package dispatch

import (
	"math"
	"sort"
	"unsafe"

	"github.com/moeshmem/moeshmem/heap"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/size"
	"github.com/moeshmem/moeshmem/kernels/cpu"
)

// Footprint is the memory that an exchange takes on each PE, in bytes.
type Footprint struct {
	Heap    int64 // in the symmetric heap
	Private int64 // outside it, staging included
}

// Size returns what New will allocate in a job of pes PEs on one machine. packets is
// [shmem.PE.UsesPackets]; before the job starts, true gives a bound. It is exact, with one exception: where a GPU
// sends packets to a heap in host memory, ByRank and Compact also take private room for each lane's results.
func Size(config Config, pes int, packets bool) (Footprint, error) {
	config = config.withDefaults()
	if err := config.check(pes); err != nil {
		return Footprint{}, err
	}
	return newPlan(config, pes, reach{packets: packets}).footprint, nil
}

// plan is an exchange's geometry and the place of each of its buffers.
type plan struct {
	Config
	reach
	pes       int
	byExpert  bool
	mostLocal int // experts on a PE

	inputBytes, rowBytes, scaleBytes int
	resultBytes                      int // on the wire
	outputBytes                      int // of a result as the caller gives it, and of a token's output
	returnBytes                      int // of a row in an inbox
	capacity, inboxRows, expertRows  int
	inbox                            int // rows from all PEs
	stagedResults                    int // rows that can be packed for packets
	keptBytes                        int // of a saved routing, before its routes

	messages  abi.Internode // across machines
	footprint Footprint
}

// privateHeader precedes the lanes in private memory, for the fault record's claims.
const privateHeader = heap.MinAlign

func newPlan(c Config, pes int, r reach) *plan {
	p := &plan{Config: c, pes: pes, reach: r, byExpert: c.groupsByExpert(), resultBytes: 2 * c.Hidden, outputBytes: 2 * c.Hidden}
	_, p.mostLocal = c.LocalExperts(0, pes)
	switch c.Rows {
	case BF16:
		p.inputBytes, p.rowBytes = 2*c.Hidden, 2*c.Hidden
	case FP8:
		p.inputBytes, p.rowBytes, p.scaleBytes = 2*c.Hidden, c.Hidden, 4*ceilDiv(c.Hidden, abi.ScaleGroup)
	case Opaque:
		p.inputBytes, p.rowBytes, p.scaleBytes = c.RowBytes, c.RowBytes, c.ScaleBytes
	}
	p.rowBytes = size.RoundUp(p.rowBytes, 16)
	if c.Results == FP8 {
		p.resultBytes = cpu.PackedBytes(c.Hidden)
	}

	p.capacity, p.inboxRows = pes*c.MaxTokens, p.mostResultRows()
	if p.byExpert {
		p.capacity = size.RoundUp(pes*p.inboxRows+p.mostLocal*(c.Alignment-1), c.Alignment)
		if c.Layout == Masked {
			p.expertRows = size.RoundUp(pes*c.MaxTokens, c.Alignment)
			p.capacity = p.mostLocal * p.expertRows
		}
		if c.Capacity > 0 {
			p.capacity = min(p.capacity, c.Capacity)
		}
		// A run that is over twice a fair share of the capacity is pulled, not pushed.
		p.inboxRows = min(p.inboxRows, p.capacity, ceilDiv(2*p.capacity, pes))
	}
	// Engines keep Masked results in their own memory, so those are pushed on any link.
	if !p.packets && c.Layout != Masked {
		p.inboxRows = 0
	}
	if p.packets && (p.byExpert || p.hostHeap) {
		// That is twice a fair share. Any more results are pulled.
		p.stagedResults = min(p.capacity, 2*c.MaxTokens*p.mostChoices())
	}
	p.inbox, p.returnBytes = pes*p.inboxRows, p.resultBytes
	if p.multinode() {
		p.messages, p.inbox = p.sizeMessages(), p.sizeReturns()
	}

	end := Footprint{Private: privateHeader}
	for range c.Lanes {
		at := p.placeLane(&end)
		p.keptBytes = int(at.Routes - at.State - keptStateOffset)
	}
	p.footprint = end
	return p
}

// mostChoices is the most that route one token: its ids, or a mask's PEs.
func (p *plan) mostChoices() int {
	if p.byExpert || p.pes > abi.MaxTopK {
		return p.TopK
	}
	return max(p.TopK, p.pes)
}

// copiesIDs says that callers see a copy of the ids that have landed, which a masked PE cannot write to.
// In the other layouts, and across machines, only the receiver writes them anyway.
func (p *plan) copiesIDs() bool { return p.Maskable && p.Layout == ByRank && !p.multinode() }

func (p *plan) arrangesScales() bool { return p.ColumnMajor || p.Scales == UE8M0Scales }

// givenScaleBytes is the size of a row's scales as the caller receives them.
func (p *plan) givenScaleBytes() int {
	if p.Scales == UE8M0Scales {
		return size.RoundUp(p.scaleBytes/4, 4)
	}
	return p.scaleBytes
}

// mostResultRows bounds the segment of results for one PE.
func (p *plan) mostResultRows() int {
	if p.byExpert {
		return p.MaxTokens * min(p.TopK, p.mostLocal)
	}
	return p.MaxTokens
}

// expertScales is how a receive by expert stores scales. By rank they land, and a pass lays them out.
func (p *plan) expertScales() abi.ScaleLayout {
	if p.byExpert && p.arrangesScales() {
		return p.scaleLayout()
	}
	return abi.ScaleLayout{}
}

func (p *plan) scaleLayout() abi.ScaleLayout {
	words := uint32(p.givenScaleBytes() / 4)
	layout := abi.ScaleLayout{BlockRows: math.MaxUint32, RowWords: words, ColumnWords: 1, Packed: uint32(one(p.Scales == UE8M0Scales))}
	if p.ColumnMajor {
		// Columns are padded to 16 bytes.
		layout.RowWords, layout.ColumnWords = 1, uint32(size.RoundUp(p.capacity, 4))
	}
	if p.ColumnMajor && p.Layout == Masked {
		layout.BlockRows, layout.ColumnWords, layout.BlockWords = uint32(p.expertRows), uint32(p.expertRows), words*uint32(p.expertRows)
	}
	return layout
}

// givenScaleRows is the rows that a batch's Scales has room for.
func (p *plan) givenScaleRows() int {
	if p.ColumnMajor && p.Layout != Masked {
		return size.RoundUp(p.capacity, 4)
	}
	return p.capacity
}

// places locates a lane's buffers. given are those that its batches show the
// caller: the protocol's own, unless a pass fills them.
type places struct {
	abi.Lane
	internode abi.Internode
	given     struct{ rows, scales, ids, weights, sources, results uint64 }
}

// landingRows is none where rows go from messages straight to their experts.
func (p *plan) landingRows() int { return p.pes * p.MaxTokens * one(!p.byExpert || !p.multinode()) }

// placeLane lays a lane out from next on, and moves next past it.
func (p *plan) placeLane(next *Footprint) (l places) {
	take := func(cursor *int64, count, each int) uint64 {
		at := *cursor
		*cursor += size.RoundUp(int64(count)*int64(each), heap.MinAlign)
		return uint64(at)
	}
	shared := func(count, each int) uint64 { return take(&next.Heap, count, each) }
	private := func(count, each int) uint64 { return take(&next.Private, count, each) }
	landing, choices := p.landingRows(), p.MaxTokens*p.mostChoices()
	l.internode = p.messages

	l.Mail = shared(p.pes, int(unsafe.Sizeof(abi.Mailbox{})))
	l.ExpertCounts = shared(2*p.pes*p.Experts*one(p.byExpert), 4)
	l.Counts, l.Offsets = shared(max(p.pes, p.mostLocal), 4), shared(max(p.pes, p.mostLocal), 4)
	l.LandIDs = shared(landing, 4*p.TopK)
	l.LandWeights = shared(landing*one(!p.byExpert), 4*p.TopK)
	l.LandScales = shared(landing, p.scaleBytes)
	l.LandRows = shared(landing, p.rowBytes)
	l.Scales, l.Rows = l.LandScales, l.LandRows
	if p.byExpert {
		l.Scales, l.Rows = shared(p.givenScaleRows(), p.givenScaleBytes()), shared(p.capacity, p.rowBytes)
	}
	l.Results = shared(p.capacity, p.resultBytes)
	l.Inbox = shared(p.inbox, p.returnBytes)

	given := &l.given
	given.rows, given.scales, given.results = l.Rows, l.Scales, l.Results
	if p.Sources {
		l.LandTokens = shared(max(landing, 1), 4)
	}
	if p.byExpert {
		l.RowExperts = shared(p.capacity, 4)
		l.RowTokens, l.SourceCounts = shared(p.capacity*one(p.Sources), 4), shared(p.pes*p.mostLocal*one(p.Sources), 4)
		given.ids, given.sources = l.RowExperts, l.RowTokens
	} else {
		l.ResultWeights = shared(landing, 4*p.TopK)
		given.ids, given.weights, given.sources = l.LandIDs, l.LandWeights, l.LandTokens
	}
	if p.Layout == Compact {
		given.rows = shared(landing, p.rowBytes)
		given.ids, given.weights, given.sources = shared(landing, 4*p.TopK), shared(landing, 4*p.TopK), shared(landing*one(p.Sources), 4)
	}
	if p.copiesIDs() {
		given.ids = shared(landing, 4*p.TopK)
	}
	if p.Layout == Compact || p.Results == FP8 {
		given.results = shared(p.capacity, p.outputBytes)
	}
	if p.Layout == Compact || (p.arrangesScales() && !p.byExpert) {
		given.scales = shared(p.givenScaleRows(), p.givenScaleBytes())
	}

	// A saved routing has the end of the state and these tables, so they lie together.
	l.State = private(1, int(unsafe.Sizeof(abi.LaneState{})))
	if p.byExpert {
		l.PullRows, l.PushRows = private(p.Experts, 4), private(p.Experts, 4)
		l.SegmentRows, l.SegmentLens = private(p.pes*p.mostLocal, 4), private(p.pes*p.mostLocal, 4)
	}
	l.internode.Inlets = private(p.pes*one(p.multinode()), 4)
	l.Routes, l.Routed = private(choices, 4), private(choices, 4)
	l.Weights, l.Places = private(choices*one(p.byExpert), 4), private(choices*one(p.byExpert || p.multinode()), 4)
	if p.multinode() {
		p.placeInternode(&l.internode, shared, private)
	}
	l.Staging = private(landing*one(p.packets), p.rowBytes)
	l.StagedScales = private(landing*one(p.packets), p.scaleBytes)
	l.StagedResults = private(p.stagedResults, p.resultBytes)
	return l
}

// rowsToReach returns the fewest rows that have that many bytes.
func rowsToReach(bytes int64, rowBytes int) int { return int(min((bytes-1)/int64(rowBytes)+1, 1<<30)) }

// shape is the plan as kernels see it.
func (p *plan) shape() abi.Shape {
	share := p.Experts / p.pes
	return abi.Shape{
		Maskable: uint32(one(p.Maskable)), ExpertRows: uint32(p.expertRows), PowerOfTwo: uint32(one(p.Scales != Float32Scales)),
		Experts: uint32(p.Experts), TopK: uint32(p.TopK), MaxTokens: uint32(p.MaxTokens),
		Capacity: uint32(p.capacity), Alignment: uint32(p.Alignment), InboxRows: uint32(p.inboxRows),
		InputBytes: uint32(p.inputBytes), RowBytes: uint32(p.rowBytes),
		ScaleBytes: uint32(p.scaleBytes), ResultBytes: uint32(p.resultBytes),
		OutputBytes: uint32(p.outputBytes), ReturnBytes: uint32(p.returnBytes), PackResults: uint32(one(p.Results == FP8)),
		Quantize:    uint32(one(p.Rows == FP8)),
		CanOverflow: uint32(one(p.Capacity > 0)), StagedResultRows: uint32(p.stagedResults),
		SmallShare: uint32(share), LargePEs: uint32(p.Experts % p.pes),
		SmallReciprocal: uint32(ceilDiv(1<<24, max(share, 1))), LargeReciprocal: uint32(ceilDiv(1<<24, share+1)),
	}
}

// mostTokensIn returns the largest MaxTokens whose heap buffers fit in bytes, or 0.
func (p *plan) mostTokensIn(bytes int64) int {
	return sort.Search(p.MaxTokens, func(fewer int) bool {
		c := p.Config
		c.MaxTokens = fewer + 1
		return newPlan(c, p.pes, p.reach).footprint.Heap > bytes
	})
}

func ceilDiv(n, d int) int { return (n + d - 1) / d }

func one(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
