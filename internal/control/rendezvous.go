package control

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// rankSlot is what one PE publishes. Other PEs ring its bell, so that has a cache line to itself.
type rankSlot struct {
	bell    shm.Bell
	_       [120]byte
	arrived atomic.Uint64 // the last rendezvous that the PE entered
	// calls is double-buffered by the parity of arrived, as no PE can be two rendezvous ahead of a reader.
	calls       [2]descriptor
	known       [2]abi.PESet  // by parity too: whom the PE knew to be excluded as it arrived
	request     atomic.Uint64 // while it asks to be admitted: the least generation that could do so
	maskRound   atomic.Uint64 // the last round of Mask that the PE entered
	gaveUp      atomic.Uint64 // the last rendezvous in which it timed out
	heartbeats  atomic.Uint64 // grows while it has a long elastic wait
	missed      atomic.Int32  // the PE that it was then waiting for
	pid         atomic.Int32  // of the process that has the place, in an elastic job
	alone       atomic.Bool   // see PE.alone
	hasDeferred [2]bool       // by parity, like calls
	_           [10]byte
}

// slot returns the rank slot of pe. A remote PE's holds as much as has arrived.
func (pl *Plane) slot(pe int) *rankSlot {
	if pl.remote.has(pe) {
		return &pl.remote.slots[pe].rankSlot
	}
	return &pl.block.slots[pe]
}

// descriptor is a short text in shared memory: a call, a gathered value or an error.
type descriptor struct {
	length uint32
	text   [508]byte
}

// write ends a text that is too long with a digest, so that different texts stay different.
func (d *descriptor) write(text string) {
	if len(text) > len(d.text) {
		digest := sha256.Sum256([]byte(text))
		end := fmt.Sprintf("... (digest %x)", digest[:8])
		text = text[:len(d.text)-len(end)] + end
	}
	d.length = uint32(copy(d.text[:], text))
}

func (d *descriptor) bytes() []byte { return d.text[:min(int(d.length), len(d.text))] }

// published returns what pe gave to the rendezvous that this PE has just passed.
func (p *PE) published(pe int) []byte {
	if p.Alone() {
		return []byte(p.aloneText)
	}
	return p.slot(pe).calls[p.sequence%2].bytes()
}

// Present yields the PEs that took part in the rendezvous that this PE has just passed.
func (p *PE) Present() iter.Seq[int] {
	return func(yield func(int) bool) {
		for pe := range p.PEs {
			if p.present.Has(pe) && !yield(pe) {
				return
			}
		}
	}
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

// mismatch is the error for two PEs whose calls differed in the last rendezvous.
func (p *PE) mismatch(a, b int) error {
	a, b = min(a, b), max(a, b)
	return &MismatchError{PEs: [2]int{a, b}, Calls: [2]string{describeCall(p.published(a)), describeCall(p.published(b))}}
}

// Agree waits for every PE to describe its call, and fails on all of them unless all are equal.
func (p *PE) Agree(call string) error {
	p.agreements, p.agreed = p.agreements+1, [2]string{p.agreed[1], call}
	if err := p.rendezvous(call); err != nil {
		return err
	}
	lowest, anyDeferred := nobody, false
	for pe := range p.Present() {
		if lowest == nobody {
			lowest = pe
		}
		if theirs, first := p.published(pe), p.published(lowest); string(theirs) != string(first) {
			return p.mismatch(lowest, pe)
		}
		anyDeferred = anyDeferred || p.slot(pe).hasDeferred[p.sequence%2]
	}
	if !anyDeferred {
		return nil
	}
	// The second rendezvous keeps every PE here until the deferred calls are over.
	return cmp.Or(p.RunDeferred(), p.rendezvous(call))
}

// Agreements counts this PE's calls of Agree, and returns the one before the last.
func (p *PE) Agreements() (count uint64, previous string) { return p.agreements, p.agreed[0] }

// FirstFailure shares how a step went on each PE, and gives all of them the first error.
func (p *PE) FirstFailure(mine error) error {
	if mine != nil {
		return cmp.Or(mine, p.rendezvous(mine.Error()))
	}
	if err := p.rendezvous(""); err != nil {
		return err
	}
	for pe := range p.Present() {
		if theirs := p.published(pe); len(theirs) > 0 {
			return fmt.Errorf("on PE %d: %s", pe, theirs)
		}
	}
	return nil
}

// Gather returns every PE's text, of at most 500 bytes. An excluded PE's is empty.
func (p *PE) Gather(mine string) ([]string, error) {
	if err := p.rendezvous(mine); err != nil {
		return nil, err
	}
	all := make([]string, p.PEs)
	for pe := range p.Present() {
		all[pe] = string(p.published(pe))
	}
	return all, nil
}

// GatherValues is Gather of a number. It moves nothing through the heaps, so no traffic is counted.
func GatherValues[T int64 | float64](p *PE, mine T) ([]T, error) {
	texts, err := p.Gather(string(shm.BytesOf(&mine)))
	all := make([]T, len(texts))
	for pe, text := range texts {
		if p.present.Has(pe) && len(text) != len(shm.BytesOf(&mine)) {
			return nil, &MismatchError{[2]int{p.Me, pe}, [2]string{"a gather", text}}
		}
		copy(shm.BytesOf(&all[pe]), text)
	}
	return all, err
}

// GatherEach gives visit every value of every live PE, in as many rounds as that takes. T must hold no pointers.
// All survivors get the same values, and Present then yields the same PEs on each: those of the last round.
func GatherEach[T any](p *PE, mine []T, visit func(T)) error {
	values := make([]T, len(descriptor{}.text)/int(unsafe.Sizeof(mine[0])))
	for more := true; more; {
		count := min(len(mine), len(values))
		texts, err := p.gatherAlike(string(shm.Bytes(mine[:count])))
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

// gatherAlike is Gather, without the text of a PE that was lost after only some survivors had heard it. Those that
// had not bring its exclusion to a second rendezvous.
func (p *PE) gatherAlike(mine string) ([]string, error) {
	texts, err := p.Gather(mine)
	if err != nil || p.Alone() {
		return texts, err
	}
	heard := p.present
	if err := p.rendezvous(""); err != nil {
		return nil, err
	}
	p.present = Without(heard, p.Membership().Excluded)
	for pe := range p.ExcludedPEs() {
		texts[pe] = ""
	}
	return texts, nil
}

// Collectives returns the number of the last rendezvous that this PE entered.
func (p *PE) Collectives() uint64 { return p.sequence }

// InStep says whether this PE can still take part in a collective call.
func (p *PE) InStep() bool { return cmp.Or(p.Aborted(), p.outOfStep, p.Excluded()) == nil }

// rendezvous publishes a text, and waits for every PE to publish its own or to be excluded.
//
// PEs learn of an exclusion at different moments. So each publishes the set that it knows too, and all take the union
// as their next Membership. A PE that is excluded during the wait is in the sets of the next rendezvous.
func (p *PE) rendezvous(text string) error {
	if p.Alone() {
		p.sequence, p.aloneText, p.present = p.sequence+1, text, SetOf(p.Me)
		return p.Aborted()
	}
	if p.outOfStep = cmp.Or(p.Excluded(), p.outOfStep, p.Aborted()); p.outOfStep != nil {
		return p.outOfStep
	}
	p.sequence++
	own, parity := p.slot(p.Me), p.sequence%2
	known := Union(p.Membership().Excluded, p.block.excluded.load())
	own.calls[parity].write(text)
	own.known[parity], own.hasDeferred[parity] = known, p.hasDeferred()
	p.RaceOrder.Add(1)
	own.arrived.Store(p.sequence) // pairs with the load in hasArrived
	p.wakeAll()
	if p.remote != nil {
		p.remote.send(header{Kind: kindArrival, Number: p.sequence, Excluded: known}, own.calls[parity].bytes(),
			func(pe int) bool { return !known.Has(pe) })
	}
	if absent, complete := p.awaitArrivals(); complete {
		p.outOfStep = p.checkNoneGaveUp()
	} else {
		p.outOfStep = p.stalledInRendezvous(p.findFailedRank(absent))
	}
	if err := p.Excluded(); err != nil && (p.outOfStep != nil || !p.allArrived()) {
		p.outOfStep = err
	}
	p.RaceOrder.Load()
	if p.outOfStep == nil {
		p.outOfStep = p.takeAttendance(known)
	}
	return p.outOfStep
}

// awaitArrivals waits until no PE is awaited, or else returns the first that is.
func (p *PE) awaitArrivals() (absent int, complete bool) {
	ready := func() bool {
		for absent < p.PEs && !p.isAwaited(absent) {
			absent++
		}
		return absent == p.PEs || p.Excluded() != nil
	}
	if p.elastic {
		complete = p.AwaitOrExclude(p.isAwaited, ready)
		return absent, complete
	}
	// A PE that sends heartbeats is in an elastic wait. It will exclude whomever it misses, and then come.
	for range abi.ElasticTimeouts + 1 {
		beats := p.heartbeats()
		if complete = p.AwaitNeeding(p.isAwaited, p.Timeout-p.gracePeriod(), ready); complete || p.heartbeats() == beats {
			break
		}
	}
	return absent, complete
}

// heartbeats returns a sum that grows while any PE has a long elastic wait.
func (p *PE) heartbeats() (sum uint64) {
	for pe := range p.PEs {
		sum += p.slot(pe).heartbeats.Load() // pairs with overdue.advance and receive
	}
	return sum
}

// takeAttendance finds who took part in the present rendezvous, and adopts the exclusions that those knew of.
func (p *PE) takeAttendance(known abi.PESet) error {
	var arrived abi.PESet
	agreed, possible := known, Union(known, p.block.excluded.load())
	for pe := range p.PEs {
		if known.Has(pe) || !p.hasArrived(pe) {
			continue
		}
		// This machine has merged each PE's set, unless it had excluded that PE by then.
		if theirs := p.slot(pe).known[p.sequence%2]; Empty(Without(theirs, possible)) {
			agreed = Union(agreed, theirs)
			arrived.Add(pe)
		}
	}
	if agreed.Has(p.Me) {
		return ErrMasked
	}
	if p.present = Without(arrived, agreed); agreed == p.Membership().Excluded {
		return nil
	}
	return p.adopt(agreed, p.Membership().Generation)
}

func (p *PE) hasArrived(pe int) bool { return p.slot(pe).arrived.Load() >= p.sequence } // pairs with rendezvous and receive

// isSkipped says whether the present rendezvous does without pe. An admission may have cleared the machine's set already.
func (p *PE) isSkipped(pe int) bool {
	return p.slot(p.Me).known[p.sequence%2].Has(pe) || p.block.excluded.has(pe)
}

// isAwaited says whether the present rendezvous is still waiting for pe.
func (p *PE) isAwaited(pe int) bool {
	return !p.hasArrived(pe) && !p.isSkipped(pe) && !p.hasGivenUp(pe)
}

// hasGivenUp says whether pe has timed out in the present rendezvous, or in an earlier one since the last Mask.
func (p *PE) hasGivenUp(pe int) bool {
	at := p.slot(pe).gaveUp.Load() // pairs with the store in giveUp
	return p.Membership().FirstCount() < at && at <= p.sequence
}

// allArrived says whether the present rendezvous was complete before this PE was excluded, and the others have
// not overwritten their descriptors since.
func (p *PE) allArrived() bool {
	for pe := range p.Live() {
		at := p.slot(pe).arrived.Load() // pairs with the store in rendezvous
		if at < p.sequence || at > p.sequence+1 || at>>generationShift != p.Membership().Generation || p.hasGivenUp(pe) {
			return false
		}
	}
	return true
}

// checkNoneGaveUp fails a rendezvous in which another PE has timed out, so that a late PE ends as the others did.
func (p *PE) checkNoneGaveUp() error {
	for pe := range p.PEs {
		if !p.hasGivenUp(pe) || p.isSkipped(pe) {
			continue
		}
		missed := int(p.slot(pe).missed.Load())
		p.giveUp(missed)
		err := p.stalledInRendezvous(missed)
		if timeout, is := errors.AsType[*TimeoutError](err); is {
			timeout.PE = pe
		}
		return err
	}
	return nil
}

// giveUp publishes that this PE has timed out in the present rendezvous.
func (p *PE) giveUp(missed int) {
	own := p.slot(p.Me)
	own.missed.Store(int32(missed))
	own.gaveUp.Store(p.sequence) // pairs with the load in hasGivenUp
	p.wakeAll()
	p.remote.send(header{Kind: kindGaveUp, Number: p.sequence, PE: int32(missed)}, nil, AnyPE)
}

// stalledInRendezvous is the error for a PE that did not arrive. It is given nobody if all the absent are in Mask.
func (p *PE) stalledInRendezvous(pe int) error {
	if pe < 0 {
		return p.Stalled(pe, "PEs that have called Mask, which this one must call too")
	}
	return p.Stalled(pe, "PE %d to join a collective call")
}

// gracePeriod is the last part of a rendezvous's timeout, in which remote PEs can say that they too have given up.
func (p *PE) gracePeriod() time.Duration {
	if !p.Multinode() {
		return 0
	}
	return min(p.Timeout/16, time.Second)
}

// findFailedRank gives up, and picks the PE to name among the missing, of which absent is the first. A broken
// link may have held a healthy PE in the previous rendezvous. Such a PE gives up too, so the silent one is named.
func (p *PE) findFailedRank(absent int) int {
	if dead, found := p.Dead(p.isAwaited); found {
		p.giveUp(dead)
		return dead
	}
	// These loads pair with the add in Mask.
	inMask := func(pe int) bool { return p.slot(pe).maskRound.Load() > p.slot(p.Me).maskRound.Load() }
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
	p.AwaitNeeding(AnyPE, p.gracePeriod(), func() bool { return false })
	return firstSilent(missed)
}
