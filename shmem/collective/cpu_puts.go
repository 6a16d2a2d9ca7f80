package collective

import "github.com/moeshmem/moeshmem/internal/abi"

func (r *cpuRunner) runPuts(call *call, dst, src []byte) {
	p := &call.staged
	stripe, scalesAt := r.layout.evenRounds(call)
	for this := r.firstRound(call, stripe, scalesAt); this.base == 0 || this.base < p.longest; this.base += stripe {
		r.step++
		if p.shared {
			r.share(this.sendRange(r.compose(call, r.rank), src, p.sends[r.rank]))
		}
		for turn := 0; !p.shared && turn < r.Size(); turn++ {
			rank := r.destination(turn)
			r.send(rank, r.outgoing(rank), this.sendRange(r.compose(call, rank), src, p.sends[rank]), 0)
		}
		if !r.awaitMessages() || (this.base == 0 && !r.callsAgree(call)) {
			return
		}
		bytes := this.length(p.slice)
		if p.collect == abi.CollectNone {
			this.reduceInto(this.part(dst, abi.Range{Bytes: uint64(p.slice)}), r.rows)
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
