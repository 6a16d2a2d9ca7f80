package collective

import (
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// round is one pass of a call through the scratch slots. Its methods follow src/wire.h.
type round struct {
	*reducer
	call         *call
	store        func(dst, src []byte)
	base, stripe int64
	scalesAt     int64
}

func (r *cpuRunner) firstRound(call *call, stripe, scalesAt int64) round {
	return round{reducer: &r.reducer, call: call, store: r.storer(call), stripe: stripe, scalesAt: scalesAt}
}

// length returns how many of a range's bytes are in this round.
func (r round) length(bytes int64) int64 { return max(0, min(r.stripe, bytes-r.base)) }

// part returns this round's stripe of a range of buffer.
func (r round) part(buffer []byte, of abi.Range) []byte {
	return buffer[int64(of.Offset)+min(r.base, int64(of.Bytes)):][:r.length(int64(of.Bytes))]
}

func (r round) exact() bool { return r.call.algorithm != lowPrecision }

func (r round) fp8(slot []byte) fp8Slot {
	return fp8Slot{slot[:r.scalesAt], shm.View[float32](slot[r.scalesAt:])}
}

// extent returns how much of a slot so many bytes of a stripe use.
func (r round) extent(bytes int64) int64 {
	if r.exact() || bytes == 0 {
		return bytes
	}
	return r.scalesAt + 4*ceilDiv(bytes/r.call.typ.bytes(), abi.FP8Group)
}

func (r round) send(slot, src []byte) {
	if r.exact() {
		copy(slot, src)
	} else {
		r.quantize(r.call.typ, r.fp8(slot), src)
	}
}

// sendRange sends this round's stripe of a range of buffer, and returns its extent.
func (r round) sendRange(slot, buffer []byte, of abi.Range) int64 {
	part := r.part(buffer, of)
	r.send(slot, part)
	return r.extent(int64(len(part)))
}

func (r round) receive(dst, slot []byte) {
	if r.exact() {
		r.store(dst, slot)
	} else {
		r.dequantize(r.call.typ, dst, r.fp8(slot))
	}
}

func (r round) reduceInto(dst []byte, slots [][]byte) {
	if typ := r.call.typ; r.exact() {
		r.reduce(r.call, dst, slots)
	} else {
		r.foldFP8(int64(len(dst)), slots, func(at int64, totals []float32) { narrow(typ, dst[at*typ.bytes():], totals) })
	}
}

func (r round) reduceToSlot(result []byte, bytes int64, slots [][]byte) {
	if r.exact() {
		r.reduce(r.call, result[:bytes], slots)
	} else {
		r.foldFP8(bytes, slots, r.fp8(result).store)
	}
}

// foldFP8 hands each block of totals to sink, with the index of its first element.
func (r round) foldFP8(bytes int64, slots [][]byte, sink func(at int64, totals []float32)) {
	for at, count := int64(0), bytes/r.call.typ.bytes(); at < count; at += reducerBlock {
		sink(at, r.fold(r.call.op, min(reducerBlock, count-at), len(slots), func(terms []float32, rank int) {
			r.fp8(slots[rank]).load(terms, at)
		}))
	}
}
