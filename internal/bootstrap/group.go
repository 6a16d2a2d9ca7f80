package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// gracePeriod is how long past its timeout a rank waits for rank 0 to say who is missing.
	gracePeriod = time.Second
	// drainWait lets rank 0 read what is already queued before it calls anyone missing.
	drainWait = 100 * time.Millisecond
)

var errClosed = errors.New("the group is closed: join a new one")

// Group is a job's ranks, connected in a star around rank 0: by Unix sockets on one host, or else by TCP.
//
// Only rank 0 knows who is missing. So a rank whose time is up tells rank 0 and waits a grace period for
// its answer, and names rank 0 only if none comes. A rank that fails sends its error over its
// links and closes them; rank 0 does the same in turn, so all ranks report the first cause.
type Group struct {
	rank, size int
	timeout    time.Duration
	links      []link // by rank, nil where there is none; fixed once Join returns
	transport  transport

	// Locate sets these.
	places []Place
	rootAt string // the address of rank 0's host at which all other hosts reached it, if there is one
	secret string // the key of later connections: random, even if the job's token is weak

	events    chan event
	readers   sync.WaitGroup
	closed    chan struct{}
	closeOnce sync.Once

	callMu  sync.Mutex
	failure error // ends the group: after it, the ranks are no longer in step
}

func newGroup(rank, size int, timeout time.Duration) *Group {
	return &Group{rank: rank, size: size, timeout: timeout, links: make([]link, size), events: make(chan event), closed: make(chan struct{})}
}

// event is a packet from a rank, or the error that ended its link.
type event struct {
	packet
	from int
	err  error
}

// Close closes the links, and ends any call in progress. It may be called more than once.
func (g *Group) Close() error {
	g.closeOnce.Do(func() {
		close(g.closed)
		closeAll(g.links)
		g.readers.Wait()
	})
	return nil
}

// Abandon closes the group between calls, and has the other ranks' calls fail with cause.
func (g *Group) Abandon(cause error) {
	g.callMu.Lock()
	defer g.callMu.Unlock()
	g.fail(fmt.Errorf("rank %d failed: %w", g.rank, cause))
}

// fail passes err on to the other ranks and closes the group.
func (g *Group) fail(err error) {
	if g.failure != nil {
		return
	}
	g.failure = err
	for _, l := range g.links {
		if l != nil {
			l.notify(kindFailure, err.Error())
		}
	}
	_ = g.Close()
}

// attach takes over the link to a rank, and turns what it receives into events.
func (g *Group) attach(rank int, l link) {
	g.links[rank] = l
	g.readers.Go(func() {
		for {
			p, err := l.receive()
			select {
			case g.events <- event{p, rank, err}:
			case <-g.closed:
				p.closeFiles()
				return
			}
			if err != nil {
				return
			}
		}
	})
}

// unexpected disposes of an event that the protocol does not allow, and says what it means.
func (g *Group) unexpected(e event) error {
	e.closeFiles()
	switch {
	case errors.Is(e.err, errTruncated):
		return fmt.Errorf("rank %d cannot receive from rank %d: %w", g.rank, e.from, e.err)
	case e.err != nil:
		return g.lost(e.from)
	case e.kind == kindFailure:
		return errors.New(string(e.data))
	}
	return fmt.Errorf("rank %d sent an unexpected message of kind %d: run one moeshmem release on all ranks", e.from, e.kind)
}

func (g *Group) lost(rank int) error {
	select {
	case <-g.closed:
		return errClosed
	default:
		return fmt.Errorf("rank %d exited or left the group: see its output for the cause", rank)
	}
}

func (g *Group) cancelled(ctx context.Context) error {
	return fmt.Errorf("rank %d stopped waiting: %w", g.rank, context.Cause(ctx))
}

// missing names the ranks for which arrived is false.
func (g *Group) missing(activity string, arrived func(rank int) bool) error {
	var ranks []string
	noun := "rank"
	for rank := 0; rank < g.size; rank++ {
		if arrived(rank) {
			continue
		}
		last := rank
		for last+1 < g.size && !arrived(last+1) {
			last++
		}
		if len(ranks) > 0 || last > rank {
			noun = "ranks"
		}
		if ranks = append(ranks, strconv.Itoa(rank)); last > rank+1 {
			ranks[len(ranks)-1] += " to " + strconv.Itoa(last)
			rank = last
		}
	}
	return fmt.Errorf("timed out after %v waiting for %s %s to %s: check that all %d ranks run and make the same calls, or raise the timeout",
		g.timeout, noun, strings.Join(ranks, ", "), activity, g.size)
}

// askRoot sends a request to rank 0 and passes the replies, which must be of the same kind, to accept.
func (g *Group) askRoot(ctx context.Context, deadline deadline, request packet, replies int, accept func(packet)) error {
	root := g.links[0]
	limited, cancel := deadline.plus(ctx, gracePeriod)
	defer cancel()
	// If rank 0 is gone, its last packet says more than this write's error.
	sendErr := root.send(limited, request)
	overdue := deadline
	for replies > 0 {
		select {
		case e := <-g.events:
			if e.kind != request.kind {
				return g.unexpected(e)
			}
			accept(e.packet)
			replies--
		case <-overdue:
			root.notify(kindOverdue, "")
			overdue = nil
		case <-g.closed:
			return errClosed
		case <-limited.Done():
			if ctx.Err() != nil {
				return g.cancelled(ctx)
			}
			return errors.Join(g.missing("answer", func(rank int) bool { return rank != 0 }), sendErr)
		}
	}
	return nil
}

// broadcast sends packets from rank 0 to all other ranks at once, so a stalled one holds up no other.
func (g *Group) broadcast(ctx context.Context, deadline deadline, packets ...packet) error {
	// The margin lets a rank that came at the last moment read the reply, and ends before the others time out.
	limited, cancel := deadline.plus(ctx, gracePeriod/2)
	defer cancel()
	errs := make([]error, g.size)
	var senders sync.WaitGroup
	for rank := 1; rank < g.size; rank++ {
		senders.Go(func() { errs[rank] = g.links[rank].send(limited, packets...) })
	}
	senders.Wait()
	for rank, err := range errs {
		switch {
		case err == nil:
		case ctx.Err() != nil:
			return g.cancelled(ctx)
		case limited.Err() != nil:
			return g.missing("read the reply", func(rank int) bool { return errs[rank] == nil })
		default:
			return fmt.Errorf("%w (%w)", g.lost(rank), err)
		}
	}
	return nil
}

// clockStep is the most that a deadline counts of a time in which the process was stopped.
const clockStep = 100 * time.Millisecond

// deadline is a channel that is closed once its time is up.
type deadline <-chan struct{}

// newDeadline returns a deadline that passes once the process has run for timeout. Call stop when done with it.
func newDeadline(timeout time.Duration) (_ deadline, stop func()) {
	passed := make(chan struct{})
	close(passed)
	ctx, stop := deadline(passed).plus(context.Background(), timeout)
	return ctx.Done(), stop
}

// plus returns a context that ends with ctx, or once the process has run for more past d.
func (d deadline) plus(ctx context.Context, more time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		select {
		case <-d:
		case <-ctx.Done():
		}
		for more > 0 && pause(ctx, min(more, clockStep)) {
			more -= clockStep
		}
	}()
	return ctx, cancel
}
