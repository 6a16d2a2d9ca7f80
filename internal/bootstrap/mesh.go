package bootstrap

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
)

// Mesh links one rank to others directly, for short messages while the job runs. No rank
// relays, so losing one, or a machine, cuts off nobody else. The zero Mesh has no links.
type Mesh struct {
	// Ended is called once a rank has no link left. Set it before Listen.
	Ended func(rank int)

	links   []link // by rank, from Connect until Listen
	receive func(from int, message []byte) bool
	readers sync.WaitGroup

	mu sync.Mutex
	// open has each rank's links. Two ranks that dial each other at once have two: each end reads both, and sends on its first.
	open [maxRanks][]*openLink
}

type openLink struct {
	link
	ended chan struct{} // closed once its last message has been received
}

// Connect links every pair of ranks that are remote from each other. All ranks call it.
func (g *Group) Connect(ctx context.Context, remote func(rank int) bool) (_ *Mesh, err error) {
	j := joiner{hello: newHello(Identity{Rank: g.rank, Size: g.size, Job: g.secret})}
	own, root := g.hosts()
	transport := newTCPTransport(g.secret)
	if transport.listener, err = listenOnAnyPort(own); err != nil {
		return nil, fmt.Errorf("bootstrap: rank %d cannot listen for the other machines: %w", g.rank, err)
	}
	j.transport = transport
	incoming, err := startAcceptor(j)
	if err != nil {
		return nil, err
	}
	defer incoming.close()
	addresses, err := GatherJSON(ctx, g, transport.listener.Addr().String())
	if err != nil {
		return nil, err
	}
	if own != "" && g.places[g.rank].Host == g.places[0].Host {
		root = own // it may have reached rank 0 by loopback, where the others do not listen
	}
	for rank, address := range addresses {
		if _, port, _ := net.SplitHostPort(address); g.places[rank].Host == g.places[0].Host {
			addresses[rank] = net.JoinHostPort(root, port)
		}
	}
	mesh := &Mesh{links: make([]link, g.size)}
	// Each rank dials those below it. After the all-gather, every connection is waiting to be accepted.
	if err = mesh.dialLower(ctx, g, j, addresses, remote); err == nil {
		_, err = g.AllGather(ctx, Message{})
	}
	if err == nil {
		err = mesh.admit(ctx, g, incoming, remote)
	}
	if err != nil {
		_ = mesh.Close()
		return nil, err
	}
	return mesh, nil
}

// hosts returns where this rank should listen, and the address by which it knows rank 0's host.
// Whatever path leads to rank 0 is taken to lead between the others too.
func (g *Group) hosts() (own, root string) {
	transport, remote := g.transport.(tcpTransport)
	if !remote {
		return loopback, loopback
	}
	if g.rank != 0 {
		conn := g.links[0].(*tcpLink).conn
		own, root = hostOf(conn.LocalAddr().String()), hostOf(conn.RemoteAddr().String())
	}
	if g.places[g.rank].Host == g.places[0].Host {
		if own = g.rootAt; own == "" && len(transport.addresses) == 1 {
			own = boundHost(hostOf(transport.addresses[0]))
		}
	}
	return own, root
}

func (mesh *Mesh) dialLower(ctx context.Context, g *Group, j joiner, addresses []string, remote func(int) bool) (err error) {
	defer prefixError(&err)
	// Half the timeout lets the others learn the cause of a failure before their own wait ends.
	deadline, stop := newDeadline(g.timeout / 2)
	defer stop()
	ctx, cancel := deadline.plus(ctx, 0)
	defer cancel()
	errs := make([]error, g.size)
	var dialers sync.WaitGroup
	for rank := range g.rank {
		if !remote(rank) {
			continue
		}
		dialers.Go(func() {
			l, err := j.transport.(tcpTransport).dial(ctx, addresses[rank])
			if err == nil {
				mesh.links[rank] = l
				err = l.send(ctx, j.hello.packet())
			}
			if err != nil {
				errs[rank] = fmt.Errorf("rank %d cannot reach rank %d at %s: let every machine connect to every other, on any TCP port (%w)",
					g.rank, rank, addresses[rank], err)
			}
		})
	}
	dialers.Wait()
	return cmp.Or(errs...)
}

func (mesh *Mesh) admit(ctx context.Context, g *Group, incoming *acceptor, remote func(int) bool) (err error) {
	defer prefixError(&err)
	linked := func(rank int) bool { return !remote(rank) || mesh.links[rank] != nil }
	timeUp, stop := newDeadline(g.timeout)
	defer stop()
	for next := g.rank + 1; next < g.size; {
		if linked(next) {
			next++
			continue
		}
		select {
		case peer := <-incoming.accepted:
			if rank := int(peer.hello.Rank); rank < g.size && !linked(rank) {
				mesh.links[rank] = peer.link
			} else {
				peer.close()
			}
		case <-timeUp:
			return g.missing("connect", linked)
		case <-ctx.Done():
			return g.cancelled(ctx)
		}
	}
	return nil
}

// Listen calls receive with each message, in each sender's order, until Close or until it returns false for that sender.
func (mesh *Mesh) Listen(receive func(from int, message []byte) bool) {
	mesh.receive = receive
	for rank, l := range mesh.links {
		if l != nil {
			mesh.Adopt(&Conn{Rank: rank, link: l})
		}
	}
	mesh.links = nil
}

// Adopt makes a connection a link. It follows Listen.
func (mesh *Mesh) Adopt(conn *Conn) {
	rank, l := conn.Rank, &openLink{conn.link, make(chan struct{})}
	conn.link = nil
	mesh.mu.Lock()
	defer mesh.mu.Unlock()
	mesh.open[rank] = append(slices.Clip(mesh.open[rank]), l)
	mesh.readers.Go(func() {
		defer close(l.ended)
		for {
			if p, err := l.receive(); err != nil || p.kind != kindEntry || !mesh.receive(rank, p.data) {
				break
			}
		}
		l.close()
		mesh.mu.Lock()
		defer mesh.mu.Unlock()
		mesh.open[rank] = slices.DeleteFunc(slices.Clone(mesh.open[rank]), func(other *openLink) bool { return other == l })
		if len(mesh.open[rank]) == 0 && mesh.Ended != nil {
			mesh.Ended(rank)
		}
	})
}

// linksTo returns a list that never changes.
func (mesh *Mesh) linksTo(rank int) []*openLink {
	mesh.mu.Lock()
	defer mesh.mu.Unlock()
	return mesh.open[rank]
}

// Linked says whether a rank has a link that has not ended.
func (mesh *Mesh) Linked(rank int) bool { return len(mesh.linksTo(rank)) > 0 }

// Cut ends the links to a rank. Nothing that came over them is received after it returns.
func (mesh *Mesh) Cut(rank int) {
	for _, l := range mesh.linksTo(rank) {
		l.close()
		<-l.ended
	}
}

// Send hands a message to the operating system for every linked rank that wants it. A rank that
// never gets it is not reported: whoever waits for its answer has a deadline.
func (mesh *Mesh) Send(message []byte, wants func(rank int) bool) {
	mesh.mu.Lock()
	open := mesh.open
	mesh.mu.Unlock()
	for rank, links := range &open {
		if len(links) > 0 && wants(rank) {
			links[0].notify(kindEntry, string(message))
		}
	}
}

// Close ends the links, and waits for Listen's calls. It never fails.
func (mesh *Mesh) Close() error {
	closeAll(mesh.links)
	for rank := range maxRanks {
		mesh.Cut(rank)
	}
	mesh.readers.Wait()
	return nil
}
