package bootstrap

import (
	"context"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

const (
	maxDataBytes = 64 << 10 // well under the kernel's default socket buffer
	maxFiles     = 4

	retryInterval = 5 * time.Millisecond
)

// A packet on the wire is its kind's byte, then its data. Hello and failure keep their numbers in
// every protocol version, so that two versions can report that they differ.
const (
	kindHello   byte = 1 + iota // on connecting, and back from rank 0 once all have joined
	kindFailure                 // the sender gave up; the data is its error's text
	kindEntry                   // one rank's part of an all-gather, or a message of a mesh
	kindOverdue                 // to rank 0: the sender's time is up, so say who is missing
)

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

// link is a connection between two ranks.
type link interface {
	// send writes packets in order. If ctx ends meanwhile, later sends fail too.
	send(ctx context.Context, packets ...packet) error
	// notify sends without waiting for the peer. One that cannot take the packet will see the link close instead.
	notify(kind byte, text string)
	// receive waits for a packet, or for either end to close.
	receive() (packet, error)
	close()
	// process names the peer's process, for errors.
	process() string
}

func closeAll(links []link) {
	for _, l := range links {
		if l != nil {
			l.close()
		}
	}
}

// transport is the socket, Unix or TCP, at which one rank listens for others.
type transport interface {
	listen() (net.Listener, error)
	// adopt takes over a connection that the listener accepted.
	adopt(conn net.Conn) (link, error)
	// reach connects to the listener, and keeps trying until ctx ends.
	reach(ctx context.Context) (link, error)
}

// interruptible runs write, which fails once ctx has ended.
func interruptible(ctx context.Context, conn net.Conn, write func() error) error {
	stop := context.AfterFunc(ctx, func() { _ = conn.SetWriteDeadline(time.Unix(1, 0)) })
	err := write()
	if !stop() && err == nil {
		err = ctx.Err()
	}
	return err
}

// pause waits before a retry, and reports whether to make it.
func pause(ctx context.Context, interval time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(interval):
		return true
	}
}
