package collective

import (
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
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
func (r *cpuMember) streams(call *call) bool {
	return shm.OutgrowsCache((call.dst.Len() + call.src.Len()) * int64(r.nearRanks))
}

func (r *cpuMember) storer(call *call) func(dst, src []byte) {
	if r.streams(call) {
		return cpu.Stream
	}
	return cpu.Copy
}

// runFlat needs no epoch beside its data, since its header follows them.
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
	each(p.packets, func(pe int, _, _ []byte) error { return r.cpu.Complete(endpoint.Only(pe)) })
}

func (r *cpuRunner) runStaged(call *call, dst, src []byte) {
	p := &call.staged
	if !r.callRoll(call) {
		return
	}
	capacity, scalesAt := r.layout.capacity(call)
	for this := r.firstRound(call, min(capacity, cpuStretch), scalesAt); this.base < p.longest; this.base += this.stretch {
		half := r.mail + r.layout.scratch + this.base/this.stretch%2*int64(r.Size())*r.layout.slotBytes
		slot := func(on, of int) []byte { return r.heaps[on][half+int64(of)*r.layout.slotBytes:][:r.layout.slotBytes] }
		for rank, send := range p.sends {
			// An exact reduction reads its own term where it is.
			if r.rows[rank] = slot(r.rank, rank); rank == r.rank && call.kind.reduces() && call.algorithm != lowPrecision {
				r.rows[rank] = this.part(src, send)
			} else {
				this.send(slot(rank, r.rank), this.part(src, send))
			}
		}
		if !r.meet() {
			return
		}
		if bytes := this.length(int64(p.sends[r.rank].Bytes)); p.collect == abi.CollectNone {
			this.reduceInto(dst[this.base:][:bytes], r.rows)
			continue
		} else if call.kind.reduces() {
			if this.reduceToSlot(slot(r.rank, r.rank), bytes, r.rows); !r.meet() {
				return
			}
		}
		for rank, receive := range p.receives {
			if p.collect == abi.CollectPeers {
				this.receive(this.part(dst, receive), slot(rank, rank))
			} else {
				this.receive(this.part(dst, receive), slot(r.rank, rank))
			}
		}
	}
}
