package collective

import (
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/kernels/cpu"
)

// submit sends any memory to an offset in a PE's heap, as packets.
func (r *cpuRunner) submit(pe int, offset int64, src []byte) (err error) {
	if !r.info.Near(pe) {
		return r.cpu.Put(offset, endpoint.Span{Host: src, Len: int64(len(src))}, pe)
	}
	dst := r.info.Heaps[pe].Host[offset:][:len(src)]
	if r.cpu.Reaches(src) {
		_, err = r.cpu.SubmitCopy(pe, dst, src)
		return err
	}
	for at := 0; err == nil && at < len(src); at += cpuStripe {
		part := src[at:min(at+cpuStripe, len(src))]
		err = r.cpu.SubmitStaged(pe, dst[at:][:len(part)], func(buffer []byte) { cpu.Copy(buffer, part) })
	}
	return err
}

func (r *cpuRunner) runPackets(call *call, dst, src []byte) {
	if !r.exchangeHeaders(call) {
		return
	}
	p, slotBytes := &call.staged, r.packetSlotBytes()
	slot := func(of round, rank int) int64 {
		return r.mail + r.layout.scratch + (of.base/of.stripe%2*int64(r.Size())+int64(rank))*slotBytes
	}
	eachPeer := func(do func(rank, pe int) error) {
		for turn := 1; turn < r.Size() && r.fault.Fault == 0; turn++ {
			if rank := (r.rank + turn) % r.Size(); do(rank, r.config.Team.PE(rank)) != nil {
				r.abortCall(rank, abi.AbortForQueue)
			}
		}
	}
	this := r.firstRound(call, slotBytes, 0)
	for last := this; ; last, this.base = this, this.base+this.stripe {
		eachPeer(func(rank, pe int) error {
			return r.submit(pe, slot(this, r.rank), this.part(src, p.sends[rank]))
		})
		copy(this.part(dst, p.receives[r.rank]), this.part(src, p.sends[r.rank]))
		for rank := 0; this.base > 0 && rank < r.Size(); rank++ {
			if rank != r.rank {
				last.receive(last.part(dst, p.receives[rank]), r.heaps[r.rank][slot(last, rank):])
			}
		}
		eachPeer(func(_, pe int) error { return r.cpu.Complete(endpoint.Only(pe)) })
		if this.base >= p.longest || !r.rendezvous() {
			return
		}
	}
}
