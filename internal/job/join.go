package job

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/bootstrap"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
)

// Join starts this process in a place of a running job. Its PE is alone, and no other PE has waited for it.
func Join(ctx context.Context, settings Settings, running *bootstrap.Running, rank int) (*endpoint.Process, error) {
	s := &starter{Settings: settings, process: new(endpoint.Process)}
	return s.finish(ctx, s.join(ctx, caller{running, rank, s.Build}))
}

func (s *starter) join(ctx context.Context, running caller) error {
	me := running.rank
	starting, interrupt := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, interrupt)()
	job, err := s.findJob(ctx, running)
	if err != nil {
		return err
	}
	device, err := s.followDescription(job, me)
	if err != nil {
		return err
	}
	s.elastic = s.newElastic(running, job.Hosts)
	block, err := s.takePlace(ctx, job, device)
	if err != nil {
		return err
	}
	why := s.process.WhyNoQueues
	if err := s.startEndpoints(starting, block, device); err != nil {
		return err
	}
	switch {
	case why != "":
		err = s.useStores()
	case s.process.WhyNoQueues != "":
		err = fmt.Errorf("shmem: the job uses SDMA queues, and the joiner can have none: %s", s.process.WhyNoQueues)
	}
	if err != nil {
		return err
	}
	pe := s.pes[0]
	pe.Blocks.Inherit(job.PE, job.History)
	s.applyFigures(s.process.Endpoints[0], s.figures)
	if s.process.Multinode() {
		address, err := pe.Network.Address()
		if err != nil {
			return fmt.Errorf("shmem: %w", err)
		}
		pe.SetAddress(me, address)
	}
	s.process.FollowExclusions()
	s.elastic.begin()
	return s.elastic.awaitFirstLink(ctx)
}

// findJob asks every PE that may be listening, until a survivor describes the job.
func (s *starter) findJob(ctx context.Context, running caller) (description, error) {
	const retryInterval = 50 * time.Millisecond
	me := running.rank
	asking, cancel := context.WithTimeout(ctx, max(s.Timeout, endingWait))
	defer cancel()
	// An address does not say whose it is, and the PE there does not need to know.
	targets := make([]target, 0, abi.MaxPEs+len(running.Addresses))
	for pe := range abi.MaxPEs {
		targets = append(targets, target{pe: pe})
	}
	for _, addresses := range running.Addresses {
		targets = append(targets, target{addresses: addresses})
	}
	for {
		reply := running.askAll(asking, targets, askJob)
		switch {
		case reply.answered && reply.isSound(me):
			return reply.description, nil
		case reply.refusal != nil:
			return description{}, fmt.Errorf("shmem: PE %d cannot join: %w", me, reply.refusal)
		case ctx.Err() != nil:
			return description{}, context.Cause(ctx)
		case asking.Err() != nil:
			return description{}, fmt.Errorf("shmem: PE %d cannot join: %w%s", me, running.NotFound(), reply.silence())
		}
		time.Sleep(retryInterval)
	}
}

func (d *description) isSound(me int) bool {
	return me < d.PEs && d.PEs <= abi.MaxPEs && len(d.Peers) == d.PEs && len(d.Contacts) == d.PEs &&
		slices.ContainsFunc(d.Machines, func(m control.Machine) bool { return m.Has(me) })
}

// followDescription takes the job's shape, chooses this PE's GPU, and checks that the settings are the job's.
func (s *starter) followDescription(job description, me int) (*hip.Device, error) {
	home := homeOf(job.Machines, me)
	s.process.Machines, s.process.HostPEs = job.Machines, job.HostPEs
	devices, err := s.chooseDevices(me-home.First, 1)
	if err != nil {
		return nil, err
	}
	if s.PEs == 0 {
		s.PEs = job.PEs
	}
	if s.call() != job.Call {
		return nil, &control.MismatchError{PEs: [2]int{job.PE, me}, Calls: [2]string{job.Call, s.call()}}
	}
	s.peers = make([]endpoint.Peer, s.PEs)
	for pe, id := range job.Peers {
		s.peers[pe].PeerID = id
	}
	s.figures, s.process.WhyNoQueues, s.pes = job.Figures, job.WhyNoQueues, []*endpoint.PE{s.newPE(me)}
	if own := deviceByUUID(job.Peers[me].GPU); devices[0] != nil && own != nil && (len(s.Devices) == 0 || slices.Contains(s.Devices, own.Ordinal)) {
		return own, nil
	}
	return devices[0], nil
}

// takePlace gets the machine's memory from any of its PEs, or makes it if there is none, and starts to answer in turn.
func (s *starter) takePlace(ctx context.Context, job description, device *hip.Device) (block endpoint.Span, err error) {
	e, p := s.elastic, s.pes[0]
	ctx, cancel := context.WithTimeout(ctx, e.timeout)
	defer cancel()
	unlock, err := e.job.LockMachine(ctx, p.Home.First)
	if err != nil {
		return block, err
	}
	defer unlock()
	if err := e.listen(ctx); err != nil {
		return block, err
	}
	controlFile, isNew, err := s.findMachine(ctx, device)
	if err == nil {
		block, err = s.attach(controlFile, device)
	}
	if err == nil {
		err = e.holdPlace(ctx, controlFile)
	}
	if err != nil {
		return block, err
	}
	// A clock makes these differ even between joiners that have not heard of each other.
	own := control.Contact{Since: uint64(time.Now().UnixNano()), Addresses: e.listener.Addresses}
	for pe, contact := range job.Contacts {
		if p.NoteContact(pe, contact); p.Near(pe) {
			own.Since, own.MachineSince = max(own.Since, p.Contact(pe).Since+1), max(own.MachineSince, p.Contact(pe).MachineSince)
		}
	}
	if isNew {
		own.MachineSince = own.Since
		p.BeginMachine(job.News)
	}
	p.NoteContact(p.Me, own)
	p.BeginAlone()
	if p.Multinode() {
		s.process.OnClose(p.UseMesh(new(bootstrap.Mesh)))
	}
	s.serve(controlFile)
	return block, nil
}

// findMachine fills in the near peers, and returns the control block's file.
func (s *starter) findMachine(ctx context.Context, device *hip.Device) (controlFile *os.File, isNew bool, err error) {
	p := s.pes[0]
	var near []target
	for _, pe := range control.Members(control.Without(p.Home.Set(), control.SetOf(p.Me))) {
		near = append(near, target{pe: pe})
	}
	reply := s.elastic.job.askAll(ctx, near, askMachine)
	s.process.OnClose(func() error { return bootstrap.CloseFiles(reply.files) })
	s.peers[p.Me].Device = device
	switch {
	case reply.answered && len(reply.files) == 1+p.Home.Count && len(reply.Peers) == s.PEs:
	case reply.answered || reply.refusal != nil || len(reply.silent) > 0 || !p.Multinode():
		return nil, false, errors.Join(fmt.Errorf("shmem: PE %d cannot join, as no PE of its machine gives it their memory%s",
			p.Me, reply.silence()), reply.refusal)
	default:
		controlFile, err = s.makeMachine(device)
		return controlFile, true, err
	}
	for i, file := range reply.files[1:] {
		s.peers[p.Home.First+i].PeerID, s.peers[p.Home.First+i].File = reply.Peers[p.Home.First+i], file
	}
	if place := s.peers[p.Me].GPU; device != nil && device.UUID != place {
		return nil, false, fmt.Errorf("shmem: the joiner has GPU %s but place %d has GPU %s, which the other PEs' links and graphs lead to: "+
			"give it that GPU in Config.Devices (MOESHMEM_DEVICES)", device.UUID, p.Me, place)
	}
	s.figures, s.process.WhyNoQueues = reply.Figures, reply.WhyNoQueues
	return reply.files[0], false, nil
}

// makeMachine makes the memory of a machine that has no process yet.
func (s *starter) makeMachine(own *hip.Device) (controlFile *os.File, err error) {
	p := s.pes[0]
	for _, pe := range control.Members(p.Home.Set()) {
		device := own
		if own != nil && pe != p.Me {
			if device = deviceByUUID(s.peers[pe].GPU); device == nil {
				device, err = s.deviceOfEmptyPlace(pe-p.Home.First, nil)
			}
		}
		if err == nil {
			s.peers[pe].PeerID = s.identify(device)
			s.peers[pe].File, err = s.makeHeapFile(device)
		}
		if err != nil {
			return nil, s.heapError(err)
		}
	}
	return s.process.CreateFile("control", control.BlockBytes)
}

// awaitFirstLink dials the remote survivors, and waits for one's answer, so that Init reports a refusal.
func (e *elastic) awaitFirstLink(ctx context.Context) error {
	p := e.pe
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		unlinked, refusal := e.Link()
		linked := func(pe int) bool { return p.Mesh().Linked(pe) }
		if refusal != nil || control.Empty(unlinked) || slices.ContainsFunc(control.Members(control.Without(endpoint.Everyone(), unlinked)), linked) {
			return refusal
		}
		// The remote PEs may all have died, in which case the near ones will exclude them.
		if hasSurvivors := !control.Empty(control.Without(p.Home.Set(), p.Masked())); hasSurvivors {
			return nil
		}
		if ctx.Err() != nil || time.Since(start) > e.timeout {
			return errors.Join(fmt.Errorf("shmem: PE %d cannot reach PEs %v: let every machine connect to every other, on any TCP port",
				p.Me, control.Members(unlinked)), context.Cause(ctx))
		}
	}
}
