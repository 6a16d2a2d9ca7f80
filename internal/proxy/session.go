package proxy

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/netproxy"
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// session is what the proxy process holds for one Client. Its packets cannot reach another session's memory.
type session struct {
	id     uint64
	server *server

	memory   drain.Regions
	senders  []*sender
	networks []*netproxy.Transport
	unmap    []func() error        // for host memory; run last to first
	ranges   map[uint64]*hip.Range // by base: the device memory that was imported as a file

	failure  error // once set, its rings stall
	released bool
}

// sweep serves each of the session's rings once, and says whether there was anything to do.
func (s *session) sweep() (worked bool) {
	for i := 0; i < len(s.networks) && s.failure == nil; i++ {
		moved, err := s.networks[i].Progress()
		worked, s.failure = worked || moved, err
	}
	for i := 0; i < len(s.senders) && s.failure == nil; i++ {
		moved, err := s.senders[i].sweep(s.memory)
		worked, s.failure = worked || moved, err
	}
	return worked
}

// flush finishes every packet that has been submitted to a near PE.
func (s *session) flush() error {
	for _, snd := range s.senders {
		for _, r := range snd.rings {
			for end := r.reader.Ring.Rung(); s.failure == nil && r.reader.Cursor < end; {
				s.server.sweep()
				if err := s.server.streams.check(); err != nil {
					return err
				}
			}
		}
	}
	return s.server.streams.sync()
}

// stop flushes the session, which then takes no more packets.
func (s *session) stop() error {
	s.sweep()
	err := s.flush()
	for _, snd := range s.senders {
		snd.logFinished()
	}
	for _, n := range s.networks {
		n.Close()
	}
	if len(s.networks) > 0 {
		// Queued work may use this session's memory, and its errors must not fail another session.
		s.server.gpu.Reset()
	}
	s.senders, s.networks = nil, nil
	return err
}

// release stops the session, and unmaps all its memory.
func (s *session) release() error {
	err := s.stop()
	for _, r := range s.memory {
		if r.Host == nil {
			err = errors.Join(err, s.closeImport(r))
		}
	}
	for _, unmap := range slices.Backward(s.unmap) {
		err = errors.Join(err, unmap())
	}
	s.memory, s.unmap = nil, nil
	return err
}

func (s *session) handle(r request, file *os.File) (answer []byte, err error) {
	if r.Method == methodLock && file != nil {
		s.unmap = append(s.unmap, file.Close)
		return nil, shm.Lock(file, int64(r.Base))
	}
	if s.failure != nil {
		return nil, s.failure
	}
	switch r.Method {
	case methodRegisterFile:
		return nil, s.registerFile(r, file)
	case methodAddress, methodAllow, methodReport, methodConnect, methodDrop, methodRenew:
		return s.handleNetwork(r)
	case methodTakeCounts:
		var counts Counts
		if snd := s.senderOf(r.Place.Me); snd != nil {
			counts, snd.counts = snd.counts, Counts{}
		}
		return json.Marshal(counts)
	case methodRegisterDevice:
		return nil, s.registerDevice(r)
	case methodUnregisterDevice:
		return nil, s.unregisterDevice(r.Base)
	case methodRecord:
		return nil, s.record(r.Place, file)
	}
	mapped, err := s.pin(r.Base, file)
	if err != nil {
		return nil, err
	}
	switch r.Method {
	case methodAddRings:
		snd, err := newSender(&s.server.streams, r.Place, mapped)
		if err == nil {
			s.senders = append(s.senders, snd)
		}
		return nil, err
	case methodStartNetwork:
		return nil, s.startNetwork(r, mapped)
	}
	s.memory = append(s.memory, mapped)
	return nil, nil
}

func (s *session) senderOf(pe int) *sender {
	for _, snd := range s.senders {
		if snd.pe == pe {
			return snd
		}
	}
	return nil
}

var errNoFile = errors.New("the shared memory did not arrive: raise `ulimit -n`")

func (s *session) mapFile(file *os.File) ([]byte, error) {
	if file == nil {
		return nil, errNoFile
	}
	memory, err := shm.Map(file)
	if err == nil {
		s.unmap = append(s.unmap, func() error { return shm.Unmap(memory) })
	}
	return memory, err
}

// pin maps a file for both the processor and the GPU. Producers see it at base.
func (s *session) pin(base uint64, file *os.File) (drain.Region, error) {
	memory, err := s.mapFile(file)
	if err != nil {
		return drain.Region{}, err
	}
	p, err := s.server.device.Register(memory)
	if err == nil {
		s.unmap = append(s.unmap, func() error { return s.server.device.Unregister(memory) })
	}
	return drain.Region{Base: base, Bytes: uint64(len(memory)), Host: memory, Device: uint64(p)}, err
}

func (s *session) registerDevice(r request) error {
	p, err := s.server.device.Import(r.Handle)
	if err == nil {
		s.addImport(r, p)
	}
	return err
}

func (s *session) addImport(r request, at hip.Ptr) {
	imported := drain.Region{Base: r.Base, Bytes: r.Bytes, Device: uint64(at)}
	s.memory = append(s.memory, imported)
	for _, n := range s.networks {
		_ = n.Register(imported) // if UCX refuses it, message batches carry its bytes
	}
}

func (s *session) closeImport(r drain.Region) error {
	if memory := s.ranges[r.Base]; memory != nil {
		delete(s.ranges, r.Base)
		return memory.Free()
	}
	return s.server.device.CloseImport(hip.Ptr(r.Device))
}

func (s *session) registerFile(r request, file *os.File) error {
	if file == nil {
		return errNoFile
	}
	memory, err := s.server.device.Reserve(int64(r.Bytes))
	if err != nil {
		return err
	}
	if err := memory.Import(file); err != nil {
		return errors.Join(err, memory.Free())
	}
	s.ranges[r.Base] = memory
	s.addImport(r, memory.At)
	return nil
}

func (s *session) unregisterDevice(base uint64) error {
	gone, err := s.memory.Find(base, 0)
	for _, n := range s.networks {
		// The wait may be long, so the other sessions are served meanwhile.
		busy := n.Unregister(base, func() (bool, error) {
			worked := s.server.sweep()
			return worked, s.failure
		})
		err = errors.Join(err, busy)
	}
	if err = cmp.Or(err, s.flush()); err != nil {
		return err
	}
	s.memory = s.memory.Without(base)
	return s.closeImport(gone)
}

func (s *session) record(place drain.Place, file *os.File) error {
	memory, err := s.mapFile(file)
	if err != nil {
		return err
	}
	log := drain.NewLog(memory)
	if n := s.networkOf(place.Me); n != nil {
		n.Log = log
	}
	if snd := s.senderOf(place.Me); snd != nil && !snd.logged {
		snd.logged = true
		for _, r := range snd.rings {
			r.log = &ringLog{log: log}
		}
	}
	return nil
}

func (s *session) startNetwork(r request, rings drain.Region) (err error) {
	at := slices.IndexFunc(s.memory, func(heap drain.Region) bool { return heap.Base == r.Heap })
	if at < 0 {
		return errors.New("the heap is not registered")
	}
	if s.server.gpu == nil {
		if s.server.gpu, err = netproxy.NewGPUMemory(s.server.device); err != nil {
			return err
		}
	}
	n, err := netproxy.New(r.Place, s.server.gpu, s.memory[at], rings)
	if err == nil {
		s.networks = append(s.networks, n)
	}
	return err
}

func (s *session) networkOf(pe int) *netproxy.Transport {
	for _, n := range s.networks {
		if n.Place.Me == pe {
			return n
		}
	}
	return nil
}

func (s *session) handleNetwork(r request) (answer []byte, err error) {
	switch n := s.networkOf(r.Place.Me); {
	case n == nil:
		return nil, fmt.Errorf("PE %d has no network proxy", r.Place.Me)
	case r.Method == methodAddress:
		return n.Address()
	case r.Method == methodAllow:
		return nil, n.Allow(r.Peer, r.Address)
	case r.Method == methodReport:
		return json.Marshal(n.Report())
	case r.Method == methodConnect:
		return nil, n.Connect(r.Peer, r.Address)
	case r.Method == methodRenew:
		return nil, n.Renew(r.Peer, r.Term)
	default:
		return nil, n.Drop(r.Peer)
	}
}
