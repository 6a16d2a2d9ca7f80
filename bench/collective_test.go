package main

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/moeshmem/moeshmem/internal/testenv"
	"github.com/moeshmem/moeshmem/shmem"
	"github.com/moeshmem/moeshmem/shmem/collective"
)

func TestCollectivesStandBesideTheirBaselines(t *testing.T) {
	for _, threshold := range []string{"LOW_PRECISION", "ALLGATHER_SDMA", "ALLTOALL_SDMA", "FLAT"} {
		t.Setenv("MOESHMEM_"+threshold+"_SIZE", "16KiB")
	}
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		linked := " -heap host"
		if target.Config.Backend == shmem.CPU {
			linked = ""
		}
		linked += " -sdma on -sdma-threshold 16KiB"
		for flags, want := range map[string]string{
			"allreduce -sizes 48,96KiB -mpi ./mock":                "flat ring mock tree ring",
			"allreduce -sizes 50001 -private -low-precision":       "tree-staged tree-fp8",
			"reducescatter -sizes 48KiB -type bf16 -low-precision": "direct fp8",
			"allgather -sizes 1000,132KiB -type fp16" + linked:     "flat sdma direct",
			"alltoall -sizes 132KiB -low-precision" + linked:       "sdma direct fp8",
			"transpose -sizes 200KiB":                              "fused puts alltoall",
		} {
			args := strings.Fields(flags + " -json -warmup 1 -rounds 1 -pes 3 -workgroups 2 -backend " + string(target.Config.Backend))
			if at := slices.Index(args, "./mock"); at >= 0 {
				args[at] = `echo '{"name":"allreduce","peer":"mock","bytes":48,"us":7}' #`
			}
			var out bytes.Buffer
			require.NoError(t, run(t.Context(), args, &out), flags)
			var algorithms []string
			for text := range strings.Lines(out.String()) {
				var l line
				require.NoError(t, json.Unmarshal([]byte(text), &l))
				require.True(t, (l.Algorithm == "sdma") == (l.Path == "sdma") || l.Name == "transpose", text)
				require.InEpsilon(t, map[bool]float64{true: 4, false: 2}[l.Name == "allreduce"]/3, l.BusGBPerS/l.GBPerS, 1e-9)
				algorithms = append(algorithms, l.Algorithm)
			}
			require.Equal(t, want, strings.Join(algorithms, " "), flags)
		}
	})
}

func TestTheCollectivesCheckCatchesOneWrongElement(t *testing.T) {
	n := newNumbers(collective.Float32, 2, 1)
	gathered := slices.Concat(n.input(0, 400), n.input(1, 400))
	for _, c := range []struct {
		off            float32
		exact, rounded int64
	}{{0, 0, 0}, {0.125, 1, 0}, {1, 1, 1}} {
		shmem.View[float32](shmem.HostBuffer(gathered))[150] += c.off
		require.Equal(t, c.exact, n.wrongElements(patterns["allgather"], 0, gathered, false))
		require.Equal(t, c.rounded, n.wrongElements(patterns["allgather"], 0, gathered, true))
	}
}
