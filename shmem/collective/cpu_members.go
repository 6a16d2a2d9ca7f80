package collective

import (
	"sync/atomic"
	"time"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// mailOf returns a member's mailbox, in a team on one machine.
func (r *cpuRunner) mailOf(rank int) *abi.CollectiveMail {
	return shm.At[abi.CollectiveMail](r.heaps[rank][r.mail:])
}

func (r *cpuRunner) wake(rank int) { r.cpu.Wake(r.config.Team.PE(rank)) }

// storeOn sets the word at an offset in a member's heap, after all that has been sent to that member.
func (r *cpuRunner) storeOn(rank int, offset int64, value uint64) error {
	if !r.isNear(rank) {
		return r.cpu.Signal(endpoint.Signal{Offset: offset, Value: value, Op: abi.SignalSet}, r.config.Team.PE(rank))
	}
	shm.At[atomic.Uint64](r.heaps[rank][offset:]).Store(value) // pairs with loadOn
	r.wake(rank)
	return nil
}

// storeOnAll sets that word on every member. The rank last comes last, because its queue may be blocked.
func (r *cpuRunner) storeOnAll(last int, offset int64, value uint64) {
	for turn := range r.Size() {
		_ = r.storeOn((last+1+turn)%r.Size(), offset, value) // a member that misses it times out by itself
	}
}

// loadOn returns the word at an offset in a near member's heap.
func (r *cpuRunner) loadOn(rank int, offset int64) uint64 {
	return shm.At[atomic.Uint64](r.heaps[rank][offset:]).Load() // pairs with storeOn, or the proxy's store
}

// loadAbort returns the abort word, which is 0 until a member aborts.
func (r *cpuRunner) loadAbort() uint64 { return r.loadOn(r.rank, r.abortAt) }

// abortCall records that a wait for rank failed. The first member to abort tells all the others.
func (r *cpuRunner) abortCall(rank int, reason uint64) {
	word := r.loadAbort()
	if word == 0 {
		word = reason | uint64(r.info.Me<<abi.AbortWaiterShift|r.config.Team.PE(rank))
		r.storeOnAll(rank, r.abortAt, word)
	}
	r.fault = abi.Status{Fault: abi.FaultPeerAborted, Value: int64(word)}
}

// firstMissing waits until ready holds for every rank, or the call is aborted. It returns the first rank for which
// ready does not hold, or the team's size.
func (r *cpuRunner) firstMissing(timeout time.Duration, ready func(rank int) bool) (missing int) {
	var awaitedPE int
	r.cpu.AwaitMember(r.isMember, timeout, &awaitedPE, func() bool {
		for missing < r.Size() && ready(missing) {
			missing++
		}
		awaitedPE = r.config.Team.PE(min(missing, r.Size()-1))
		return missing == r.Size() || r.loadAbort() != 0
	})
	return missing
}

// awaitMembers waits until ready holds for every rank, and says whether the call may go on.
func (r *cpuRunner) awaitMembers(ready func(rank int) bool) bool {
	if missing := r.firstMissing(r.info.Timeout, ready); missing < r.Size() || r.loadAbort() != 0 {
		r.abortCall(missing, abi.AbortForPeer)
	}
	return r.fault.Fault == 0
}

// rendezvous waits until every member has reached the next step. Each writes its own row of Steps, so that no two
// share a cache line.
func (r *cpuRunner) rendezvous() bool {
	r.step++
	for rank := range r.Size() {
		atomic.StoreUint64(&r.mailOf(rank).Steps[r.rank][0], r.step) // pairs with the load below
		r.wake(rank)
	}
	steps := &r.mailOf(r.rank).Steps
	return r.awaitMembers(func(rank int) bool { return atomic.LoadUint64(&steps[rank][0]) >= r.step })
}
