package testenv

import (
	"os"
	"os/exec"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/testing/need"
)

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
