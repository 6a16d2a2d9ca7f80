package dispatch

import (
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// storeScales gives a received row its scales.
func (l *cpuLane) storeScales(row int, scales []byte) {
	if l.scaleLayout.BlockRows == 0 {
		copy(l.rowsOn(l.me, l.at.Scales, l.scaleBytes, row, 1), scales)
		return
	}
	layOutScales(&l.scaleLayout, l.ownWords(l.at.Scales, l.givenScaleRows()*l.givenScaleBytes()/4), row, scales)
}

// layOutScales follows kernels/src/moe/scales.h.
func layOutScales(layout *abi.ScaleLayout, all []uint32, row int, scales []byte) {
	block, within := uint32(row)/layout.BlockRows, uint32(row)%layout.BlockRows
	to := all[int(block)*int(layout.BlockWords)+int(within)*int(layout.RowWords):]
	for w, word := range shm.View[uint32](scales) {
		switch {
		case layout.Packed == 0:
			to[w*int(layout.ColumnWords)] = word
		case w%4 == 0:
			to[w/4*int(layout.ColumnWords)] = word >> 23
		default:
			to[w/4*int(layout.ColumnWords)] |= word >> 23 << (w % 4 * 8)
		}
	}
}
