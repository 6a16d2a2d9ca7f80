package control

import (
	"cmp"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// An excluded PE asks to be admitted by a request in its rank slot. The survivors choose the joiners in a rendezvous,
// and each then sends the same welcome to every machine. The first welcome on a machine takes the joiners out of its
// excluded set, and begins a generation. News of exclusions in older generations is ignored from then on.

// welcome is the survivors' decision.
type welcome struct {
	// Sequence is the count from which rendezvous go on, and so has the new generation too.
	Sequence           uint64
	Excluded, Admitted abi.PESet
}

func (w welcome) generation() uint64 { return w.Sequence >> generationShift }

// admissions is a machine's record of its welcomes.
type admissions struct {
	// begun and done are the generation of the last welcome. They differ while one PE is applying it.
	begun, done atomic.Uint64
	last        welcome
	of          [abi.MaxPEs]atomic.Uint64 // the generation in which each PE was last admitted
}

// AdmittedIn returns the generation in which pe was last admitted, or 0.
func (pl *Plane) AdmittedIn(pe int) uint64 { return pl.block.admissions.of[pe].Load() } // pairs with the store in admit

// excludeFor merges the set that a remote PE knew in some generation, unless an admission has come since.
func (b *block) excludeFor(from int, generation uint64, excluded abi.PESet) {
	if !Empty(excluded) && generation >= b.admissions.begun.Load() { // pairs with the swap in admit
		b.excluded.addUnlessHas(from, excluded)
	}
}

// admit applies a welcome to the machine, unless another PE has. It takes the PEs of readmitted out of the excluded set.
func (b *block) admit(w welcome, readmitted abi.PESet) {
	a, generation := &b.admissions, w.generation()
	for {
		begun := a.begun.Load()
		if begun >= generation {
			break
		}
		if a.begun.CompareAndSwap(begun, generation) { // pairs with the load in excludeFor
			a.last = w
			for _, pe := range Members(w.Admitted) {
				a.of[pe].Store(generation) // pairs with the load in AdmittedIn
				atomic.StoreUint64(&b.liveness[pe].Excluded, 0)
			}
			b.excluded.AddAll(w.Excluded)
			b.excluded.remove(readmitted)
			a.done.Store(generation) // pairs with the loads below and in takeWelcome
			return
		}
	}
	// If the PE that began has died, the joiners stay excluded here, and the next rendezvous tells everyone.
	late := func(waited time.Duration) bool { return waited > time.Second }
	new(shm.Bell).Wait(0, late, func() bool { return a.done.Load() >= generation })
}

// receiveWelcome takes a remote PE's welcome. A machine that has survivors believes only those that it has not excluded.
// One without any has missed news, so it believes any PE, and takes the whole set from it.
func (pl *Plane) receiveWelcome(from int, w welcome) {
	if excluded := pl.block.excluded.load(); Empty(Without(pl.remote.home.Set(), excluded)) {
		pl.block.admit(w, Without(excluded, w.Excluded))
	} else if !excluded.Has(from) {
		pl.block.admit(w, w.Admitted)
	}
}

// Joining returns the excluded PEs that have asked to be admitted.
func (p *PE) Joining() (set abi.PESet) {
	for _, pe := range Members(p.block.excluded.load()) {
		if pe < p.PEs && pe != p.Me && p.slot(pe).request.Load() > p.AdmittedIn(pe) { // pairs with ask and receive
			set.Add(pe)
		}
	}
	return set
}

// Elastically runs collective calls that do not fail on an overdue PE, but exclude it.
func (p *PE) Elastically(calls func() error) error {
	defer func(before bool) { p.elastic = before }(p.elastic)
	p.elastic = true
	return calls()
}

// ballot is what a survivor brings to the choice of joiners.
type ballot struct {
	Call           [8]byte // tells it from another collective call
	Named, Joining abi.PESet
	TimeIsUp       bool
}

var admitCall = [8]byte{'A', 'd', 'm', 'i', 't'}

// describeCall returns a text from a rendezvous as a user would know the call.
func describeCall(text []byte) string {
	var b ballot
	if copy(shm.BytesOf(&b), text) == len(shm.BytesOf(&b)) && b.Call == admitCall {
		return fmt.Sprintf("Admit(PEs %v)", Members(b.Named))
	}
	return string(text)
}

// Admit is collective among the survivors. It chooses the named PEs that all of them have seen ask within the timeout
// or, if none is named, all that have asked. If there are any, it welcomes them and enters the next generation.
func (p *PE) Admit(named abi.PESet) (admitted abi.PESet, err error) {
	const pollPeriod = 2 * time.Millisecond
	for start, limit := time.Now(), (Deadline{PE: p, Timeout: p.Timeout}); ; time.Sleep(pollPeriod) {
		// Each turn is a rendezvous, so that no survivor looks overdue while it waits for a joiner.
		mine := ballot{admitCall, named, p.Joining(), limit.Passed(time.Since(start), NoPE)}
		all, err := p.countBallots(mine)
		if err != nil {
			return admitted, err
		}
		if admitted = all.Joining; !Empty(named) {
			admitted = Common(admitted, named)
		}
		if all.TimeIsUp || Empty(Without(Common(named, p.Membership().Excluded), admitted)) {
			break
		}
	}
	if Empty(admitted) {
		return admitted, nil
	}
	// The count keeps its parity, as slower survivors may still be reading this PE's ballot.
	next := Membership{Generation: p.Membership().Generation + 1}
	w := welcome{next.FirstCount() + p.sequence%2, Without(p.Membership().Excluded, admitted), admitted}
	p.block.admit(w, admitted)
	// A joiner has dialled only live PEs. Those that come back later, or with it, must know where to find it.
	for _, pe := range Members(Common(admitted, p.Home.Set())) {
		p.ShareContact(pe)
	}
	p.remote.send(header{Kind: kindWelcome, Number: w.Sequence, Excluded: w.Excluded}, shm.BytesOf(&w.Admitted), AnyPE)
	p.enter(w)
	p.wakeAll()
	return admitted, nil
}

// countBallots returns the joiners that every survivor has seen, and whether the time of any is up.
func (p *PE) countBallots(mine ballot) (all ballot, err error) {
	if err := p.rendezvous(string(shm.BytesOf(&mine))); err != nil {
		return all, err
	}
	all = mine
	for pe := range p.Present() {
		var theirs ballot
		if copy(shm.BytesOf(&theirs), p.published(pe)); theirs.Call != admitCall || theirs.Named != mine.Named {
			return all, p.mismatch(p.Me, pe)
		}
		all.Joining, all.TimeIsUp = Common(all.Joining, theirs.Joining), all.TimeIsUp || theirs.TimeIsUp
	}
	return all, nil
}

// enter puts this PE in step with the others of a welcome's generation.
func (p *PE) enter(w welcome) {
	for pe := range p.PEs {
		p.ShowWait(pe, 0)
		if w.Admitted.Has(pe) && p.Near(pe) {
			atomic.AndUint64(&p.liveness().Lost, ^(uint64(1) << (pe - p.Home.First))) // pairs with the load in Dead
		}
	}
	p.slot(p.Me).maskRound.Store(w.generation()) // pairs with the load in hasJoinedMask
	p.membership.Store(&Membership{Excluded: w.Excluded, Generation: w.generation()})
	p.sequence, p.masking, p.outOfStep = w.Sequence, false, nil
	p.slot(p.Me).alone.Store(false)
	p.alone.Store(false) // pairs with the load in Alone
	p.away.Store(false)  // pairs with the load in Excluded
}

// AwaitAdmission has an excluded PE ask to be admitted, until it is or expired holds. It then enters the new generation,
// and returns all who were admitted with it. It calls prepare before each time that it asks.
func (p *PE) AwaitAdmission(prepare func() error, expired func() bool) (admitted abi.PESet, err error) {
	const askPeriod = 20 * time.Millisecond
	p.asking.Store(true) // pairs with the load in declineLateAdmission
	defer p.asking.Store(false)
	p.away.Store(true) // pairs with the load in Excluded
	defer p.ask(0)
	for {
		if err := prepare(); err != nil {
			return admitted, err
		}
		// A PE that was excluded again before it saw its welcome must ask anew, so the request is repeated.
		p.ask(p.block.admissions.begun.Load() + 1)
		var w welcome
		if p.SpinThenSleep(shm.NoSpin, func(waited time.Duration) bool { return waited > askPeriod }, func() bool { return p.takeWelcome(&w) }) {
			p.enter(w)
			return w.Admitted, nil
		}
		if err := p.Aborted(); err != nil || expired() {
			return admitted, cmp.Or(err, error(&TimeoutError{PE: p.Me, Peer: nobody, Awaited: "the others to call Admit", After: p.Timeout}))
		}
	}
}

func (p *PE) ask(request uint64) {
	p.slot(p.Me).request.Store(request) // pairs with the load in Joining
	p.remote.send(header{Kind: kindRequest, Number: request}, nil, AnyPE)
}

// takeWelcome says whether the machine's last welcome admits this PE, and still holds.
func (p *PE) takeWelcome(w *welcome) bool {
	a := &p.block.admissions
	done := a.done.Load() // pairs with the store in admit
	if p.block.excluded.has(p.Me) || a.begun.Load() != done {
		return false
	}
	*w = a.last
	return a.begun.Load() == done && w.Admitted.Has(p.Me)
}

// declineLateAdmission excludes this PE again if it was admitted just as it stopped asking, so that nobody waits for it.
func (p *PE) declineLateAdmission() {
	// These pair with AwaitAdmission, which clears away before asking.
	if generation := p.block.admissions.done.Load(); !p.block.excluded.has(p.Me) && !p.asking.Load() && p.away.Load() {
		p.block.excluded.Add(p.Me)
		p.announce(generation, SetOf(p.Me))
	}
}
