package collective

import (
	"sync/atomic"
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/shmem"
)

// cpuPuts serves a team of several machines. It follows src/puts.h and src/post.h, which explain it.
type cpuPuts struct {
	*cpuMember
	heard []uint64 // each member's flag in this step
}

func newCPUPuts(c *Communicator) *cpuPuts { return &cpuPuts{newCPUMember(c), make([]uint64, c.Size())} }

func (r *cpuPuts) run(_ shmem.Stream, call *call) (abi.Status, error) {
	r.begin()
	p, dst, src := &call.staged, shmem.View[byte](call.dst), shmem.View[byte](call.src)
	stretch, scalesAt := r.layout.evenRounds(call)
	for this := r.firstRound(call, stretch, scalesAt); this.base == 0 || this.base < p.longest; this.base += stretch {
		r.step++
		if p.shared {
			part := this.part(src, p.sends[r.rank])
			this.send(r.compose(call, r.rank), part)
			r.share(this.extent(int64(len(part))))
		}
		for turn := 0; !p.shared && turn < r.Size(); turn++ {
			rank := r.inTurn(turn)
			part := this.part(src, p.sends[rank])
			this.send(r.compose(call, rank), part)
			r.post(rank, r.outgoing(rank), this.extent(int64(len(part))), 0)
		}
		if !r.await() || (this.base == 0 && !r.callsAgree(call)) {
			break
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
			if r.share(this.extent(bytes)); !r.await() {
				break
			}
		}
		for rank, receive := range p.receives {
			this.receive(this.part(dst, receive), r.rows[rank])
		}
	}
	return r.end(call), nil
}

// inTurn puts remote members first, so that their messages travel while the rest are written.
// Members start at different ranks, so every link is busy.
func (r *cpuPuts) inTurn(turn int) int {
	if remote := r.Size() - r.nearRanks; turn < remote {
		turn = (turn + r.rank - r.firstNear) % remote
	}
	return (r.firstNear + r.nearRanks + turn) % r.Size()
}

func (r *cpuPuts) mailOf(rank int) *abi.PutsMail { return shm.At[abi.PutsMail](r.heaps[rank][r.mail:]) }

// inbox returns where in a heap this step's message from a rank lies.
func (r *cpuPuts) inbox(from int) int64 {
	return r.mail + r.layout.scratch + (int64(r.step%2)*int64(r.Size())+int64(from))*(r.layout.headerBytes+r.layout.slotBytes)
}

// outgoing returns where this step's message to a rank is written.
func (r *cpuPuts) outgoing(to int) []byte {
	bytes := r.layout.headerBytes + r.layout.slotBytes
	if r.isNear(to) {
		return r.heaps[to][r.inbox(r.rank):][:bytes]
	}
	return r.heaps[r.rank][r.inbox(2*r.Size()+to):][:bytes]
}

// compose writes the header of the message to a rank, and returns its slot.
func (r *cpuPuts) compose(call *call, to int) []byte {
	message := r.outgoing(to)
	header := shm.At[[abi.HeaderWords]uint64](message)
	if *header = call.header; call.kind == allToAllV {
		header[abi.HeaderBytes] = call.staged.sends[to].Bytes
	}
	return message[r.layout.headerBytes:]
}

// share posts this member's message to itself to everyone.
func (r *cpuPuts) share(extent int64) {
	for turn := range r.Size() {
		if rank := r.inTurn(turn); r.isNear(rank) || r.isGateway(rank) {
			r.post(rank, r.outgoing(r.rank), extent, 1)
		}
	}
}

// post puts a message to a remote rank, and raises the flag of any.
func (r *cpuPuts) post(rank int, message []byte, extent int64, shared uint64) {
	if r.fault.Fault != 0 {
		return
	}
	var err error
	if bytes := r.layout.headerBytes + extent; !r.isNear(rank) {
		err = r.cpu.Put(r.inbox(r.rank), endpoint.Span{Host: message[:bytes], Len: bytes}, r.config.Team.PE(rank))
	}
	if err != nil || r.tell(rank, unsafe.Offsetof(abi.PutsMail{}.Flags), int(r.step%2)*abi.MaxPEs+r.rank, 2*r.step+shared) != nil {
		r.giveUp(rank, abi.LeftForQueue)
	}
}

// tell sets a word of a field of a member's mail, behind what it has been sent.
func (r *cpuPuts) tell(rank int, field uintptr, index int, value uint64) error {
	offset := r.mail + int64(field) + 8*int64(index)
	if !r.isNear(rank) {
		return r.cpu.Signal(endpoint.Signal{Offset: offset, Value: value, Op: abi.SignalSet}, r.config.Team.PE(rank))
	}
	shm.At[atomic.Uint64](r.heaps[rank][offset:]).Store(value) // pairs with the loads in hears, left and blame
	r.wake(rank)
	return nil
}

// tellAll leaves one member to the last, as its queue may be stuck.
func (r *cpuPuts) tellAll(last int, field uintptr, index int, value uint64) {
	for turn := range r.Size() {
		_ = r.tell((last+1+turn)%r.Size(), field, index, value) // the deadline covers a member that does not hear
	}
}

// hears says whether a rank's message is in place. Its loads pair with tell, or the engine's store.
func (r *cpuPuts) hears(rank int) bool {
	flag := func(on int) uint64 { return atomic.LoadUint64(&r.mailOf(on).Flags[r.step%2][rank]) }
	if r.heard[rank] = flag(r.rank); r.heard[rank] >= 2*r.step || r.isNear(rank) {
		return r.heard[rank] >= 2*r.step
	}
	if flag(r.holder(rank)) <= 2*r.step {
		return false
	}
	r.heard[rank] = 2*r.step + 1
	return true
}

func (r *cpuPuts) left() uint64 { return atomic.LoadUint64(&r.mailOf(r.rank).Left) }

// await waits for every member's message, and fills the roll and the rows from them.
func (r *cpuPuts) await() bool {
	half := func() int { return r.awaitMembers(r.info.Timeout/2, &r.mailOf(r.rank).Left, r.hears) }
	absent := half()
	if absent < r.Size() && r.left() == 0 {
		r.tellAll(absent, unsafe.Offsetof(abi.PutsMail{}.Waiting), r.rank, r.step)
		absent = half()
	}
	if absent < r.Size() || r.left() != 0 {
		r.giveUp(r.blame(absent), abi.LeftForPeer)
		return false
	}
	for rank, flag := range r.heard {
		on := r.rank
		if flag%2 == 1 {
			on = r.holder(rank)
		}
		message := r.heaps[on][r.inbox(rank):]
		r.roll[rank], r.rows[rank] = *shm.At[[abi.HeaderWords]uint64](message), message[r.layout.headerBytes:][:r.layout.slotBytes]
	}
	return true
}

// blame passes over members that are waiting themselves.
func (r *cpuPuts) blame(absent int) int {
	if dead, found := r.info.Dead(r.isMember); found {
		return r.config.Team.Rank(dead)
	}
	waiting := func(rank int) uint64 { return atomic.LoadUint64(&r.mailOf(r.rank).Waiting[rank]) }
	shared := r.hears(r.rank) && r.heard[r.rank]%2 == 1
	for rank := absent; rank < r.Size(); rank++ {
		switch {
		case r.hears(rank):
		case shared && !r.isNear(rank) && waiting(r.holder(rank)) < r.step:
			return r.holder(rank)
		case waiting(rank) < max(r.step-1, 1):
			return rank
		}
	}
	return absent
}

// giveUp notes why a wait for rank failed. The first to give up tells every member.
func (r *cpuPuts) giveUp(rank int, reason uint64) {
	left := r.left()
	if left == 0 {
		left = reason | uint64(r.info.Me<<abi.LeftWaiterShift|r.config.Team.PE(rank))
		r.tellAll(rank, unsafe.Offsetof(abi.PutsMail{}.Left), 0, left)
	}
	r.fault = abi.Status{Fault: abi.FaultPeerAborted, Value: int64(left)}
}
