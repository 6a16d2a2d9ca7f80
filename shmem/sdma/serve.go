package sdma

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/tenancy"
)

// A kernel cannot wake a sleeping process, so the engine polls: without pause
// just after work, and ever more lazily when none comes.
const (
	spinFor    = 50 * time.Millisecond
	dozeFor    = 2 * time.Second
	dozeNap    = 50 * time.Microsecond
	sleepNap   = time.Millisecond
	socketFile = 3

	parentCheck = 250 * time.Millisecond
)

func init() {
	ordinal, err := strconv.Atoi(os.Getenv(engineVariable))
	if err != nil {
		return
	}
	if err := serve(ordinal); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// server is the engine process's own side.
type server struct {
	device  *hip.Device
	readers []reader
	streams []hip.Stream
	memory  regions
	logged  []*loggedStream

	networks map[int]*network // by PE
	local    *gpuMemory
}

type delivery struct {
	request request
	file    *os.File
	err     error
}

// serve runs until the parent closes the socket, as it also does by dying.
func serve(ordinal int) error {
	socket, err := socketOf(os.NewFile(socketFile, "parent"))
	if err != nil {
		return err
	}
	go hangUpWhenOrphaned(socket, os.Getppid())
	tenancy.FewQueues.Store(true)
	devices, err := hip.Devices()
	if err != nil {
		return err
	}
	if ordinal < 0 || ordinal >= len(devices) {
		return fmt.Errorf("%s is %d, but there are %d GPUs", engineVariable, ordinal, len(devices))
	}
	s := &server{device: devices[ordinal], networks: map[int]*network{}}
	deliveries := make(chan delivery, 1)
	go func() {
		for {
			d := receive(socket)
			if deliveries <- d; d.err != nil {
				return
			}
		}
	}()
	for lastWork := time.Now(); ; {
		worked, err := s.drain(true)
		if err != nil {
			return err
		}
		select {
		case d := <-deliveries:
			if d.err != nil {
				return s.finish(d.err)
			}
			answer, err := s.answer(d.request, d.file)
			reply := replyOK + string(answer)
			if err != nil {
				reply = err.Error()
			}
			if _, err := socket.Write([]byte(d.request.replyPrefix() + reply)); err != nil {
				return err
			}
		default:
			if worked {
				lastWork = time.Now()
			} else {
				s.rest(time.Since(lastWork))
			}
		}
	}
}

// hangUpWhenOrphaned is for a parent whose forked children keep its end of the socket open.
func hangUpWhenOrphaned(socket *net.UnixConn, parent int) {
	for os.Getppid() == parent {
		time.Sleep(parentCheck)
	}
	_ = socket.CloseRead()
}

func (s *server) rest(idle time.Duration) {
	if idle < spinFor {
		if len(s.networks) > 0 {
			offerCore() // to the peer, if it is on this host, or to the system's own work on the network
		}
		if runtime.GOMAXPROCS(0) == 1 {
			runtime.Gosched()
		}
		return
	}
	nap := unix.NsecToTimespec(sleepNap.Nanoseconds())
	if idle < dozeFor {
		nap = unix.NsecToTimespec(dozeNap.Nanoseconds())
	}
	_ = unix.Nanosleep(&nap, nil) // time.Sleep rounds up to a millisecond
}

func receive(socket *net.UnixConn) (d delivery) {
	message, control := make([]byte, longestMessage), make([]byte, unix.CmsgSpace(4))
	length, controlLength, _, _, err := socket.ReadMsgUnix(message, control)
	if err != nil {
		return delivery{err: err}
	}
	if headers, _ := unix.ParseSocketControlMessage(control[:controlLength]); len(headers) == 1 {
		if fds, _ := unix.ParseUnixRights(&headers[0]); len(fds) > 0 {
			d.file = os.NewFile(uintptr(fds[0]), "shared")
		}
	}
	d.err = json.Unmarshal(message[:length], &d.request)
	return d
}

func (s *server) drain(patient bool) (worked bool, err error) {
	if worked, err = s.serveNetworks(); err != nil {
		return false, err
	}
	worked = s.noteCopies() || worked
	for i := range s.readers {
		if r := &s.readers[i]; r.hasWork() {
			// Two batches keep a copy engine busy. Holding the rest back lets their copies be joined.
			if worked = true; patient && r.ring.Done() < r.lastStart {
				continue
			}
			if err := r.drain(s.memory); err != nil {
				return false, err
			}
		}
	}
	return worked, nil
}

// settle finishes every packet that has been rung.
func (s *server) settle() error {
	_, err := s.drain(false)
	for _, stream := range s.streams {
		err = errors.Join(err, s.device.Sync(stream))
	}
	return err
}

func (s *server) finish(cause error) error {
	if !errors.Is(cause, io.EOF) {
		return cause
	}
	err := s.settle()
	for _, n := range s.networks {
		n.close()
	}
	return err
}

func (s *server) answer(r request, file *os.File) ([]byte, error) {
	// UCX's own copies use the thread's context. Only in a reply does a failure reach the parent's caller.
	if err := s.device.Bind(); err != nil {
		return nil, err
	}
	if r.Verb == verbCard || r.Verb == verbConnect || r.Verb == verbDrop {
		return s.obeyNetwork(r)
	}
	return nil, s.obey(r, file)
}

func (s *server) obey(r request, file *os.File) error {
	switch r.Verb {
	case verbDevice:
		p, err := s.device.Import(r.Handle)
		if err != nil {
			return err
		}
		imported := region{base: r.Base, bytes: r.Bytes, device: uint64(p)}
		s.memory = append(s.memory, imported)
		for _, n := range s.networks {
			_ = n.register(imported) // bundles will carry it
		}
		return nil
	case verbForget:
		gone, err := s.memory.find(r.Base, 0)
		for _, n := range s.networks {
			_, busy := n.unregister(r.Base, s.serveNetworks) // UCX is lent no device memory
			err = errors.Join(err, busy)
		}
		if err = errors.Join(err, s.settle()); err != nil {
			return err
		}
		s.memory = s.memory.without(r.Base)
		return s.device.CloseImport(hip.Ptr(gone.device))
	}
	defer func() { _ = file.Close() }()
	memory, err := shm.Map(file)
	if err != nil {
		return err
	}
	if r.Verb == verbRecord {
		return s.record(NewLog(memory), r.Place, r.First, r.Rings)
	}
	p, err := s.device.Register(memory)
	if err != nil {
		return err
	}
	mapped := region{base: r.Base, bytes: uint64(len(memory)), host: memory, device: uint64(p)}
	switch r.Verb {
	case verbRings:
		return s.addRings(memory, p, r.Rings)
	case verbNetwork:
		return s.startNetwork(r, mapped)
	}
	s.memory = append(s.memory, mapped)
	return nil
}

// Each ring gets a stream, so that copies to different peers can overlap.
func (s *server) addRings(memory []byte, p hip.Ptr, count int) error {
	for i := range count {
		each := len(memory) / count
		ring, err := NewRing(memory[i*each:][:each])
		if err != nil {
			return err
		}
		stream, err := s.device.NewStream()
		if err != nil {
			return err
		}
		s.streams = append(s.streams, stream)
		s.readers = append(s.readers, reader{ring: ring, mover: streamMover{s.device, stream, p + hip.Ptr(i*each+ReadPtrOffset)}, cursor: ring.Done()})
	}
	return nil
}

type streamMover struct {
	device  *hip.Device
	stream  hip.Stream
	readPtr hip.Ptr
}

func (m streamMover) copy(dst, src region) error {
	return m.device.Copy(m.stream, hip.Ptr(dst.device), hip.Ptr(src.device), int64(dst.bytes))
}

func (m streamMover) store(dst region, value uint64) error {
	if dst.bytes == 4 {
		return m.device.Write32(m.stream, hip.Ptr(dst.device), uint32(value))
	}
	return m.device.Write64(m.stream, hip.Ptr(dst.device), value)
}

func (streamMover) add(region, uint64) error {
	return errors.New("sdma: a copy engine cannot add: drain the queue and use the kernel's own atomic")
}

func (m streamMover) retire(cursor uint64) error {
	return m.device.Write64(m.stream, m.readPtr, cursor)
}
