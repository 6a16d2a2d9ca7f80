package bootstrap

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Running is how processes find an elastic job after its start. Every rank listens on a Unix socket and, if the job has
// several machines, on a TCP port. So any one of them can answer a joiner.
type Running struct {
	token     string // made from the job's, which it does not reveal
	machine   string // the name that splits a host, whose machines do not see each other's sockets
	tcp       tcpTransport
	guessable error // why the token must not guard a port that other hosts can reach
	// Addresses are the ports that an invitation named.
	Addresses []string
}

func newRunning(token, machine string, addresses []string) *Running {
	return &Running{token: token, machine: machine, tcp: newTCPTransport(token), Addresses: addresses}
}

// RunningJob returns the job of an identity.
func RunningJob(id Identity, machine string) *Running {
	r := newRunning(fmt.Sprintf("%x", sha256.Sum256([]byte("moeshmem joiners "+id.Job))), machine, nil)
	if id.Launcher != allGatherLauncher {
		r.guessable = checkSecret(os.Getenv(jobVariable))
	}
	return r
}

// Invitation returns a text that leads to the job, whose ranks listen at these addresses. It is as secret as the token.
func (r *Running) Invitation(addresses []string) string {
	return strings.Join(append([]string{r.token}, addresses...), "+")
}

// ParseInvitation undoes Invitation. Its error does not show the text.
func ParseInvitation(text, machine string) (*Running, error) {
	parts := strings.Split(strings.TrimSpace(text), "+")
	token, err := hex.DecodeString(parts[0])
	for _, address := range strings.FieldsFunc(strings.Join(parts[1:], ","), func(c rune) bool { return c == ',' }) {
		_, invalid := parseAddress("", address, "")
		err = errors.Join(err, invalid)
	}
	if err != nil || len(token) != sha256.Size || len(parts) > 1+maxRanks {
		return nil, fmt.Errorf("bootstrap: the invitation, of %d bytes, is malformed: pass what Invitation returned on a PE of the job, unchanged", len(text))
	}
	return newRunning(parts[0], machine, parts[1:]), nil
}

// socket is the Unix socket of a rank, or of a machine's lock.
func (r *Running) socket(kind string, number int) unixTransport {
	uid, machine := os.Geteuid(), sha256.Sum256([]byte(r.machine))
	name := fmt.Sprintf("@moeshmem-%d-%x-%x-%s-%d", uid, r.tcp.keyDigest[:16], machine[:4], kind, number)
	return unixTransport{&net.UnixAddr{Net: network, Name: name}, uid}
}

func (r *Running) hello(rank int) hello {
	return newHello(Identity{Rank: rank, Size: maxRanks, Job: r.token})
}

// ErrNobody marks a Dial that found no process listening.
var ErrNobody = errors.New("nobody listens there")

// NotFound explains that no rank answered, with the fingerprints of this token and of the host's other elastic jobs.
func (r *Running) NotFound() error {
	own := fingerprint(r.tcp.keyDigest)
	sockets, _ := os.ReadFile("/proc/net/unix")
	var others []string
	for _, match := range regexp.MustCompile(fmt.Sprintf(`@moeshmem-%d-(\w{8})\w+-\w+-rank-`, os.Geteuid())).FindAllSubmatch(sockets, -1) {
		if theirs := string(match[1]); theirs != own && !slices.Contains(others, theirs) {
			others = append(others, theirs)
		}
	}
	return fmt.Errorf("no PE of a job whose token has the fingerprint %s answers on this machine or at the %d addresses given, and the other "+
		"elastic jobs here have %v: give the job's own %s or a new invitation, and check that it was opened with Config.Elastic (MOESHMEM_ELASTIC)",
		own, len(r.Addresses), others, jobVariable)
}

// Dial connects rank from to another, once: at its addresses or, with none, on this machine.
func (r *Running) Dial(ctx context.Context, from, to int, addresses string) (_ *Conn, err error) {
	var l link
	if addresses == "" {
		l, err = r.socket("rank", to).dial()
	} else {
		transport := r.tcp
		transport.addresses, transport.once = strings.Split(addresses, ","), true
		l, err = transport.reach(ctx)
	}
	if errors.Is(err, errOtherToken) {
		return nil, &Refusal{err.Error()}
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNobody, err)
	}
	if err := l.send(ctx, r.hello(from).packet()); err != nil {
		l.close()
		return nil, fmt.Errorf("%w: %w", ErrNobody, err)
	}
	return &Conn{link: l, Rank: to}, nil
}

// LockMachine keeps other joiners of a machine waiting until unlock is called, or this process ends.
func (r *Running) LockMachine(ctx context.Context, first int) (unlock func(), err error) {
	var lock net.Listener
	if err := bindWhenFree(ctx, r.socket("machine", first), func(v unixTransport) (err error) {
		lock, err = v.listen()
		return err
	}); err != nil {
		return nil, fmt.Errorf("bootstrap: another joiner is starting on this machine: %w", err)
	}
	return sync.OnceFunc(func() { _ = lock.Close() }), nil
}

// HeldError says that a socket's address stayed taken.
type HeldError struct{ Process string }

func (e *HeldError) Error() string { return "process " + e.Process + " holds its socket" }

// bindWhenFree repeats bind while the address is taken, until ctx ends.
func bindWhenFree(ctx context.Context, socket unixTransport, bind func(unixTransport) error) error {
	for {
		if err := bind(socket); !errors.Is(err, unix.EADDRINUSE) {
			return err
		}
		if !pause(ctx, retryInterval) {
			l, err := socket.dial()
			if err != nil {
				return &HeldError{"of unknown id"}
			}
			defer l.close()
			return &HeldError{l.process()}
		}
	}
}

// Hosts says where a rank listens for other machines.
type Hosts struct {
	Bind  string   // empty for all interfaces
	Names []string // by which others find it
}

// IsLoopback says that no other host can connect.
func (h Hosts) IsLoopback() bool { return isLoopback(h.Bind) }

// Hosts returns this rank's, after Locate. A job that started on one host listens beyond it only if the user names an address.
func (g *Group) Hosts() (Hosts, error) {
	transport, remote := g.transport.(tcpTransport)
	own, _ := g.hosts()
	addresses := transport.addresses
	if chosen := strings.TrimSpace(os.Getenv(addressVariable)); !remote && chosen != "" {
		address, err := parseAddress(addressVariable, chosen, "0")
		if err != nil {
			return Hosts{}, fmt.Errorf("bootstrap: %w", err)
		}
		addresses, own = []string{address}, boundHost(hostOf(address))
	}
	if own != "" {
		return Hosts{own, []string{own}}, nil
	}
	var hosts Hosts
	for _, address := range addresses {
		hosts.Names = append(hosts.Names, hostOf(address))
	}
	return hosts, nil
}

// Listener is a rank's sockets in a running job.
type Listener struct {
	// Addresses are those of its TCP port, with commas between. It is empty if it has none.
	Addresses string

	own       hello
	acceptors []*acceptor
	stop      context.CancelFunc
	workers   sync.WaitGroup
}

// Listen opens a rank's sockets, with a TCP port unless hosts is nil. While another process holds the rank's Unix
// socket it waits, and gives a *HeldError if ctx ends first.
func (r *Running) Listen(ctx context.Context, rank int, hosts *Hosts) (*Listener, error) {
	if hosts != nil && !hosts.IsLoopback() && r.guessable != nil {
		return nil, fmt.Errorf("bootstrap: %w", r.guessable)
	}
	l := &Listener{own: r.hello(rank), stop: func() {}}
	start := func(via transport) error {
		a, err := startAcceptor(joiner{via, l.own})
		if err == nil {
			l.acceptors = append(l.acceptors, a)
		}
		return err
	}
	err := bindWhenFree(ctx, r.socket("rank", rank), func(v unixTransport) error { return start(v) })
	if err != nil || hosts == nil {
		return l, err
	}
	transport := r.tcp
	if transport.listener, err = listenOnAnyPort(hosts.Bind); err == nil {
		err = start(transport)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("bootstrap: rank %d cannot listen for joiners: %w", rank, err), l.Close())
	}
	_, port, _ := net.SplitHostPort(transport.listener.Addr().String())
	for _, name := range hosts.Names {
		if more := strings.TrimPrefix(l.Addresses+","+net.JoinHostPort(name, port), ","); len(more) <= MaxAddressBytes {
			l.Addresses = more
		}
	}
	return l, nil
}

// MaxAddressBytes bounds Listener.Addresses.
const MaxAddressBytes = 232

// Serve calls answer for each connection of the job's own, on a goroutine, with a context that ends after timeout or
// at Close. It then closes the connection, unless a Mesh has adopted it.
func (l *Listener) Serve(timeout time.Duration, answer func(context.Context, *Conn)) {
	running, stop := context.WithCancel(context.Background())
	l.stop = stop
	serve := func(peer pendingLink) {
		ctx, cancel := context.WithTimeout(running, timeout)
		defer cancel()
		conn := &Conn{link: peer.link, Rank: int(peer.hello.Rank)}
		defer conn.Close()
		if err := l.own.checkAgrees(peer.hello); err != nil {
			conn.Refuse(err)
		} else {
			answer(ctx, conn)
		}
	}
	for _, a := range l.acceptors {
		l.workers.Go(func() {
			for {
				select {
				case peer := <-a.accepted:
					l.workers.Go(func() { serve(peer) })
				case <-running.Done():
					return
				}
			}
		})
	}
}

// Close frees the addresses, and waits for the answers under way. It never fails.
func (l *Listener) Close() error {
	l.stop()
	for _, a := range l.acceptors {
		a.close()
	}
	l.workers.Wait()
	return nil
}
