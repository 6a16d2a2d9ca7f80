package endpoint

import (
	"fmt"
	"slices"
)

// Machine is a run of consecutive PEs that share memory.
type Machine struct{ First, Count int }

// Has says whether pe is on the machine.
func (m Machine) Has(pe int) bool { return m.First <= pe && pe < m.First+m.Count }

// Near says whether pe is on this PE's machine.
func (p *PE) Near(pe int) bool { return p.Home.Has(pe) }

// Multinode says whether the job has several machines.
func (p *PE) Multinode() bool { return len(p.Machines) > 1 }

// access is what one GPU can do with another's memory.
type access int

const (
	noAccess access = iota
	accessWithoutAtomics
	accessUnknown // the launcher hid that GPU; opening its heap will tell
	fullAccess
)

// chooseLinks picks the path from PE me to every PE, given the UUID of each one's GPU ("" on the CPU)
// and the kind of queue that this machine has. Both ends of a link make the same choice about packets.
func chooseLinks(s Settings, me int, home Machine, gpus []string, queue QueueKind, reaches func(from, to string) (access, error)) (_ []Link, err error) {
	severalGPUs := slices.ContainsFunc(gpus[home.First:][:home.Count], func(gpu string) bool { return gpu != gpus[me] })
	links := make([]Link, len(gpus))
	for pe, gpu := range gpus {
		if !home.Has(pe) {
			links[pe] = Link{Path: Network, Queue: ProxyQueue}
			continue
		}
		// A copy within one GPU never uses a copy engine, nor would a CPU gain by handing one off.
		engine, reach := false, fullAccess
		switch {
		case gpu == "":
			engine = pe != me
		case s.HostHeap:
			engine, reach = true, accessWithoutAtomics
		case gpu != gpus[me]:
			if reach, err = reaches(gpus[me], gpu); err != nil {
				return nil, err
			}
			engine = true
		}
		link := Link{Path: CopyEngine, Queue: queue, Atomics: UnprovenAtomics, Threshold: s.Threshold, Crossover: s.Threshold}
		switch {
		case reach == noAccess:
			return nil, fmt.Errorf("shmem: the GPU of PE %d has no peer access to that of PE %d: "+
				"choose linked GPUs with Config.Devices, or put the heap in host memory with Config.Heap", me, pe)
		case reach == fullAccess:
			link.Atomics = NativeAtomics
		case reach == accessWithoutAtomics && severalGPUs:
			link.Atomics = NoAtomics
		}
		if s.SDMA == "off" || s.SDMA != "always" && !engine {
			link.useStores()
		}
		links[pe] = link
	}
	return links, nil
}
