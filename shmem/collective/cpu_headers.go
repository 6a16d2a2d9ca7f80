package collective

import (
	"sync/atomic"

	"github.com/moeshmem/moeshmem/internal/abi"
)

// headerFor returns the header that a rank is sent.
func (c *call) headerFor(rank int) header {
	h := c.header
	if c.kind == allToAllV {
		h[abi.HeaderBytes] = c.staged.sends[rank].Bytes
	}
	return h
}

// exchangeHeaders begins a call on one machine, and says whether every member made the same call. All that the
// members wrote before it is then visible.
func (r *cpuRunner) exchangeHeaders(call *call) bool {
	epochBits := r.epoch << abi.HeaderBits
	for rank := range r.Size() {
		words, h := &r.mailOf(rank).Headers[r.epoch%2][r.rank].Words, call.headerFor(rank)
		copy(words[abi.HeaderBytes:], h[abi.HeaderBytes:])
		atomic.StoreUint64(&words[abi.HeaderCall], epochBits|h[abi.HeaderCall]) // pairs with the load below
		r.wake(rank)
	}
	headers := &r.mailOf(r.rank).Headers[r.epoch%2]
	if !r.awaitMembers(func(rank int) bool {
		return atomic.LoadUint64(&headers[rank].Words[abi.HeaderCall])^epochBits <= headerMask
	}) {
		return false
	}
	for rank := range r.headers {
		r.headers[rank] = headers[rank].Words
	}
	return r.callsAgree(call)
}

// callsAgree says whether every member's header describes this call.
func (r *cpuRunner) callsAgree(call *call) bool {
	summary := func(words header) int64 {
		return int64(words[abi.HeaderCall]<<abi.HeaderBits | words[abi.HeaderBytes])
	}
	for rank := range r.headers {
		mine, theirs := summary(call.header), summary(r.headers[rank])
		tags := [2]uint32{uint32(call.header[abi.HeaderTag]), uint32(r.headers[rank][abi.HeaderTag])}
		if differing := uint64(mine ^ theirs); differing > headerMask || (differing != 0 && call.kind != allToAllV) || tags[0] != tags[1] {
			r.fault = abi.Status{
				Fault: abi.FaultMismatch, PE: int32(r.config.Team.PE(rank)), Token: int32(r.epoch), Value: mine, Other: theirs, Tags: tags,
			}
			return false
		}
	}
	return call.kind != allToAllV || r.countsAgree(&call.staged)
}

// countsAgree checks that what each member sends is what the other expects, and finds the longest range.
func (r *cpuRunner) countsAgree(p *stagedPlan) bool {
	var sum uint64
	fault := abi.Status{Fault: abi.FaultCounts, PE: -1}
	for rank, words := range r.headers {
		sum, p.longest = sum+words[abi.HeaderSrc], max(p.longest, int64(words[abi.HeaderDst]))
		if expected := p.receives[rank].Bytes; fault.PE < 0 && words[abi.HeaderBytes] != expected {
			fault.PE, fault.Value, fault.Other = int32(r.config.Team.PE(rank)), int64(expected), int64(words[abi.HeaderBytes])
		}
	}
	// An elastic team's sum lacks the absent members' terms, so there the receiver's vote tells the others.
	if fault.PE >= 0 && r.config.Elastic || sum&headerMask != 0 && !r.config.Elastic {
		r.fault = fault
	}
	return r.fault.Fault == 0
}
