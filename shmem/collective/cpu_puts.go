package collective

import "github.com/moeshmem/moeshmem/internal/abi"

func (r *cpuRunner) runPuts(call *call, dst, src []byte) {
	p := &call.staged
	stripe, scalesAt := r.layout.evenRounds(call)
	for this := r.firstRound(call, stripe, scalesAt); this.base == 0 || this.base < p.longest; this.base += stripe {
		r.step++
		if p.shared {
			part := this.part(src, p.sends[r.rank])
			this.send(r.compose(call, r.rank), part)
			r.share(this.extent(int64(len(part))))
		}
		for turn := 0; !p.shared && turn < r.Size(); turn++ {
			rank := r.destination(turn)
			part := this.part(src, p.sends[rank])
			this.send(r.compose(call, rank), part)
			r.send(rank, r.outgoing(rank), this.extent(int64(len(part))), 0)
		}
		if !r.awaitMessages() || (this.base == 0 && !r.callsAgree(call)) {
			return
		}
		bytes := this.length(p.slice)
		if p.collect == abi.CollectNone {
			this.reduceInto(dst[this.base:][:bytes], r.rows)
			continue
		}
		if p.isTree() {
			r.step++
			if result := r.compose(call, r.rank); call.kind == broadcast {
				copy(result, r.rows[call.root][:bytes])
			} else {
				this.reduceToSlot(result, bytes, r.rows)
			}
			if r.share(this.extent(bytes)); !r.awaitMessages() {
				return
			}
		}
		for rank, receive := range p.receives {
			this.receive(this.part(dst, receive), r.rows[rank])
		}
	}
}
