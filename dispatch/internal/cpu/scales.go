package cpu

import (
	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// layOutScales puts the scales that travelled with one of this PE's rows in their places among all.
// Its twin is in kernels/src/moe/formats.h.
func (e *Executor) layOutScales(layout *abi.ScaleLayout, all []uint32, row int, scales []byte) {
	const mantissaBits = 23
	words := shm.View[uint32](scales)
	if last := len(words) - 1; e.Format.RowScale {
		e.ownWords(e.slot.Shown[plan.RowScalesArray], row+1)[row], words = words[last], words[:last]
	}
	block, within := int(uint32(row)/layout.BlockRows), int(uint32(row)%layout.BlockRows)
	first := within * int(layout.RowWords)
	if i := within % abi.SwizzleRows; layout.Swizzled != 0 {
		first = (within-i)*int(layout.RowWords) + i%32*4 + i/32
	}
	to := all[block*int(layout.BlockWords)+first:]
	for w, word := range words {
		switch {
		case layout.Packed == 0:
			to[w*int(layout.ColumnWords)] = word
		case w%4 == 0:
			to[w/4*int(layout.ColumnWords)] = word >> mantissaBits
		default:
			to[w/4*int(layout.ColumnWords)] |= word >> mantissaBits << (w % 4 * 8)
		}
	}
}
