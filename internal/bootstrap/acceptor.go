package bootstrap

import (
	"context"
	"net"
	"sync"
	"time"
)

const (
	// lateRankWait is how long rank 0 keeps listening to tell late ranks why the job failed.
	lateRankWait = time.Second

	// Stray connections must not use up rank 0's files. So one that has sent no hello after maxPending
	// later connections is dropped, once helloWait has passed.
	maxPending = maxRanks
	helloWait  = 250 * time.Millisecond
)

// acceptor is a rank's listener. It reads each connection's hello on a goroutine of its own, so that a stray
// connection delays nobody, and passes on only those whose hello is valid.
type acceptor struct {
	accepted chan pendingLink
	listener net.Listener
	stop     context.CancelFunc
	workers  sync.WaitGroup
}

// pendingLink is a connection whose hello was valid.
type pendingLink struct {
	link
	hello hello
}

func (peer pendingLink) refuse(reason error) {
	peer.notify(kindFailure, reason.Error())
	peer.close()
}

func startAcceptor(j joiner) (*acceptor, error) {
	listener, err := j.transport.listen()
	if err != nil {
		return nil, err
	}
	running, stop := context.WithCancel(context.Background())
	a := &acceptor{accepted: make(chan pendingLink), listener: listener, stop: stop}
	a.workers.Go(func() { a.accept(running, j) })
	return a, nil
}

// helloRead is the wait for one connection's hello.
type helloRead struct {
	began time.Time
	over  <-chan struct{}
	end   context.CancelFunc
}

func (a *acceptor) accept(running context.Context, j joiner) {
	var reading []helloRead
	for {
		conn, err := a.listener.Accept()
		if err != nil {
			if !pause(running, retryInterval) {
				return
			}
			continue
		}
		ctx, end := context.WithCancel(running)
		reading = append(reading, helloRead{time.Now(), ctx.Done(), end})
		a.workers.Go(func() {
			peer, ok := readHello(ctx, j, conn)
			if end(); !ok {
				return
			}
			select {
			case a.accepted <- peer:
			case <-running.Done():
				peer.close()
			}
		})
		if oldest := reading[0]; len(reading) > maxPending {
			select {
			case <-oldest.over:
			case <-time.After(helloWait - time.Since(oldest.began)):
				oldest.end()
			}
			reading = reading[1:]
		}
	}
}

// close frees the address and drops every connection that was not passed on.
func (a *acceptor) close() {
	a.stop()
	_ = a.listener.Close()
	a.workers.Wait()
}

// readHello closes conn unless a valid hello arrives before ctx ends.
func readHello(ctx context.Context, j joiner, conn net.Conn) (pendingLink, bool) {
	l, err := j.transport.adopt(conn)
	if err != nil {
		return pendingLink{}, false
	}
	stop := context.AfterFunc(ctx, l.close)
	p, err := l.receive()
	p.closeFiles()
	peer, ok := j.hello.parsePeer(p)
	if !stop() || err != nil || !ok {
		l.close()
		return pendingLink{}, false
	}
	return pendingLink{l, peer}, true
}

func (a *acceptor) refuseLateRanks(ctx context.Context, reason error) {
	ctx, cancel := context.WithTimeout(ctx, lateRankWait)
	defer cancel()
	for {
		select {
		case late := <-a.accepted:
			late.refuse(reason)
		case <-ctx.Done():
			return
		}
	}
}
