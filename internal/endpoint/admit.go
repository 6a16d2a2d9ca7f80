package endpoint

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
)

// Joiners is the part of a PE that lets new processes join its job.
type Joiners interface {
	// Invitation returns a text that leads a joiner to the job.
	Invitation() string
	// Link starts to make the control connections that this PE lacks to live PEs, and returns those PEs. It waits for
	// nothing. Its error is the refusal of an earlier attempt.
	Link() (unlinked abi.PESet, refusal error)
}

func (p *PE) link() (unlinked abi.PESet, refusal error) {
	if p.Joiners == nil {
		return unlinked, nil
	}
	return p.Joiners.Link()
}

// awaitLinks makes the control connections between PEs that are admitted together.
func (p *PE) awaitLinks(joiners abi.PESet) error {
	var unlinked abi.PESet
	if !joiners.Has(p.Me) || p.AwaitNeeding(control.NoPE, p.Timeout, func() bool {
		unlinked, _ = p.link() // a PE that refuses stays unlinked
		return control.Empty(control.Common(unlinked, joiners))
	}) {
		return nil
	}
	return p.unreached(control.Members(unlinked)[0])
}

// Admit is collective among the survivors. It returns the PEs that it has taken back into the job, and that are still in it.
func Admit(e Endpoint, named abi.PESet) (admitted abi.PESet, err error) {
	p := e.Info()
	err = p.Elastically(func() (err error) {
		if admitted, err = p.Admit(named); err != nil || control.Empty(admitted) {
			return err
		}
		return regroup(e, admitted)
	})
	return control.Without(admitted, p.Membership().Excluded), err
}

// Rejoin is an excluded PE's side of Admit. If it is excluded again on the way, it goes on asking until its timeout.
func Rejoin(e Endpoint) error {
	p := e.Info()
	if p.Excluded() == nil {
		return nil
	}
	if err := p.follower.follow(e); err != nil {
		return err
	}
	// This PE's old puts must land before anything is reset. Their faults have lost their meaning.
	_ = e.Quiet()
	begun := p.Clock()
	expired := func() bool { return time.Duration(p.Clock()-begun) > p.Timeout }
	for {
		admitted, err := p.AwaitAdmission(func() error {
			_, refusal := p.link()
			return refusal
		}, expired)
		if err != nil {
			return err
		}
		err = p.Elastically(func() error { return regroup(e, admitted) })
		if !errors.Is(err, control.ErrMasked) || expired() {
			return err
		}
	}
}

// regroup follows a welcome, on survivors and joiners alike. A PE whose own step fails excludes itself, so that the
// others go on at once.
func regroup(e Endpoint, admitted abi.PESet) error {
	p := e.Info()
	joiner, renewed := admitted.Has(p.Me), admitted
	if joiner {
		renewed = control.SetOf(slices.Collect(p.Live())...)
	}
	steps := []func() error{
		func() error { return p.awaitLinks(admitted) },
		func() error { return p.follower.renew(e, renewed) },
		func() error { return p.FirstFailure(nil) },
		func() error { return p.reconnect(renewed, joiner) },
		e.Quiet,
		// Once its gather is over, every PE is quiet.
		func() error { return p.Blocks.merge(!joiner) },
		func() error { return p.FirstFailure(nil) },
		e.MembershipChanged,
	}
	for _, step := range steps {
		if err := step(); err != nil {
			_ = p.Exclude(Only(p.Me)) // it may be excluded already
			return err
		}
	}
	return p.objects.reset(p)
}

// reconnect connects to the remote PEs of renewed, and waits until every live link has answered and is empty.
func (p *PE) reconnect(renewed abi.PESet, joiner bool) error {
	if !p.Multinode() {
		return nil
	}
	for _, pe := range control.Members(renewed) {
		if !p.Near(pe) {
			if err := p.Network.Connect(pe, p.Address(pe)); err != nil {
				return err
			}
		}
	}
	awaited := func(pe int) bool {
		if masked := p.Masked(); p.Near(pe) || masked.Has(pe) {
			return false
		}
		ring := p.remoteRings[pe]
		answered, _ := ring.State()
		return !answered || ring.Done() < ring.Rung()
	}
	first := 0
	ready := func() bool {
		for first < p.PEs && !awaited(first) {
			first++
		}
		return first == p.PEs
	}
	// A broken link between a joiner and a survivor must cost the joiner its place, and not the survivor.
	if joiner && p.AwaitNeeding(control.NoPE, p.Timeout, ready) || !joiner && p.AwaitOrExclude(awaited, ready) {
		return nil
	}
	return p.unreached(first)
}

func (p *PE) unreached(pe int) error {
	return cmp.Or(p.Aborted(), p.Excluded(), error(&control.TimeoutError{
		PE: p.Me, Peer: pe, Awaited: fmt.Sprintf("the link to PE %d%s", pe, p.LinkFaults(pe)), After: p.Timeout,
	}))
}

// objects are a PE's open exchanges and communicators that an admission resets, from the oldest.
type objects struct {
	mu  sync.Mutex
	all []*Lifecycle
}

func (o *objects) add(l *Lifecycle) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.all = append(o.all, l)
}

func (o *objects) remove(l *Lifecycle) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.all = slices.DeleteFunc(o.all, func(other *Lifecycle) bool { return other == l })
}

// reset is collective. If it fails for any object on any PE, all are broken, as Recover or Close can mend each.
func (o *objects) reset(p *PE) (err error) {
	o.mu.Lock()
	all := slices.Clone(o.all)
	o.mu.Unlock()
	for _, l := range all {
		if l.Enter() == nil {
			err = errors.Join(err, l.reset())
			l.Leave()
		}
	}
	err = p.FirstFailure(err)
	for _, l := range all {
		if err == nil {
			l.broken.Store(nil) // pairs with the load in Broken
		} else if !errors.Is(err, control.ErrMasked) {
			_ = l.Break(err)
		}
	}
	return err
}
