package testenv

import (
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/testing/need"
	"github.com/moeshmem/moeshmem/internal/ucx"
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
	need.That(t, need.Clock, !target.Interpreted())
}

// NeedsProcesses skips a test whose PEs are processes, if those cannot share GPU memory.
func (target Target) NeedsProcesses(t *testing.T) {
	need.That(t, need.SharedGPU, !target.Interpreted() || os.Getenv("MOESHMEM_TEST_DAEMON") != "")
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

// NeedGPUs returns the GPUs. It skips the test if no driver is installed or if no GPU cases are selected.
func NeedGPUs(t *testing.T) []*hip.Device {
	t.Helper()
	need.Selected(t, selected(t, onGPU) || selected(t, onGPU|multinode))
	devices, err := hip.Devices()
	need.Loaded(t, need.GPU, err, hip.ErrNoDriver)
	require.NoError(t, limitSharedMemory())
	return devices
}

// limitSharedMemory has the GPUs seem to have MOESHMEM_TEST_SHARED_BYTES for a workgroup, such as sm_120's 101376.
var limitSharedMemory = sync.OnceValue(func() (err error) {
	if text := os.Getenv("MOESHMEM_TEST_SHARED_BYTES"); text != "" {
		devices, _ := hip.Devices()
		for _, d := range devices {
			d.SharedBytes, err = strconv.Atoi(text)
		}
	}
	return err
})

// usesProxy reports whether a job on NVIDIA GPUs starts a proxy process.
func (target Target) usesProxy() bool {
	return target.Config.Backend == shmem.GPU && (target.Packets || target.Config.Split > 1)
}

// supported is false for a target that needs a proxy process where there is none: on AMD GPUs, and beside their network proxy.
func (target Target) supported() bool {
	if target.Config.Backend != shmem.GPU || !target.proxyProcess {
		return true
	}
	devices, err := hip.Devices()
	return err != nil || devices[0].Vendor != hip.AMD && (target.Config.Split <= 1 || endpoint.NetworkThreads[devices[0].Vendor] == nil)
}

// onThisMachine skips the test if the target needs what is not installed, and deals its PEs to the GPUs if it can.
func (target Target) onThisMachine(t *testing.T) Target {
	if target.Config.Split > 1 {
		_, err := ucx.Version()
		need.Loaded(t, need.UCX, err, ucx.ErrNotInstalled)
	}
	if target.Config.Backend != shmem.GPU {
		return target
	}
	NeedGPUs(t)
	if !target.oneGPU && target.Config.Heap != shmem.HostHeap && len(linkedGPUs()) > 1 {
		target.Config.Devices = linkedGPUs()
		if !target.Packets {
			target.Config.SDMA = shmem.SDMAOff
		}
	}
	return target
}

// NeedsNoCard skips a test that expects TCP, or a put that waits for its target's proxy, if the stand-in RDMA card is in use.
func NeedsNoCard(t *testing.T) {
	t.Helper()
	card := os.Getenv("MOESHMEM_TEST_CARD")
	need.That(t, need.NoCard, card == "" || os.Getenv("MOESHMEM_UCX_LIBRARY") != card)
}
