package endpoint

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/bootstrap"
)

// findMachines learns who shares memory with whom, and returns the rank on its host of this process's first PE.
func (n *Node) findMachines(ctx context.Context, s Settings) (localRank int, err error) {
	part := func(pe int) string { return fmt.Sprint(s.Machine, " ", pe*min(s.Split, s.PEs)/s.PEs) }
	places, me := make([]bootstrap.Place, s.PEs), 0
	if n.process == nil {
		for pe := range places {
			places[pe].Name = part(pe)
		}
	} else {
		me = n.process.Rank
		if places, err = n.process.Group.Locate(ctx, part(me)); err != nil {
			return 0, err
		}
	}
	for pe, place := range places {
		if place.Host == places[me].Host {
			n.hostPEs++
			if pe < me {
				localRank++
			}
		}
	}
	// A launcher that counts by host knows better, as containers may hide who shares one.
	if n.process != nil && n.process.LocalRank != me {
		localRank = n.process.LocalRank
	}
	var apart [2]int
	if n.machines, apart, err = runsOf(places); me == 0 && apart[1] != 0 {
		s.audibleLog(ctx).Warn("moeshmem: only consecutive PEs share memory, so some on one machine will talk through the network; "+
			"deal ranks in blocks, as with mpirun --map-by slot or srun --distribution=block", "pes", apart)
	}
	return localRank, err
}

// runsOf makes a machine of each run of equal places. apart is two PEs of one place in different runs, or zeros.
func runsOf(places []bootstrap.Place) (machines []Machine, apart [2]int, err error) {
	for pe, place := range places {
		if pe == 0 || place != places[pe-1] {
			machines = append(machines, Machine{First: pe})
			if earlier := slices.Index(places, place); earlier < pe && apart[1] == 0 {
				apart = [2]int{earlier, pe}
			}
		}
		machines[len(machines)-1].Count++
	}
	for _, m := range machines {
		if m.Count > abi.MaxNearPEs {
			return nil, apart, fmt.Errorf("shmem: one machine has %d PEs: use 1 to %d on each", m.Count, abi.MaxNearPEs)
		}
	}
	return machines, apart, nil
}

func machineOf(machines []Machine, pe int) Machine {
	return machines[slices.IndexFunc(machines, func(m Machine) bool { return m.Has(pe) })]
}

// audibleLog is for what a user should learn of even if the library's log is off.
func (s Settings) audibleLog(ctx context.Context) *slog.Logger {
	if s.Log.Enabled(ctx, slog.LevelWarn) {
		return s.Log
	}
	return slog.Default()
}
