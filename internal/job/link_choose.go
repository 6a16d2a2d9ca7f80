package job

import (
	"fmt"
	"slices"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
)

// access is what one GPU can do with another's memory.
type access int

const (
	noAccess access = iota
	accessWithoutAtomics
	accessUnknown // the launcher hid that GPU; opening its heap will show
	fullAccess
)

// chooseLinks picks the path from PE me to every PE, given the UUID of each one's GPU ("" on the CPU)
// and the kind of queue that this machine has. Both ends of a link make the same choice about packets.
func chooseLinks(s Settings, me int, home control.Machine, gpus []string, queue endpoint.QueueKind,
	reaches func(from, to string) (access, error)) (_ []endpoint.Link, err error) {
	severalGPUs := slices.ContainsFunc(gpus[home.First:][:home.Count], func(gpu string) bool { return gpu != gpus[me] })
	links := make([]endpoint.Link, len(gpus))
	for pe, gpu := range gpus {
		if !home.Has(pe) {
			links[pe] = endpoint.Link{Path: endpoint.Network, Queue: endpoint.ProxyQueue}
			continue
		}
		// Only a copy that crosses to other memory gains from packets: within one GPU no copy engine is used.
		crosses, reach := false, fullAccess
		switch {
		case gpu == "":
			crosses = pe != me
		case s.HostHeap:
			crosses, reach = true, accessWithoutAtomics
		case gpu != gpus[me]:
			if reach, err = reaches(gpus[me], gpu); err != nil {
				return nil, err
			}
			crosses = true
		}
		link := endpoint.Link{Path: endpoint.CopyEngine, Queue: queue, Atomics: endpoint.UnprovenAtomics, Threshold: s.Threshold, Crossover: s.Threshold}
		switch {
		case reach == noAccess:
			return nil, fmt.Errorf("shmem: the GPU of PE %d has no peer access to that of PE %d: "+
				"choose linked GPUs with Config.Devices, or put the heap in host memory with Config.Heap", me, pe)
		case reach == fullAccess:
			link.Atomics = endpoint.NativeAtomics
		case reach == accessWithoutAtomics && severalGPUs:
			link.Atomics = endpoint.NoAtomics
		}
		if s.SDMA == "off" || s.SDMA != "always" && !crosses {
			link.UseStores()
		}
		links[pe] = link
	}
	return links, nil
}

// assignLinks chooses the links of this process's PEs, which run on GPUs like device, or on the CPU.
func (s *starter) assignLinks(device *hip.Device) error {
	gpus := make([]string, s.PEs)
	for pe, peer := range s.peers {
		gpus[pe] = peer.GPU
	}
	queue := endpoint.ProxyQueue
	if device != nil && device.Vendor == hip.AMD {
		queue = endpoint.HardwareQueue
	}
	reaches := s.accessFrom(device)
	for _, pe := range s.pes {
		links, err := chooseLinks(s.Settings, pe.Me, pe.Home, gpus, queue, reaches)
		if err != nil {
			return err
		}
		pe.Links, pe.Threshold = links, s.Threshold
	}
	return nil
}
