package sdma

import (
	"errors"
	"slices"
	"sync/atomic"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// A blocking call that gives up on a slow PE returns its buffer to the caller, while its packets are
// still under way. The link stays in step, so that the PE can be recovered: the puts go on from a
// copy of their source, and the gets' answers are thrown away.

// span is a range of addresses, as producers see them.
type span struct{ begin, end uint64 }

func spanOf(r region) span { return span{r.base, r.base + r.bytes} }

func (s span) overlaps(other span) bool { return max(s.begin, other.begin) < min(s.end, other.end) }

// covering returns the least span that holds both.
func (s span) covering(other span) span {
	if s == (span{}) {
		return other
	}
	return span{min(s.begin, other.begin), max(s.end, other.end)}
}

// answer says where the data that an entry asks for goes. Adjacent gets are joined,
// so only a part of it may have been withdrawn.
type answer struct {
	to        region
	withdrawn []span
}

func (a answer) deliver(local localMemory, data []byte) {
	if len(a.withdrawn) == 0 {
		local.write(a.to, data)
		return
	}
	whole, hole := spanOf(a.to), a.withdrawn[0]
	for _, kept := range []span{{whole.begin, min(whole.end, hole.begin)}, {max(whole.begin, hole.end), whole.end}} {
		if kept.begin < kept.end {
			part, _ := regions{a.to}.find(kept.begin, kept.end-kept.begin)
			answer{part, a.withdrawn[1:]}.deliver(local, data[kept.begin-whole.begin:kept.end-whole.begin])
		}
	}
}

var errWithdrawn = errors.New("memory was taken back while the network card was using it")

// withdraw sees to it that no packet that has been rung reads or writes memory any more.
func (l *link) withdraw(memory region) error {
	if l.endpoint == nil {
		return nil
	}
	if l.reader.hasWork() {
		if err := l.reader.drain(l.network.memory); err != nil {
			return err
		}
	}
	gone := spanOf(memory)
	if l.isTransferring(gone) {
		// Only closing the endpoint stops a put or a get. They need nothing of the peer but its network card.
		l.network.cut(l, errWithdrawn)
		l.part()
		return nil
	}
	for i := l.sent; i < len(l.steps); i++ {
		if s := &l.steps[i]; spanOf(s.lent).overlaps(gone) {
			s.lent = l.snapshot(s.lent)
		}
	}
	for i := range l.tasks {
		switch t := &l.tasks[i]; {
		case t.cursor != 0 || !spanOf(t.local).overlaps(gone):
		case t.entry.kind == entryWrite:
			t.local = l.snapshot(t.local)
		default:
			t.withdrawn = append(t.withdrawn, gone)
		}
	}
	for i := range l.awaited {
		if a := &l.awaited[i]; spanOf(a.to).overlaps(gone) {
			a.withdrawn = append(slices.Clip(a.withdrawn), gone) // the pieces of a task share its list
		}
	}
	return l.network.local.sync()
}

// isTransferring says whether a UCX put or get may be using memory.
func (l *link) isTransferring(memory span) bool {
	for i := range l.steps {
		if s := &l.steps[i]; s.transferred.overlaps(memory) && !l.hasTransferred(s) {
			return true
		}
	}
	return false
}

// snapshot returns a copy, which is filled by the next sync.
func (l *link) snapshot(of region) region {
	memory := make([]byte, of.bytes)
	for at := uint64(0); at < of.bytes; at += mostEntryBytes {
		piece, _ := regions{of}.find(of.base+at, min(of.bytes-at, mostEntryBytes))
		l.network.local.read(memory[at:][:piece.bytes], piece)
	}
	return hostRegion(memory)
}

// serveWithdrawal answers a kernel's request, if there is one. Its atomics pair with those of sdma::withdraw, in queue.h.
func (l *link) serveWithdrawal() (served bool, err error) {
	request := l.ring.withdrawal
	asked := atomic.LoadUint64(&request.Asked)
	if asked == request.Done {
		return false, nil
	}
	err = l.withdraw(region{base: request.Base, bytes: request.Bytes})
	atomic.StoreUint64(&request.Done, asked)
	return true, err
}

func withdrawalIn(ring []byte) *abi.Withdrawal {
	return shm.At[abi.Withdrawal](ring[DoorbellOffset+8*abi.RemoteWithdrawalWord : stateOffset])
}
