package bootstrap

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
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

// hostID is equal for processes that can meet at an abstract socket. It cannot fail, since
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

// GatherJSON returns every rank's value.
func GatherJSON[T any](ctx context.Context, g *Group, mine T) ([]T, error) {
	data, err := json.Marshal(mine)
	if err != nil {
		return nil, err
	}
	messages, err := g.AllGather(ctx, Message{Data: data})
	if err != nil {
		return nil, err
	}
	all := make([]T, len(messages))
	for rank, message := range messages {
		for _, file := range message.Files {
			_ = file.Close()
		}
		if err == nil && json.Unmarshal(message.Data, &all[rank]) != nil {
			err = fmt.Errorf("bootstrap: rank %d sent %.80q, which is no %T: run one moeshmem release on all ranks", rank, message.Data, mine)
		}
	}
	return all, err
}

// Locate returns every rank's place, given the name of this rank's. All ranks call it, before Neighbours and Connect.
func (g *Group) Locate(ctx context.Context, name string) ([]Place, error) {
	type report struct {
		Place
		Secret string
	}
	all, err := GatherJSON(ctx, g, report{Place{hostID(), name}, rand.Text()})
	if err != nil {
		return nil, err
	}
	g.secret, g.places = all[0].Secret, nil
	for _, r := range all {
		g.places = append(g.places, r.Place)
	}
	return slices.Clone(g.places), nil
}

// Neighbours returns a group, which can pass files, of count ranks of this host from first on.
// They all call it. Closing the group is up to the caller, unless it is g itself.
func (g *Group) Neighbours(ctx context.Context, first, count int) (_ *Group, err error) {
	defer prefixError(&err)
	if _, local := g.venue.(unixVenue); local && count == g.size {
		return g, nil
	}
	id := Identity{Rank: g.rank - first, Size: count, Job: fmt.Sprint(g.secret, " ", first)}
	// Half the time, so that the other machines hear the cause before their own wait ends.
	neighbours, err := newMeeting(id, 0).join(ctx, max(g.timeout/2, time.Millisecond))
	if err != nil {
		return nil, fmt.Errorf("on the machine of ranks %d to %d, counting those from 0: %w", first, first+count-1, err)
	}
	return neighbours, nil
}
