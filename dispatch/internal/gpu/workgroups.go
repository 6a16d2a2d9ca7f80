package gpu

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
)

const workgroupsVariable = "MOESHMEM_WORKGROUPS"

// Workgroups sizes a PE's kernels. A workgroup occupies a whole multiprocessor, and spins while it waits
// for peers. If waiting ones filled the GPU, those that they wait for could never start.
type Workgroups struct {
	Usual, most Counts // with no limit, and with one
	explicit    bool   // the user gave the number
	half        int    // of a lane's share of the multiprocessors
	limit       atomic.Int64
}

// Counts has the workgroups of a kernel that waits for peers, and of one that only works.
type Counts struct{ Waiting, Working int }

// Choose sets the numbers, once. configured is the user's Config.Workgroups.
func (w *Workgroups) Choose(configured, lanes int, gpu *endpoint.Program) error {
	wanted, setting, err := wantedWorkgroups(configured)
	if err != nil {
		return err
	}
	units, share := gpu.Device.Units, gpu.Device.Units/gpu.Sharers
	w.half = max(1, share/lanes/2)
	switch {
	case share == 0:
		return fmt.Errorf("dispatch: %d PEs share a GPU that holds only %d workgroups: use fewer PEs", gpu.Sharers, units)
	case wanted > units && gpu.Sharers == 1:
		return fmt.Errorf("dispatch: %s is %d, but the GPU holds %d workgroups: lower it to that", setting, wanted, units)
	case wanted > share:
		return fmt.Errorf("dispatch: %d PEs share a GPU that holds %d workgroups, so they cannot have %d each: "+
			"lower %s to %d, or use fewer PEs", gpu.Sharers, units, wanted, setting, share)
	case wanted > 0:
		w.Usual, w.most, w.explicit = Counts{wanted, wanted}, Counts{wanted, wanted}, true
		return nil
	}

	room := share / lanes
	if gpu.Sharers > gpu.Locals {
		// The others wait while the last rank runs its GEMMs. A cluster of 8 blocks needs 8 free
		// multiprocessors in one GPC of 16 or 18, which is certain only if half the GPU is free.
		room = min(room, units/2/(gpu.Sharers-1))
	}
	w.most = Counts{Waiting: max(1, min(room, abi.MaxWorkgroups)), Working: min(share, abi.MaxWorkgroups)}
	enough := workgroupsToFillLinks(gpu.Device)
	w.Usual = Counts{Waiting: min(w.most.Waiting, enough), Working: min(w.most.Working, enough)}
	if gpu.Sharers > 1 {
		const onSharedGPU = 16
		w.Usual.Waiting = min(w.Usual.Waiting, onSharedGPU)
	}
	return nil
}

// wantedWorkgroups returns the user's number, or 0, and the name of its setting.
func wantedWorkgroups(configured int) (count int, setting string, err error) {
	text := strings.TrimSpace(os.Getenv(workgroupsVariable))
	if configured != 0 || text == "" {
		return configured, "Config.Workgroups", nil
	}
	if count, err = strconv.Atoi(text); err != nil || count < 0 || count > abi.MaxWorkgroups {
		return 0, "", fmt.Errorf("dispatch: %s is %q: use 1 to %d, or 0 for the default", workgroupsVariable, text, abi.MaxWorkgroups)
	}
	return count, workgroupsVariable, nil
}

// workgroupsToFillLinks is the default for a PE that has the GPU to itself.
func workgroupsToFillLinks(d *hip.Device) int {
	if d.Vendor == hip.AMD {
		return 80 // MoRI's default: a compute unit has no bulk copy unit
	}
	if capability, err := strconv.Atoi(strings.TrimPrefix(d.Arch, "sm_")); err == nil && capability >= 100 {
		return 64 // what DeepEP needs to fill Blackwell's NVLink
	}
	return 32 // on Hopper these copy at 88% of the whole GPU's rate
}

func (w *Workgroups) counts() Counts {
	if limit := int(w.limit.Load()); limit > 0 {
		return Counts{min(limit, w.most.Waiting), min(limit, w.most.Working)}
	}
	return w.Usual
}

// waiting returns the most workgroups in a kernel that spins for peers.
func (w *Workgroups) waiting() int { return w.counts().Waiting }

// working returns the most in a kernel whose waiting an earlier launch has done, which is at least as many.
// Other lanes' kernels may keep some of them out for a while, so they must not wait for each other.
func (w *Workgroups) working() int { return w.counts().Working }

// Beside returns the most in a kernel that runs beside the experts, which keep the other multiprocessors.
func (w *Workgroups) Beside(hostHeap bool) int {
	if w.explicit || w.limit.Load() > 0 {
		return min(w.waiting(), w.half) // experts that could not start would never signal
	}
	if hostHeap {
		return min(w.waiting(), 1+hostHeapReaders)
	}
	return max(1, min(w.waiting(), w.half, w.working()/besideShare))
}

// Limit replaces the usual numbers with most, as far as they fit. 0 brings them back.
func (w *Workgroups) Limit(most int) { w.limit.Store(int64(most)) }
