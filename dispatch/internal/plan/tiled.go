package plan

import (
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/shmem"
)

// Overlaps says whether a tiled batch's results can go straight to their peers, and its rows be pulled. Otherwise the batch
// takes the path of any other by expert, and each row's return address is its row of the results.
func (p *Plan) Overlaps() bool {
	return p.Tiled && !p.Multinode() && !p.Maskable && !p.FP8Results && !p.BlockScaled()
}

// ReturnsByTile says whether a combine can send some results while the experts still write others.
func (p *Plan) ReturnsByTile() bool {
	return p.AlwaysPushes && !p.Multinode() && !p.Elastic && !p.FP8Results
}

// OverlapsHostHeap says that all which the experts read or write must be brought to the device.
func (p *Plan) OverlapsHostHeap() bool { return p.Overlaps() && p.HostHeap }

// RowTiles returns how many a batch can have.
func (p *Plan) RowTiles() int { return OnlyIf(p.Tiled, CeilDiv(p.Capacity, p.Alignment)) }

// placeTiling places the private buffers of the tiled layout. All that must start as zero comes before Returns.
func (p *Plan) placeTiling(s *Slot, a *allocator) {
	if !p.Tiled {
		return
	}
	t := &s.Tiling
	t.ResultBytes, t.StagedRows = uint32(p.ResultBytes), uint32(p.StagedResultRows)
	t.Tiles, t.State = a.private(1, int(unsafe.Sizeof(abi.RowTiles{}))), a.private(1, int(unsafe.Sizeof(abi.TiledState{})))
	t.Pending, t.Done = a.private(p.RowTiles(), 4), a.private(p.RowTiles(), 4)
	t.Returns, t.Origins = a.private(p.Capacity, 8), a.private(OnlyIf(p.Overlaps(), p.Capacity), 8)
	if p.OverlapsHostHeap() {
		t.Fetched = a.private(p.inboxTotal, p.InboxBytes)
	}
	s.Shown[TilesArray] = t.Tiles
}

// ShowsPrivately says whether an array that the caller sees lies outside the heap.
func (p *Plan) ShowsPrivately(array int) bool {
	switch array {
	case RowsArray, ScalesArray, IDsArray, SourcesArray, CountsArray, OffsetsArray:
		return p.OverlapsHostHeap()
	}
	return array == TilesArray
}

// Done says how the experts signal their results: see dispatch.Done.
type Done struct {
	Threshold int
	Counters  shmem.Buffer
	Rows      int
}

// Overlap is what runs beside the experts: see dispatch.Overlap.
type Overlap struct {
	Workgroups, Returning int
	Signals               bool
}

// DoneCounters returns how many counters of that many rows each local expert has, and how many there are in all.
// Where experts have no fixed rows, the first is 0.
func (p *Plan) DoneCounters(pe, rows int) (perExpert, all int) {
	if p.ExpertRows == 0 {
		return 0, CeilDiv(p.Capacity, rows)
	}
	perExpert = CeilDiv(p.ExpertRows, rows)
	return perExpert, perExpert * p.Groups(pe)
}
