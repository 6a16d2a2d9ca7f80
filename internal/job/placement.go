package job

import (
	"context"
	"fmt"
	"slices"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/bootstrap"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/kernels"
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
	if len(places) < s.PEs {
		if places, err = s.addEmptyPlaces(places, part); err != nil {
			return 0, err
		}
	}
	s.places = places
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

// chooseDevices chooses the back end, and returns the GPU of each of count PEs from localRank on: nil on the CPU.
func (s *starter) chooseDevices(localRank, count int) ([]*hip.Device, error) {
	p := s.process
	p.Why = "CPU, as asked"
	if s.Backend != "cpu" {
		devices, err := DevicesFor(s.Devices, localRank, count, s.launch != nil)
		if err == nil {
			p.Why = fmt.Sprintf("GPU (%s), as asked", devices[0].Name)
			if s.Backend == "auto" {
				p.Why = fmt.Sprintf("GPU, because this machine has one (%s)", devices[0].Name)
			}
			s.Backend, p.Backend = "gpu", "gpu"
			return devices, nil
		}
		if s.Backend == "gpu" {
			return nil, err
		}
		p.Why = fmt.Sprintf("CPU, because no GPU will do (%v)", err)
	}
	s.Backend, p.Backend, s.HostHeap = "cpu", "cpu", true
	return make([]*hip.Device, count), nil
}

// DevicesFor returns the GPUs that Open will give to count PEs from localRank on, or why none will do.
func DevicesFor(ordinals []int, localRank, count int, oneProcessEach bool) ([]*hip.Device, error) {
	if oneProcessEach {
		hip.KeepDefaultQueues(true)
	}
	all, err := hip.Devices()
	if err != nil {
		return nil, err
	}
	pool := all
	if len(ordinals) > 0 {
		pool = nil
		for _, ordinal := range ordinals {
			if ordinal < 0 || ordinal >= len(all) {
				return nil, fmt.Errorf("shmem: there is no GPU %d: give Config.Devices (MOESHMEM_DEVICES) ordinals from 0 to %d", ordinal, len(all)-1)
			}
			pool = append(pool, all[ordinal])
		}
	}
	dealt, sharers := make([]*hip.Device, count), map[*hip.Device]int{}
	for i := range dealt {
		dealt[i] = pool[(localRank+i)%len(pool)]
		if _, err := kernels.Object(dealt[i].Arch); err != nil {
			return nil, fmt.Errorf("shmem: %s: %w", dealt[i].Name, err)
		}
		queues, variable := dealt[i].Queues()
		if sharers[dealt[i]]++; sharers[dealt[i]] > queues {
			return nil, fmt.Errorf("shmem: %d PEs in one process need a hardware queue each, and a GPU has %d "+
				"(%s): use fewer PEs, or a process for each", count, queues, variable)
		}
	}
	return dealt, nil
}

// deviceByUUID returns a GPU that this process can see, or nil.
func deviceByUUID(uuid string) *hip.Device {
	if uuid == "" {
		return nil // a job on the CPU must not load a driver
	}
	all, _ := hip.Devices()
	if at := slices.IndexFunc(all, func(d *hip.Device) bool { return d.UUID == uuid }); at >= 0 {
		return all[at]
	}
	return nil
}

// accessByUUID asks the driver what one GPU can do with the memory of another.
func accessByUUID(from, to string) (access, error) {
	if deviceByUUID(to) == nil {
		return accessUnknown, nil
	}
	switch reaches, atomics, err := deviceByUUID(from).Reaches(deviceByUUID(to)); {
	case !reaches:
		return noAccess, err
	case !atomics:
		return accessWithoutAtomics, err
	default:
		return fullAccess, err
	}
}
