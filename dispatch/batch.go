package dispatch

import (
	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/shmem"
)

// Tokens is one PE's input to a dispatch. The buffers are dense, and are read
// only by the send. With no tokens they may be empty.
type Tokens struct {
	Count int
	// Lane is the same on every PE.
	Lane int
	// Tag names the dispatch, for example by its layer. If the PEs' tags differ, the batch
	// fails on all of them with a *shmem.MismatchError.
	Tag uint32
	// Rows is [Count][Hidden] BF16, or [Count][RowBytes] bytes when opaque.
	Rows shmem.Buffer
	// Scales is [Count][ScaleBytes] bytes, for opaque rows.
	Scales shmem.Buffer
	// GlobalScale is one float32, for NVFP4 rows without PerTokenScales. Every call and replay reads it afresh.
	GlobalScale shmem.Buffer
	// IDs is [Count][TopK] int32, or int64 if WideIDs. -1 is padding. A repeated
	// id shares one row, and both its weights count.
	IDs     shmem.Buffer
	WideIDs bool
	// Weights is [Count][TopK] float32. Without it every weight is 1.
	Weights shmem.Buffer

	// At most one of the next three is set.

	// Placement makes IDs name logical experts, which it maps to those of Config.
	Placement Placement
	// Mask is [Count][PEs] bytes, nonzero where a token goes, in ByRank and Compact.
	// IDs are then optional, and only travel with the rows.
	Mask shmem.Buffer
	// Routing sends the tokens where a saved batch's went, with its weights unless
	// Weights is set. In ByRank and Compact, IDs and Weights are as under a Mask.
	Routing Routing

	// Load, if set, has an int32 for each local expert. The receive adds to it the tokens that the expert got.
	Load shmem.Buffer
	// Counts, if set, gets a copy of Batch.Counts from the receive, which outlasts the batch. It needs a layout by expert.
	Counts shmem.Buffer
}

// Placement maps logical experts to their replicas. Every call reads it afresh, a
// graph's replay too. Token t of PE p takes replica (t+p) modulo their number.
type Placement struct {
	// Replicas is [Experts][Width] int32: each expert's replicas, and then -1s.
	Replicas       shmem.Buffer
	Experts, Width int
}

// Batch is what a PE receives. Its buffers belong to the lane and never move.
// Rows come by source PE, then by token; in ByExpert that holds within each expert.
// What is said of ByRank holds for Compact too, and of ByExpert for Masked and Tiled.
//
// The caller writes Results and only reads the rest, until it starts the
// batch's combine or the lane's next dispatch. Results must then stay as they
// are until that next dispatch has been received, or Reopen or Resume has returned.
//
// A Batch is a value, and its copy is the caller's to change. Results may be
// replaced by the caller's own memory, laid out alike and as long as the used
// rows need, which the combine's send then copies. In Compact, so may Rows, Scales,
// IDs, Weights and Sources before DispatchReceive, with Capacity set to their
// rows; one left empty is not filled.
type Batch struct {
	// Capacity is the number of rows in each buffer, used or not.
	Capacity int
	// ExpertRows is the rows of each expert, used or not, in Masked.
	ExpertRows int
	// Rows is [Capacity][RowStride] bytes. The stride is a multiple of 16.
	Rows      shmem.Buffer
	RowStride int
	// Scales has each row's scales, ScaleStride bytes after the last row's. Their
	// 32-bit words are ScaleColumnStride apart, which is 4 unless Config.ColumnMajor or Swizzled.
	// Column-major scales in Masked are [expert][word][ExpertRows]. docs/dispatch.md has the rows of swizzled ones.
	Scales                         shmem.Buffer
	ScaleStride, ScaleColumnStride int
	// RowScales is [Capacity] float32, with PerTokenScales.
	RowScales shmem.Buffer
	// FP8 is the kind of E4M3 that FP8 rows are in, and empty for other rows.
	FP8 hip.FP8Format
	// IDs has global expert ids, as int32, and -1 in unused rows. In ByRank it is
	// [Capacity][TopK], with the token's experts on other PEs too. In ByExpert it is [Capacity].
	IDs shmem.Buffer
	// Weights is [Capacity][TopK] float32 in ByRank.
	Weights shmem.Buffer
	// Counts is int32: the rows from each PE in ByRank, of each local expert in ByExpert.
	Counts shmem.Buffer
	// Offsets is int32: each local expert's first row in ByExpert, and each PE's in Compact.
	Offsets shmem.Buffer
	// With Config.Sources, Sources is [Capacity] int32: each row's token on its own PE.
	// In ByExpert, SourceCounts is then [PEs][local experts] int32.
	Sources, SourceCounts shmem.Buffer
	// Results is [Capacity][Hidden] BF16. Unused rows are never read.
	Results shmem.Buffer
	// Tiles, in Tiled, is the RowTiles of moeshmem/row_tiles.h. There a dispatch ends once all but Rows and Scales
	// is final, and the experts await each row tile. docs/overlap.md has the rules.
	Tiles shmem.Buffer

	// The caller may set the rest before a combine.

	// TokenWeights is [Count][TopK] float32, to apply in place of the dispatch's, in ByExpert.
	TokenWeights shmem.Buffer
	// TokenIDs is [Count][TopK] int32, or int64 if WideTokenIDs, in ByExpert: the dispatch's ids as they
	// are at the combine. A choice whose id has become negative is skipped. Any other change is an
	// error, except under a Placement or a Routing, where only the signs are read.
	TokenIDs     shmem.Buffer
	WideTokenIDs bool
	// CombinesWeights, in ByRank and on every PE or none, also sends ResultWeights, which has
	// TopK float32 for each row, and sums each token's into WeightSums, [Count][TopK].
	CombinesWeights           bool
	ResultWeights, WeightSums shmem.Buffer
	// Biases are each empty or [Count][Hidden] BF16, and start the FP32 sums. With Float32Output those are not rounded.
	Biases        [2]shmem.Buffer
	Float32Output bool
	// Scattered, in Tiled, says that the results are at their return addresses, and not in Results.
	Scattered bool
	// Done says how the experts signal results that they write while the combine runs.
	Done Done
	// Map, in External, says that Results are by expert. It is Arrangement.Map.
	Map shmem.Buffer

	lane   *lane
	shape  plan.BatchShape
	totals plan.Totals
	// byMask says that a mask routed the tokens, and indirect that their ids did not name the experts themselves.
	byMask, indirect, resumed bool
	// sequence tells a lane's batches apart. It is 0 for one in a graph, which each replay renews.
	sequence uint64
}

func (ex *Exchange) batchOf(l *lane) Batch {
	p, arrays := ex.plan, ex.plan.Arrays(ex.info.Me)
	buffer := func(array int) shmem.Buffer {
		if p.ShowsPrivately(array) && arrays[array].Bytes != 0 {
			return ex.privatePart(l.slot.Shown[array], arrays[array].Bytes)
		}
		return ex.heapPart(l.slot.Shown[array], arrays[array].Bytes)
	}
	b := Batch{
		Capacity: p.Capacity, ExpertRows: p.ExpertRows, RowStride: p.RowBytes, ScaleStride: p.ShownScaleBytes(), ScaleColumnStride: 4 * int(p.ScaleLayout().ColumnWords),
		Rows: buffer(plan.RowsArray), Scales: buffer(plan.ScalesArray), IDs: buffer(plan.IDsArray), Weights: buffer(plan.WeightsArray),
		Counts: buffer(plan.CountsArray), Offsets: buffer(plan.OffsetsArray), Results: buffer(plan.ResultsArray),
		Sources: buffer(plan.SourcesArray), SourceCounts: buffer(plan.SourceCountsArray), RowScales: buffer(plan.RowScalesArray),
		Tiles: buffer(plan.TilesArray), lane: l,
	}
	if p.ColumnMajor {
		b.ScaleStride = 4
	}
	if p.Format.Element == plan.E4M3 {
		b.FP8 = ex.pe.Device().FP8()
	}
	return b
}

// ElementType is "bf16", "fp8_e4m3", "fp8_e4m3fnuz", "uint8", "int32", "int64" or "float32".
type ElementType = plan.ElementType

// Array describes one of a Batch's buffers as a tensor.
type Array struct {
	// Name is that of the Batch's field, in lower case: "rows", "source_counts" and so on.
	Name string
	Type ElementType
	// In Masked, the rows have two dimensions: local experts, and the rows of each. Strides count elements.
	Shape, Strides []int64
}

// Arrays describes the buffers that this exchange's batches have.
func (ex *Exchange) Arrays() (arrays []Array) {
	for _, a := range ex.plan.Arrays(ex.info.Me) {
		if a.Type == plan.E4M3 && ex.pe.Device().FP8() == hip.FNUZ {
			a.Type = plan.E4M3FNUZ
		}
		if a.Name != "" {
			arrays = append(arrays, Array{a.Name, a.Type, a.Shape, a.Strides})
		}
	}
	return arrays
}
