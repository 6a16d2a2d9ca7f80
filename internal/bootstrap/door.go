package bootstrap

import (
	"context"
	"net"
	"sync"
	"time"
)

// latecomerWait is how long rank 0 stays to tell ranks still on their way why the job failed.
const latecomerWait = time.Second

// door is rank 0's listener. It greets each connection apart from the others, so that a stray one
// delays nobody, and passes on only those that say a proper hello.
type door struct {
	guests   chan guest
	listener *net.UnixListener
	stop     context.CancelFunc
	workers  sync.WaitGroup
}

type guest struct {
	*link
	hello hello
}

func (g guest) refuse(reason error) {
	g.notify(kindFailure, reason.Error())
	g.close()
}

func openDoor(m meeting) (*door, error) {
	listener, err := net.ListenUnix(network, m.address)
	if err != nil {
		return nil, err
	}
	open, stop := context.WithCancel(context.Background())
	d := &door{guests: make(chan guest), listener: listener, stop: stop}
	d.workers.Go(func() {
		for {
			if conn, err := listener.AcceptUnix(); err == nil {
				d.workers.Go(func() { d.greet(open, m, conn) })
			} else if !pause(open) {
				return
			}
		}
	})
	return d, nil
}

// close frees the address and drops every connection that was not passed on.
func (d *door) close() {
	d.stop()
	_ = d.listener.Close()
	d.workers.Wait()
}

func (d *door) greet(open context.Context, m meeting, conn *net.UnixConn) {
	l, err := newLink(conn, m.uid)
	if err != nil {
		return
	}
	stop := context.AfterFunc(open, l.close)
	p, err := l.receive()
	p.closeFiles()
	peer, ok := m.hello.parsePeer(p)
	if !stop() || err != nil || !ok {
		l.close()
		return
	}
	select {
	case d.guests <- guest{l, peer}:
	case <-open.Done():
		l.close()
	}
}

func (d *door) refuseLatecomers(ctx context.Context, reason error) {
	ctx, cancel := context.WithTimeout(ctx, latecomerWait)
	defer cancel()
	for {
		select {
		case late := <-d.guests:
			late.refuse(reason)
		case <-ctx.Done():
			return
		}
	}
}
