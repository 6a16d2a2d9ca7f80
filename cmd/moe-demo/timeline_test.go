package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/ucx"
)

func TestTheTimelineHasEveryCallAndEveryByteOfPackets(t *testing.T) {
	const pes = 3
	onEachBackend(t, func(t *testing.T, backend string) {
		for i, form := range []string{"", "-procs ", ""} {
			if i == 2 {
				if _, err := ucx.Version(); err != nil {
					t.Skip("the case of two machines: ", err)
				}
				if devices, err := hip.Devices(); err == nil && devices[0].Vendor == hip.AMD && strings.Contains(backend, "gpu") {
					t.Skip("the case of two machines needs an NVIDIA GPU")
				}
				t.Setenv("MOESHMEM_SPLIT", "2")
			}
			path := filepath.Join(t.TempDir(), "timeline.json")
			s := verified(t, backend+form+"-pes 3 -tokens 96 -hidden 256 -expert scale -heap host -sdma-threshold 8KiB -timeline", path)
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			var file struct{ TraceEvents []event }
			require.NoError(t, json.Unmarshal(text, &file))

			names, calls, ends := map[int]string{}, map[int][]string{}, map[int]float64{}
			var bytes, lastCall, lastPacket float64
			for _, e := range file.TraceEvents {
				if e.Name == "thread_name" {
					names[e.Thread] = e.Args["name"].(string)
				}
				if e.Phase != "X" {
					continue
				}
				const rounding = 0.01
				require.GreaterOrEqual(t, e.Time+rounding, ends[e.Thread], "spans of one track do not overlap: %+v", e)
				require.GreaterOrEqual(t, e.Duration, 0.0)
				if ends[e.Thread] = e.Time + e.Duration; e.Category == "packet" {
					require.Equal(t, strings.Replace(e.Name, "copy", "packets", 1), names[e.Thread])
					bytes, lastPacket = bytes+e.Args["bytes"].(float64), max(lastPacket, e.Time)
				} else {
					calls[e.Process], lastCall = append(calls[e.Process], e.Name), max(lastCall, ends[e.Thread])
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
