package sdma

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/hip"
)

// engineVariable makes this program, started again, serve the GPU of that ordinal.
const engineVariable = "MOESHMEM_ENGINE_DEVICE"

// slowestRequest allows for pinning gigabytes, and for a driver that starts cold.
const slowestRequest = 2 * time.Minute

// request is one message to the engine process. A file may travel with it.
type request struct {
	Serial uint64 // the reply starts with it
	Verb   string
	Base   uint64
	Bytes  uint64
	Handle hip.Handle
	First  int
	Rings  int

	Place Place
	Heap  uint64
	Peer  int
	Card  []byte
}

func (r request) replyPrefix() string { return fmt.Sprintf("%d ", r.Serial) }

const (
	verbRings  = "rings"
	verbHost   = "host"
	verbDevice = "device"
	verbForget = "forget"
	verbRecord = "record"

	verbNetwork = "network"
	verbCard    = "card"
	verbConnect = "connect"
	verbDrop    = "drop"

	replyOK = "ok" // and then the answer, if there is one
	// longestMessage has room for a card.
	longestMessage = 128 << 10
)

// Process is NVIDIA's engine: a child process that reads the rings and drives
// the copy engines. A thread would not do. While the application is in a call
// such as cudaFree, that call waits for the kernel, the kernel for its packets,
// and the thread's copies for that call.
type Process struct {
	command *exec.Cmd
	exited  chan struct{}
	closing atomic.Bool

	patience time.Duration // with each request

	mu     sync.Mutex
	socket *net.UnixConn
	asked  uint64
	rings  int
}

// StartProcess runs this program again as the engine of a GPU; the child never
// reaches main. A library runs moeshmem-engine, from its own folder, instead. The
// engine ends when its parent does. If it ends sooner, failed is called.
func StartProcess(device *hip.Device, failed func(error)) (*Process, error) {
	program, err := engineProgram()
	if err != nil {
		return nil, err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("sdma: making the engine's socket: %w", err)
	}
	theirs := os.NewFile(uintptr(pair[1]), "engine")
	defer func() { _ = theirs.Close() }()
	p := &Process{exited: make(chan struct{}), patience: slowestRequest}
	if p.socket, err = socketOf(os.NewFile(uintptr(pair[0]), "engine")); err != nil {
		return nil, err
	}
	var lastWords bytes.Buffer
	p.command = &exec.Cmd{
		Path:       program,
		Args:       []string{engineName},
		Env:        append(os.Environ(), fmt.Sprintf("%s=%d", engineVariable, device.Ordinal)),
		ExtraFiles: []*os.File{theirs},
		Stderr:     &lastWords,
		// Ctrl-C is for the parent, whose kernels may still need the engine.
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	if err := p.command.Start(); err != nil {
		return nil, errors.Join(fmt.Errorf("sdma: starting the engine process: %w", err), p.socket.Close())
	}
	go func() {
		defer close(p.exited)
		_ = p.command.Wait() // the state says it all
		if !p.closing.Load() {
			failed(fmt.Errorf("sdma: the engine process ended (%v) %s", p.command.ProcessState, strings.TrimSpace(lastWords.String())))
		}
	}()
	return p, nil
}

// socketOf takes over file.
func socketOf(file *os.File) (*net.UnixConn, error) {
	defer func() { _ = file.Close() }()
	connection, err := net.FileConn(file)
	if err != nil {
		return nil, fmt.Errorf("sdma: opening the engine's socket: %w", err)
	}
	socket, ok := connection.(*net.UnixConn)
	if !ok {
		return nil, errors.New("sdma: the engine's socket is not a Unix socket")
	}
	return socket, nil
}

// AddRings has the engine drain count rings of equal size, which fill file. It returns
// the number of the first among all the engine's. Calls must not overlap.
func (p *Process) AddRings(file *os.File, count int) (first int, err error) {
	first = p.rings
	p.rings += count
	return first, p.ask(request{Verb: verbRings, Rings: count}, file)
}

// Record has the engine note a PE's copies in the Log that fills file: those to far
// PEs, and those of count rings from first on, which lead to the near ones.
func (p *Process) Record(file *os.File, place Place, first, count int) error {
	return p.ask(request{Verb: verbRecord, Place: place, First: first, Rings: count}, file)
}

// RegisterHost lets packets name the shared memory in file, which producers see at base.
func (p *Process) RegisterHost(base hip.Ptr, file *os.File) error {
	return p.ask(request{Verb: verbHost, Base: uint64(base)}, file)
}

// RegisterDevice lets packets name a device allocation, which producers see at base.
func (p *Process) RegisterDevice(base hip.Ptr, bytes int64, handle hip.Handle) error {
	return p.ask(request{Verb: verbDevice, Base: uint64(base), Bytes: uint64(bytes), Handle: handle}, nil)
}

// UnregisterDevice undoes RegisterDevice, once the copies under way are done.
func (p *Process) UnregisterDevice(base hip.Ptr) error {
	return p.ask(request{Verb: verbForget, Base: uint64(base)}, nil)
}

func (p *Process) ask(r request, file *os.File) error {
	_, err := p.query(r, file)
	return err
}

func (p *Process) query(r request, file *os.File) ([]byte, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.asked++
	r.Serial = p.asked
	message, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	var rights []byte
	if file != nil {
		rights = unix.UnixRights(int(file.Fd()))
	}
	if err = p.socket.SetDeadline(time.Now().Add(p.patience)); err == nil {
		_, _, err = p.socket.WriteMsgUnix(message, rights, nil)
	}
	for reply := make([]byte, longestMessage); err == nil; {
		var length int
		if length, err = p.socket.Read(reply); err != nil {
			break
		}
		switch answer, mine := strings.CutPrefix(string(reply[:length]), r.replyPrefix()); {
		case !mine: // it is late, and its request has timed out
		case strings.HasPrefix(answer, replyOK):
			return []byte(answer[len(replyOK):]), nil
		default:
			return nil, fmt.Errorf("sdma: in the engine process: %s", answer)
		}
	}
	return nil, fmt.Errorf("sdma: the engine process does not answer: %w", err)
}

// Close ends the engine process and waits for it.
func (p *Process) Close() error {
	const grace = 5 * time.Second
	p.closing.Store(true)
	err := p.socket.Close()
	select {
	case <-p.exited:
	case <-time.After(grace):
		err = errors.Join(err, p.command.Process.Kill())
		<-p.exited
	}
	return err
}
