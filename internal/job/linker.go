package job

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/bootstrap"
	"github.com/moeshmem/moeshmem/internal/control"
)

// linker makes the control connections between remote PEs that did not start together. The excluded one dials.
type linker struct {
	own     link     // this process's, even if another has taken its place since
	since   []uint64 // by PE: that of the process at the other end of its links
	dialing abi.PESet
	refusal error // the last since Link returned

	running context.Context
	dialers sync.WaitGroup
}

// link is what the two ends of a new link tell each other.
type link struct {
	Contact control.Contact
	Network []byte

	// Only the answer has these.
	Contacts []control.Contact
	News     *control.News // from a survivor
}

func (e *elastic) startLinker() {
	p := e.pe
	e.since = make([]uint64, p.PEs)
	for pe := range e.since {
		if p.Multinode() && p.Mesh().Linked(pe) {
			e.since[pe] = p.Contact(pe).Since
		}
	}
	e.own = link{Contact: p.Contact(p.Me), Network: p.Address(p.Me)}
	running, stop := context.WithCancel(context.Background())
	e.running = running
	p.Process.OnClose(func() error {
		stop()
		e.dialers.Wait()
		return nil
	})
}

// Link implements endpoint.Joiners.
func (e *elastic) Link() (unlinked abi.PESet, refusal error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	p, masked := e.pe, e.pe.Masked()
	for pe := range p.PEs {
		if p.Near(pe) || masked.Has(pe) {
			continue
		}
		contact := p.Contact(pe)
		if e.since[pe] >= contact.Since && p.Mesh().Linked(pe) {
			continue
		}
		if unlinked.Add(pe); !e.dialing.Has(pe) && contact.Addresses != "" {
			e.dialing.Add(pe)
			e.dialers.Go(func() { e.dial(pe, contact.Addresses) })
		}
	}
	refusal, e.refusal = e.refusal, nil
	return unlinked, refusal
}

func (e *elastic) dial(pe int, addresses string) {
	const redialInterval = 20 * time.Millisecond
	ctx, cancel := context.WithTimeout(e.running, e.timeout)
	defer cancel()
	p := e.pe
	var theirs link
	conn, _, err := e.job.ask(ctx, target{pe, addresses}, question{Kind: askLink, link: e.own}, &theirs)
	if err == nil {
		defer conn.Close()
	} else {
		time.Sleep(redialInterval)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.dialing = control.Without(e.dialing, control.SetOf(pe))
	// A dead PE's port may have gone to another PE, or to another job.
	if _, refused := errors.AsType[*bootstrap.Refusal](err); refused && conn != nil {
		e.refusal = fmt.Errorf("shmem: PE %d refuses PE %d: %w", pe, p.Me, err)
	}
	if err != nil || len(theirs.Contacts) != p.PEs || theirs.Contacts[pe] != theirs.Contact {
		return
	}
	for other, contact := range theirs.Contacts {
		p.NoteContact(other, contact)
	}
	if theirs.News != nil {
		p.CatchUp(*theirs.News)
	}
	e.adopt(conn, theirs)
}

// adopt makes a connection a link, and cuts off any earlier process of its place.
func (e *elastic) adopt(conn *bootstrap.Conn, theirs link) {
	p, pe := e.pe, conn.Rank
	if theirs.Contact.Since > e.since[pe] {
		p.Mesh().Cut(pe)
		e.since[pe] = theirs.Contact.Since
	}
	p.SetAddress(pe, theirs.Network)
	p.Mesh().Adopt(conn)
}

func (e *elastic) acceptLink(ctx context.Context, conn *bootstrap.Conn, theirs link) error {
	p := e.pe
	// The links of a process that has just been killed may not have ended yet.
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		err := e.vacate(conn.Rank, theirs.Contact)
		if err == nil {
			break
		}
		if !errors.Is(err, errStillInJob) || time.Since(start) > endingWait || ctx.Err() != nil {
			return err
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	p.NoteContact(conn.Rank, theirs.Contact)
	p.ShareContact(conn.Rank)
	mine := link{Contact: e.own.Contact, Network: e.own.Network, Contacts: e.contacts()}
	if news := p.News(); p.Excluded() == nil {
		mine.News = &news
	}
	if conn.Send(ctx, mine) == nil { // if it fails, the joiner dials again
		e.adopt(conn, theirs)
	}
	return nil
}

var errStillInJob = errors.New("is still in the job")

// vacate makes way for a process that asks for a link as pe. A new one replaces the process of its place and, if it has a
// new control block, those of its whole machine. They must be excluded, or have ended.
func (e *elastic) vacate(pe int, theirs control.Contact) error {
	p := e.pe
	known, home, machineSince := p.Contact(pe), homeOf(p.Machines, pe), uint64(0)
	for _, near := range control.Members(home.Set()) {
		machineSince = max(machineSince, p.Contact(near).MachineSince)
	}
	replaced := control.SetOf(pe)
	switch {
	case theirs.Since < known.Since || theirs.MachineSince < machineSince:
		return fmt.Errorf("a new process has taken place %d, or another of its machine on a different host: close this PE", pe)
	case theirs.MachineSince > machineSince:
		replaced = home.Set()
	case theirs.Since == known.Since:
		return nil
	}
	live := control.Without(replaced, p.Masked())
	for _, old := range control.Members(live) {
		if p.Mesh().Linked(old) {
			return fmt.Errorf("PE %d %w, at %s: start the joiner on that machine, or end that PE's process or Exclude it first",
				old, errStillInJob, p.Contact(old).Addresses)
		}
	}
	if !control.Empty(live) {
		_ = p.Exclude(live) // if this PE is excluded, it has no say
	}
	for _, old := range control.Members(control.Without(replaced, control.SetOf(pe))) {
		if p.Contact(old).MachineSince < theirs.MachineSince {
			p.Mesh().Cut(old)
		}
	}
	return nil
}
