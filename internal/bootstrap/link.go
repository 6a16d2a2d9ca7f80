package bootstrap

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

const (
	network = "unixpacket" // keeps message boundaries, so files arrive with their data

	maxDataBytes = 64 << 10 // well under the kernel's default socket buffer
	maxFiles     = 4

	retryInterval = 5 * time.Millisecond
)

// A packet on the wire is its kind's byte, then its data. Hello and failure keep their numbers in
// every protocol version, so that two versions can report that they differ.
const (
	kindHello   byte = 1 + iota // to rank 0 on connecting, and back once all have joined
	kindFailure                 // the sender gave up; the data is its error's text
	kindEntry                   // one rank's part of an all-gather
	kindOverdue                 // to rank 0: the sender's time is up, so say who is missing
)

var errTruncated = errors.New("a message was cut short: if open files ran out, raise ulimit -n")

// packet owns its descriptors; sending it does not give them up.
type packet struct {
	kind byte
	data []byte
	fds  []int
}

func (p packet) closeFiles() {
	for _, fd := range p.fds {
		_ = unix.Close(fd)
	}
}

// link is a connection between rank 0 and one other process.
type link struct {
	conn   *net.UnixConn
	pid    int // the peer's
	buffer []byte
}

// newLink takes over conn. Abstract sockets have no permissions, so it checks the peer's user itself.
func newLink(conn *net.UnixConn, uid int) (*link, error) {
	var peer *unix.Ucred
	err := withDescriptor(conn, func(fd int) (err error) {
		peer, err = unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		return err
	})
	if err == nil && int(peer.Uid) != uid {
		err = fmt.Errorf("the job's socket belongs to user %d, not %d: run all ranks as one user, or rename the job", peer.Uid, uid)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return &link{conn: conn, pid: int(peer.Pid), buffer: make([]byte, 1+maxDataBytes)}, nil
}

func (l *link) close() { _ = l.conn.Close() }

// send writes packets in order. If ctx ends meanwhile, only notify still works on the link.
func (l *link) send(ctx context.Context, packets ...packet) (err error) {
	stop := context.AfterFunc(ctx, func() { _ = l.conn.SetWriteDeadline(time.Unix(1, 0)) })
	defer func() {
		if !stop() && err == nil {
			err = ctx.Err()
		}
	}()
	for _, p := range packets {
		var rights []byte
		if len(p.fds) > 0 {
			rights = unix.UnixRights(p.fds...)
		}
		for {
			_, _, err = l.conn.WriteMsgUnix(append([]byte{p.kind}, p.data...), rights, nil)
			// The kernel caps a user's files in flight; room returns as the receivers read.
			if !errors.Is(err, unix.ETOOMANYREFS) || !pause(ctx) {
				break
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// notify sends without waiting. A peer that cannot take the packet will see the link close instead.
func (l *link) notify(kind byte, text string) {
	_ = withDescriptor(l.conn, func(fd int) error {
		return unix.Send(fd, append([]byte{kind}, text...), unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
	})
}

// receive waits for a packet, or for either end to close. Its descriptors are close-on-exec.
func (l *link) receive() (packet, error) {
	control := make([]byte, unix.CmsgSpace(4*maxFiles))
	n, controlBytes, flags, _, err := l.conn.ReadMsgUnix(l.buffer, control)
	if errors.Is(err, unix.ECONNRESET) {
		// A reset is reported once, ahead of queued packets that may say why the peer left.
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

// pause waits before a retry, and reports whether to make it.
func pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(retryInterval):
		return true
	}
}
