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
	case abi.CodecMXFP4:
		vector.QuantizeMXFP4(e.wireRow, e.wireScales, shm.View[uint16](row))
	case abi.CodecNVFP4:
		vector.QuantizeNVFP4(e.wireRow, e.wireScales, shm.View[uint16](row), shmem.View[float32](call.Scales)[0])
	case abi.CodecNVFP4PerToken:
		values, words := shm.View[uint16](row), shm.View[float32](e.wireScales)
		words[len(words)-1] = vector.QuantizeNVFP4(e.wireRow, e.wireScales, values, vector.NVFP4GlobalScale(values))
	}
	return e.wireRow, e.wireScales
}

// storeScales gives one of this PE's rows the scales that travelled with it.
func (e *Executor) storeScales(row int, scales []byte) {
	if e.scaleLayout.Enabled != 0 {
		e.layOutScales(&e.scaleLayout, shm.View[uint32](e.pe.Heaps[e.me].Host[e.slot.Scales:]), row, scales)
	} else {
		copy(e.rowsOn(e.me, e.slot.Scales, e.ScaleBytes, row, 1), scales)
	}
}
