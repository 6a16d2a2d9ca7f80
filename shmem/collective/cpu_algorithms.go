package collective

import (
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/kernels/cpu"
)

const (
	// cpuStretch keeps a round's slots in the cache.
	cpuStretch = 128 << 10
	// cpuPiece keeps a sum in the first-level cache until it has been passed on.
	cpuPiece = 8 << 10
)

// streams says whether the members' buffers together are too long for the output to stay in the cache.
func (r *cpuRunner) streams(call *call) bool {
	return shm.OutgrowsCache((call.dst.Len() + call.src.Len()) * int64(r.Size()))
}

func (r *cpuRunner) storer(call *call) func(dst, src []byte) {
	if r.streams(call) {
		return cpu.Stream
	}
	return cpu.Copy
}

// runFlat needs no tags beside its data, since its header follows them.
func (r *cpuRunner) runFlat(call *call, dst, src []byte) {
	p, half := call.flat, r.mail+r.layout.flat+int64(r.epoch%2)*8*r.layout.flatWords
	if p.parts > 0 {
		copy(r.heaps[r.rank][half:], src)
	}
	if !r.callRoll(call) {
		return
	}
	rows := r.rows[:p.sources]
	for i := range rows {
		rows[i] = r.heaps[p.first+i][half+int64(p.part)*call.chunk:][:call.chunk]
	}
	if call.kind.reduces() {
		r.reducer.reduce(call, dst, rows)
	} else {
		for i, row := range rows {
			copy(dst[int64(i)*call.chunk:], row)
		}
	}
}

func (r *cpuRunner) runDirect(call *call, dst, src []byte) {
	if !r.callRoll(call) {
		return
	}
	if call.kind.reduces() {
		r.reduceDirect(call, dst)
	} else {
		r.pushDirect(call, src)
	}
	r.meet()
}

// at returns a member's source or destination, from an offset on.
func (r *cpuRunner) at(rank, word int, offset int64) []byte {
	return r.heaps[rank][int64(r.roll[rank][word])+offset:]
}

func (r *cpuRunner) reduceDirect(call *call, dst []byte) {
	p := call.direct
	if p.stores != 0 {
		dst = dst[p.dstAt:]
	}
	streaming := r.streams(call)
	for at := int64(0); at < p.bytes; at += cpuPiece {
		result := dst[at:min(at+cpuPiece, p.bytes)]
		for rank := range r.rows {
			r.rows[rank] = r.at(rank, abi.HeaderSrc, p.srcAt+at)
		}
		r.reducer.reduce(call, result, r.rows)
		peers := r.rows[:0]
		for rank := range r.Size() {
			if p.stores>>rank&1 != 0 && rank != r.rank {
				peers = append(peers, r.at(rank, abi.HeaderDst, p.dstAt+at))
			}
		}
		cpu.Scatter(peers, result, streaming)
	}
}

func (r *cpuRunner) pushDirect(call *call, src []byte) {
	p, store := call.direct, r.storer(call)
	each := func(ranks uint64, move func(pe int, dst, src []byte) error) {
		for turn := range r.Size() {
			if rank := (r.rank + 1 + turn) % r.Size(); ranks>>rank&1 != 0 &&
				move(r.config.Team.PE(rank), r.at(rank, abi.HeaderDst, p.dstAt), src[int64(rank)*p.srcAt:][:p.bytes]) != nil {
				r.giveUp(rank, abi.LeftForQueue)
			}
		}
	}
	each(p.packets, func(pe int, dst, src []byte) error {
		_, err := r.cpu.SubmitCopy(pe, dst, src)
		return err
	})
	each(p.stores, func(_ int, dst, src []byte) error {
		store(dst, src)
		return nil
	})
	each(p.packets, func(pe int, _, _ []byte) error { return r.cpu.Complete(1 << pe) })
}

// round is one pass through the slots.
type round struct {
	*cpuRunner
	call          *call
	base, stretch int64
	half          int64 // where in a heap its slots are
	scalesAt      int64
}

func (r *cpuRunner) runStaged(call *call, dst, src []byte) {
	p := &call.staged
	if !r.callRoll(call) || (call.kind == allToAllV && !r.countsAgree(p)) {
		return
	}
	capacity, scalesAt := r.layout.capacity(call)
	for this := (round{cpuRunner: r, call: call, stretch: min(capacity, cpuStretch), scalesAt: scalesAt}); this.base < p.longest; this.base += this.stretch {
		this.half = r.mail + r.layout.scratch + this.base/this.stretch%2*int64(r.Size())*r.layout.slotBytes
		run := this.exact
		if call.algorithm == lowPrecision {
			run = this.fp8
		}
		if !run(dst, src) {
			return
		}
	}
}

func (r round) slot(on, of int) []byte {
	return r.heaps[on][r.half+int64(of)*r.layout.slotBytes:][:r.layout.slotBytes]
}

// outbox returns the slot that holds what this member collects from rank.
func (r round) outbox(rank int) []byte {
	if r.call.staged.collect == abi.CollectPeers {
		return r.slot(rank, rank)
	}
	return r.slot(r.rank, rank)
}

// part returns this round's stretch of a range of buffer.
func (r round) part(buffer []byte, of abi.Range) []byte {
	buffer = buffer[of.Offset:][:of.Bytes]
	return buffer[min(r.base, int64(len(buffer))):min(r.base+r.stretch, int64(len(buffer)))]
}

func (r round) exact(dst, src []byte) bool {
	p, reduces := &r.call.staged, r.call.kind.reduces()
	for rank, send := range p.sends {
		// A reduction reads its own term where it is.
		if r.rows[rank] = r.slot(r.rank, rank); reduces && rank == r.rank {
			r.rows[rank] = r.part(src, send)
		} else {
			copy(r.slot(rank, r.rank), r.part(src, send))
		}
	}
	if !r.meet() {
		return false
	}
	if p.collect == abi.CollectNone {
		r.reducer.reduce(r.call, dst[r.base:][:len(r.rows[r.rank])], r.rows)
		return true
	}
	if reduces {
		r.reducer.reduce(r.call, r.slot(r.rank, r.rank)[:len(r.rows[r.rank])], r.rows)
		if !r.meet() {
			return false
		}
	}
	store := r.storer(r.call)
	for rank, receive := range p.receives {
		store(r.part(dst, receive), r.outbox(rank))
	}
	return true
}

func (r round) fp8(dst, src []byte) bool {
	p, typ := &r.call.staged, r.call.typ
	packed := func(slot []byte) fp8Slot { return fp8Slot{slot[:r.scalesAt], shm.View[float32](slot[r.scalesAt:])} }
	for rank, send := range p.sends {
		r.reducer.quantize(typ, packed(r.slot(rank, r.rank)), r.part(src, send))
	}
	if !r.meet() {
		return false
	}
	if r.call.kind.reduces() {
		count := int64(len(r.part(src, p.sends[r.rank]))) / typ.bytes()
		for at := int64(0); at < count; at += reducerBlock {
			totals := r.reducer.fold(r.call.op, min(reducerBlock, count-at), r.Size(), func(terms []float32, rank int) {
				packed(r.slot(r.rank, rank)).load(terms, at)
			})
			if p.collect == abi.CollectNone {
				narrow(typ, dst[r.base+at*typ.bytes():], totals)
			} else {
				packed(r.slot(r.rank, r.rank)).store(at, totals)
			}
		}
		if p.collect != abi.CollectNone && !r.meet() {
			return false
		}
	}
	for rank, receive := range p.receives {
		r.reducer.dequantize(typ, r.part(dst, receive), packed(r.outbox(rank)))
	}
	return true
}
