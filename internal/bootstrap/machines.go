package bootstrap

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"time"
)

// Place is where a rank runs. Ranks at equal places can share memory.
type Place struct {
	Host string
	// Name splits a host into several machines.
	Name string
}

// hostID is equal for processes that can reach each other by an abstract socket. It cannot fail, since
// a rank that skipped an all-gather would leave the others waiting in it.
func hostID() string {
	kernel, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		name, _ := os.Hostname()
		kernel = []byte(name)
	}
	namespace, _ := os.Readlink("/proc/self/ns/net")
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(kernel, "%s %d", namespace, os.Geteuid())))
}

// Locate returns every rank's place, given the name of this rank's. All ranks call it, before GatherNear and Connect.
func (g *Group) Locate(ctx context.Context, name string) ([]Place, error) {
	type report struct {
		Place
		Secret  string
		Reached map[int]string // from rank 0: its own address on the link to each rank
	}
	mine := report{Place: Place{hostID(), name}, Secret: rand.Text(), Reached: map[int]string{}}
	for rank, l := range g.links {
		if tcp, is := l.(*tcpLink); is && g.rank == 0 {
			mine.Reached[rank] = hostOf(tcp.conn.LocalAddr().String())
		}
	}
	all, err := GatherJSON(ctx, g, mine)
	if err != nil {
		return nil, err
	}
	g.secret, g.places = all[0].Secret, nil
	var reached []string
	for rank, r := range all {
		if g.places = append(g.places, r.Place); r.Host != all[0].Host {
			reached = append(reached, all[0].Reached[rank])
		}
	}
	if reached = slices.Compact(reached); len(reached) == 1 {
		g.rootAt = reached[0]
	}
	return slices.Clone(g.places), nil
}

// GatherNear is AllGather among count ranks of this host from first on, which all call it. It can pass files
// even if the job has several hosts.
func (g *Group) GatherNear(ctx context.Context, first, count int, mine Message) ([]Message, error) {
	if _, local := g.transport.(unixTransport); local && count == g.size {
		return g.AllGather(ctx, mine)
	}
	id := Identity{Rank: g.rank - first, Size: count, Job: fmt.Sprint(g.secret, " ", first)}
	// Half the timeout lets the other machines learn the cause of a failure before their own wait ends.
	near, err := newJoiner(id, 0).join(ctx, max(g.timeout/2, time.Millisecond))
	if err != nil {
		return nil, fmt.Errorf("bootstrap: on the machine of ranks %d to %d, counting those from 0: %w", first, first+count-1, err)
	}
	defer func() { _ = near.Close() }()
	return near.AllGather(ctx, mine)
}
