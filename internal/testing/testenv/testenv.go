// Package testenv runs one suite of tests against every back end and path. MOESHMEM_TEST_SELECT
// narrows the cases (see selection.go), and package need skips those that this machine cannot run.
package testenv

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/bootstrap"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/testing/need"
	"github.com/moeshmem/moeshmem/shmem"
)

// Target is a back end with a choice of paths.
type Target struct {
	Name   string
	Config shmem.Config
	// Packets says that long puts and segments to other PEs become packets.
	Packets bool

	proxyProcess, oneGPU bool
}

// The targets. On a machine whose GPUs are all linked, Each deals the PEs of a device heap to all of
// them. A test takes the same paths there as on one GPU.
var (
	CPU       = Target{Name: "cpu", Config: shmem.Config{Backend: shmem.CPU, SDMA: shmem.SDMAOn}, Packets: true}
	CPUStores = Target{Name: "cpu-stores", Config: shmem.Config{Backend: shmem.CPU, SDMA: shmem.SDMAOff}}
	GPU       = Target{Name: "gpu", Config: shmem.Config{Backend: shmem.GPU, Devices: []int{0}}}
	GPUHost   = Target{Name: "gpu-host", Config: shmem.Config{Backend: shmem.GPU, Devices: []int{0}, Heap: shmem.HostHeap, SDMA: shmem.SDMAOn}, Packets: true}
	GPUAlways = Target{Name: "gpu-always", Config: shmem.Config{Backend: shmem.GPU, Devices: []int{0}, SDMA: shmem.SDMAAlways}, Packets: true}
	// GPUShared is GPU for tests that need the PEs to share one.
	GPUShared = Target{Name: GPU.Name, Config: GPU.Config, oneGPU: true}
	// GPUProxy is GPUHost for tests that stop, kill or watch the proxy process.
	GPUProxy = Target{Name: GPUHost.Name, Config: GPUHost.Config, Packets: true, proxyProcess: true}

	All  = []Target{CPU, CPUStores, GPU, GPUHost, GPUAlways}
	GPUs = All[2:]

	// These deal their PEs to two machines, which talk through UCX on loopback. Packets applies to near PEs.
	CPUMultinode     = CPU.Split(2)
	GPUMultinode     = GPU.Split(2)
	GPUHostMultinode = GPUHost.Split(2)

	Multinode = []Target{CPUMultinode, GPUMultinode, GPUHostMultinode}
)

// Split returns the target with its PEs dealt to machines in blocks, the earlier of which may be one PE longer.
func (target Target) Split(machines int) Target {
	target.Name = fmt.Sprintf("%s-on-%d-machines", strings.Split(target.Name, "-on-")[0], machines)
	target.Config.Split = machines
	return target
}

// With returns the target's configuration for a number of PEs.
func (target Target) With(pes int) shmem.Config {
	config := target.Config
	config.PEs = pes
	if config.HeapBytes == 0 {
		config.HeapBytes = 64 << 20
	}
	if config.Timeout == 0 {
		config.Timeout = 20 * time.Second
		if target.Interpreted() {
			config.Timeout = 10 * time.Minute
		}
	}
	return config
}

// Run runs body on PEs that are goroutines. One that fails aborts the others.
func (target Target) Run(t *testing.T, pes int, body func(pe *shmem.PE)) {
	t.Helper()
	if target.With(pes).Timeout < time.Minute {
		target.NeedsAClock(t)
	}
	require.NoError(t, shmem.Run(t.Context(), target.With(pes), func(pe *shmem.PE) error {
		body(pe)
		return nil
	}))
}

// RunProcesses runs body on PEs that are processes, each of which runs the calling test again.
// With MOESHMEM_TEST_LAUNCHED set, a launcher has started them, and decides how many there are.
func (target Target) RunProcesses(t *testing.T, pes int, body func(pe *shmem.PE)) {
	t.Helper()
	target.NeedsProcesses(t)
	if os.Getenv("MOESHMEM_TEST_LAUNCHED") != "" {
		pes = 0
	} else if os.Getenv("MOESHMEM_RANK") == "" {
		require.NoError(t, bootstrap.Launch(t.Context(), pes, func(int) *exec.Cmd {
			command := exec.Command(os.Args[0], OnlyThis(t))
			command.Stdout, command.Stderr = t.Output(), t.Output()
			return command
		}))
		return
	}
	// On a busy GPU, processes start further apart than a test's short timeout allows.
	config := target.With(pes)
	config.Timeout = max(config.Timeout, time.Minute)
	pe, err := shmem.Init(t.Context(), config)
	require.NoError(t, err)
	SetTimeout(pe, target.With(pes).Timeout)
	body(pe)
	require.NoError(t, pe.Close())
}

// SetTimeout changes the deadline of a PE's later waits, and of exchanges and communicators that are made later.
func SetTimeout(pe *shmem.PE, timeout time.Duration) {
	if gpu, is := endpoint.Of(pe).(*endpoint.GPU); is {
		gpu.SetTimeout(timeout)
	} else {
		endpoint.Of(pe).Info().Timeout = timeout
	}
}

// OnlyThis returns the flag that makes the test binary run just this test.
func OnlyThis(t *testing.T) string {
	return "-test.run=^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
}

// Must returns a function that returns a value, once it has checked the error beside it.
func Must[T any](value T, err error) func(require.TestingT) T {
	return func(t require.TestingT) T {
		require.NoError(t, err)
		return value
	}
}

// Random returns bytes that depend only on the seeds.
func Random(bytes int, seeds ...int) []byte {
	var seed [32]byte
	for i, s := range seeds {
		seed[4*i], seed[4*i+1], seed[4*i+2], seed[4*i+3] = byte(s), byte(s>>8), byte(s>>16), byte(s>>24)
	}
	data := make([]byte, bytes)
	_, _ = rand.NewChaCha8(seed).Read(data)
	return data
}

// Read returns a copy of a buffer in any memory.
func Read[T shmem.Number](t require.TestingT, pe *shmem.PE, b shmem.Buffer) []T {
	host := shmem.HostBuffer(make([]uint64, (b.Len()+7)/8)).Slice(0, b.Len())
	require.NoError(t, pe.Copy(host, b))
	return shmem.View[T](host)
}

// Write copies values to the start of a buffer in any memory.
func Write[T shmem.Number](t require.TestingT, pe *shmem.PE, b shmem.Buffer, values []T) {
	require.NoError(t, pe.Copy(b, shmem.HostBuffer(values)))
}

// Same requires equal slices, and names the first difference rather than printing them.
func Same[T comparable](t require.TestingT, want, got []T, what string, args ...any) {
	describe := func() string { return fmt.Sprintf(what, args...) }
	if len(want) != len(got) {
		require.Failf(t, "wrong length", "%s has %d elements, not %d", describe(), len(got), len(want))
	}
	for i := range want {
		if want[i] != got[i] {
			require.Failf(t, "wrong data", "%s: element %d of %d is %#v, not %#v", describe(), i, len(want), got[i], want[i])
		}
	}
}

// ProxyPID returns the process id of this process's only proxy process.
func ProxyPID(t *testing.T) int {
	found := ProxyPIDs(t)
	require.Len(t, found, 1, "proxy processes")
	return found[0]
}

// ProxyPIDs returns the process ids of this process's proxy processes.
func ProxyPIDs(t *testing.T) (found []int) {
	for _, path := range Must(filepath.Glob("/proc/[0-9]*/status"))(t) {
		status, _ := os.ReadFile(path)
		name, _ := os.ReadFile(filepath.Dir(path) + "/cmdline")
		if strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", os.Getpid())) && string(name) == "moeshmem-engine\x00" {
			found = append(found, Must(strconv.Atoi(filepath.Base(filepath.Dir(path))))(t))
		}
	}
	return found
}

// StopProxy freezes this process's proxy process until resume is called.
func StopProxy(t *testing.T) (resume func()) { return Freeze(t, ProxyPID(t)) }

// Freeze stops every thread of a process until resume is called.
func Freeze(t *testing.T, pid int) (resume func()) {
	require.NoError(t, syscall.Kill(pid, syscall.SIGSTOP))
	require.Eventually(t, func() bool {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))
		return !slices.ContainsFunc(threads, func(path string) bool {
			status, _ := os.ReadFile(path)
			return !strings.Contains(string(status), "State:\tT")
		})
	}, 5*time.Second, time.Millisecond)
	return func() { require.NoError(t, syscall.Kill(pid, syscall.SIGCONT)) }
}

// RequireEstimateNearPeak runs moe-demo or bench as one process, compares the memory that it
// expects to need with the most that the kernel saw it hold, and returns the latter.
func RequireEstimateNearPeak(t *testing.T, command *exec.Cmd) (peak int64) {
	t.Helper()
	info, _ := debug.ReadBuildInfo()
	need.That(t, need.NoRace, !slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}))
	// A child's peak starts at its parent's, so this process lowers its own and resets it.
	debug.FreeOSMemory()
	require.NoError(t, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0))
	var log strings.Builder
	command.Env, command.Stderr = append(command.Environ(), "MOESHMEM_LOG=debug"), &log
	require.NoError(t, command.Run(), &log)
	found := regexp.MustCompile(`host_bytes=(\d+)`).FindStringSubmatch(log.String())
	require.NotNil(t, found, &log)
	peak = command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss << 10
	ratio := Must(strconv.ParseFloat(found[1], 64))(t) / float64(peak)
	require.True(t, 0.85 < ratio && ratio < 1.6, "%v: the estimate is %.2f times the peak of %d MiB", command.Args[1:], ratio, peak>>20)
	return peak
}
