package job

import (
	"fmt"
	"slices"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/kernels"
)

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

// accessByUUID asks the driver what one GPU can do with the memory of another.
func accessByUUID(from, to string) (access, error) {
	all, err := hip.Devices()
	find := func(uuid string) int {
		return slices.IndexFunc(all, func(d *hip.Device) bool { return d.UUID == uuid })
	}
	if err != nil || find(to) < 0 {
		return accessUnknown, err
	}
	switch reaches, atomics, err := all[find(from)].Reaches(all[find(to)]); {
	case !reaches:
		return noAccess, err
	case !atomics:
		return accessWithoutAtomics, err
	default:
		return fullAccess, err
	}
}
