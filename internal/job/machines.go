package job

import (
	"context"
	"fmt"
	"slices"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/bootstrap"
	"github.com/moeshmem/moeshmem/internal/control"
)

// findMachines learns which PEs share memory, and returns the host-local rank of this process's first PE.
func (s *starter) findMachines(ctx context.Context) (localRank int, err error) {
	part := func(pe int) string { return fmt.Sprint(s.Machine, " ", pe*min(s.Split, s.PEs)/s.PEs) }
	places, me := make([]bootstrap.Place, s.PEs), 0
	if s.launch == nil {
		for pe := range places {
			places[pe].Name = part(pe)
		}
	} else {
		me = s.launch.Rank
		if places, err = s.launch.Group.Locate(ctx, part(me)); err != nil {
			return 0, err
		}
	}
	for pe, place := range places {
		if place.Host == places[me].Host {
			s.process.HostPEs++
			if pe < me {
				localRank++
			}
		}
	}
	// A launcher's own local rank is better, as containers may hide which ranks share a host.
	if s.launch != nil && s.launch.LocalRank != me {
		localRank = s.launch.LocalRank
	}
	var apart [2]int
	if s.process.Machines, apart, err = runsOf(places); me == 0 && apart[1] != 0 {
		s.warn(ctx, "moeshmem: only consecutive PEs share memory, so some on one machine will talk through the network; "+
			"deal ranks in blocks, as with mpirun --map-by slot or srun --distribution=block", "pes", apart)
	}
	return localRank, err
}

// runsOf makes a machine of each run of equal places. apart is two PEs of one place in different runs, or zeros.
func runsOf(places []bootstrap.Place) (machines []control.Machine, apart [2]int, err error) {
	for pe, place := range places {
		if pe == 0 || place != places[pe-1] {
			machines = append(machines, control.Machine{First: pe})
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
