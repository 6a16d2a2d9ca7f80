package endpoint

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// control is host memory that the PEs of a machine share, on every back end. Kernels read abort.
type control struct {
	abort    atomic.Uint32
	aborters atomic.Uint32
	masked   sharedSet // the PEs that the job has gone on without
	reason   note
	seats    [abi.MaxPEs]seat
	liveness [abi.MaxPEs]abi.Liveness
}

// seat returns what pe has posted, or for a remote PE, as much of it as has arrived.
func (n *Node) seat(pe int) *seat {
	if n.remote.has(pe) {
		return &n.remote.seats[pe].seat
	}
	return &n.control.seats[pe]
}

type seat struct {
	bell    shm.Bell
	_       [120]byte
	arrived atomic.Uint64
	// Collectives alternate between these: nobody can be two ahead of a reader.
	notes    [2]note
	regroups atomic.Uint64
	gaveUp   atomic.Uint64 // the last collective in which its wait ran out
	missed   atomic.Int32  // the PE that it then missed
	tidy     [2]bool
	_        [98]byte
}

type note struct {
	length uint32
	text   [508]byte
}

// write ends a text that is too long with a digest, so that different texts stay different.
func (n *note) write(text string) {
	if len(text) > len(n.text) {
		digest := sha256.Sum256([]byte(text))
		end := fmt.Sprintf("... (digest %x)", digest[:8])
		text = text[:len(n.text)-len(end)] + end
	}
	n.length = uint32(copy(n.text[:], text))
}

func (n *note) bytes() []byte { return n.text[:min(int(n.length), len(n.text))] }

// Abort ends every wait of every PE, now and later. Only the first cause is kept.
func (n *Node) Abort(cause error) { n.abort(nobody, cause) }

// AbortUnlessMasked is Abort on behalf of a PE, which has no say once it is masked.
func (n *Node) AbortUnlessMasked(pe int, cause error) { n.abort(pe, cause) }

func (p *PE) abortUnlessMasked(cause error) { p.Node.abort(p.Me, cause) }

const nobody = -1

func (n *Node) abort(by int, cause error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.control == nil || by != nobody && n.control.masked.has(by) {
		return
	}
	if n.control.aborters.Add(1) != 1 && n.control.awaitAbort() {
		return
	}
	n.cause.Store(&cause)
	n.control.reason.write(cause.Error())
	n.control.abort.Store(1) // pairs with the loads in Aborted and in every wait
	for pe := range n.control.seats {
		n.control.seats[pe].bell.Ring()
	}
	if by == nobody || !n.remote.has(by) {
		n.remote.tellAbort(n.control.reason.bytes())
	}
}

// awaitAbort waits for the first aborter to write its reason. It returns false if that one has died or stalled.
func (c *control) awaitAbort() bool {
	late := func(waited time.Duration) bool { return waited > time.Second }
	return new(shm.Bell).Wait(0, late, func() bool { return c.abort.Load() != 0 }) // pairs with the store in abort
}

// Aborted returns why the job was aborted, or nil.
func (n *Node) Aborted() error {
	if n.control.abort.Load() == 0 {
		return nil
	}
	if cause := n.cause.Load(); cause != nil {
		return fmt.Errorf("%w: %w", ErrAborted, *cause)
	}
	return fmt.Errorf("%w: %s", ErrAborted, n.control.reason.bytes())
}

// Wake has pe look again at what it waits for. It follows an atomic store.
func (p *PE) Wake(pe int) { p.Node.control.seats[pe].bell.Ring() }

var cores = runtime.GOMAXPROCS(0)

// Await waits on the host until ready holds, or returns false.
func (p *PE) Await(ready func() bool) bool { return p.AwaitFor(p.Timeout, ready) }

// AwaitFor is Await with a deadline of its own.
func (p *PE) AwaitFor(timeout time.Duration, ready func() bool) bool {
	return p.AwaitNeeding(AnyPE, timeout, ready)
}

// MismatchError is a collective call that differed between two PEs.
type MismatchError struct {
	PEs   [2]int
	Calls [2]string
}

func (e *MismatchError) Error() string {
	return fmt.Sprintf("shmem: PE %d called %s but PE %d called %s: every PE must make the same calls in the same order",
		e.PEs[0], e.Calls[0], e.PEs[1], e.Calls[1])
}

// Agree waits for every PE to describe its call, and fails on all of them unless all are equal.
func (p *PE) Agree(call string) error {
	turn, err := p.meet(call)
	if err != nil {
		return err
	}
	n, lowest, tidy := p.Node, nobody, false
	for pe := range p.Live() {
		if lowest == nobody {
			lowest = pe
		}
		if theirs, first := n.seat(pe).notes[turn].bytes(), n.seat(lowest).notes[turn].bytes(); string(theirs) != string(first) {
			return &MismatchError{PEs: [2]int{lowest, pe}, Calls: [2]string{string(first), string(theirs)}}
		}
		tidy = tidy || n.seat(pe).tidy[turn]
	}
	if !tidy {
		return nil
	}
	// Every PE is here, so no kernel waits for a launch that freeing would hold up.
	err = p.Node.runDeferred()
	if _, meetErr := p.meet(call); err == nil {
		err = meetErr
	}
	return err
}

// FirstFailure shares how a step went on each PE, and gives all of them the first error.
func (p *PE) FirstFailure(mine error) error {
	text := ""
	if mine != nil {
		text = mine.Error()
	}
	turn, err := p.meet(text)
	if mine != nil || err != nil {
		return cmp.Or(mine, err)
	}
	for pe := range p.Live() {
		if theirs := p.Node.seat(pe).notes[turn].bytes(); len(theirs) > 0 {
			return fmt.Errorf("on PE %d: %s", pe, theirs)
		}
	}
	return nil
}

// Gather returns every PE's text, of at most 500 bytes. A masked PE's is empty.
func (p *PE) Gather(mine string) ([]string, error) {
	turn, err := p.meet(mine)
	if err != nil {
		return nil, err
	}
	all := make([]string, p.PEs)
	for pe := range p.Live() {
		all[pe] = string(p.Node.seat(pe).notes[turn].bytes())
	}
	return all, nil
}

// GatherValues is Gather of a number. It moves nothing through the heaps, so no traffic is counted.
func GatherValues[T int64 | float64](p *PE, mine T) ([]T, error) {
	texts, err := p.Gather(string(shm.BytesOf(&mine)))
	all := make([]T, len(texts))
	for pe, text := range texts {
		if !p.IsMasked(pe) && len(text) != len(shm.BytesOf(&mine)) {
			return nil, &MismatchError{[2]int{p.Me, pe}, [2]string{"a gather", text}}
		}
		copy(shm.BytesOf(&all[pe]), text)
	}
	return all, err
}

// gatherEach gives visit every value of every live PE, however many there are. T holds no pointers.
func gatherEach[T any](p *PE, mine []T, visit func(T)) error {
	values := make([]T, len(note{}.text)/int(unsafe.Sizeof(mine[0])))
	for more := true; more; {
		count := min(len(mine), len(values))
		texts, err := p.Gather(string(shm.Bytes(mine[:count])))
		if err != nil {
			return err
		}
		mine, more = mine[count:], false
		for _, text := range texts {
			count := copy(shm.Bytes(values), text) / int(unsafe.Sizeof(values[0]))
			for _, value := range values[:count] {
				visit(value)
			}
			more = more || count == len(values)
		}
	}
	return nil
}

// meet posts a note and waits for all PEs to post theirs. It returns which of the two to read.
func (p *PE) meet(text string) (turn uint64, err error) {
	if p.lost = cmp.Or(p.Excluded(), p.lost); p.lost != nil {
		return 0, p.lost
	}
	p.collectives++
	turn = p.collectives % 2
	seats := p.Node.control.seats[:p.PEs]
	seats[p.Me].notes[turn].write(text)
	seats[p.Me].tidy[turn] = p.Node.hasDeferred()
	p.Node.meetings.Add(1)
	seats[p.Me].arrived.Store(p.collectives) // pairs with the load in isAwaited
	for pe := range seats {
		p.Wake(pe)
	}
	p.Node.remote.tellArrival(p, seats[p.Me].notes[turn].bytes())
	absent := 0
	if p.AwaitNeeding(p.isAwaited, p.Timeout-p.hearing(), func() bool {
		for absent < p.PEs && !p.isAwaited(absent) {
			absent++
		}
		return absent == p.PEs || p.Excluded() != nil
	}) {
		p.lost = p.checkAllStayed()
	} else {
		p.lost = p.missing(p.culprit(absent))
	}
	if err := p.Excluded(); err != nil && (p.lost != nil || !p.allCame()) {
		p.lost = err
	}
	p.Node.meetings.Load()
	return turn, p.lost
}

// Collectives returns the number of the last that this PE has come to.
func (p *PE) Collectives() uint64 { return p.collectives }

// isAwaited says whether the present collective has yet to hear from pe.
func (p *PE) isAwaited(pe int) bool {
	return !p.IsMasked(pe) && p.Node.seat(pe).arrived.Load() < p.collectives && !p.hasGivenUp(pe)
}

// hasGivenUp says whether pe has failed the present collective, or an earlier one since the last Mask.
func (p *PE) hasGivenUp(pe int) bool {
	at := p.Node.seat(pe).gaveUp.Load() // pairs with the store in giveUp
	return p.Membership().start() < at && at <= p.collectives
}

// checkAllStayed fails a collective that another PE has failed, so that one who comes late ends as the others did.
func (p *PE) checkAllStayed() error {
	for pe := range p.PEs {
		if p.IsMasked(pe) || !p.hasGivenUp(pe) {
			continue
		}
		missed := int(p.Node.seat(pe).missed.Load())
		p.giveUp(missed)
		err := p.missing(missed)
		if timeout, is := errors.AsType[*TimeoutError](err); is {
			timeout.PE = pe
		}
		return err
	}
	return nil
}

func (p *PE) giveUp(missed int) {
	own := p.Node.seat(p.Me)
	own.missed.Store(int32(missed))
	own.gaveUp.Store(p.collectives) // pairs with the load in hasGivenUp
	for pe := range p.PEs {
		p.Wake(pe)
	}
	p.Node.remote.tell(post{Kind: postGaveUp, Number: p.collectives, Missed: int32(missed)}, nil, everyone)
}

// missing is the error of a collective that pe did not join, where -1 stands for PEs that are not at fault.
func (p *PE) missing(pe int) error {
	if pe < 0 {
		return p.Stalled(pe, "PEs that have called Mask, which this one must call too")
	}
	return p.Stalled(pe, "PE %d to join a collective call")
}

// hearing is the end of a collective's deadline, kept for news from PEs whose own wait began earlier.
func (p *PE) hearing() time.Duration {
	if !p.Multinode() {
		return 0
	}
	return min(p.Timeout/16, time.Second)
}

// culprit gives up, and chooses among the PEs that the collective misses, from absent on. A link that breaks
// may let only some through the collective before, and one that it held back is alive, and says so.
func (p *PE) culprit(absent int) int {
	inMask := func(pe int) bool { return p.Node.seat(pe).regroups.Load() > p.Node.seat(p.Me).regroups.Load() } // pairs with the add in Mask
	if dead, found := p.Dead(p.isAwaited); found {
		p.giveUp(dead)
		return dead
	}
	firstSilent := func(otherwise int) int {
		for pe := absent; pe < p.PEs; pe++ {
			if p.isAwaited(pe) && !inMask(pe) {
				return pe
			}
		}
		return otherwise
	}
	missed := absent
	if inMask(absent) {
		missed = firstSilent(nobody)
	}
	p.giveUp(missed)
	p.AwaitFor(p.hearing(), func() bool { return false })
	return firstSilent(missed)
}
