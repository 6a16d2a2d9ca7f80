package dispatch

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

// workgroupPolicy sizes a PE's kernels. A workgroup fills a multiprocessor, so those
// that spin for peers must never keep out the work that they wait for.
type workgroupPolicy struct {
	usual, most workgroupCounts // with no limit, and with one
	explicit    bool            // the user gave the number
	limit       atomic.Int64
}

type workgroupCounts struct{ waiting, working int }

// choose sets the policy, once, for a PE that runs the program.
func (w *workgroupPolicy) choose(c Config, gpu *endpoint.Program) error {
	wanted, setting, err := wantedWorkgroups(c)
	if err != nil {
		return err
	}
	units, share := gpu.Device.Units, gpu.Device.Units/gpu.Sharers
	switch {
	case share == 0:
		return fmt.Errorf("dispatch: %d PEs share a GPU that holds only %d workgroups: use fewer PEs", gpu.Sharers, units)
	case wanted > units && gpu.Sharers == 1:
		return fmt.Errorf("dispatch: %s is %d, but the GPU holds %d workgroups: lower it to that", setting, wanted, units)
	case wanted > share:
		return fmt.Errorf("dispatch: %d PEs share a GPU that holds %d workgroups, so they cannot have %d each: "+
			"lower %s to %d, or use fewer PEs", gpu.Sharers, units, wanted, setting, share)
	case wanted > 0:
		w.usual, w.most, w.explicit = workgroupCounts{wanted, wanted}, workgroupCounts{wanted, wanted}, true
		return nil
	}

	room := share / c.Lanes
	if gpu.Sharers > gpu.Locals {
		// The others wait while the last rank runs its GEMMs. A cluster of 8 blocks needs 8 free
		// multiprocessors in one GPC of 16 or 18, which is certain only if half the GPU is free.
		room = min(room, units/2/(gpu.Sharers-1))
	}
	w.most = workgroupCounts{waiting: max(1, min(room, abi.MaxWorkgroups)), working: min(share, abi.MaxWorkgroups)}
	enough := workgroupsToFillLinks(gpu.Device)
	w.usual = workgroupCounts{waiting: min(w.most.waiting, enough), working: min(w.most.working, enough)}
	if gpu.Sharers > 1 {
		const onSharedGPU = 16
		w.usual.waiting = min(w.usual.waiting, onSharedGPU)
	}
	return nil
}

// wantedWorkgroups returns the user's number, or 0, and the name of its setting.
func wantedWorkgroups(c Config) (count int, setting string, err error) {
	text := strings.TrimSpace(os.Getenv(workgroupsVariable))
	if c.Workgroups != 0 || text == "" {
		return c.Workgroups, "Config.Workgroups", nil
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

func (w *workgroupPolicy) counts() workgroupCounts {
	if limit := int(w.limit.Load()); limit > 0 {
		return workgroupCounts{min(limit, w.most.waiting), min(limit, w.most.working)}
	}
	return w.usual
}

// waiting returns the most workgroups in a kernel that spins for peers.
func (w *workgroupPolicy) waiting() int { return w.counts().waiting }

// working returns the most in a kernel whose waiting an earlier launch has done, which is at least as many.
// Other lanes' kernels may keep some of them out for a while, so they must not wait for each other.
func (w *workgroupPolicy) working() int { return w.counts().working }

// LimitWorkgroups has this PE's later calls use at most that many workgroups, in place of the
// default, which 0 brings back. They never use more than fit, or than Config.Workgroups if that
// is set. PEs need not agree, and the CPU ignores it.
func (ex *Exchange) LimitWorkgroups(most int) { ex.workgroups.limit.Store(int64(most)) }
