package collective

import (
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/kernels/cpu"
)

// reducerBlock is how many elements are widened at a time: whole groups of FP8.
const reducerBlock = 8 * abi.FP8Group

// reducer has the CPU's arithmetic, and its working memory.
type reducer struct {
	totals, terms [reducerBlock]float32
	floats        [abi.MaxPEs][]float32
	halves        [abi.MaxPEs][]uint16
}

func widen(typ Type, dst []float32, src []byte) {
	switch typ {
	case Float32:
		copy(shm.Bytes(dst), src)
	case BFloat16:
		cpu.DecodeBF16(dst, shm.View[uint16](src))
	default:
		cpu.DecodeF16(dst, shm.View[uint16](src))
	}
}

func narrow(typ Type, dst []byte, src []float32) {
	switch typ {
	case Float32:
		copy(dst, shm.Bytes(src))
	case BFloat16:
		cpu.EncodeBF16(shm.View[uint16](dst), src)
	default:
		cpu.EncodeF16(shm.View[uint16](dst), src)
	}
}

func views[T any](into [][]T, rows [][]byte) [][]T {
	for i, row := range rows {
		into[i] = shm.View[T](row)
	}
	return into[:len(rows)]
}

// reduce fills dst from rows that are at least as long. It may be one of them.
func (r *reducer) reduce(call *call, dst []byte, rows [][]byte) {
	switch typ := call.typ; {
	case call.op == Sum && typ == Float32:
		cpu.SumFloat32(shm.View[float32](dst), views(r.floats[:], rows))
	case call.op == Sum && typ == BFloat16:
		cpu.Sum(shm.View[uint16](dst), views(r.halves[:], rows))
	default:
		for at, each := int64(0), typ.bytes(); at < int64(len(dst)); at += reducerBlock * each {
			narrow(typ, dst[at:], r.fold(call.op, min(reducerBlock, (int64(len(dst))-at)/each), len(rows), func(terms []float32, rank int) {
				widen(typ, terms, rows[rank][at:])
			}))
		}
	}
}

// fold reduces a block of count elements, which load gives for each rank.
func (r *reducer) fold(op Op, count int64, members int, load func(terms []float32, rank int)) []float32 {
	totals, terms := r.totals[:count], r.terms[:count]
	clear(totals)
	for rank := range members {
		switch load(terms, rank); {
		case op <= Avg:
			cpu.SumFloat32(totals, append(r.floats[:0], totals, terms))
		case rank == 0:
			copy(totals, terms)
		default:
			for i, term := range terms {
				if total := totals[i]; (op == Max && term > total) || (op == Min && term < total) || term != term {
					totals[i] = term
				}
			}
		}
	}
	if op == Avg {
		for i := range totals {
			totals[i] /= float32(members)
		}
	}
	return totals
}

// fp8Slot is a scratch slot that holds FP8. Its methods take the index of an element that starts a group.
type fp8Slot struct {
	codes  []byte
	scales []float32
}

func (s fp8Slot) store(at int64, values []float32) {
	cpu.QuantizeFloat32(s.codes[at:], s.scales[at/abi.FP8Group:], values)
}

func (s fp8Slot) load(values []float32, at int64) {
	cpu.DequantizeFP8(values, s.codes[at:], s.scales[at/abi.FP8Group:])
}

func (r *reducer) quantize(typ Type, dst fp8Slot, src []byte) {
	for at, count := int64(0), int64(len(src))/typ.bytes(); at < count; at += reducerBlock {
		values := r.terms[:min(reducerBlock, count-at)]
		widen(typ, values, src[at*typ.bytes():])
		dst.store(at, values)
	}
}

func (r *reducer) dequantize(typ Type, dst []byte, src fp8Slot) {
	for at, count := int64(0), int64(len(dst))/typ.bytes(); at < count; at += reducerBlock {
		values := r.terms[:min(reducerBlock, count-at)]
		src.load(values, at)
		narrow(typ, dst[at*typ.bytes():], values)
	}
}
