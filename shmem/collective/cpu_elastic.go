package collective

import "github.com/moeshmem/moeshmem/internal/abi"

func (r *cpuRunner) runElastic(call *call, dst, src []byte) {
	if r.aborted == 0 {
		r.step, r.view, r.skipped = 0, abi.View{}, r.unreachable()
		if call.staged.isTree() {
			r.reduceByTree(call, dst, src)
		} else {
			r.sendInRounds(call, dst, src)
		}
		r.vote()
	}
	if r.aborted != 0 {
		r.fault = abi.Status{Fault: abi.FaultPeerAborted, Value: int64(r.aborted)}
	} else if r.fault.Fault == 0 {
		r.fault = abi.Status{Fault: r.view.Fault, PE: r.view.PE}
	}
}

func (r *cpuRunner) sendInRounds(call *call, dst, src []byte) {
	p := &call.staged
	stripe, scalesAt := r.layout.evenRounds(call)
	for this := r.firstRound(call, stripe, scalesAt); this.base == 0 || this.base < p.longest; this.base += stripe {
		if !r.exchange(call, func(slot []byte, to int) int64 {
			if p.shared {
				to = r.rank
			}
			return this.sendRange(slot, src, p.sends[to])
		}) || (this.base == 0 && !r.beginAmongPresent(call, dst)) {
			return
		}
		if p.collect == abi.CollectNone {
			this.reduceInto(this.part(dst, abi.Range{Bytes: uint64(p.slice)}), r.rows)
		} else {
			r.collect(this, dst, p.receives)
		}
	}
}

func (r *cpuRunner) reduceByTree(call *call, dst, src []byte) {
	if !r.exchange(call, func([]byte, int) int64 { return 0 }) || !r.beginAmongPresent(call, dst) {
		return
	}
	// The rounds are those of the whole team, so that a slot holds each. With fewer members there are more of them.
	stripe, scalesAt := r.layout.evenRounds(call)
	slices, position := call.staged.sends, 0
	for rank := range slices {
		if !r.view.Absent.Has(rank) {
			slices[rank], position = slice(call.chunk, position, len(r.rows)), position+1
		}
	}
	longest := int64(slice(call.chunk, 0, len(r.rows)).Bytes)
	for this := r.firstRound(call, stripe, scalesAt); this.base < longest; this.base += stripe {
		if !r.exchange(call, func(slot []byte, to int) int64 { return this.sendRange(slot, src, slices[to]) }) {
			return
		}
		var sums []byte
		if !r.exchange(call, func(slot []byte, to int) int64 {
			if bytes := this.length(int64(slices[r.rank].Bytes)); to == r.rank {
				this.reduceToSlot(slot, bytes, r.rows)
				sums = slot[:this.extent(bytes)]
			} else {
				copy(slot, sums)
			}
			return int64(len(sums))
		}) {
			return
		}
		r.collect(this, dst, slices)
	}
}

// collect copies this round's part of each present member's range.
func (r *cpuRunner) collect(this round, dst []byte, ranges []abi.Range) {
	rows := r.rows
	for rank, receive := range ranges {
		if !r.view.Absent.Has(rank) {
			this.receive(this.part(dst, receive), rows[0])
			rows = rows[1:]
		}
	}
}

// beginAmongPresent follows the first step, and says whether the call may go on.
func (r *cpuRunner) beginAmongPresent(call *call, dst []byte) bool {
	p := &call.staged
	for rank := range r.headers {
		// An absent member is taken to agree.
		if r.headers[rank] = call.header; !r.view.Absent.Has(rank) {
			r.headers[rank] = r.headerFrom(rank).Words
		} else if call.kind == allToAllV {
			r.headers[rank][abi.HeaderBytes] = p.receives[rank].Bytes
		}
	}
	switch {
	case !r.callsAgree(call):
		r.view.Fault, r.view.PE = r.fault.Fault, -1
	case call.kind.hasRoot() && r.view.Absent.Has(call.root):
		r.view.Fault, r.view.PE = abi.FaultRootAbsent, int32(r.config.Team.PE(call.root))
	case !call.kind.reduces():
		for rank, receive := range p.receives {
			if r.view.Absent.Has(rank) {
				clear(dst[receive.Offset:][:receive.Bytes])
			}
		}
	}
	return r.view.Fault == 0
}

func (r *cpuRunner) absent() (abi.PESet, error) { return r.view.Absent, nil }
