package bootstrap

import (
	"context"
	"net"
	"sync"
	"time"
)

const (
	// latecomerWait is how long rank 0 stays to tell ranks still on their way why the job failed.
	latecomerWait = time.Second

	// Strays must not use up rank 0's files. So a connection that is still silent after lobbySize
	// later ones is dropped, once it has had helloWait.
	lobbySize = maxRanks
	helloWait = 250 * time.Millisecond
)

// door is a rank's listener. It greets each connection apart from the others, so that a stray one
// delays nobody, and passes on only those that say a proper hello.
type door struct {
	guests   chan guest
	listener net.Listener
	stop     context.CancelFunc
	workers  sync.WaitGroup
}

type guest struct {
	link
	hello hello
}

func (g guest) refuse(reason error) {
	g.notify(kindFailure, reason.Error())
	g.close()
}

func openDoor(m meeting) (*door, error) {
	listener, err := m.venue.listen()
	if err != nil {
		return nil, err
	}
	open, stop := context.WithCancel(context.Background())
	d := &door{guests: make(chan guest), listener: listener, stop: stop}
	d.workers.Go(func() { d.accept(open, m) })
	return d, nil
}

// greeting is the wait for one connection's hello.
type greeting struct {
	began time.Time
	over  <-chan struct{}
	end   context.CancelFunc
}

func (d *door) accept(open context.Context, m meeting) {
	var lobby []greeting
	for {
		conn, err := d.listener.Accept()
		if err != nil {
			if !pause(open, retryInterval) {
				return
			}
			continue
		}
		timeLimit, end := context.WithCancel(open)
		lobby = append(lobby, greeting{time.Now(), timeLimit.Done(), end})
		d.workers.Go(func() {
			g, ok := greet(timeLimit, m, conn)
			if end(); ok {
				d.passOn(open, g)
			}
		})
		if oldest := lobby[0]; len(lobby) > lobbySize {
			select {
			case <-oldest.over:
			case <-time.After(helloWait - time.Since(oldest.began)):
				oldest.end()
			}
			lobby = lobby[1:]
		}
	}
}

// close frees the address and drops every connection that was not passed on.
func (d *door) close() {
	d.stop()
	_ = d.listener.Close()
	d.workers.Wait()
}

// greet closes conn unless it says a proper hello before timeLimit ends.
func greet(timeLimit context.Context, m meeting, conn net.Conn) (guest, bool) {
	l, err := m.venue.welcome(conn)
	if err != nil {
		return guest{}, false
	}
	stop := context.AfterFunc(timeLimit, l.close)
	p, err := l.receive()
	p.closeFiles()
	peer, ok := m.hello.parsePeer(p)
	if !stop() || err != nil || !ok {
		l.close()
		return guest{}, false
	}
	return guest{l, peer}, true
}

func (d *door) passOn(open context.Context, g guest) {
	select {
	case d.guests <- g:
	case <-open.Done():
		g.close()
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
