package backend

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

// Spread says whether the job has several machines.
func (p *PE) Spread() bool { return len(p.Machines) > 1 }

// Links has a bit for each PE of one PE's machine, itself included, from the machine's first on.
type Links struct {
	Packets uint64 // long puts become packets
	Atomics uint64 // atomics are known to be native
	NoAdds  uint64 // an add could lose another GPU's
}

// access is what one GPU can do with another's memory.
type access int

const (
	noAccess access = iota
	accessWithoutAtomics
	accessUnknown // the launcher hid that GPU; opening its heap will tell
	fullAccess
)

// chooseLinks picks the path from PE me to each PE of its machine, given the UUID of every PE's
// GPU ("" on the CPU). Both ends of a link make the same choice about packets.
func chooseLinks(s Settings, me int, home Machine, gpus []string, reaches func(from, to string) (access, error)) (links Links, err error) {
	near := gpus[home.First:][:home.Count]
	severalGPUs := slices.ContainsFunc(near, func(gpu string) bool { return gpu != gpus[me] })
	for bit, gpu := range near {
		pe := home.First + bit
		// A copy within one GPU never uses a copy engine, nor would a CPU gain by handing one off.
		engine, reach := false, fullAccess
		switch {
		case gpu == "":
			engine = pe != me
		case s.HostHeap:
			engine, reach = true, accessWithoutAtomics
		case gpu != gpus[me]:
			if reach, err = reaches(gpus[me], gpu); err != nil {
				return Links{}, err
			}
			engine = true
		}
		if reach == noAccess {
			return Links{}, fmt.Errorf("shmem: the GPU of PE %d has no peer access to that of PE %d: "+
				"choose linked GPUs with Config.Devices, or put the heap in host memory with Config.Heap", me, pe)
		}
		if s.SDMA == "always" || (s.SDMA == "auto" && engine) {
			links.Packets |= 1 << bit
		}
		if reach == fullAccess {
			links.Atomics |= 1 << bit
		} else if reach == accessWithoutAtomics && severalGPUs {
			links.NoAdds |= 1 << bit
		}
	}
	return links, nil
}
