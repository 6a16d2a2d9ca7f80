package testenv

import (
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/shmem"
)

// Emulated says that the GPU is made of software, so big cases would take minutes.
func (target Target) Emulated() bool {
	if target.Config.Backend != shmem.GPU {
		return false
	}
	devices, err := hip.Devices()
	return err == nil && (devices[0].Name == "host threads" || target.Interpreted())
}

// Interpreted says that the GPU is rocjitsu's, whose kernels move about a megabyte a second.
func (target Target) Interpreted() bool {
	return target.Config.Backend == shmem.GPU && strings.Contains(os.Getenv("LD_PRELOAD"), "rocjitsu")
}

// NeedsAClock skips a test in which a kernel must tell the time.
func (target Target) NeedsAClock(t *testing.T) {
	if target.Interpreted() {
		t.Skip("needs a GPU with a clock: rocjitsu's counts its own readings")
	}
}

// linkedGPUs returns the ordinals of all GPUs if each has atomics on every other's memory, or else just 0.
var linkedGPUs = sync.OnceValue(func() (ordinals []int) {
	devices, _ := hip.Devices()
	for _, from := range devices {
		for _, to := range devices {
			if _, atomics, _ := from.Reaches(to); !atomics {
				return []int{0}
			}
		}
		ordinals = append(ordinals, from.Ordinal)
	}
	return ordinals
})

// onThisMachine skips a GPU target that cannot run here, and spreads it over the GPUs if it can.
func (target Target) onThisMachine(t *testing.T) Target {
	devices, err := hip.Devices()
	if err != nil {
		t.Skip(err)
	}
	if target.engineProcess && devices[0].Vendor == hip.AMD {
		t.Skip("needs an NVIDIA GPU: AMD has no engine process")
	}
	if target.Config.Split > 1 && devices[0].Vendor == hip.AMD {
		t.Skip("needs an NVIDIA GPU: AMD's work on one machine only")
	}
	if !target.oneGPU && target.Config.Heap != shmem.HostHeap && len(linkedGPUs()) > 1 {
		target.Config.Devices = linkedGPUs()
		if !target.Packets {
			target.Config.SDMA = shmem.SDMAOff
		}
	}
	return target
}
