package collective

import (
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/kernels/cpu"
)

// cpuFragment is short enough that a sum stays in the first-level cache until it has been passed on.
const cpuFragment = 8 << 10

func (r *cpuRunner) runDirect(call *call, dst, src []byte) {
	if !r.exchangeHeaders(call) {
		return
	}
	if call.kind.reduces() {
		r.reduceDirect(call, dst)
	} else {
		r.pushDirect(call, src)
	}
	r.rendezvous()
}

// at returns a member's source or destination, from an offset on.
func (r *cpuRunner) at(rank, word int, offset int64) []byte {
	return r.heaps[rank][int64(r.headers[rank][word])+offset:]
}

func (r *cpuRunner) reduceDirect(call *call, dst []byte) {
	p := call.direct
	if p.stores != 0 {
		dst = dst[p.dstAt:]
	}
	streaming := r.streams(call)
	for at := int64(0); at < p.bytes; at += cpuFragment {
		result := dst[at:min(at+cpuFragment, p.bytes)]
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
				r.abortCall(rank, abi.AbortForQueue)
			}
		}
	}
	each(p.packets, func(pe int, dst, src []byte) error {
		return r.submit(pe, int64(shm.Address(dst)-shm.Address(r.info.Heaps[pe].Host)), src)
	})
	each(p.stores, func(_ int, dst, src []byte) error {
		store(dst, src)
		return nil
	})
	each(p.packets, func(pe int, _, _ []byte) error { return r.cpu.Complete(endpoint.Only(pe)) })
}
