package job

import (
	"context"
	"fmt"
	"os"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/bootstrap"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
)

// makeHeap makes the heap of a PE of this process. One in a shared file is mapped later, by mapHeaps.
func (s *starter) makeHeap(device *hip.Device) (own endpoint.Peer, err error) {
	bytes := abi.HeapReserve + s.HeapBytes
	if device != nil {
		own.Device, own.GPU = device, device.UUID
		if device.Vendor == hip.AMD && s.SDMA != "off" {
			// A failure comes again, and is reported, when queues are made.
			if gpu, err := endpoint.Hardware(device); err == nil {
				own.DriverID = gpu.ID
			}
		}
	}
	if device == nil && s.launch == nil {
		// Linux gives huge pages to private memory more readily.
		memory, err := s.process.MapPrivate(bytes)
		own.Heap = endpoint.Span{Host: memory, Len: bytes}
		return own, err
	}
	if s.HostHeap {
		own.File, err = s.process.CreateFile("heap", bytes)
		return own, err
	}
	base, err := device.MallocCoherent(endpoint.Exportable(bytes))
	if err == nil {
		s.process.OnClose(func() error { return s.freeHeap(device, base) })
		own.Heap = endpoint.Span{Device: uint64(base), Len: bytes}
	}
	return own, err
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
	if s.HostHeap {
		files = append(files, own.File)
	} else if own.Handle, err = own.Device.Export(hip.Ptr(own.Heap.Device)); err != nil {
		return nil, err
	}
	if err := s.gatherPeers(ctx, own.PeerID); err != nil {
		return nil, err
	}
	messages, err := s.launch.Group.GatherNear(ctx, home.First, home.Count, bootstrap.Message{Files: files})
	if err != nil {
		return nil, err
	}
	for _, message := range messages {
		for _, file := range message.Files {
			s.process.OnClose(file.Close)
		}
	}
	for i, message := range messages {
		if len(message.Files) != len(files) {
			return nil, fmt.Errorf("shmem: PE %d sent %d files, not %d: run one version everywhere",
				home.First+i, len(message.Files), len(files))
		}
		if s.exits = append(s.exits, message.Files[1]); s.HostHeap {
			s.peers[home.First+i].File = message.Files[2]
		}
	}
	if controlFile = messages[0].Files[0]; !s.HostHeap {
		err = s.lockHeaps(controlFile)
	}
	return controlFile, err
}

// gatherPeers learns every PE's GPU and heap handle, and checks that all have the same settings.
func (s *starter) gatherPeers(ctx context.Context, own endpoint.PeerID) error {
	type entry struct {
		Call string
		endpoint.PeerID
	}
	call := fmt.Sprintf("Init{back end %s, heap of %d bytes, in host memory %t, SDMA %s from %d bytes}",
		s.Backend, s.HeapBytes, s.HostHeap, s.SDMA, s.Threshold)
	all, err := bootstrap.GatherJSON(ctx, s.launch.Group, entry{call, own})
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
		case peer.File != nil:
			peer.Heap, err = s.process.MapFile(peer.File, device)
		case peer.Heap.Len == 0 && s.pes[0].Near(pe):
			var base hip.Ptr
			if base, err = device.Import(peer.Handle); err == nil {
				s.process.OnClose(func() error { return device.CloseImport(base) })
				peer.Heap = endpoint.Span{Device: uint64(base), Len: abi.HeapReserve + s.HeapBytes}
			}
		}
		if err != nil {
			return fmt.Errorf("shmem: mapping the heap of PE %d: %w", pe, err)
		}
	}
	return nil
}
