package proxy

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/hip"
)

// deviceVariable holds a GPU's UUID. A program that starts with it set becomes that GPU's proxy.
const deviceVariable = "MOESHMEM_ENGINE_DEVICE"

// running has the proxy processes that accept new clients, by their GPUs' UUIDs. Its lock also guards their clients.
var running = struct {
	sync.Mutex
	byGPU map[string]*process
}{byGPU: map[string]*process{}}

// process is the parent's side of a proxy process.
type process struct {
	gpu     string
	command *exec.Cmd
	socket  *net.UnixConn
	exited  chan struct{}
	exitErr error // set before exited closes

	clients     map[uint64]*Client // by session
	lastSession uint64

	sending    sync.Mutex
	lastSerial uint64
	awaited    sync.Map // a chan reply for each serial
}

// attach adds a client to a GPU's proxy process, which it starts if there is none.
func attach(client *Client, gpu string) (err error) {
	running.Lock()
	defer running.Unlock()
	p := running.byGPU[gpu]
	if p == nil {
		if p, err = startProcess(gpu); err != nil {
			return err
		}
		running.byGPU[gpu] = p
	}
	p.lastSession++
	client.process, client.session, p.clients[p.lastSession] = p, p.lastSession, client
	return nil
}

// detach undoes attach, and says whether that was the last client.
func (p *process) detach(client *Client) (last bool) {
	running.Lock()
	defer running.Unlock()
	delete(p.clients, client.session)
	if len(p.clients) == 0 && running.byGPU[p.gpu] == p {
		delete(running.byGPU, p.gpu)
	}
	return len(p.clients) == 0
}

// startProcess starts a GPU's proxy. The child serves from this package's init, and never reaches main.
func startProcess(gpu string) (*process, error) {
	program, err := findProgram()
	if err != nil {
		return nil, err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("proxy: making the proxy's socket: %w", err)
	}
	theirs := os.NewFile(uintptr(pair[1]), "proxy")
	defer func() { _ = theirs.Close() }()
	p := &process{gpu: gpu, exited: make(chan struct{}), clients: map[uint64]*Client{}}
	if p.socket, err = socketOf(os.NewFile(uintptr(pair[0]), "proxy")); err != nil {
		return nil, err
	}
	printed := &output{to: os.Stderr} // standard output is the application's
	p.command = &exec.Cmd{
		Path:       program,
		Args:       []string{programName},
		Env:        append(os.Environ(), deviceVariable+"="+gpu),
		ExtraFiles: []*os.File{theirs},
		Stdout:     printed,
		Stderr:     printed,
		// Ctrl-C is for the parent, whose kernels may still need the proxy.
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	if err := p.command.Start(); err != nil {
		return nil, errors.Join(fmt.Errorf("proxy: starting the proxy process: %w", err), p.socket.Close())
	}
	go p.listen()
	go p.watch(printed)
	return p, nil
}

// watch waits for the process to end, and then fails its remaining clients.
func (p *process) watch(printed *output) {
	defer close(p.exited)
	if isBoundToOneCore(p.command.Process.Pid) {
		defer hip.YieldInSync()()
	}
	_ = p.command.Wait() // ProcessState has the outcome
	p.exitErr = fmt.Errorf("proxy: the proxy process ended (%v) %s", p.command.ProcessState, printed)
	running.Lock()
	if running.byGPU[p.gpu] == p {
		delete(running.byGPU, p.gpu)
	}
	clients := maps.Clone(p.clients)
	running.Unlock()
	for _, client := range clients {
		client.failed(p.exitErr)
	}
}

// listen hands each reply to whoever waits for it, until the socket closes.
func (p *process) listen() {
	for message := make([]byte, longestMessage); ; {
		var r reply
		length, err := p.socket.Read(message)
		if err != nil || json.Unmarshal(message[:length], &r) != nil {
			return
		}
		if r.Serial == 0 {
			running.Lock()
			client := p.clients[r.Session]
			running.Unlock()
			if client != nil {
				client.failed(fmt.Errorf("proxy: the proxy has stopped serving this job: %s", r.Error))
			}
		} else if awaited, found := p.awaited.Load(r.Serial); found { // a request that timed out is not found
			awaited.(chan reply) <- r
		}
	}
}

var errClosed = errors.New("proxy: the client is closed")

// query sends a request and waits for its answer, or for closed.
func (p *process) query(r request, file *os.File, timeout time.Duration, closed <-chan struct{}) ([]byte, error) {
	deadline, replied := time.Now().Add(timeout), make(chan reply, 1)
	serial, err := p.send(r, file, deadline, closed, replied)
	defer p.awaited.Delete(serial)
	// A broken socket means that the process is ending. Its standard error, below, explains that better.
	if err != nil && !errors.Is(err, unix.EPIPE) && !errors.Is(err, unix.ECONNRESET) && !errors.Is(err, net.ErrClosed) {
		return nil, err
	}
	select {
	case answer := <-replied:
		if answer.Error != "" {
			return nil, fmt.Errorf("proxy: in the proxy process: %s", answer.Error)
		}
		return answer.Answer, nil
	case <-p.exited:
		return nil, p.exitErr
	case <-closed:
		return nil, errClosed
	case <-time.After(time.Until(deadline)):
		return nil, fmt.Errorf("proxy: the proxy process does not answer within %v", timeout)
	}
}

func (p *process) send(r request, file *os.File, deadline time.Time, closed <-chan struct{}, replied chan reply) (serial uint64, err error) {
	p.sending.Lock()
	defer p.sending.Unlock()
	select {
	case <-closed: // a request after methodClose would open a session that nobody frees
		return 0, errClosed
	default:
	}
	p.lastSerial++
	r.Serial = p.lastSerial
	p.awaited.Store(r.Serial, replied)
	var rights []byte
	if file != nil {
		rights = unix.UnixRights(int(file.Fd()))
	}
	message, err := json.Marshal(r)
	if err == nil {
		err = p.socket.SetWriteDeadline(deadline)
	}
	if err == nil {
		_, _, err = p.socket.WriteMsgUnix(message, rights, nil)
	}
	if err != nil {
		err = fmt.Errorf("proxy: writing to the proxy process: %w", err)
	}
	return r.Serial, err
}

// stop ends the process and waits for it.
func (p *process) stop() error {
	const grace = 5 * time.Second
	_ = p.socket.CloseWrite() // unlike Close, this reaches the proxy even if a forked child holds the socket
	err := p.socket.Close()
	select {
	case <-p.exited:
	case <-time.After(grace):
		err = errors.Join(err, p.command.Process.Kill())
		<-p.exited
	}
	return err
}

const programName = "moeshmem-engine"

// findProgram returns the program to start as a proxy. A Go program starts itself. The C library cannot start its host
// program, such as Python, and uses moeshmem-engine from its own folder.
func findProgram() (string, error) {
	build, known := debug.ReadBuildInfo()
	if !known || !slices.ContainsFunc(build.Settings, func(s debug.BuildSetting) bool {
		return s.Key == "-buildmode" && (s.Value == "c-shared" || s.Value == "c-archive")
	}) {
		return "/proc/self/exe", nil
	}
	library, err := fileMappedAt(reflect.ValueOf(fileMappedAt).Pointer())
	if err != nil {
		return "", fmt.Errorf("proxy: finding the library's folder: %w", err)
	}
	program, err := exec.LookPath(filepath.Join(filepath.Dir(library), programName))
	if err != nil {
		return "", fmt.Errorf("proxy: %w: put %s beside the library, as `make install` does", err, programName)
	}
	return program, nil
}

func fileMappedAt(address uintptr) (string, error) {
	mappings, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(mappings)) {
		var start, end uintptr
		_, err := fmt.Sscanf(line, "%x-%x", &start, &end)
		if path := strings.IndexByte(line, '/'); err == nil && path >= 0 && start <= address && address < end {
			return strings.TrimSuffix(line[path:], "\n"), nil
		}
	}
	return "", fmt.Errorf("no file is mapped at %#x", address)
}
