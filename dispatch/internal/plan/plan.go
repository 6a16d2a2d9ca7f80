// Package plan works out an exchange's geometry and the place of every buffer, and defines the
// calls that the CPU's and the GPU's executors carry out. It touches no memory and no device.
package plan

import (
	"sort"

	"github.com/moeshmem/moeshmem/internal/abi"
)

// Spec is a valid dispatch.Config, with its names looked up in Layouts and Formats.
type Spec struct {
	Layout
	Format Format

	Hidden, Experts, TopK, MaxTokens int
	OpaqueRowBytes, OpaqueScaleBytes int
	Alignment, CapacityLimit, Lanes  int
	Room                             int

	ColumnMajor, Swizzled, Sources, FP8Results, Maskable, Elastic, SumOnMachine bool
}

// Topology is how a job's PEs reach each other.
type Topology struct {
	PEs        int
	Packets    bool // on one machine, some link uses them
	HostHeap   bool // a GPU's heap is in host memory, where packets cannot start
	PerMachine int  // PEs on the smallest of several machines, or 0 if there is only one
}

// Multinode says whether the job has several machines.
func (t Topology) Multinode() bool { return t.PerMachine > 0 }

// Plan is the same on every PE, and never changes.
type Plan struct {
	Spec
	Topology

	// These size a row as the caller gives it, and as it and its scales travel.
	InputBytes, RowBytes, ScaleBytes int
	// These size a result as the caller gives it, as it travels, and in an inbox.
	OutputBytes, ResultBytes, InboxBytes int

	Capacity         int // rows that a PE can receive
	ExpertRows       int // that every expert takes, if that is fixed
	InboxRows        int // that one PE's region of an inbox holds
	InboxStride      int // the bytes from one such region to the next
	StagedResultRows int // that can be gathered for packets
	HandleBytes      int // of the batch's state and tables, which start a handle

	// StagesRows says that there is room to gather a dispatch's rows for packets.
	StagesRows bool

	Internode abi.Internode // without its addresses
	Footprint Footprint

	mostLocal                  int // experts on a PE
	rowElements, scaleElements int
	inboxTotal                 int     // rows from all PEs
	room                       []int64 // the bytes of each of a slot's buffers, in order
}

// New makes the plan.
func New(spec Spec, topology Topology) *Plan {
	p := &Plan{Spec: spec, Topology: topology}
	p.StagesRows = p.Packets && !p.Overlaps()
	_, p.mostLocal = p.LocalExperts(0)
	p.sizeRows()
	p.sizeGroups()
	if p.Multinode() {
		p.sizeMessages()
		p.sizeInternodeInbox()
	} else {
		p.sizeInbox()
	}
	if p.InboxStride = p.InboxRows * p.InboxBytes; p.Flexible {
		p.sizeShares()
	}
	p.sizeSlots()
	return p
}

// sizeInbox makes room for the results that are pushed within a machine. Any that do not fit are pulled.
func (p *Plan) sizeInbox() {
	if p.Packets || p.AlwaysPushes || p.Elastic {
		p.InboxRows = p.MostResultRows()
	}
	// Twice a fair share is enough for nearly every routing. An elastic exchange cannot pull, and needs room for any.
	if p.InboxRows = min(p.InboxRows, p.Capacity); p.ByExpert && !p.Elastic {
		p.InboxRows = min(p.InboxRows, CeilDiv(2*p.Capacity, p.PEs))
	}
	if p.Packets && (p.ByExpert || p.HostHeap) {
		p.StagedResultRows = min(p.Capacity, 2*p.MaxTokens*p.MostChoices())
	}
	p.inboxTotal, p.InboxBytes = p.PEs*p.InboxRows, p.ResultBytes
}

// DealExperts returns the experts of a PE. The first PEs take one more when the PEs do not divide them.
func DealExperts(experts, pe, pes int) (first, count int) {
	share, larger := experts/pes, experts%pes
	return pe*share + min(pe, larger), share + OnlyIf(pe < larger, 1)
}

// LocalExperts returns the experts that live on pe.
func (p *Plan) LocalExperts(pe int) (first, count int) { return DealExperts(p.Experts, pe, p.PEs) }

// Groups returns how many groups of rows pe receives.
func (p *Plan) Groups(pe int) int {
	if _, local := p.LocalExperts(pe); p.ByExpert {
		return local
	}
	return p.PEs
}

// MostChoices is the most entries that route one token: its top-k ids, or under a mask the PEs.
func (p *Plan) MostChoices() int {
	if p.ByExpert || p.PEs > abi.MaxTopK {
		return p.TopK
	}
	return max(p.TopK, p.PEs)
}

// Listed is the ids or routes that travel with a token. In a flexible slot it is the most, so that PEs may differ in TopK.
func (p *Plan) Listed() int { return max(p.TopK, OnlyIf(p.Flexible, abi.MaxTopK)) }

// CountStride is the words from one source's counts to the next's.
func (p *Plan) CountStride() int { return max(p.Experts, OnlyIf(p.Flexible, abi.MaxExperts)) }

// Shape is the plan as kernels see it.
func (p *Plan) Shape() abi.Shape {
	share := p.Experts / p.PEs
	return abi.Shape{
		Experts: uint32(p.Experts), TopK: uint32(p.TopK), MaxTokens: uint32(p.MaxTokens),
		Capacity: uint32(p.Capacity), Alignment: uint32(p.Alignment), ExpertRows: uint32(p.ExpertRows),
		InboxRows: uint32(p.InboxRows), HandleBytes: uint32(p.HandleBytes),
		ByExpert: Bit(p.ByExpert), Sources: Bit(p.Sources), CanOverflow: Bit(p.CapacityLimit > 0), Maskable: Bit(p.Maskable), Elastic: Bit(p.Elastic),
		CountStride: uint32(p.CountStride()), Listed: uint32(p.Listed()), Tag: p.RowsTag(),
		SmallShare: uint32(share), LargePEs: uint32(p.Experts % p.PEs),
		SmallReciprocal: uint32(CeilDiv(1<<24, max(share, 1))), LargeReciprocal: uint32(CeilDiv(1<<24, share+1)),
	}
}

// MostTokensIn returns the largest MaxTokens whose heap buffers fit in bytes, or 0.
func (p *Plan) MostTokensIn(bytes int64) int {
	return sort.Search(p.MaxTokens, func(fewer int) bool {
		spec := p.Spec
		spec.MaxTokens = fewer + 1
		return New(spec, p.Topology).Footprint.Heap > bytes
	})
}

// RowsToReach returns the fewest rows that have that many bytes.
func RowsToReach(bytes int64, rowBytes int) int { return int(min((bytes-1)/int64(rowBytes)+1, 1<<30)) }

// CeilDiv divides and rounds up.
func CeilDiv(n, d int) int { return (n + d - 1) / d }

// OnlyIf returns n if the condition holds, and otherwise 0.
func OnlyIf(condition bool, n int) int {
	if condition {
		return n
	}
	return 0
}

// Bit is a boolean as kernels take it.
func Bit(condition bool) uint32 { return uint32(OnlyIf(condition, 1)) }
