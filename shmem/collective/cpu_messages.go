package collective

import (
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// destination returns the rank that is sent to in a turn. Remote members come first, so that their messages travel
// while the rest are written. Members start at different ranks, so every link is busy.
func (r *cpuRunner) destination(turn int) int {
	if remote := r.Size() - r.nearRanks; turn < remote {
		turn = (turn + r.rank - r.firstNear) % remote
	}
	return (r.firstNear + r.nearRanks + turn) % r.Size()
}

// flagAt returns the heap offset of this step's flag from a rank.
func (r *cpuRunner) flagAt(from int) int64 {
	return r.mail + int64(unsafe.Offsetof(abi.PutsMail{}.Flags)) + 8*(int64(r.step%2)*abi.MaxPEs+int64(from))
}

// waitingAt returns the heap offset of the word in which a rank says that it is waiting.
func (r *cpuRunner) waitingAt(rank int) int64 {
	return r.mail + int64(unsafe.Offsetof(abi.PutsMail{}.Waiting)) + 8*int64(rank)
}

// inbox returns where in a heap this step's message from a rank lies.
func (r *cpuRunner) inbox(from int) int64 {
	return r.mail + r.layout.scratch + (int64(r.step%2)*int64(r.Size())+int64(from))*(r.layout.headerBytes+r.layout.slotBytes)
}

// outgoing returns where this step's message to a rank is written.
func (r *cpuRunner) outgoing(to int) []byte {
	bytes := r.layout.headerBytes + r.layout.slotBytes
	if r.isNear(to) {
		return r.heaps[to][r.inbox(r.rank):][:bytes]
	}
	return r.heaps[r.rank][r.inbox(2*r.Size()+to):][:bytes]
}

// compose writes the header of the message to a rank, and returns the message's slot.
func (r *cpuRunner) compose(call *call, to int) []byte {
	message := r.outgoing(to)
	*shm.At[header](message) = call.headerFor(to)
	return message[r.layout.headerBytes:]
}

// share sends the message that this member has addressed to itself to all near members and gateways.
func (r *cpuRunner) share(extent int64) {
	for turn := range r.Size() {
		if rank := r.destination(turn); r.isNear(rank) || r.isGateway(rank) {
			r.send(rank, r.outgoing(r.rank), extent, 1)
		}
	}
}

// send raises a rank's flag. If the rank is remote, it first puts the message. shared is 1 for a shared message.
func (r *cpuRunner) send(rank int, message []byte, extent int64, shared uint64) {
	if r.fault.Fault != 0 {
		return
	}
	var err error
	if bytes := r.layout.headerBytes + extent; !r.isNear(rank) {
		err = r.cpu.Put(r.inbox(r.rank), endpoint.Span{Host: message[:bytes], Len: bytes}, r.config.Team.PE(rank))
	}
	if err != nil || r.storeOn(rank, r.flagAt(r.rank), 2*r.step+shared) != nil {
		r.abortCall(rank, abi.AbortForQueue)
	}
}

// arrivedFlag returns a rank's flag if its message has arrived, here or at its gateway, and otherwise 0.
func (r *cpuRunner) arrivedFlag(rank int) uint64 {
	if own := r.loadOn(r.rank, r.flagAt(rank)); own >= 2*r.step {
		return own
	}
	if !r.isNear(rank) && r.loadOn(r.gatewayOf(rank), r.flagAt(rank)) > 2*r.step {
		return 2*r.step + 1
	}
	return 0
}

// awaitMessages waits for every member's message, and fills r.headers and r.rows from them. Halfway to the timeout
// it tells all members that it is waiting, so that their failedRank does not take it for the cause.
func (r *cpuRunner) awaitMessages() bool {
	arrived := func(rank int) bool { return r.arrivedFlag(rank) != 0 }
	missing := r.firstMissing(r.info.Timeout/2, arrived)
	if missing < r.Size() && r.loadAbort() == 0 {
		r.storeOnAll(missing, r.waitingAt(r.rank), r.step)
		missing = r.firstMissing(r.info.Timeout/2, arrived)
	}
	if missing < r.Size() || r.loadAbort() != 0 {
		r.abortCall(r.failedRank(missing), abi.AbortForPeer)
		return false
	}
	for rank := range r.Size() {
		on := r.rank
		if r.arrivedFlag(rank)%2 == 1 {
			on = r.gatewayOf(rank)
		}
		message := r.heaps[on][r.inbox(rank):]
		r.headers[rank], r.rows[rank] = *shm.At[header](message), message[r.layout.headerBytes:][:r.layout.slotBytes]
	}
	return true
}

// failedRank returns the rank that caused a timeout: one whose message is missing, and that is not itself waiting for
// another. If a message's gateway is silent too, the gateway is the cause.
func (r *cpuRunner) failedRank(missing int) int {
	if dead, found := r.info.Dead(r.isMember); found {
		return r.config.Team.Rank(dead)
	}
	waiting := func(rank int) uint64 { return r.loadOn(r.rank, r.waitingAt(rank)) }
	shared := r.arrivedFlag(r.rank)%2 == 1
	for rank := missing; rank < r.Size(); rank++ {
		switch {
		case r.arrivedFlag(rank) != 0:
		case shared && !r.isNear(rank) && waiting(r.gatewayOf(rank)) < r.step:
			return r.gatewayOf(rank)
		case waiting(rank) < max(r.step-1, 1):
			return rank
		}
	}
	return missing
}
