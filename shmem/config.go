package shmem

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moeshmem/moeshmem/heap"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/build"
	"github.com/moeshmem/moeshmem/internal/job"
	"github.com/moeshmem/moeshmem/internal/size"
)

// MaxPEs is the most PEs in a job, and MaxMachinePEs the most on one of its machines.
const (
	MaxPEs        = abi.MaxPEs
	MaxMachinePEs = abi.MaxNearPEs
)

// Backend is where PEs run.
type Backend string

// The back ends.
const (
	CPU  Backend = "cpu"
	GPU  Backend = "gpu"
	Auto Backend = "auto" // a GPU if there is one that will do
)

// SDMAMode says which transfers become packets.
type SDMAMode string

// The modes. In all but SDMAOff, a put of SDMAThreshold or more becomes packets on every link that has a queue.
const (
	// SDMAAuto has dispatch, combine and collectives use packets only where they pay. Where a proxy
	// serves the link, on NVIDIA and the CPU, that is judged by figures measured at start-up.
	SDMAAuto SDMAMode = "auto"
	// SDMAOn has them use packets from the threshold up, as puts do.
	SDMAOn SDMAMode = "on"
	// SDMAAlways is SDMAOn with a queue on every link, even between PEs that share a GPU. It is for tests.
	SDMAAlways SDMAMode = "always"
	// SDMAOff uses only stores within a machine.
	SDMAOff SDMAMode = "off"
)

// HeapPlace is where a GPU's symmetric heap lies.
type HeapPlace string

// The places.
const (
	DeviceHeap HeapPlace = "device"
	HostHeap   HeapPlace = "host" // pinned host memory
)

// Config describes a job. A zero field takes the value of the environment
// variable beside it, or else the default. All but Timeout, FailStream, Devices, Logger, Join, Invitation and Rank
// must be the same on every PE.
type Config struct {
	// PEs is how many there are. Init learns it from the launcher.
	PEs int
	// Backend (MOESHMEM_BACKEND) is CPU by default.
	Backend Backend
	// HeapBytes (MOESHMEM_HEAP_SIZE) is each PE's symmetric heap: 256 MiB by default.
	HeapBytes int64
	// Heap (MOESHMEM_HEAP) is DeviceHeap by default. The CPU ignores it.
	Heap HeapPlace
	// SDMA (MOESHMEM_SDMA) is SDMAAuto by default.
	SDMA SDMAMode
	// SDMAThreshold (MOESHMEM_SDMA_THRESHOLD) is the shortest put that becomes packets: 128 KiB by default.
	SDMAThreshold int64
	// Timeout (MOESHMEM_TIMEOUT) is the deadline of each wait, on host or device: 30 s by default.
	Timeout time.Duration
	// FailStream is for callers that cannot check for errors before they use a result. A kernel that times out or finds
	// a fault has the cause logged and the job aborted, and then traps, so no later work on its stream runs. The
	// process cannot use that GPU again. On the CPU, calls still return their own errors. On either back end a timeout
	// aborts the job.
	FailStream bool
	// Devices (MOESHMEM_DEVICES, such as 0,2) are the GPUs that PEs take in turn, by local rank: all by default.
	Devices []int
	// Split (MOESHMEM_SPLIT) divides the PEs among this many machines, which talk through UCX even on one host. It is
	// for trying a program out, and is 1 by default.
	Split int
	// Logger records start-up, exchanges, lost PEs and aborts. Without one, MOESHMEM_LOG (debug, info, warn or error)
	// logs to standard error. By default nothing is logged.
	Logger *slog.Logger

	// Elastic (MOESHMEM_ELASTIC) has every PE keep listening, so that a new process can take the place of one that has
	// died. A PE that was only late can Rejoin without it. Run ignores it.
	Elastic bool
	// MaxPEs (MOESHMEM_MAX_PES) makes the job elastic, with room to grow to this size. The places beyond PEs start masked.
	MaxPEs int
	// Join (MOESHMEM_JOIN) has Init take a dead or empty place of a running elastic job, which it finds by the launcher's
	// variables. Some PE of the job must run on this host. The PE stays masked until [PE.Rejoin].
	Join bool
	// Invitation (MOESHMEM_INVITATION) is Join for any host and any launcher. It is what [PE.Invitation] returned, and the
	// place is Rank or, if the invitation is the variable's, MOESHMEM_RANK.
	Invitation string

	// AllGather lets Init start with no launcher, as PE number Rank of PEs. It is called once,
	// or twice if the job spans machines, with the same length on every PE, and returns all payloads in rank order.
	// It runs on Init's goroutine, so neither Timeout nor the context can end it.
	AllGather func(mine []byte) ([][]byte, error)
	Rank      int
}

// describeBuild is replaced by a test.
var describeBuild = build.Describe

// resolver fills in settings and keeps the first error.
type resolver struct{ err error }

// resolve returns value or, if that is zero, the variable or the fallback.
func resolve[T comparable](r *resolver, value T, variable string, fallback T, parse func(string) (T, error)) T {
	var zero T
	if text := strings.TrimSpace(os.Getenv(variable)); value == zero && text != "" {
		var err error
		if value, err = parse(text); err != nil {
			r.fail("%s: %w", variable, err)
		}
	}
	return cmp.Or(value, fallback)
}

// choice resolves a setting whose default is the first of its values.
func choice[T ~string](r *resolver, value T, field, variable string, values ...T) string {
	value = resolve(r, value, variable, values[0], func(text string) (T, error) { return T(strings.ToLower(text)), nil })
	if !slices.Contains(values, value) {
		r.fail("Config.%s (%s) is %q: use one of %q", field, variable, value, values)
	}
	return string(value)
}

func (r *resolver) fail(format string, args ...any) {
	r.err = cmp.Or(r.err, fmt.Errorf("shmem: "+format, args...))
}

func parseFlag(text string) (bool, error) {
	set, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("%q is neither true nor false: use 1 or 0", text)
	}
	return set, nil
}

// withJoining fills in Join and Invitation, and the Rank that goes with an invitation from the environment.
func (c Config) withJoining() (Config, error) {
	r := &resolver{}
	if text := strings.TrimSpace(os.Getenv("MOESHMEM_INVITATION")); c.Invitation == "" && text != "" {
		rank, err := strconv.Atoi(os.Getenv("MOESHMEM_RANK"))
		if c.Invitation, c.Rank = text, rank; err != nil {
			r.fail("MOESHMEM_RANK is %q: beside MOESHMEM_INVITATION, set it to the place to take", os.Getenv("MOESHMEM_RANK"))
		}
	}
	c.Join = resolve(r, c.Join, "MOESHMEM_JOIN", false, parseFlag) || c.Invitation != ""
	return c, r.err
}

func stderrLogger(text string) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(text)) != nil {
		return nil, fmt.Errorf("%q is no level: use debug, info, warn or error", text)
	}
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level})), nil
}

func (c Config) settings() (job.Settings, error) {
	const maxHeapBytes = 1 << 46
	// Ten years is as good as for ever, and leaves room to take multiples of it.
	const maxTimeout = 10 * 365 * 24 * time.Hour
	r := &resolver{}
	s := job.Settings{
		PEs:        c.PEs,
		Backend:    choice(r, c.Backend, "Backend", "MOESHMEM_BACKEND", CPU, GPU, Auto),
		HostHeap:   choice(r, c.Heap, "Heap", "MOESHMEM_HEAP", DeviceHeap, HostHeap) == string(HostHeap),
		SDMA:       choice(r, c.SDMA, "SDMA", "MOESHMEM_SDMA", SDMAAuto, SDMAOn, SDMAAlways, SDMAOff),
		HeapBytes:  resolve(r, c.HeapBytes, "MOESHMEM_HEAP_SIZE", 256<<20, size.Parse),
		Threshold:  resolve(r, c.SDMAThreshold, "MOESHMEM_SDMA_THRESHOLD", 128<<10, size.Parse),
		Timeout:    resolve(r, c.Timeout, "MOESHMEM_TIMEOUT", 30*time.Second, time.ParseDuration),
		FailStream: c.FailStream,
		Build:      describeBuild(),
		Elastic:    resolve(r, c.Elastic, "MOESHMEM_ELASTIC", false, parseFlag),
		Devices:    c.Devices,
		Split:      resolve(r, c.Split, "MOESHMEM_SPLIT", 1, strconv.Atoi),
		Machine:    strings.TrimSpace(os.Getenv("MOESHMEM_MACHINE")),
		Log:        resolve(r, c.Logger, "MOESHMEM_LOG", slog.New(slog.DiscardHandler), stderrLogger),
	}
	if text := os.Getenv("MOESHMEM_DEVICES"); len(s.Devices) == 0 && text != "" {
		for field := range strings.SplitSeq(text, ",") {
			ordinal, err := strconv.Atoi(strings.TrimSpace(field))
			if err != nil {
				r.fail("MOESHMEM_DEVICES is %q: list GPU ordinals, such as 0,2", text)
			}
			s.Devices = append(s.Devices, ordinal)
		}
	}
	places := resolve(r, c.MaxPEs, "MOESHMEM_MAX_PES", 0, strconv.Atoi)
	switch {
	case !c.Join && (s.PEs < 1 || s.PEs > MaxPEs):
		r.fail("there are %d PEs: use 1 to %d", s.PEs, MaxPEs)
	case places != 0 && (places < max(s.PEs, 1) || places > MaxPEs):
		r.fail("Config.MaxPEs (MOESHMEM_MAX_PES) is %d: use %d to %d", places, max(s.PEs, 1), MaxPEs)
	case s.Split < 0:
		r.fail("Config.Split (MOESHMEM_SPLIT) is %d: use a positive number of machines", s.Split)
	case s.HeapBytes < 0 || s.HeapBytes > maxHeapBytes:
		r.fail("Config.HeapBytes (MOESHMEM_HEAP_SIZE) is %d: use 1 to %d", s.HeapBytes, int64(maxHeapBytes))
	case s.Threshold < 0:
		r.fail("Config.SDMAThreshold is %d: use a positive size", s.Threshold)
	case s.Timeout < 0:
		r.fail("Config.Timeout (MOESHMEM_TIMEOUT) is %v: use a positive time", s.Timeout)
	}
	s.HeapBytes, s.Timeout = size.RoundUp(s.HeapBytes, heap.MinAlign), min(s.Timeout, maxTimeout)
	s.PEs, s.Elastic = cmp.Or(places, s.PEs), s.Elastic || places != 0 || c.Join
	return s, r.err
}
