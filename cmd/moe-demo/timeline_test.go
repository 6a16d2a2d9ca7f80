package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/testing/testenv"
)

// rounding allows for sums of microseconds in floating point.
const rounding = 0.01

// readTimeline returns a file's spans and moments, and the names of its tracks. It fails if a viewer could not draw them.
func readTimeline(t *testing.T, path string) (events []event, names map[int]string) {
	var file struct{ TraceEvents []event }
	require.NoError(t, json.Unmarshal(testenv.Must(os.ReadFile(path))(t), &file))
	names, ends := map[int]string{}, map[int]float64{}
	for _, e := range file.TraceEvents {
		if e.Name == "thread_name" {
			require.NotContains(t, names, e.Thread)
			names[e.Thread] = e.Args["name"].(string)
		}
		if e.Phase == "X" {
			require.GreaterOrEqual(t, e.Time+rounding, ends[e.Thread], "spans of one track do not overlap: %+v", e)
			require.GreaterOrEqual(t, e.Duration, 0.0)
			ends[e.Thread] = e.Time + e.Duration
		}
		if e.Phase != "M" {
			require.Equal(t, "kernels", names[e.Process], "a process has the id of its first thread")
			events = append(events, e)
		}
	}
	return events, names
}

func TestTheTimelineHasEveryCallAndEveryByteOfPackets(t *testing.T) {
	const pes = 3
	targets := []testenv.Target{testenv.CPU, testenv.GPU, testenv.CPUMultinode, testenv.GPUMultinode}
	testenv.Each(t, targets, func(t *testing.T, target testenv.Target) {
		backend, forms := "-backend "+target.Name[:3]+" ", []string{"", "-procs "}
		if target.Config.Split > 1 {
			t.Setenv("MOESHMEM_SPLIT", "2")
			forms = forms[:1]
		}
		for _, form := range forms {
			path := filepath.Join(t.TempDir(), "timeline.json")
			s := verified(t, backend+form+"-pes 3 -tokens 96 -hidden 256 -expert scale -heap host -sdma-threshold 8KiB -timeline", path)
			events, names := readTimeline(t, path)
			calls := map[int][]string{}
			var bytes, lastCall, lastPacket float64
			for _, e := range events {
				if e.Category == packetKind {
					require.Equal(t, strings.Replace(e.Name, "copy", "packets", 1), names[e.Thread])
					bytes, lastPacket = bytes+e.Args["bytes"].(float64), max(lastPacket, e.Time)
				} else {
					calls[e.Process], lastCall = append(calls[e.Process], e.Name), max(lastCall, e.Time+e.Duration)
				}
			}
			require.Positive(t, s.SDMABytes)
			require.EqualValues(t, s.SDMABytes, bytes)
			require.InDelta(t, lastCall, lastPacket, 60e6, "packets and kernels are on one clock")
			require.Len(t, calls, pes)
			for _, got := range calls {
				require.Equal(t, []string{"dispatch send", "dispatch receive", "experts", "combine send", "combine receive"}, got)
			}
		}
	})
}

// This is short enough for an emulated GPU.
func TestAStepAcrossMachinesHasTheCPUsBitsAndItsPacketsAreDrawn(t *testing.T) {
	testenv.Label(t, testenv.Tiny)
	testenv.Each(t, []testenv.Target{testenv.GPUMultinode}, func(t *testing.T, _ testenv.Target) {
		t.Setenv("MOESHMEM_SPLIT", "2")
		const line = "-pes 3 -tokens 8 -hidden 128 -expert scale -workgroups 2 -timeout 10m "
		path := filepath.Join(t.TempDir(), "timeline.json")
		stdout, stderr, code := demo(t, line+"-json -steps 1 -backend gpu -timeline", path)
		require.Zero(t, code, stderr)
		require.Equal(t, verified(t, line+"-backend cpu").Digest, parseSummary(t, stdout).Digest)
		require.Contains(t, string(testenv.Must(os.ReadFile(path))(t)), "packets to PE 2")
	})
}
