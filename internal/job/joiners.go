package job

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/moeshmem/moeshmem/internal/bootstrap"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
)

// Every PE of an elastic job answers joiners, on goroutines of its own, so that the job does not pause for them.
//
// A place's heap outlives its process: each PE keeps the files of all heaps of its machine, and a joiner maps those. So
// no survivor maps anything anew, and the addresses that its graphs hold stay valid.

// question is what a joiner asks. Later versions must keep Build.
type question struct {
	Build string
	Kind  string
	link  // if it asks for one
}

const (
	askJob     = "job"     // any survivor answers with a description
	askMachine = "machine" // any PE of the joiner's machine answers with a description of that, and its files
	askLink    = "link"    // see linker
)

// description is what a joiner needs in order to start.
type description struct {
	PE       int // who answers
	Call     string
	PEs      int
	Machines []control.Machine
	HostPEs  int
	Hosts    bootstrap.Hosts

	// These are right for the machine of the PE that answers.
	Peers       []endpoint.PeerID
	Figures     linkKinds
	WhyNoQueues string

	// Only a survivor gives these.
	News     control.News
	Contacts []control.Contact
	History  []endpoint.Allocation
}

// elastic is a PE's part in letting processes join its job.
type elastic struct {
	job      caller
	listener *bootstrap.Listener
	pe       *endpoint.PE
	hosts    bootstrap.Hosts
	timeout  time.Duration

	machine description
	files   []*os.File  // the control block's, and then each near PE's heap's
	started atomic.Bool // the PE can answer more than askMachine

	mu sync.Mutex // keeps a link from missing a contact that is shared while it is being made
	linker
}

// leastTimeout bounds the waits of joining from below, as an elastic job's timeout may be too short for starting a process.
const leastTimeout = 5 * time.Second

func (s *starter) newElastic(job caller, hosts bootstrap.Hosts) *elastic {
	return &elastic{job: job, pe: s.pes[0], hosts: hosts, timeout: max(s.Timeout, leastTimeout)}
}

// endingWait is how long a joiner waits for a process that has been killed to be gone.
const endingWait = 2 * time.Second

// listen opens the PE's sockets. The Unix one is free only if no other process has the place.
func (e *elastic) listen(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, endingWait)
	defer cancel()
	var hosts *bootstrap.Hosts
	if e.pe.Multinode() {
		hosts = &e.hosts
	}
	if e.listener, err = e.job.Listen(ctx, e.pe.Me, hosts); err == nil {
		e.pe.Process.OnClose(e.listener.Close)
	}
	return e.explainHeld(err)
}

func (e *elastic) holdPlace(ctx context.Context, controlFile *os.File) error {
	ctx, cancel := context.WithTimeout(ctx, endingWait)
	defer cancel()
	return e.explainHeld(e.pe.HoldPlace(ctx, controlFile))
}

func (e *elastic) explainHeld(err error) error {
	if held, is := errors.AsType[*bootstrap.HeldError](err); is {
		return fmt.Errorf("shmem: process %s still has place %d of the job, and could write to the other PEs: kill it and any child that "+
			"it forked, or have it close its PE or Rejoin; if it is another job's, give each elastic job its own MOESHMEM_JOB", held.Process, e.pe.Me)
	}
	return err
}

// serve starts to answer, once the machine's files are known.
func (s *starter) serve(controlFile *os.File) {
	e := s.elastic
	e.machine = description{
		PE: e.pe.Me, Call: s.call(), PEs: s.PEs, Machines: s.process.Machines, HostPEs: s.process.HostPEs, Hosts: e.hosts,
		Figures: s.figures, WhyNoQueues: s.process.WhyNoQueues,
	}
	e.files = []*os.File{controlFile}
	for pe, peer := range s.peers {
		if e.machine.Peers = append(e.machine.Peers, peer.PeerID); e.pe.Near(pe) {
			e.files = append(e.files, peer.File)
		}
	}
	e.listener.Serve(e.timeout, e.answer)
	s.process.OnClose(e.listener.Close)
}

// begin has the PE answer everything, until just before anything that it reads is freed.
func (e *elastic) begin() {
	e.startLinker()
	e.pe.Joiners = e
	e.started.Store(true) // pairs with the load in answer
	e.pe.Process.OnClose(e.listener.Close)
}

func (e *elastic) answer(ctx context.Context, conn *bootstrap.Conn) {
	var q question
	files, err := conn.Receive(ctx, &q)
	if errors.Join(err, bootstrap.CloseFiles(files)) != nil {
		return
	}
	p, started := e.pe, e.started.Load() // pairs with the store in begin
	switch {
	case q.Build != e.job.build:
		err = fmt.Errorf("the joiner runs %s but PE %d runs %s: use one build of moeshmem on all ranks", q.Build, p.Me, e.job.build)
	case conn.Rank >= p.PEs:
		err = fmt.Errorf("the joiner has rank %d but the job has %d places: use 0 to %d, or open the job with a larger Config.MaxPEs (MOESHMEM_MAX_PES)",
			conn.Rank, p.PEs, p.PEs-1)
	case q.Kind == askMachine && conn.Local() && p.Near(conn.Rank):
		_ = conn.Send(ctx, e.machine, e.files...) // the joiner asks others too
	case !started:
	case p.Aborted() != nil:
		err = p.Aborted()
	case q.Kind == askLink && !conn.Local() && !p.Near(conn.Rank):
		err = e.acceptLink(ctx, conn, q.link)
	case q.Kind == askJob && p.Excluded() == nil:
		d := e.machine
		d.News, d.Contacts, d.History = p.News(), e.contacts(), p.Blocks.History()
		_ = conn.Send(ctx, d) // likewise
	}
	if err != nil {
		p.Log.Warn("a joiner was refused", "pe", p.Me, "joiner", conn.Rank, "process", conn.Process(), "error", err)
		conn.Refuse(err)
	}
}

func (e *elastic) contacts() (all []control.Contact) {
	for pe := range e.pe.PEs {
		all = append(all, e.pe.Contact(pe))
	}
	return all
}

// Invitation implements endpoint.Joiners.
func (e *elastic) Invitation() string {
	var addresses []string
	masked := e.pe.Masked()
	for pe, contact := range e.contacts() {
		if !masked.Has(pe) && contact.Addresses != "" {
			addresses = append(addresses, contact.Addresses)
		}
	}
	return e.job.Invitation(addresses)
}
