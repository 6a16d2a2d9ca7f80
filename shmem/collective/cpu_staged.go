package collective

import "github.com/moeshmem/moeshmem/internal/abi"

// cpuStripe is short enough that a round's slots stay in the cache.
const cpuStripe = 128 << 10

func (r *cpuRunner) runStaged(call *call, dst, src []byte) {
	p := &call.staged
	if !r.exchangeHeaders(call) {
		return
	}
	capacity, scalesAt := r.layout.capacity(call)
	for this := r.firstRound(call, min(capacity, cpuStripe), scalesAt); this.base < p.longest; this.base += this.stripe {
		half := r.mail + r.layout.scratch + this.base/this.stripe%2*int64(r.Size())*r.layout.slotBytes
		slot := func(on, of int) []byte { return r.heaps[on][half+int64(of)*r.layout.slotBytes:][:r.layout.slotBytes] }
		for rank, send := range p.sends {
			// An exact reduction reads its own term where it is.
			if r.rows[rank] = slot(r.rank, rank); rank == r.rank && call.kind.reduces() && call.algorithm != lowPrecision {
				r.rows[rank] = this.part(src, send)
			} else {
				this.send(slot(rank, r.rank), this.part(src, send))
			}
		}
		if !r.rendezvous() {
			return
		}
		if bytes := this.length(int64(p.sends[r.rank].Bytes)); p.collect == abi.CollectNone {
			this.reduceInto(dst[this.base:][:bytes], r.rows)
			continue
		} else if call.kind.reduces() {
			if this.reduceToSlot(slot(r.rank, r.rank), bytes, r.rows); !r.rendezvous() {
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
