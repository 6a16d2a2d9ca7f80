package dispatch

import (
	"errors"
	"fmt"
	"slices"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/shmem"
)

const (
	maxHidden     = 32768
	maxTokens     = 65536
	maxRowBytes   = 2 * maxHidden
	maxScaleBytes = 4096
	maxAlignment  = 1024
	maxLanes      = 64
	maxRoom       = 1 << 40
)

// spec looks the configuration up in the plan's tables, and checks it for a job of pes PEs.
func (c Config) spec(pes int) (plan.Spec, error) {
	c = c.withDefaults()
	layout, err := c.layout()
	if err != nil {
		return plan.Spec{}, err
	}
	format, err := c.format()
	if err != nil {
		return plan.Spec{}, err
	}
	return plan.Spec{
		Layout: layout, Format: format, Hidden: c.Hidden, Experts: c.Experts, TopK: c.TopK, MaxTokens: c.MaxTokens,
		OpaqueRowBytes: c.RowBytes, OpaqueScaleBytes: c.ScaleBytes, Alignment: c.Alignment, CapacityLimit: c.Capacity, Lanes: c.Lanes, Room: c.Room,
		ColumnMajor: c.ColumnMajor, Swizzled: c.Swizzled, Sources: c.Sources, FP8Results: c.Results == FP8,
		Maskable: c.Maskable, Elastic: c.Elastic, SumOnMachine: c.SumOnMachine,
	}, c.check(&layout, &format, pes)
}

func (c Config) layout() (plan.Layout, error) {
	var names []string
	for _, layout := range plan.Layouts {
		if names = append(names, layout.Name); layout.Name == string(c.Layout) {
			return layout, nil
		}
	}
	return plan.Layout{}, fmt.Errorf("dispatch: Layout is %q: use one of %q", c.Layout, names)
}

func (c Config) format() (plan.Format, error) {
	var rows, scales []string
	for _, format := range plan.Formats {
		if rows = append(rows, format.Rows); format.Rows != string(c.Rows) {
			continue
		}
		if scales = append(scales, format.Scales); c.Scales == "" || format.Scales == string(c.Scales) {
			return format, nil
		}
	}
	if scales == nil {
		return plan.Format{}, fmt.Errorf("dispatch: Rows is %q: use one of %q", c.Rows, slices.Compact(rows))
	}
	return plan.Format{}, fmt.Errorf("dispatch: Scales is %q for %s rows: use one of %q, or other rows", c.Scales, c.Rows, scales)
}

func (c Config) check(layout *plan.Layout, format *plan.Format, pes int) error {
	switch {
	case pes < 1 || pes > shmem.MaxPEs:
		return fmt.Errorf("dispatch: there are %d PEs: use 1 to %d", pes, shmem.MaxPEs)
	case c.ColumnMajor && !format.Quantizes() && (c.ScaleBytes == 0 || c.ScaleBytes%4 != 0):
		return fmt.Errorf("dispatch: ColumnMajor is set, but %s rows have %d bytes of scales: use %s rows, or ScaleBytes that are a multiple of 4",
			c.Rows, c.ScaleBytes, FP8)
	case c.Swizzled && c.ColumnMajor:
		return errors.New("dispatch: both Swizzled and ColumnMajor are set, but scales have one layout: use the one that your GEMM takes")
	case c.Swizzled && (format.Scale != plan.Uint8 || format.Opaque && (c.ScaleBytes == 0 || c.ScaleBytes%4 != 0)):
		return fmt.Errorf("dispatch: Swizzled is set, but %s rows have no whole words of scale bytes: use %q, %q or %q rows, or ScaleBytes that are a multiple of 4",
			c.Rows, MXFP8, MXFP4, NVFP4)
	case format.Opaque && format.RowScale && (c.ScaleBytes < 8 || c.ScaleBytes%4 != 0):
		return fmt.Errorf("dispatch: Scales is %q and ScaleBytes is %d: use a multiple of 4 from 8 on, of which the last 4 are the row's own scale",
			c.Scales, c.ScaleBytes)
	case layout.ByExpert && layout.FixedGroups && c.Capacity != 0:
		return fmt.Errorf("dispatch: Capacity is %d, but layout %s has room for the worst case: leave it 0, or use layout %s",
			c.Capacity, c.Layout, ByExpert)
	case layout.External && (format.Quantizes() || format.RowScale || c.ColumnMajor || c.Swizzled || c.Results != BF16):
		return fmt.Errorf("dispatch: layout %s takes only %q or %q rows: use those, and leave Scales, ColumnMajor, Swizzled and Results out",
			c.Layout, BF16, Opaque)
	case layout.External && (c.RowBytes%16 != 0 || c.ScaleBytes%4 != 0):
		return fmt.Errorf("dispatch: RowBytes is %d and ScaleBytes %d: in layout %s, pad them to multiples of 16 and of 4", c.RowBytes, c.ScaleBytes, c.Layout)
	case layout.Flexible && (c.Results != BF16 || c.SumOnMachine):
		return fmt.Errorf("dispatch: layout %s has only %q results, summed once: leave Results and SumOnMachine out", c.Layout, BF16)
	case !layout.Flexible && c.Room != 0:
		return fmt.Errorf("dispatch: Room is %d, but layout %s sizes itself: leave it 0, or use layout %s", c.Room, c.Layout, Flexible)
	case c.Results != BF16 && c.Results != FP8:
		return fmt.Errorf("dispatch: Results is %q: use %q or %q", c.Results, BF16, FP8)
	case c.SumOnMachine && c.Results == FP8:
		return fmt.Errorf("dispatch: SumOnMachine is set and Results is %q, but a machine's sums travel in %s: use one of the two", FP8, BF16)
	case c.SumOnMachine && c.Elastic:
		return errors.New("dispatch: SumOnMachine and Elastic are set, but a lost gateway would take its whole machine's sums with it: use one of the two")
	case c.Hidden%8 != 0:
		return fmt.Errorf("dispatch: Hidden is %d: pad it to a multiple of 8", c.Hidden)
	case !format.Opaque && (c.RowBytes != 0 || c.ScaleBytes != 0):
		return fmt.Errorf("dispatch: RowBytes is %d and ScaleBytes %d, but %s rows size themselves: leave both 0, or use %s rows",
			c.RowBytes, c.ScaleBytes, c.Rows, Opaque)
	case !layout.ByExpert && (c.Alignment != 1 || c.Capacity != 0):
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
		{"RowBytes", c.RowBytes, plan.OnlyIf(format.Opaque, 1), maxRowBytes},
		{"ScaleBytes", c.ScaleBytes, 0, maxScaleBytes},
		{"Alignment", c.Alignment, 1, maxAlignment},
		{"Room", c.Room, 0, maxRoom},
		{"Lanes", c.Lanes, 1, maxLanes},
		{"Workgroups", c.Workgroups, 0, abi.MaxWorkgroups},
	} {
		if limit.value < limit.least || limit.value > limit.most {
			return fmt.Errorf("dispatch: %s is %d: use %d to %d", limit.name, limit.value, limit.least, limit.most)
		}
	}
	return nil
}
