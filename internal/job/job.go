// Package job starts the PEs of a process. It finds the machines, deals out the GPUs, makes and maps the heaps,
// chooses and calibrates each link, and then has package endpoint make the PEs.
//
// When PEs are processes, most steps are all-gathers, so every process must take the same steps in the same order.
package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/bootstrap"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
)

// Settings are a job's choices, with defaults filled in.
type Settings struct {
	Backend    string // auto, cpu or gpu
	PEs        int    // counts the empty places too. A joiner may leave it 0.
	Elastic    bool   // new processes can join
	Split      int    // how many machines the PEs act as, at least
	Machine    string
	Build      string // describes this process's version
	HeapBytes  int64
	HostHeap   bool
	SDMA       string // auto, on, always or off
	Threshold  int64
	Timeout    time.Duration
	FailStream bool
	Log        *slog.Logger
	Devices    []int // dealt to PEs by local rank; empty means all
}

// Launch is a process's place in a job that has one process for each PE.
type Launch struct {
	bootstrap.Identity
	Group *bootstrap.Group
}

// starter has what is needed only until Open returns.
type starter struct {
	Settings
	process *endpoint.Process
	launch  *Launch         // nil if all PEs are in this process
	pes     []*endpoint.PE  // those of this process
	peers   []endpoint.Peer // by PE
	exits   []*os.File      // the control.ExitFile of each near PE, if PEs are processes
	// heapLock shows whether other processes map this one's heap. It is nil unless that is on a GPU and exported.
	heapLock *os.File
	forCards bool // a network card may use the heaps, which are on GPUs

	places      []bootstrap.Place // by PE
	controlFile *os.File
	figures     linkKinds // of this machine's links
	elastic     *elastic  // nil unless new processes can join
}

// Open starts every PE in this process or, given a launch, only that one.
func Open(ctx context.Context, settings Settings, launch *Launch) (*endpoint.Process, error) {
	s := &starter{Settings: settings, process: new(endpoint.Process), launch: launch}
	s.Elastic = s.Elastic && launch != nil
	return s.finish(ctx, s.start(ctx))
}

// finish returns the process, or closes it if its start failed.
func (s *starter) finish(ctx context.Context, err error) (*endpoint.Process, error) {
	if err == nil {
		return s.process, nil
	}
	if cause := context.Cause(ctx); cause != nil && !errors.Is(err, cause) {
		err = fmt.Errorf("%w: %w (%w)", control.ErrAborted, cause, err)
	}
	return nil, errors.Join(err, s.process.Close())
}

func (s *starter) start(ctx context.Context) error {
	// This context ends if Open is cancelled, and never once it has returned.
	starting, interrupt := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, interrupt)()
	if err := freeKeptHeaps(); err != nil {
		s.Log.Warn("the heap of an earlier job could not be freed", "error", err)
	}
	localRank, err := s.findMachines(ctx)
	if err != nil {
		return err
	}
	first, count := 0, s.PEs
	if s.launch != nil {
		first, count = s.launch.Rank, 1
	}
	devices, err := s.chooseDevices(localRank, count)
	if err != nil {
		return err
	}
	s.peers, s.forCards = make([]endpoint.Peer, s.PEs), s.process.SharesFilesWithCards(devices[0])
	for i, device := range devices {
		if s.peers[first+i], err = s.makeHeap(device); err != nil {
			return s.heapError(err)
		}
		s.pes = append(s.pes, s.newPE(first+i))
	}
	block, err := s.startControl(ctx, devices[0])
	if err != nil {
		return err
	}
	if err := s.startEndpoints(starting, block, devices[0]); err != nil {
		return err
	}
	if err := s.connectProxies(ctx); err != nil {
		return err
	}
	if err := s.agreeOnQueues(ctx); err != nil {
		return err
	}
	if err := s.calibrate(ctx); err != nil {
		return err
	}
	s.process.FollowExclusions()
	if s.Elastic {
		s.serve(s.controlFile)
		s.elastic.begin()
	}
	return nil
}

// startEndpoints makes the endpoints of this process's PEs, which run on GPUs like device, or on the CPU.
func (s *starter) startEndpoints(starting context.Context, block endpoint.Span, device *hip.Device) error {
	if err := errors.Join(s.assignLinks(device), s.chooseNetwork()); err != nil {
		return err
	}
	var monitored []*control.PE
	for _, pe := range s.pes {
		monitored = append(monitored, &pe.PE)
	}
	s.process.OnClose(control.StartMonitor(monitored, s.exits))
	if err := s.mapHeaps(device); err != nil {
		return err
	}
	return s.process.Start(starting, s.pes, s.peers, block)
}

func homeOf(machines []control.Machine, pe int) control.Machine {
	return machines[slices.IndexFunc(machines, func(m control.Machine) bool { return m.Has(pe) })]
}

func (s *starter) newPE(me int) *endpoint.PE {
	return &endpoint.PE{
		PE: control.PE{
			Plane: &s.process.Plane, Me: me, PEs: s.PEs, Home: homeOf(s.process.Machines, me),
			Timeout: s.Timeout, FailStream: s.FailStream, Log: s.Log,
		},
		Process: s.process,
		Memory:  endpoint.Memory{HeapBytes: s.HeapBytes, HostHeap: s.HostHeap},
	}
}

// startControl maps the machine's control block, which it returns, and connects to the PEs of other machines.
func (s *starter) startControl(ctx context.Context, device *hip.Device) (block endpoint.Span, err error) {
	file, err := s.process.CreateFile("control", control.BlockBytes)
	if err == nil && s.launch != nil {
		file, err = s.exchangeHeaps(ctx, file)
	}
	if err == nil {
		block, err = s.attach(file, device)
	}
	if err == nil && s.Elastic {
		err = s.beginElastic(ctx, file)
	}
	if err != nil || s.launch == nil || !s.process.Multinode() {
		return block, err
	}
	disconnect, err := s.pes[0].ConnectRemote(ctx, s.launch.Group)
	if err == nil {
		s.process.OnClose(disconnect)
	}
	return block, err
}

func (s *starter) attach(controlFile *os.File, device *hip.Device) (block endpoint.Span, err error) {
	if block, err = s.process.MapFile(controlFile, device); err == nil {
		s.controlFile = controlFile
		s.process.OnClose(s.process.Attach(block.Host))
	}
	return block, err
}

// agreeOnQueues has the whole job use stores if any PE lacks a hardware queue, since both ends of a link must
// agree on its path, and all PEs on the heap's layout. It is also where processes wait for each other to be ready.
func (s *starter) agreeOnQueues(ctx context.Context) error {
	p := s.process
	reasons, err := gather(ctx, s.launch, []string{p.WhyNoQueues})
	if p.WhyNoQueues = cmp.Or(reasons...); err != nil || p.WhyNoQueues == "" {
		return err
	}
	if s.pes[0].Me == 0 {
		s.warn(ctx, "moeshmem: long puts will use stores, as there are no SDMA queues; MOESHMEM_SDMA=off silences this",
			"why", p.WhyNoQueues)
	}
	return s.useStores()
}

func (s *starter) useStores() (err error) {
	s.process.UsesPackets = s.process.Multinode()
	for _, e := range s.process.Endpoints {
		err = errors.Join(err, e.(*endpoint.GPU).UseStores())
	}
	return err
}

// gather takes the values of this process's PEs, and returns every PE's.
func gather[T any](ctx context.Context, launch *Launch, mine []T) ([]T, error) {
	if launch == nil {
		return mine, nil
	}
	return bootstrap.GatherJSON(ctx, launch.Group, mine[0])
}

// warn logs what a user should learn of even if the library's log is off.
func (s Settings) warn(ctx context.Context, message string, args ...any) {
	log := s.Log
	if !log.Enabled(ctx, slog.LevelWarn) {
		log = slog.Default()
	}
	log.Warn(message, args...)
}
