package bootstrap

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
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
// call on the group, give or take a second spent finding the failed rank; ctx bounds this call alone.
// A rank's nth Join of a job pairs with the nth of the other ranks.
func Join(ctx context.Context, id Identity, timeout time.Duration) (_ *Group, err error) {
	defer prefixError(&err)
	defer id.Forget()
	if err := id.check(); err != nil {
		return nil, err
	}
	if timeout <= 0 {
		return nil, fmt.Errorf("the timeout is %v: give a positive one", timeout)
	}
	return newJoiner(id, countJoin(id)).join(ctx, timeout)
}

// Refuse joins the job only to have the other ranks' start fail with cause. It suits an identity
// from FromAllGather, whose ranks are all at the same point, so it need not wait long for them.
func Refuse(ctx context.Context, id Identity, cause error) {
	const timeout = 10 * time.Second
	if group, err := Join(ctx, id, timeout); err == nil {
		group.Abandon(cause)
	}
}

var (
	joinsMu sync.Mutex
	joins   = map[Identity]int{} // by job and rank
)

// countJoin returns how often this process has joined the job as this rank before.
func countJoin(id Identity) int {
	joinsMu.Lock()
	defer joinsMu.Unlock()
	key := Identity{Job: id.Job, Rank: id.Rank}
	joins[key]++
	return joins[key] - 1
}

// joiner is one rank's side of a Join: where it looks for the others, and what it tells them.
type joiner struct {
	transport transport
	hello     hello
}

func newJoiner(id Identity, earlierJoins int) joiner {
	h := newHello(id)
	if id.Address == "" {
		return joiner{newUnixTransport(h, earlierJoins), h}
	}
	// Rank 0 stops listening before anyone's Join returns, so the next can use the same port.
	transport := newTCPTransport(id.Job, strings.Split(id.Address, ",")...)
	transport.listener = id.listener
	return joiner{transport, h}
}

func (j joiner) join(ctx context.Context, timeout time.Duration) (_ *Group, err error) {
	g := newGroup(int(j.hello.Rank), int(j.hello.Size), timeout)
	g.transport = j.transport
	deadline, stop := newDeadline(timeout)
	defer stop()
	switch {
	case g.rank != 0:
		err = j.joinRoot(ctx, deadline, g)
	case g.size > 1:
		err = j.joinAsRoot(ctx, deadline, g)
	}
	if err != nil {
		g.fail(err)
		return nil, err
	}
	return g, nil
}

// joinAsRoot is rank 0's side of Join.
func (j joiner) joinAsRoot(ctx context.Context, deadline deadline, g *Group) error {
	incoming, err := startAcceptor(j)
	if _, local := j.transport.(unixTransport); local && errors.Is(err, unix.EADDRINUSE) {
		// Connecting to the other rank 0 lets it tell all ranks about the duplicate.
		return errors.Join(errors.New("another process is already rank 0 of this job"), j.joinRoot(ctx, deadline, g))
	}
	if err != nil {
		return fmt.Errorf("rank 0 cannot listen: %w", err)
	}
	err = j.admitAll(ctx, deadline, g, incoming)
	incoming.close()
	if err != nil {
		return err
	}
	return g.broadcast(ctx, deadline, j.hello.packet())
}

func (j joiner) admitAll(ctx context.Context, deadline deadline, g *Group, incoming *acceptor) error {
	timeUp, expire := deadline.plus(context.Background(), 0)
	defer expire()
	for waiting := g.size - 1; waiting > 0; {
		select {
		case peer := <-incoming.accepted:
			if err := j.checkPeer(g, peer); err != nil {
				peer.refuse(err)
				g.fail(err)
				incoming.refuseLateRanks(ctx, err)
				return err
			}
			g.attach(int(peer.hello.Rank), peer.link)
			waiting--
		case e := <-g.events:
			if e.kind != kindOverdue {
				return g.unexpected(e)
			}
			time.AfterFunc(drainWait, expire)
		case <-timeUp.Done():
			err := g.missing("join", func(rank int) bool { return rank == 0 || g.links[rank] != nil })
			if transport, remote := j.transport.(tcpTransport); remote && transport.wrongTokens.Load() > 0 {
				err = fmt.Errorf("%w; %d came with another token: give all ranks the same %s", err, transport.wrongTokens.Load(), jobVariable)
			}
			return err
		case <-ctx.Done():
			return g.cancelled(ctx)
		}
	}
	return nil
}

func (j joiner) checkPeer(g *Group, peer pendingLink) error {
	if err := j.hello.checkAgrees(peer.hello); err != nil {
		return err
	}
	rank, holder := peer.hello.Rank, strconv.Itoa(os.Getpid())
	if rank != 0 {
		if g.links[rank] == nil {
			return nil
		}
		holder = g.links[rank].process()
	}
	return fmt.Errorf("processes %s and %s both claim rank %d: give each process its own rank, and each job its own name",
		holder, peer.process(), rank)
}

// joinRoot is the other ranks' side of Join.
func (j joiner) joinRoot(ctx context.Context, deadline deadline, g *Group) error {
	dialing, cancel := deadline.plus(ctx, 0)
	defer cancel()
	root, err := j.transport.reach(dialing)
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
	if err := g.askRoot(ctx, deadline, j.hello.packet(), 1, func(p packet) { reply = p }); err != nil {
		return err
	}
	reply.closeFiles()
	peer, ok := j.hello.parsePeer(reply)
	if !ok || peer.Rank != 0 {
		return fmt.Errorf("process %s holds the job's socket but is not its rank 0: rename the job", root.process())
	}
	return j.hello.checkAgrees(peer)
}

const (
	helloMagic      = 0x6d656d6873656f6d // "moeshmem"
	protocolVersion = 1
)

// hello opens a link. Later protocol versions may only append to it.
type hello struct {
	Magic               uint64
	Job                 [sha256.Size]byte
	Version, Rank, Size uint32
}

func newHello(id Identity) hello {
	return hello{helloMagic, sha256.Sum256([]byte(id.Job)), protocolVersion, uint32(id.Rank), uint32(id.Size)}
}

func (h hello) packet() packet {
	data, _ := binary.Append(nil, binary.LittleEndian, h) // fails only on types of no fixed size
	return packet{kind: kindHello, data: data}
}

// parsePeer returns the hello in p, if it is well formed and from the same job as h.
func (h hello) parsePeer(p packet) (peer hello, ok bool) {
	_, err := binary.Decode(p.data, binary.LittleEndian, &peer)
	return peer, err == nil && p.kind == kindHello && peer.Magic == helloMagic && peer.Job == h.Job && peer.Rank < peer.Size
}

func (h hello) checkAgrees(peer hello) error {
	if peer.Version != h.Version {
		return fmt.Errorf("rank %d speaks protocol version %d but rank %d version %d: run one moeshmem release on all ranks",
			peer.Rank, peer.Version, h.Rank, h.Version)
	}
	if peer.Size != h.Size {
		return sizeMismatch(peer.Rank, peer.Size, h.Rank, h.Size)
	}
	return nil
}

func sizeMismatch(rank, size, otherRank, otherSize uint32) error {
	return fmt.Errorf("rank %d expects %d ranks but rank %d expects %d: give all the same job size", rank, size, otherRank, otherSize)
}
