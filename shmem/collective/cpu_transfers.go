package collective

import (
	"slices"

	"github.com/moeshmem/moeshmem/shmem"
)

// transfer runs a group. It uses no state of the collectives, so it does not take the communicator's turn. Groups lock
// their channels in one order, so two that share some take turns.
func (r *cpuRunner) transfer(_ shmem.Stream, g *group) (err error) {
	for rest := g.transfers; len(rest) > 0; {
		count := 1
		for count < len(rest) && rest[count].turn != 0 {
			count++
		}
		g.channels, rest = append(g.channels, cpuChannel{cpuRunner: r, transfers: rest[:count]}), rest[count:]
		g.channels[len(g.channels)-1].open()
	}
	var awaited int
	needs := func(pe int) bool {
		return slices.ContainsFunc(g.channels, func(c cpuChannel) bool { return !c.ended() && c.pe == pe })
	}
	// anyReady also says whether all have ended.
	ended := false
	anyReady := func() bool {
		ended = true
		for i := range g.channels {
			if c := &g.channels[i]; !c.ended() {
				if ended, awaited = false, c.pe; c.ready() {
					return true
				}
			}
		}
		return ended
	}
	for !ended {
		inTime := r.cpu.AwaitMember(needs, r.info.Timeout, &awaited, anyReady)
		for i := range g.channels {
			g.channels[i].proceed(inTime)
		}
	}
	for i := range g.channels {
		if fault := g.channels[i].close(); fault.Fault != 0 && err == nil {
			err = r.explain(fault)
		}
	}
	return err
}
