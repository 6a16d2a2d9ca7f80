package dispatch

import (
	"cmp"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
)

// Layout is how a PE's received rows are arranged. Compact is like DeepEP's normal mode, and Masked its low-latency mode.
type Layout string

const (
	// ByRank has one row for each token that has an expert here. PE p's tokens
	// start at row p*MaxTokens. The caller weights and sums its local experts into
	// the row's result, and combine adds the results in PE order.
	ByRank Layout = "rank"
	// ByExpert has one row for each token and expert, grouped by expert. Combine
	// weights and adds them in top-k order, so the output depends neither on the
	// number of PEs nor on the path, the device or the rest of the batch.
	ByExpert Layout = "expert"
	// Compact is ByRank with no gaps between the PEs' rows. It costs a copy each way.
	Compact Layout = "compact"
	// Masked is ByExpert with room for the worst case at each expert, so that an expert's rows never move.
	Masked Layout = "masked"
	// External has no arrays of its own: Arrange copies a batch to the caller's. In return, Reshape gives it other shapes.
	External Layout = "external"
	// Flexible is Masked in a fixed Room, without Batch.IDs or saved routings. In return, Reshape gives it other shapes.
	Flexible Layout = "flexible"
	// Tiled is ByExpert for experts that run while rows arrive and results leave: see Batch.Tiles.
	Tiled Layout = "tiled"
)

// RowKind is what travels in a dispatch or a combine.
type RowKind string

const (
	// BF16 rows travel as they are.
	BF16 RowKind = "bf16"
	// FP8 rows are given in BF16 and arrive in E4M3, with an FP32 scale for each 128 channels.
	FP8 RowKind = "fp8"
	// MXFP8 rows are given in BF16 and arrive in E4M3, with a UE8M0 scale for each 32 channels.
	// A scale is rounded up, so no value is clipped. A row's scales are padded with zeros to whole 32-bit words.
	MXFP8 RowKind = "mxfp8"
	// MXFP4 rows are the same with E2M1 in place of E4M3. A byte has two channels, the even one in its low half.
	MXFP4 RowKind = "mxfp4"
	// NVFP4 rows arrive in E2M1 too, with an E4M3 scale for each 16 channels, under Tokens.GlobalScale.
	NVFP4 RowKind = "nvfp4"
	// Opaque rows are RowBytes that the caller has quantised, with ScaleBytes beside them.
	Opaque RowKind = "opaque"
)

// ScaleFormat is how a row's scales are chosen and stored. The first three are for FP8 rows.
type ScaleFormat string

const (
	// Float32Scales take each group's largest magnitude to the largest FP8 value.
	Float32Scales ScaleFormat = "fp32"
	// PowerOfTwoScales are those rounded up to a power of two, still as float32.
	PowerOfTwoScales ScaleFormat = "pow2"
	// UE8M0Scales are the same as exponent bytes, padded with zeros to whole 32-bit words.
	UE8M0Scales ScaleFormat = "ue8m0"
	// E4M3Scales are NVFP4's default.
	E4M3Scales ScaleFormat = "e4m3"
	// PerTokenScales give each row a float32 in Batch.RowScales too. An NVFP4 row takes its global scale from
	// its own largest magnitude, and brings the inverse. An Opaque row brings the last 4 of its ScaleBytes.
	PerTokenScales ScaleFormat = "per_token"
)

// Config is an exchange's shape. It must be the same on every PE, but for TopK in Reshape to layout Flexible.
type Config struct {
	Hidden    int // a multiple of 8, up to 32768
	Experts   int // over all PEs, up to 4096
	TopK      int // up to 32
	MaxTokens int // in one PE's batch, up to 65536

	Layout Layout  // ByRank by default
	Rows   RowKind // BF16 by default
	// RowBytes (up to 65536) and ScaleBytes (up to 4096) size an Opaque row.
	RowBytes, ScaleBytes int
	Scales               ScaleFormat // of FP8 rows: Float32Scales by default. MX rows have UE8M0Scales.
	// ColumnMajor lays received scales out with the row changing fastest, as DeepGEMM wants them.
	ColumnMajor bool
	// Swizzled lays them out in tiles of 128 rows by 4 bytes, as NVIDIA's block-scaled GEMMs want them.
	Swizzled bool
	// Sources makes each received row bring its token's index on the PE that sent it.
	Sources bool
	// Results is how results travel in a combine: BF16 by default. The caller always writes and
	// gets BF16. FP8 nearly halves the bytes on a link, for a short kernel and an error of up to 1/16 in each term.
	Results RowKind

	// Alignment makes each expert's rows start at a multiple of it, in the layouts by expert: 1 by default.
	// In Tiled it is also the rows of a row tile, and 128 by default.
	Alignment int
	// Capacity is the rows that a PE can receive in ByExpert and Tiled, alignment included.
	// The default is the worst case, in which every token chooses one PE's experts.
	Capacity int
	// Room is the bytes for all that a lane receives in a dispatch, in Flexible. It sizes every other
	// buffer too. The default is what this shape needs.
	Room int

	// Maskable lets the exchange go on without a lost PE: see Exchange.Recover. It adds one short
	// kernel to each dispatch, or two in ByRank. In a layout by expert, receivers copy every row.
	Maskable bool

	// Elastic has a call finish without a PE that misses its deadline, where it would otherwise fail. Outputs then
	// lack that PE's experts, so read Exchange.Losses after each step. It implies Maskable.
	Elastic bool
	// SumOnMachine makes each machine sum its results for a token first, so that only one row
	// crosses the network. That rounds twice, and makes CombineSend wait for the PEs of its own machine.
	SumOnMachine bool

	// Lanes is how many batches can be in flight: 1 by default.
	Lanes int
	// Workgroups (MOESHMEM_WORKGROUPS) bounds each GPU kernel. The default is 32 on Hopper, 64 on
	// Blackwell and 80 on AMD, or fewer where lanes or PEs share the GPU. Kernels that
	// read rows from a heap in host memory are fastest with 1 or 2, and take that.
	Workgroups int
}

// LocalExperts returns the experts that live on pe, out of pes PEs. They are
// dealt in blocks, and the first PEs take one more when the PEs do not divide them.
func (c Config) LocalExperts(pe, pes int) (first, count int) {
	if pe < 0 || pe >= pes {
		return 0, 0
	}
	return plan.DealExperts(c.Experts, pe, pes)
}

func (c Config) withDefaults() Config {
	c.Layout, c.Rows, c.Results = cmp.Or(c.Layout, ByRank), cmp.Or(c.Rows, BF16), cmp.Or(c.Results, BF16)
	if c.Layout == Tiled {
		c.Alignment, c.Sources = cmp.Or(c.Alignment, 128), true
	}
	c.Alignment, c.Lanes, c.Sources = cmp.Or(c.Alignment, 1), cmp.Or(c.Lanes, 1), c.Sources || c.Layout == External
	c.Maskable = c.Maskable || c.Elastic
	if format, err := c.format(); err == nil {
		c.Scales = ScaleFormat(format.Scales)
	}
	return c
}
