package main

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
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
			"alltoall -sizes 132KiB -low-precision" + linked:       "sdma direct fp8 sendrecv",
			"alltoall -sizes 132KiB -private" + linked:             "sdma-staged staged sendrecv",
			"transpose -sizes 200KiB":                              "fused puts gets alltoall grouped pairwise",
		} {
			args := strings.Fields(flags + " -json -warmup 1 -rounds 1 -pes 3 -workgroups 2 -backend " + string(target.Config.Backend))
			if at := slices.Index(args, "./mock"); at >= 0 {
				args[at] = `echo '{"name":"allreduce","peer":"mock","bytes":48,"us":7}' #`
			}
			var algorithms []string
			for text := range strings.Lines(output(t, "", args...)) {
				var l line
				require.NoError(t, json.Unmarshal([]byte(text), &l))
				require.True(t, strings.HasPrefix(l.Algorithm, "sdma") == (l.Path == "sdma") || l.Algorithm == "sendrecv" || l.Name == "transpose", text)
				require.InEpsilon(t, map[bool]float64{true: 4, false: 2}[l.Name == "allreduce"]/3, l.BusGBPerS/l.GBPerS, 1e-9)
				algorithms = append(algorithms, l.Algorithm)
			}
			require.Equal(t, want, strings.Join(algorithms, " "), flags)
		}
	})
}

func TestTheChecksOfBuffersCatchOneWrongElementInAnyChunk(t *testing.T) {
	const shareBytes = chunkBytes + 400
	CPU.Run(t, 1, func(pe *shmem.PE) {
		j := &job{ctx: t.Context(), pe: pe, options: &options{numbers: newNumbers(elementTypes["fp32"], 2, 1)}}
		for _, at := range []int{150, chunkBytes/4 + 50, 2*shareBytes/4 - 1} {
			gathered := shmem.HostBuffer(slices.Concat(j.numbers.input(0)(0, shareBytes), j.numbers.input(1)(0, shareBytes)))
			for _, c := range []struct {
				off            float32
				exact, rounded int64
			}{{0, 0, 0}, {0.125, 1, 0}, {1, 1, 1}} {
				shmem.View[float32](gathered)[at] += c.off
				require.Equal(t, c.exact, Must(j.wrongElements(patterns["allgather"], gathered, false))(t))
				require.Equal(t, c.rounded, Must(j.wrongElements(patterns["allgather"], gathered, true))(t))
			}
			require.NoError(t, j.write(gathered, randomBytes(1)))
			shmem.View[byte](gathered)[4*at]++
			require.EqualValues(t, 1, Must(j.differences(gathered, randomBytes(1)))(t))
		}
	})
}
