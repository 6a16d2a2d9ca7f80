package bootstrap

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"sync"
)

// Mesh links one rank to others directly, for short messages while the job runs. No rank
// relays, so losing one, or a machine, cuts off nobody else.
type Mesh struct {
	links   []link // by rank, nil where there is none
	readers sync.WaitGroup
}

// Connect links every pair of ranks that are far from each other. All ranks call it.
func (g *Group) Connect(ctx context.Context, remote func(rank int) bool) (_ *Mesh, err error) {
	m := meeting{hello: newHello(Identity{Rank: g.rank, Size: g.size, Job: g.secret})}
	own, root := g.hosts()
	venue := newTCPVenue(g.secret)
	if venue.listener, err = (&net.ListenConfig{KeepAlive: noProbes}).Listen(ctx, "tcp", net.JoinHostPort(own, "0")); err != nil {
		return nil, fmt.Errorf("bootstrap: rank %d cannot listen for the other machines: %w", g.rank, err)
	}
	m.venue = venue
	door, err := openDoor(m)
	if err != nil {
		return nil, err
	}
	defer door.close()
	addresses, err := GatherJSON(ctx, g, venue.listener.Addr().String())
	if err != nil {
		return nil, err
	}
	for rank, address := range addresses {
		if _, port, _ := net.SplitHostPort(address); g.places[rank].Host == g.places[0].Host {
			addresses[rank] = net.JoinHostPort(root, port)
		}
	}
	mesh := &Mesh{links: make([]link, g.size)}
	// Each rank calls those below it. After the all-gather, every caller is waiting at its door.
	if err = mesh.call(ctx, g, m, addresses, remote); err == nil {
		_, err = g.AllGather(ctx, Message{})
	}
	if err == nil {
		err = mesh.admit(ctx, g, door, remote)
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
	venue, remote := g.venue.(tcpVenue)
	if !remote {
		return loopback, loopback
	}
	hostOf := func(address string) string {
		host, _, _ := net.SplitHostPort(address)
		return host
	}
	if g.rank != 0 {
		conn := g.links[0].(*tcpLink).conn
		own, root = hostOf(conn.LocalAddr().String()), hostOf(conn.RemoteAddr().String())
	}
	if g.places[g.rank].Host == g.places[0].Host {
		own = ""
		if len(venue.addresses) == 1 {
			own = boundHost(hostOf(venue.addresses[0]))
		}
	}
	return own, root
}

func (mesh *Mesh) call(ctx context.Context, g *Group, m meeting, addresses []string, remote func(int) bool) (err error) {
	defer prefixError(&err)
	// Half the time, so that the others hear the cause before their own wait ends.
	ctx, cancel := withTimeout(ctx, g.timeout/2)
	defer cancel()
	errs := make([]error, g.size)
	var callers sync.WaitGroup
	for rank := range g.rank {
		if !remote(rank) {
			continue
		}
		callers.Go(func() {
			l, err := m.venue.(tcpVenue).dial(ctx, addresses[rank])
			if err == nil {
				mesh.links[rank] = l
				err = l.send(ctx, m.hello.packet())
			}
			if err != nil {
				errs[rank] = fmt.Errorf("rank %d cannot reach rank %d at %s: let every machine connect to every other, on any TCP port (%w)",
					g.rank, rank, addresses[rank], err)
			}
		})
	}
	callers.Wait()
	return cmp.Or(errs...)
}

func (mesh *Mesh) admit(ctx context.Context, g *Group, door *door, remote func(int) bool) (err error) {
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
		case guest := <-door.guests:
			if rank := int(guest.hello.Rank); rank < g.size && !linked(rank) {
				mesh.links[rank] = guest.link
			} else {
				guest.close()
			}
		case <-timeUp:
			return g.missing("connect", linked)
		case <-ctx.Done():
			return g.cancelled(ctx)
		}
	}
	return nil
}

// Listen calls heard with each message, in each sender's order, until Close or until it returns false for that sender.
func (mesh *Mesh) Listen(heard func(from int, message []byte) bool) {
	for rank, l := range mesh.links {
		if l == nil {
			continue
		}
		mesh.readers.Go(func() {
			for {
				if p, err := l.receive(); err != nil || p.kind != kindEntry || !heard(rank, p.data) {
					return
				}
			}
		})
	}
}

// Send hands a message to the kernel for every linked rank that wants it. A rank that
// never gets it is not reported: whoever waits for its answer has a deadline.
func (mesh *Mesh) Send(message []byte, wants func(rank int) bool) {
	for rank, l := range mesh.links {
		if l != nil && wants(rank) {
			l.notify(kindEntry, string(message))
		}
	}
}

// Close ends the links, and waits for the calls of heard.
func (mesh *Mesh) Close() error {
	for _, l := range mesh.links {
		if l != nil {
			l.close()
		}
	}
	mesh.readers.Wait()
	return nil
}
