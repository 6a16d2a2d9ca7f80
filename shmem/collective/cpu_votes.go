package collective

import (
	"math/bits"
	"sync/atomic"
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// elasticMail returns this member's mailbox, in an elastic team.
func (r *cpuRunner) elasticMail() *abi.ElasticMail {
	return shm.At[abi.ElasticMail](r.heaps[r.rank][r.mail:])
}

// offsetIn returns the heap offset of something in this member's heap.
func (r *cpuRunner) offsetIn(p unsafe.Pointer) int64 {
	return int64(r.info.HeapOffset(uint64(uintptr(p))))
}

// stepBits returns what the flags of this step hold.
func (r *cpuRunner) stepBits() uint64 { return r.epoch<<abi.EpochShift + r.step }

// exchange takes a step, and says whether the call may go on. fill writes the slot for a rank, and returns how much of
// it is in use. Afterwards r.rows has the slots from the members that are present, in rank order.
func (r *cpuRunner) exchange(call *call, fill func(slot []byte, to int) (extent int64)) bool {
	r.step++
	// This member comes first, as a tree's second step copies its message to itself.
	for turn := range r.Size() {
		if rank := (r.rank + turn) % r.Size(); !r.skipped.Has(rank) {
			message := r.outgoing(rank)
			*shm.At[abi.ElasticHeader](message) = abi.ElasticHeader{Words: call.headerFor(rank), View: r.view}
			message = message[:r.layout.headerBytes+fill(message[r.layout.headerBytes:], rank)]
			r.post(rank, r.inbox(r.rank), message, &r.elasticMail().Sent[r.rank], r.stepBits())
		}
	}
	r.receiveViews(false)
	r.rows = r.rows[:0]
	for rank := range r.Size() {
		if !r.view.Absent.Has(rank) {
			r.rows = append(r.rows, r.heaps[r.rank][r.inbox(rank)+r.layout.headerBytes:][:r.layout.slotBytes])
		}
	}
	return r.view.Fault == 0 && r.aborted == 0
}

// vote ends a call.
func (r *cpuRunner) vote() {
	mail := r.elasticMail()
	at := r.offsetIn(unsafe.Pointer(&mail.Votes[r.rank]))
	for rank := range r.Size() {
		if r.skipped.Has(rank) {
			continue
		}
		if r.isNear(rank) {
			*shm.At[abi.View](r.heaps[rank][at:]) = r.view
		}
		r.post(rank, at, shm.BytesOf(&r.view), &mail.Voted[r.rank], r.epoch<<abi.EpochShift)
	}
	r.receiveViews(true)
}

// post raises a rank's copy of a flag. If the rank is remote, it first puts the message. If the queue takes neither,
// that PE or this one will be excluded.
func (r *cpuRunner) post(rank int, at int64, message []byte, flag *uint64, value uint64) {
	if r.isNear(rank) || r.cpu.Put(at, endpoint.Span{Host: message, Len: int64(len(message))}, r.config.Team.PE(rank)) == nil {
		_ = r.storeOn(rank, r.offsetIn(unsafe.Pointer(flag)), value)
	}
}

// headerFrom returns the header of this step's message from a rank.
func (r *cpuRunner) headerFrom(rank int) *abi.ElasticHeader {
	return shm.At[abi.ElasticHeader](r.heaps[r.rank][r.inbox(rank):])
}

// viewFrom returns a rank's view, from this step's message or else its vote, or nil if neither has come.
func (r *cpuRunner) viewFrom(rank int, votes bool) *abi.View {
	mail := r.elasticMail()
	reached := func(flag *uint64, value uint64) bool { return int64(atomic.LoadUint64(flag)-value) >= 0 } // pairs with storeOn
	// A vote follows its sender's messages, so its flag is read first.
	voted := (votes || r.step > 1) && reached(&mail.Voted[rank], r.epoch<<abi.EpochShift)
	switch {
	case !votes && reached(&mail.Sent[rank], r.stepBits()):
		return &r.headerFrom(rank).View
	case voted:
		return &mail.Votes[rank]
	}
	return nil
}

// awaitViews waits until each member has been heard or is skipped.
func (r *cpuRunner) awaitViews(votes bool) {
	var since uint64
	var shown abi.PESet
	missing := r.info.Me
	answered := func() bool {
		all, excluded := true, r.info.Masked()
		if excluded.Has(r.info.Me) {
			r.skipped = r.unreachable() // all at once, or a vote would blame a member for this one's exclusion
		}
		for rank := range r.Size() {
			switch pe := r.config.Team.PE(rank); {
			case r.skipped.Has(rank) || r.viewFrom(rank, votes) != nil:
			case excluded.Has(pe):
				r.skipped.Add(rank)
			default:
				if all {
					all, missing = false, pe
				}
				if since == 0 {
					since = r.info.Clock()
				}
				shown.Add(rank)
				r.info.ShowWait(pe, since)
				continue
			}
			if shown.Has(rank) {
				r.info.ShowWait(r.config.Team.PE(rank), 0)
				shown = control.Without(shown, control.SetOf(rank))
			}
		}
		return all
	}
	if r.cpu.AwaitMember(control.NoPE, (abi.ElasticTimeouts+1)*r.info.Timeout, &missing, answered) || answered() {
		return
	}
	r.aborted = abi.AbortForPeer | uint64(r.info.Me<<abi.AbortWaiterShift|missing)
	for rank := range r.Size() {
		r.skipped.Add(rank)
	}
	answered() // to show that the waits have ended
}

// receiveViews waits for the members, and updates this member's view from theirs.
func (r *cpuRunner) receiveViews(votes bool) {
	r.awaitViews(votes)
	if r.step == 1 && !votes {
		r.view.Absent = r.skipped
		return
	}
	for rank := 0; r.view.Fault == 0 && rank < r.Size(); rank++ {
		switch skipped := r.skipped.Has(rank); {
		case !skipped:
			r.compareView(r.viewFrom(rank, votes))
		case !votes && !r.view.Absent.Has(rank):
			r.view.Fault, r.view.PE = abi.FaultMemberLost, int32(r.config.Team.PE(rank))
		}
	}
}

func (r *cpuRunner) compareView(theirs *abi.View) {
	r.view.Fault, r.view.PE = theirs.Fault, theirs.PE
	for i, word := range theirs.Absent.Words {
		if differing := word ^ r.view.Absent.Words[i]; differing != 0 {
			r.view.Fault, r.view.PE = abi.FaultMemberLost, int32(r.config.Team.PE(64*i+bits.TrailingZeros64(differing)))
		}
	}
}
