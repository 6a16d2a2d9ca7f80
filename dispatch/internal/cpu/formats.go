package cpu

import (
	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	vector "github.com/moeshmem/moeshmem/kernels/cpu"
	"github.com/moeshmem/moeshmem/shmem"
)

// encode returns a token's row and scales as they travel.
func (e *Executor) encode(call *plan.Dispatch, token int) (row, scales []byte) {
	row = shmem.View[byte](call.Rows)[token*e.InputBytes:][:e.InputBytes]
	switch e.Format.Codec {
	case abi.CodecCopy:
		return row, shmem.View[byte](call.Scales)[token*e.ScaleBytes:][:e.ScaleBytes]
	case abi.CodecFP8:
		vector.QuantizeFP8(e.wireRow, shm.View[float32](e.wireScales), shm.View[uint16](row))
	case abi.CodecFP8PowerOfTwo:
		vector.QuantizeFP8PowerOfTwo(e.wireRow, shm.View[float32](e.wireScales), shm.View[uint16](row))
	case abi.CodecMXFP8:
		vector.QuantizeMXFP8(e.wireRow, e.wireScales, shm.View[uint16](row))
	}
	return e.wireRow, e.wireScales
}

// storeScales gives one of this PE's rows the scales that travelled with it.
func (e *Executor) storeScales(row int, scales []byte) {
	if e.scaleLayout.Enabled != 0 {
		layOutScales(&e.scaleLayout, shm.View[uint32](e.pe.Heaps[e.me].Host[e.slot.Scales:]), row, scales)
	} else {
		copy(e.rowsOn(e.me, e.slot.Scales, e.ScaleBytes, row, 1), scales)
	}
}

func layOutScales(layout *abi.ScaleLayout, all []uint32, row int, scales []byte) {
	const mantissaBits = 23
	block, within := uint32(row)/layout.BlockRows, uint32(row)%layout.BlockRows
	to := all[int(block)*int(layout.BlockWords)+int(within)*int(layout.RowWords):]
	for w, word := range shm.View[uint32](scales) {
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
