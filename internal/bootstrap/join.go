package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Join returns once all ranks of the job have called it. The timeout bounds this call and each later
// call on the group, give or take a second spent finding whom to blame; ctx bounds this call alone.
// A rank's nth Join of a job meets the nth of the other ranks.
func Join(ctx context.Context, id Identity, timeout time.Duration) (_ *Group, err error) {
	defer prefixError(&err)
	defer id.Forget()
	if err := id.check(); err != nil {
		return nil, err
	}
	if timeout <= 0 {
		return nil, fmt.Errorf("the timeout is %v: give a positive one", timeout)
	}
	return newMeeting(id, countJoin(id)).join(ctx, timeout)
}

type member struct {
	job  string
	rank int
}

var (
	joinsMu sync.Mutex
	joins   = map[member]int{}
)

// countJoin returns how often this process has joined the job as this rank before.
func countJoin(id Identity) int {
	joinsMu.Lock()
	defer joinsMu.Unlock()
	key := member{id.Job, id.Rank}
	joins[key]++
	return joins[key] - 1
}

// meeting is where one rank looks for the others, and as whom.
type meeting struct {
	venue venue
	hello hello
}

func newMeeting(id Identity, earlierJoins int) meeting {
	h := newHello(id)
	if id.Address == "" {
		return meeting{newUnixVenue(h, earlierJoins), h}
	}
	// Rank 0 stops listening before anyone's Join returns, so the next can use the same port.
	venue := newTCPVenue(id.Job, strings.Split(id.Address, ",")...)
	venue.listener = id.listener
	return meeting{venue, h}
}

func (m meeting) join(ctx context.Context, timeout time.Duration) (_ *Group, err error) {
	g := newGroup(int(m.hello.Rank), int(m.hello.Size), timeout)
	g.venue = m.venue
	deadline, stop := newDeadline(timeout)
	defer stop()
	switch {
	case g.rank != 0:
		err = m.visit(ctx, deadline, g)
	case g.size > 1:
		err = m.host(ctx, deadline, g)
	}
	if err != nil {
		g.fail(err)
		return nil, err
	}
	return g, nil
}

// host is rank 0's side of Join.
func (m meeting) host(ctx context.Context, deadline deadline, g *Group) error {
	door, err := openDoor(m)
	if _, local := m.venue.(unixVenue); local && errors.Is(err, unix.EADDRINUSE) {
		// Greeting the other rank 0 lets it tell all ranks about the duplicate.
		return errors.Join(errors.New("another process is already rank 0 of this job"), m.visit(ctx, deadline, g))
	}
	if err != nil {
		return fmt.Errorf("rank 0 cannot listen: %w", err)
	}
	err = m.admitAll(ctx, deadline, g, door)
	door.close()
	if err != nil {
		return err
	}
	return g.broadcast(ctx, deadline, m.hello.packet())
}

func (m meeting) admitAll(ctx context.Context, deadline deadline, g *Group, door *door) error {
	timeUp := newCountdown(deadline)
	defer timeUp.stop()
	for waiting := g.size - 1; waiting > 0; {
		select {
		case guest := <-door.guests:
			if err := m.checkGuest(g, guest); err != nil {
				guest.refuse(err)
				g.fail(err)
				door.refuseLatecomers(ctx, err)
				return err
			}
			g.attach(int(guest.hello.Rank), guest.link)
			waiting--
		case e := <-g.events:
			if e.kind != kindOverdue {
				return g.unexpected(e)
			}
			timeUp.hurry()
		case <-timeUp.Done():
			err := g.missing("join", func(rank int) bool { return rank == 0 || g.links[rank] != nil })
			if venue, remote := m.venue.(tcpVenue); remote && venue.strangers.Load() > 0 {
				err = fmt.Errorf("%w; %d came with another token: give all ranks the same %s", err, venue.strangers.Load(), jobVariable)
			}
			return err
		case <-ctx.Done():
			return g.cancelled(ctx)
		}
	}
	return nil
}

func (m meeting) checkGuest(g *Group, guest guest) error {
	if err := m.hello.checkAgrees(guest.hello); err != nil {
		return err
	}
	rank, holder := guest.hello.Rank, strconv.Itoa(os.Getpid())
	if rank != 0 {
		if g.links[rank] == nil {
			return nil
		}
		holder = g.links[rank].process()
	}
	return fmt.Errorf("processes %s and %s both claim rank %d: give each process its own rank, and each job its own name",
		holder, guest.process(), rank)
}

// visit is the other ranks' side of Join.
func (m meeting) visit(ctx context.Context, deadline deadline, g *Group) error {
	dialing, cancel := deadline.plus(ctx, 0)
	defer cancel()
	root, err := m.venue.reach(dialing)
	switch {
	case err == nil:
	case ctx.Err() != nil:
		return g.cancelled(ctx)
	case dialing.Err() != nil:
		return fmt.Errorf("timed out after %v waiting for rank 0 to listen: %w", g.timeout, err)
	default:
		return err
	}
	g.attach(0, root)
	var reply packet
	if err := g.askRoot(ctx, deadline, m.hello.packet(), 1, func(p packet) { reply = p }); err != nil {
		return err
	}
	reply.closeFiles()
	peer, ok := m.hello.parsePeer(reply)
	if !ok || peer.Rank != 0 {
		return fmt.Errorf("process %s holds the job's socket but is not its rank 0: rename the job", root.process())
	}
	return m.hello.checkAgrees(peer)
}
