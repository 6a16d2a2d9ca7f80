package collective

import (
	"sync/atomic"
	"time"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/shmem"
)

// cpuMember is what the CPU's runners share. They follow the kernels in src/, as one workgroup.
type cpuMember struct {
	*Communicator
	cpu   *endpoint.CPU
	heaps [][]byte // by rank, as are the next; nil on other machines
	roll  [][abi.HeaderWords]uint64
	rows  [][]byte

	epoch   uint64 // counts calls
	step    uint64
	fault   abi.Status // of the call in hand
	reducer reducer
}

func newCPUMember(c *Communicator) *cpuMember {
	r := &cpuMember{
		Communicator: c, cpu: endpoint.Of(c.pe).(*endpoint.CPU),
		roll: make([][abi.HeaderWords]uint64, c.Size()), rows: make([][]byte, c.Size()),
	}
	for rank := range c.Size() {
		r.heaps = append(r.heaps, c.info.Heaps[c.config.Team.PE(rank)].Host)
	}
	return r
}

// awaitMembers waits until ready holds for every rank, or left is set. It returns the first for which it does not.
func (r *cpuMember) awaitMembers(timeout time.Duration, left *uint64, ready func(rank int) bool) (absent int) {
	var missing int
	r.cpu.AwaitMember(r.isMember, timeout, &missing, func() bool {
		for absent < r.Size() && ready(absent) {
			absent++
		}
		missing = r.config.Team.PE(min(absent, r.Size()-1))
		return absent == r.Size() || atomic.LoadUint64(left) != 0 // pairs with the store in giveUp
	})
	return absent
}

// cpuRunner serves a team on one machine. This file is its members.h.
type cpuRunner struct {
	*cpuMember
	mails []*abi.CollectiveMail // by rank
}

func newCPURunner(c *Communicator) *cpuRunner {
	r := &cpuRunner{cpuMember: newCPUMember(c)}
	for _, heap := range r.heaps[:c.nearRanks] {
		r.mails = append(r.mails, shm.At[abi.CollectiveMail](heap[c.mail:]))
	}
	return r
}

func (r *cpuRunner) run(_ shmem.Stream, call *call) (abi.Status, error) {
	r.begin()
	dst, src := shmem.View[byte](call.dst), shmem.View[byte](call.src)
	switch call.algorithm {
	case flat:
		r.runFlat(call, dst, src)
	case direct:
		r.runDirect(call, dst, src)
	default:
		r.runStaged(call, dst, src)
	}
	return r.end(call), nil
}

func (r *cpuMember) begin() { r.epoch, r.fault = r.epoch+1, abi.Status{} }

// end returns the call's fault, and fills the output with NaN if there is one.
func (r *cpuMember) end(call *call) abi.Status {
	if r.fault.Fault != 0 {
		output := shmem.View[byte](call.output(r.rank))
		for i := range output {
			output[i] = abi.FailedByte
		}
	}
	return r.fault
}

func (*cpuMember) reported() (abi.Status, bool) { return abi.Status{}, false }

func (r *cpuMember) engineReaches(b shmem.Buffer) bool { return r.cpu.Reaches(shmem.View[byte](b)) }

func (r *cpuMember) wake(rank int) { r.cpu.Wake(r.config.Team.PE(rank)) }

// left pairs with the store in giveUp.
func (r *cpuRunner) left() uint64 { return atomic.LoadUint64(&r.mails[r.rank].Left) }

// giveUp notes why a wait for rank failed. The first to give up tells every member.
func (r *cpuRunner) giveUp(rank int, reason uint64) {
	left := r.left()
	if left == 0 {
		left = reason | uint64(r.info.Me<<abi.LeftWaiterShift|r.config.Team.PE(rank))
		for to, mail := range r.mails {
			atomic.StoreUint64(&mail.Left, left)
			r.wake(to)
		}
	}
	r.fault = abi.Status{Fault: abi.FaultPeerAborted, Value: int64(left)}
}

// await waits until ready holds for every member, or one has left.
func (r *cpuRunner) await(ready func(rank int) bool) bool {
	absent := r.awaitMembers(r.info.Timeout, &r.mails[r.rank].Left, ready)
	if absent < r.Size() || r.left() != 0 {
		r.giveUp(absent, abi.LeftForPeer)
	}
	return r.fault.Fault == 0
}

// meet waits until every member has come as far. Each has a row of Steps, and so a cache line.
func (r *cpuRunner) meet() bool {
	r.step++
	for rank, mail := range r.mails {
		atomic.StoreUint64(&mail.Steps[r.rank][0], r.step) // pairs with the load below
		r.wake(rank)
	}
	return r.await(func(rank int) bool { return atomic.LoadUint64(&r.mails[r.rank].Steps[rank][0]) >= r.step })
}

// callRoll begins a call, and says whether every member made it. What they wrote before is then visible.
func (r *cpuRunner) callRoll(call *call) bool {
	stamp := r.epoch << abi.HeaderBits
	for rank, mail := range r.mails {
		words := &mail.Headers[r.epoch%2][r.rank].Words
		copy(words[abi.HeaderBytes:], call.header[abi.HeaderBytes:])
		if call.kind == allToAllV {
			words[abi.HeaderBytes] = call.staged.sends[rank].Bytes
		}
		atomic.StoreUint64(&words[abi.HeaderCall], stamp|call.header[abi.HeaderCall]) // pairs with the load below
		r.wake(rank)
	}
	headers := &r.mails[r.rank].Headers[r.epoch%2]
	if !r.await(func(rank int) bool {
		return atomic.LoadUint64(&headers[rank].Words[abi.HeaderCall])^stamp <= headerMask
	}) {
		return false
	}
	for rank := range r.roll {
		r.roll[rank] = headers[rank].Words
	}
	return r.callsAgree(call)
}

// callsAgree says whether every member on the roll made this call.
func (r *cpuMember) callsAgree(call *call) bool {
	summary := func(words [abi.HeaderWords]uint64) int64 {
		return int64(words[abi.HeaderCall]<<abi.HeaderBits | words[abi.HeaderBytes])
	}
	for rank := range r.roll {
		mine, theirs := summary(call.header), summary(r.roll[rank])
		tags := [2]uint32{uint32(call.header[abi.HeaderTag]), uint32(r.roll[rank][abi.HeaderTag])}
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
func (r *cpuMember) countsAgree(p *stagedPlan) bool {
	var sum uint64
	fault := abi.Status{Fault: abi.FaultCounts, PE: -1}
	for rank, words := range r.roll {
		sum, p.longest = sum+words[abi.HeaderSrc], max(p.longest, int64(words[abi.HeaderDst]))
		if expected := p.receives[rank].Bytes; fault.PE < 0 && words[abi.HeaderBytes] != expected {
			fault.PE, fault.Value, fault.Other = int32(r.config.Team.PE(rank)), int64(expected), int64(words[abi.HeaderBytes])
		}
	}
	if sum&headerMask != 0 {
		r.fault = fault
	}
	return r.fault.Fault == 0
}
