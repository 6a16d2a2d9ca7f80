package job

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/bootstrap"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// makeHeap makes the heap of a PE of this process. One in a shared file is mapped later, by mapHeaps.
func (s *starter) makeHeap(device *hip.Device) (own endpoint.Peer, err error) {
	bytes := abi.HeapReserve + s.HeapBytes
	own.Device, own.PeerID = device, s.identify(device)
	if device == nil && s.launch == nil {
		// Linux gives huge pages to private memory more readily.
		memory, err := s.process.MapPrivate(bytes)
		own.Heap = endpoint.Span{Host: memory, Len: bytes}
		return own, err
	}
	if s.heapsAreFiles() {
		own.File, err = s.makeHeapFile(device)
		return own, err
	}
	base, err := device.MallocCoherent(endpoint.Exportable(bytes))
	if err == nil {
		s.process.OnClose(func() error { return s.freeHeap(device, base) })
		own.Heap = endpoint.Span{Device: uint64(base), Len: bytes}
	}
	return own, err
}

func (s *starter) heapsAreFiles() bool { return s.HostHeap || s.Elastic || s.forCards }

func (s *starter) heapError(err error) error {
	if errors.Is(err, errors.ErrUnsupported) {
		return fmt.Errorf("shmem: an elastic job needs GPU memory that outlives its process: %w; or put the heap in host memory with Config.Heap", err)
	}
	return fmt.Errorf("shmem: making a heap of %d bytes: %w; lower Config.HeapBytes (MOESHMEM_HEAP_SIZE)", s.HeapBytes, err)
}

// identify returns what other PEs need to know of one that has a GPU, or none.
func (s *starter) identify(device *hip.Device) (id endpoint.PeerID) {
	if device == nil {
		return id
	}
	if id.GPU, id.Vendor, id.SharedBytes = device.UUID, device.Vendor, device.SharedBytes; device.Vendor == hip.AMD {
		// A failure comes again, and is reported, when queues are made.
		if gpu, err := endpoint.Hardware(device); err == nil {
			id.DriverID = gpu.ID
		}
	}
	return id
}

// exchangeHeaps tells the other processes of this one's PE, and swaps heaps with those of its machine.
// It returns the control file of the machine's first PE, which all of them then use.
func (s *starter) exchangeHeaps(ctx context.Context, controlFile *os.File) (_ *os.File, err error) {
	own, home := &s.peers[s.launch.Rank], s.pes[0].Home
	exit, closeExit, err := control.ExitFile()
	if err != nil {
		return nil, err
	}
	s.process.OnClose(closeExit)
	files := []*os.File{controlFile, exit}
	if s.heapsAreFiles() {
		files = append(files, own.File)
	} else if own.Handle, err = s.exportHeap(ctx, own); err != nil {
		return nil, err
	}
	if err := s.gatherPeers(ctx, own.PeerID); err != nil {
		return nil, err
	}
	messages, err := s.gatherNear(ctx, bootstrap.Message{Files: files})
	if err != nil {
		return nil, err
	}
	for i, message := range messages {
		if len(message.Files) != len(files) {
			return nil, fmt.Errorf("shmem: PE %d sent %d files, not %d: run one version everywhere",
				home.First+i, len(message.Files), len(files))
		}
		if s.exits = append(s.exits, message.Files[1]); s.heapsAreFiles() {
			s.peers[home.First+i].File = message.Files[2]
		}
	}
	if controlFile = messages[0].Files[0]; !s.heapsAreFiles() {
		err = s.lockHeaps(controlFile)
	} else if s.launch.Size < s.PEs {
		err = s.fillEmptyPlaces(ctx)
	}
	return controlFile, err
}

// exportHeap returns the handle of a heap on a GPU, unless the driver is known to hang whoever opens it.
func (s *starter) exportHeap(ctx context.Context, own *endpoint.Peer) (hip.Handle, error) {
	warning, err := own.Device.CheckExport(endpoint.Exportable(own.Heap.Len))
	switch home := s.pes[0].Home; {
	case home.Count == 1: // no other PE opens it
	case err != nil:
		return hip.Handle{}, err
	case warning != "" && s.launch.Rank == home.First:
		s.warn(ctx, "moeshmem: start-up may hang", "why", warning)
	}
	return own.Device.Export(hip.Ptr(own.Heap.Device))
}

// gatherNear is an all-gather among the processes of this machine. The files that it returns are open until Close.
func (s *starter) gatherNear(ctx context.Context, mine bootstrap.Message) ([]bootstrap.Message, error) {
	home := s.pes[0].Home
	messages, err := s.launch.Group.GatherNear(ctx, home.First, min(home.Count, s.launch.Size-home.First), mine)
	for _, message := range messages {
		s.process.OnClose(func() error { return bootstrap.CloseFiles(message.Files) })
	}
	return messages, err
}

// call describes the settings that must be the same on every PE.
func (s *starter) call() string {
	elastic := ""
	if s.Elastic {
		elastic = fmt.Sprintf(", elastic with %d places", s.PEs)
	}
	return fmt.Sprintf("Init{back end %s, heap of %d bytes, in host memory %t, SDMA %s from %d bytes%s}",
		s.Backend, s.HeapBytes, s.HostHeap, s.SDMA, s.Threshold, elastic)
}

// gatherPeers learns every PE's GPU and heap handle, and checks that all have the same settings.
func (s *starter) gatherPeers(ctx context.Context, own endpoint.PeerID) error {
	type entry struct {
		Call string
		endpoint.PeerID
	}
	all, err := bootstrap.GatherJSON(ctx, s.launch.Group, entry{s.call(), own})
	if err != nil {
		return err
	}
	for pe, theirs := range all {
		if theirs.Call != all[0].Call {
			return &control.MismatchError{PEs: [2]int{0, pe}, Calls: [2]string{all[0].Call, theirs.Call}}
		}
		s.peers[pe].PeerID = theirs.PeerID
	}
	return nil
}

// mapHeaps maps the heaps that are in shared files, or on the GPUs of near PEs in other processes.
func (s *starter) mapHeaps(device *hip.Device) (err error) {
	for pe := range s.peers {
		switch peer := &s.peers[pe]; {
		case peer.File != nil && s.HostHeap:
			peer.Heap, err = s.process.MapFile(peer.File, device)
		case peer.File != nil:
			peer.Heap, err = s.process.MapDeviceFile(peer.File, abi.HeapReserve+s.HeapBytes, device, s.ownDevices()...)
		case peer.Heap.Len == 0 && s.pes[0].Near(pe):
			var base hip.Ptr
			if base, err = device.Import(peer.Handle); err == nil {
				s.process.OnClose(func() error { return device.CloseImport(base) })
				peer.Heap = endpoint.Span{Device: uint64(base), Len: abi.HeapReserve + s.HeapBytes}
			}
		}
		if err != nil {
			return s.mappingError(pe, err)
		}
	}
	return nil
}

// ownDevices returns the GPUs of this process's PEs.
func (s *starter) ownDevices() (devices []*hip.Device) {
	for _, pe := range s.pes {
		devices = append(devices, s.peers[pe.Me].Device)
	}
	return devices
}

// A GPU's memory must not be freed while another process has it mapped. So each process of a machine
// holds a shared lock on the control file for as long as it maps heaps. Linux drops the lock when
// the process closes that file, which it does after unmapping them, or when it dies.

// unmapWait is how long Close waits for the other processes, which usually close at the same time.
const unmapWait = time.Second

// exportedHeap is a heap on a GPU that other processes may have mapped.
type exportedHeap struct {
	device *hip.Device
	base   hip.Ptr
	lock   *os.File // a descriptor of its own, as the heap may outlive its PE
}

// keptHeaps are the heaps of closed PEs that a peer still mapped. Each later Open and Close tries them again.
var keptHeaps struct {
	sync.Mutex
	all []exportedHeap
}

// lockHeaps shows that this process is about to map the near PEs' heaps. It must close the file after unmapping them.
func (s *starter) lockHeaps(controlFile *os.File) error {
	err := shm.Lock(controlFile, 0)
	var fd int
	if err == nil {
		fd, err = unix.FcntlInt(controlFile.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	}
	if err != nil {
		return fmt.Errorf("shmem: locking the job's shared memory: %w", err)
	}
	s.heapLock = os.NewFile(uintptr(fd), "control")
	return nil
}

// freeHeap frees this process's heap, or keeps it until no other maps it.
func (s *starter) freeHeap(device *hip.Device, base hip.Ptr) error {
	if s.heapLock == nil {
		return device.Free(base)
	}
	h := exportedHeap{device, base, s.heapLock}
	for start := time.Now(); h.isMapped() && time.Since(start) < unmapWait; {
		time.Sleep(time.Millisecond)
	}
	keptHeaps.Lock()
	keptHeaps.all = append(keptHeaps.all, h)
	keptHeaps.Unlock()
	return freeKeptHeaps()
}

func (h exportedHeap) isMapped() bool {
	_, held := shm.LockHolder(h.lock, 0)
	return held
}

func freeKeptHeaps() (err error) {
	keptHeaps.Lock()
	defer keptHeaps.Unlock()
	keptHeaps.all = slices.DeleteFunc(keptHeaps.all, func(h exportedHeap) bool {
		if h.isMapped() {
			return false
		}
		err = errors.Join(err, h.device.Free(h.base), h.lock.Close())
		return true
	})
	return err
}
