package dispatch

import (
	"cmp"
	"fmt"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/shmem"
)

// Layout is how a PE's received rows are arranged.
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
)

// RowKind is what travels in a dispatch or a combine.
type RowKind string

const (
	// BF16 rows travel as they are.
	BF16 RowKind = "bf16"
	// FP8 rows are given in BF16 and arrive in E4M3, with an FP32 scale for each 128 channels.
	FP8 RowKind = "fp8"
	// Opaque rows are RowBytes that the caller has quantised, with ScaleBytes beside them.
	Opaque RowKind = "opaque"
)

// ScaleFormat is how the scales of FP8 rows are chosen and stored.
type ScaleFormat string

const (
	// Float32Scales take each group's largest magnitude to the largest FP8 value.
	Float32Scales ScaleFormat = "fp32"
	// PowerOfTwoScales are those rounded up to a power of two, still as float32.
	PowerOfTwoScales ScaleFormat = "pow2"
	// UE8M0Scales are the same as exponent bytes, padded with zeros to whole 32-bit words.
	UE8M0Scales ScaleFormat = "ue8m0"
)

const (
	maxHidden     = 32768
	maxTokens     = 65536
	maxRowBytes   = 2 * maxHidden
	maxScaleBytes = 4096
	maxAlignment  = 1024
	maxLanes      = 64
)

// Config is an exchange's shape. It must be the same on every PE.
type Config struct {
	Hidden    int // a multiple of 8, up to 32768
	Experts   int // over all PEs, up to 4096
	TopK      int // up to 32
	MaxTokens int // in one PE's batch, up to 65536

	Layout Layout  // ByRank by default
	Rows   RowKind // BF16 by default
	// RowBytes (up to 65536) and ScaleBytes (up to 4096) size an Opaque row.
	RowBytes, ScaleBytes int
	Scales               ScaleFormat // of FP8 rows: Float32Scales by default
	// ColumnMajor lays received scales out with the row changing fastest, as DeepGEMM wants them.
	ColumnMajor bool
	// Sources has each row bring its token's index.
	Sources bool
	// Results is how results travel in a combine: BF16 by default. The caller always writes and
	// gets BF16. FP8 nearly halves the bytes on a link, for a short kernel and an error of up to 1/16 in each term.
	Results RowKind

	// Alignment makes each expert's rows start at a multiple of it, in ByExpert and Masked: 1 by default.
	Alignment int
	// Capacity is the rows that a PE can receive in ByExpert, alignment included.
	// The default is the worst case, in which every token chooses one PE's experts.
	Capacity int

	// Maskable lets the exchange go on without a lost PE: see Exchange.Recover. It adds a
	// short kernel to each dispatch, two in ByRank, and by expert a copy of each token's first row.
	Maskable bool

	// SumOnMachine has each machine of several sum its results for a token first, so that one row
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
	share, larger := c.Experts/pes, c.Experts%pes
	if pe < larger {
		return pe * (share + 1), share + 1
	}
	return pe*share + larger, share
}

func (c Config) withDefaults() Config {
	c.Layout, c.Rows = cmp.Or(c.Layout, ByRank), cmp.Or(c.Rows, BF16)
	c.Alignment, c.Lanes = cmp.Or(c.Alignment, 1), cmp.Or(c.Lanes, 1)
	c.Scales, c.Results = cmp.Or(c.Scales, Float32Scales), cmp.Or(c.Results, BF16)
	return c
}

func (c Config) groupsByExpert() bool { return c.Layout == ByExpert || c.Layout == Masked }

func (c Config) check(pes int) error {
	opaqueLeast, opaqueRow, opaqueScale := 0, 0, 0
	if c.Rows == Opaque {
		opaqueLeast, opaqueRow, opaqueScale = 1, maxRowBytes, maxScaleBytes
	}
	switch {
	case pes < 1 || pes > shmem.MaxPEs:
		return fmt.Errorf("dispatch: there are %d PEs: use 1 to %d", pes, shmem.MaxPEs)
	case c.Layout != ByRank && c.Layout != Compact && !c.groupsByExpert():
		return fmt.Errorf("dispatch: Layout is %q: use %q, %q, %q or %q", c.Layout, ByRank, ByExpert, Compact, Masked)
	case c.Scales != Float32Scales && (c.Rows != FP8 || (c.Scales != PowerOfTwoScales && c.Scales != UE8M0Scales)):
		return fmt.Errorf("dispatch: Scales is %q for %s rows: use %q or, for %s rows, %q or %q", c.Scales, c.Rows, Float32Scales, FP8, PowerOfTwoScales, UE8M0Scales)
	case c.ColumnMajor && c.Rows != FP8 && (c.ScaleBytes == 0 || c.ScaleBytes%4 != 0):
		return fmt.Errorf("dispatch: ColumnMajor is set, but %s rows have %d bytes of scales: use %s rows, or ScaleBytes that are a multiple of 4", c.Rows, c.ScaleBytes, FP8)
	case c.Layout == Masked && c.Capacity != 0:
		return fmt.Errorf("dispatch: Capacity is %d, but layout %s has room for the worst case: leave it 0, or use layout %s", c.Capacity, Masked, ByExpert)
	case c.Rows != BF16 && c.Rows != FP8 && c.Rows != Opaque:
		return fmt.Errorf("dispatch: Rows is %q: use %q, %q or %q", c.Rows, BF16, FP8, Opaque)
	case c.Results != BF16 && c.Results != FP8:
		return fmt.Errorf("dispatch: Results is %q: use %q or %q", c.Results, BF16, FP8)
	case c.SumOnMachine && c.Results == FP8:
		return fmt.Errorf("dispatch: SumOnMachine is set and Results is %q, but a machine's sums travel in %s: use one of the two", FP8, BF16)
	case c.Hidden%8 != 0:
		return fmt.Errorf("dispatch: Hidden is %d: pad it to a multiple of 8", c.Hidden)
	case c.Rows != Opaque && (c.RowBytes != 0 || c.ScaleBytes != 0):
		return fmt.Errorf("dispatch: RowBytes is %d and ScaleBytes %d, but %s rows size themselves: leave both 0, or use %s rows",
			c.RowBytes, c.ScaleBytes, c.Rows, Opaque)
	case !c.groupsByExpert() && (c.Alignment != 1 || c.Capacity != 0):
		return fmt.Errorf("dispatch: Alignment is %d and Capacity %d, but layout %s has neither: leave both 0, or use layout %s",
			c.Alignment, c.Capacity, c.Layout, ByExpert)
	case c.Capacity < 0:
		return fmt.Errorf("dispatch: Capacity is %d: give a number of rows, or 0 for the worst case", c.Capacity)
	}
	for _, limit := range []struct {
		name               string
		value, least, most int
	}{
		{"Hidden", c.Hidden, 8, maxHidden},
		{"Experts", c.Experts, 1, abi.MaxExperts},
		{"TopK", c.TopK, 1, abi.MaxTopK},
		{"MaxTokens", c.MaxTokens, 1, maxTokens},
		{"RowBytes", c.RowBytes, opaqueLeast, opaqueRow},
		{"ScaleBytes", c.ScaleBytes, 0, opaqueScale},
		{"Alignment", c.Alignment, 1, maxAlignment},
		{"Lanes", c.Lanes, 1, maxLanes},
		{"Workgroups", c.Workgroups, 0, abi.MaxWorkgroups},
	} {
		if limit.value < limit.least || limit.value > limit.most {
			return fmt.Errorf("dispatch: %s is %d: use %d to %d", limit.name, limit.value, limit.least, limit.most)
		}
	}
	return nil
}
