package proxy

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/netproxy"
)

const (
	socketFile  = 3
	parentCheck = 250 * time.Millisecond
)

// init turns the program into a proxy, and does not return, if startProcess started it.
func init() {
	gpu := os.Getenv(deviceVariable)
	if gpu == "" {
		return
	}
	if err := serve(gpu); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// server is the state of the proxy process. One thread does all its work.
type server struct {
	device   *hip.Device
	socket   *net.UnixConn
	streams  streams
	sessions []*session
	gpu      *netproxy.GPUMemory // nil until a session starts a network proxy
}

type incoming struct {
	request request
	file    *os.File
	err     error
}

// serve runs until the parent closes the socket or dies.
func serve(gpu string) (err error) {
	s, parent := &server{}, os.Getppid()
	if s.device, err = openGPU(gpu); err != nil {
		return err
	}
	if s.streams, err = newStreams(s.device); err != nil {
		return err
	}
	if s.socket, err = socketOf(os.NewFile(socketFile, "parent")); err != nil {
		return err
	}
	// The polling loop occupies one thread, so the goroutines below need a second.
	runtime.GOMAXPROCS(2)
	go hangUpWhenOrphaned(s.socket, parent)
	requests := make(chan incoming, 1)
	go func() {
		for {
			d := receive(s.socket)
			if requests <- d; d.err != nil {
				return
			}
		}
	}()
	for pace := newPacer(); ; {
		worked := s.sweep()
		if err := s.releaseFailed(); err != nil {
			return err
		}
		select {
		case d := <-requests:
			if d.err != nil {
				return s.finish(d.err)
			}
			if err := s.answer(d); err != nil {
				return err
			}
		default:
			pace.rest(worked, slices.ContainsFunc(s.sessions, func(sess *session) bool { return len(sess.networks) > 0 }))
		}
	}
}

// openGPU makes a GPU current on this thread, where UCX's own copies need it too. It finds the GPU by UUID, since the
// parent may have changed its environment after its driver numbered the GPUs.
func openGPU(uuid string) (*hip.Device, error) {
	const visible, codeUnavailable = "CUDA_VISIBLE_DEVICES", 46
	hip.KeepDefaultQueues(true)
	devices, err := hip.Devices()
	at := slices.IndexFunc(devices, func(d *hip.Device) bool { return d.UUID == uuid })
	if _, hides := os.LookupEnv(visible); at < 0 && hides {
		// The driver reads the variable only once, so the process must start again without it.
		if err = os.Unsetenv(visible); err == nil {
			err = unix.Exec("/proc/self/exe", os.Args, os.Environ())
		}
	}
	if at < 0 {
		return nil, errors.Join(fmt.Errorf("none of the %d GPUs that the proxy sees has the UUID %s: "+
			"leave %s as it was when the program started", len(devices), uuid, visible), err)
	}
	err = devices[at].Bind()
	if failure, is := errors.AsType[*hip.Error](err); is && failure.Code == codeUnavailable {
		err = fmt.Errorf("%w: a GPU in exclusive-process mode does not admit the proxy: "+
			"start MPS, use the default compute mode, or on one machine set MOESHMEM_SDMA=off", err)
	}
	return devices[at], err
}

// hangUpWhenOrphaned notices the parent's death even if its forked children keep its end of the socket open.
func hangUpWhenOrphaned(socket *net.UnixConn, parent int) {
	for os.Getppid() == parent {
		time.Sleep(parentCheck)
	}
	_ = socket.CloseRead()
}

func receive(socket *net.UnixConn) (d incoming) {
	message, control := make([]byte, longestMessage), make([]byte, unix.CmsgSpace(4))
	length, controlLength, _, _, err := socket.ReadMsgUnix(message, control)
	if err != nil {
		return incoming{err: err}
	}
	if headers, _ := unix.ParseSocketControlMessage(control[:controlLength]); len(headers) == 1 {
		if fds, _ := unix.ParseUnixRights(&headers[0]); len(fds) > 0 {
			d.file = os.NewFile(uintptr(fds[0]), "shared")
		}
	}
	d.err = json.Unmarshal(message[:length], &d.request)
	return d
}

func (s *server) send(r reply) error {
	message, err := json.Marshal(r)
	if err == nil {
		_, err = s.socket.Write(message)
	}
	return err
}

// sweep serves every ring once, and says whether there was anything to do.
func (s *server) sweep() (worked bool) {
	for _, sess := range s.sessions {
		worked = sess.sweep() || worked
	}
	return worked
}

// releaseFailed frees the resources of newly failed sessions, and tells their clients. It returns an error if the GPU's
// context is lost, which ends all sessions.
func (s *server) releaseFailed() error {
	for _, sess := range s.sessions {
		if sess.failure == nil || sess.released {
			continue
		}
		sess.released = true
		if err := sess.release(); err != nil {
			return errors.Join(sess.failure, err)
		}
		if err := s.send(reply{Session: sess.id, Error: sess.failure.Error()}); err != nil {
			return err
		}
	}
	return nil
}

func (s *server) answer(d incoming) (err error) {
	if d.file != nil && d.request.Method != methodLock { // closing it would drop the lock
		defer func() { _ = d.file.Close() }()
	}
	at := slices.IndexFunc(s.sessions, func(sess *session) bool { return sess.id == d.request.Session })
	if at < 0 {
		at, s.sessions = len(s.sessions), append(s.sessions, &session{id: d.request.Session, server: s, ranges: map[uint64]*hip.Range{}})
	}
	r := reply{Serial: d.request.Serial}
	if sess := s.sessions[at]; d.request.Method == methodClose {
		err = sess.release()
		s.sessions = slices.Delete(s.sessions, at, at+1)
	} else {
		r.Answer, err = sess.handle(d.request, d.file)
	}
	if err != nil {
		r.Error = err.Error()
	}
	return s.send(r)
}

// finish runs the remaining packets. It does not free memory, since the process's exit does that faster.
func (s *server) finish(cause error) (err error) {
	if !errors.Is(cause, io.EOF) {
		return cause
	}
	for _, sess := range s.sessions {
		err = errors.Join(err, sess.stop())
	}
	return err
}
