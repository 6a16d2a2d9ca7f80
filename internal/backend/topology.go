package backend

import "fmt"

// Links has a bit for each PE that one PE talks to, itself included.
type Links struct {
	Packets uint64 // long puts become packets
	Atomics uint64 // atomics are native
}

// reach says what one GPU can do with another's memory. They are named by UUID.
type reach func(from, to string) (access, atomics bool, err error)

// chooseLinks picks the path from PE me to each PE, given the GPU of each ("" on the CPU).
// Both ends of a link make the same choice about packets.
func chooseLinks(s Settings, me int, gpus []string, reaches reach) (Links, error) {
	var links Links
	for pe, gpu := range gpus {
		// A copy within one GPU never uses a copy engine, nor would a CPU gain by handing one off.
		engine, atomics := false, true
		switch {
		case gpu == "":
			engine = pe != me
		case s.HostHeap:
			engine, atomics = true, false
		case gpu != gpus[me]:
			access, native, err := reaches(gpus[me], gpu)
			if err != nil {
				return Links{}, err
			}
			if !access {
				return Links{}, fmt.Errorf("shmem: the GPU of PE %d has no peer access to that of PE %d: "+
					"choose linked GPUs with Config.Devices, or put the heap in host memory with Config.Heap", me, pe)
			}
			engine, atomics = true, native
		}
		if s.SDMA == "always" || (s.SDMA == "auto" && engine) {
			links.Packets |= 1 << pe
		}
		if atomics {
			links.Atomics |= 1 << pe
		}
	}
	return links, nil
}
