package bootstrap

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

const network = "unixpacket" // keeps message boundaries, so files arrive with their data

var errTruncated = errors.New("a message was cut short: if open files ran out, raise ulimit -n")

// unixTransport is a socket of this host. An abstract name needs no shared directory and vanishes with its process.
type unixTransport struct {
	address *net.UnixAddr
	uid     int
}

func newUnixTransport(h hello, earlierJoins int) unixTransport {
	uid := os.Geteuid()
	return unixTransport{&net.UnixAddr{Net: network, Name: fmt.Sprintf("@moeshmem-%d-%x-%d", uid, h.Job[:16], earlierJoins)}, uid}
}

func (v unixTransport) listen() (net.Listener, error) { return net.Listen(network, v.address.Name) }

// dial tries once.
func (v unixTransport) dial() (link, error) {
	conn, err := net.DialUnix(network, nil, v.address)
	if err != nil {
		return nil, err
	}
	return v.adopt(conn)
}

func (v unixTransport) reach(ctx context.Context) (link, error) {
	for {
		conn, err := net.DialUnix(network, nil, v.address)
		if err == nil {
			return v.adopt(conn)
		}
		if !pause(ctx, retryInterval) {
			return nil, fmt.Errorf("check that it runs with the same job name, user and network namespace, or raise the timeout; "+
				"on another machine it is found through %s (%w)", addressVariable, err)
		}
	}
}

// unixLink is a link that can carry files.
type unixLink struct {
	conn   *net.UnixConn
	pid    int // the peer's
	buffer []byte
}

// adopt checks the peer's user itself, as abstract sockets have no permissions.
func (v unixTransport) adopt(accepted net.Conn) (link, error) {
	conn := accepted.(*net.UnixConn)
	var peer *unix.Ucred
	err := withDescriptor(conn, func(fd int) (err error) {
		peer, err = unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		return err
	})
	if err == nil && int(peer.Uid) != v.uid {
		err = fmt.Errorf("the job's socket belongs to user %d, not %d: run all ranks as one user, or rename the job", peer.Uid, v.uid)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return &unixLink{conn: conn, pid: int(peer.Pid), buffer: make([]byte, 1+maxDataBytes)}, nil
}

func (l *unixLink) close() { _ = l.conn.Close() }

func (l *unixLink) process() string { return strconv.Itoa(l.pid) }

func (l *unixLink) send(ctx context.Context, packets ...packet) error {
	return interruptible(ctx, l.conn, func() error { return l.write(ctx, packets) })
}

func (l *unixLink) write(ctx context.Context, packets []packet) (err error) {
	for _, p := range packets {
		var rights []byte
		if len(p.fds) > 0 {
			rights = unix.UnixRights(p.fds...)
		}
		for {
			_, _, err = l.conn.WriteMsgUnix(append([]byte{p.kind}, p.data...), rights, nil)
			// The kernel caps a user's files in flight; room returns as the receivers read.
			if !errors.Is(err, unix.ETOOMANYREFS) || !pause(ctx, retryInterval) {
				break
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *unixLink) notify(kind byte, text string) {
	_ = withDescriptor(l.conn, func(fd int) error {
		return unix.Send(fd, append([]byte{kind}, text...), unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
	})
}

// receive returns descriptors that are close-on-exec.
func (l *unixLink) receive() (packet, error) {
	control := make([]byte, unix.CmsgSpace(4*maxFiles))
	n, controlBytes, flags, _, err := l.conn.ReadMsgUnix(l.buffer, control)
	if errors.Is(err, unix.ECONNRESET) {
		// A reset is reported once, ahead of queued packets that may say why the peer closed.
		n, controlBytes, flags, _, err = l.conn.ReadMsgUnix(l.buffer, control)
	}
	if err != nil {
		return packet{}, err
	}
	p := packet{fds: parseRights(control[:controlBytes])}
	if flags&(unix.MSG_TRUNC|unix.MSG_CTRUNC) != 0 {
		p.closeFiles()
		return packet{}, errTruncated
	}
	if n == 0 {
		p.closeFiles()
		return packet{}, io.EOF
	}
	p.kind, p.data = l.buffer[0], bytes.Clone(l.buffer[1:n])
	return p, nil
}

// withDescriptor lends out a descriptor. Unlike File.Fd, it leaves the blocking mode alone.
func withDescriptor(owner syscall.Conn, use func(fd int) error) error {
	raw, err := owner.SyscallConn()
	if err != nil {
		return err
	}
	if controlErr := raw.Control(func(fd uintptr) { err = use(int(fd)) }); controlErr != nil {
		return controlErr
	}
	return err
}

func duplicate(file *os.File) (copied int, err error) {
	err = withDescriptor(file, func(fd int) (err error) {
		copied, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		return err
	})
	return copied, err
}

// parseRights returns the descriptors in control data that the kernel wrote.
func parseRights(control []byte) (fds []int) {
	messages, _ := unix.ParseSocketControlMessage(control)
	for _, message := range messages {
		rights, _ := unix.ParseUnixRights(&message)
		fds = append(fds, rights...)
	}
	return fds
}
