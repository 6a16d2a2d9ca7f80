package kernels

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// No emulator notices a missing fence in a vendor's header, so the instructions are read.
func TestEachWayOfPassingDataHasItsFences(t *testing.T) {
	const fence = `release\.sys acquire\.sys `
	for _, target := range targets {
		t.Run(target, func(t *testing.T) {
			object := filepath.Join(t.TempDir(), target)
			tool(t, "COMPILE_"+strings.Split(target, ".")[0], "kernels/testdata/litmus.cc", "-o", object)
			kernels := instructions(t, object)
			afterKernels := `^store release\.sys store\.sys $`
			// The packets, then any receipt's cursor and write pointer, the doorbell, and the next producer's turn.
			submit := `store store release\.sys .*(store\.sys ){4}`
			waitForWord := `^load\.sys .*acquire\.sys load store $`
			if target == "sm_90.ptx" {
				waitForWord = `^load\.sys acquire\.sys `
				afterKernels = `^store store\.sys $`
				submit = `store store .*` + fence + `store\.sys release\.sys store\.sys `
			}
			wanted := map[string]string{
				"store_release":       `^store release\.sys store\.sys $`,
				"add_release":         `^store release\.sys update\.sys $`,
				"store_after_kernels": afterKernels,
				"load_acquire":        `^load\.sys acquire\.sys load store $`,
				"poll":                `^load\.sys acquire\.sys load store $`,
				"fence_system":        `^store ` + fence + `store\.sys $`,
				"fence_device":        `^store release\.gpu acquire\.gpu store\.sys $`,
				"count_arrival":       `^store release\.gpu update\.gpu acquire\.gpu load store $`,
				"sync_block":          `^store barrier store\.sys $`,
				"submit_packet":       submit,
				"queue_is_idle":       `^(load )?load\.sys acquire\.sys `,
				"remote_ring_is_idle": `^(load )?load\.sys .*load\.sys acquire\.sys release\.gpu acquire\.gpu store\.sys `,
				"signal_set":          `^store release\.sys store\.sys $`,
				"signal_add":          `^store release\.sys update\.sys $`,
				"quiet_stores":        `^store ` + fence + `store\.sys $`,
				"wait_for_word":       waitForWord,
				"wait_for_queue":      `^(load )?load\.sys .*acquire\.sys .*load store $`,
				"sync_team":           `^store .*release\.sys store\.sys .*load\.sys acquire\.sys .*load\.sys acquire\.sys .*load store`,
			}
			assert.Len(t, kernels, len(wanted))
			for name, pattern := range wanted {
				assert.Regexp(t, pattern, steps(kernels[name]), name)
			}
		})
	}
}

func TestCommittedKernelsReleaseAndAcquireAtSystemScope(t *testing.T) {
	for _, target := range targets {
		t.Run(target, func(t *testing.T) {
			for _, program := range []string{"kernels/objects/moeshmem.", "shmem/collective/objects/collective."} {
				for name, kernel := range instructions(t, program+target) {
					all := steps(kernel)
					assert.True(t, strings.Contains(all, "release.sys "), "%s never releases", name)
					assert.True(t, strings.Contains(all, "load.sys acquire.sys "), "%s never acquires", name)
				}
			}
		})
	}
}

func TestEveryWriteBackIsWaitedFor(t *testing.T) {
	for _, object := range strings.Fields(tool(t, "LIST_AMD_OBJECTS")) {
		for name, kernel := range instructions(t, object) {
			assert.Zero(t, strings.Count(steps(kernel), "writeback"), "buffer_wbl2 with no s_waitcnt behind it, in %s of %s", name, object)
		}
	}
}
