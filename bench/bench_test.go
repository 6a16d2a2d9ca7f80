package main

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/internal/tools/cli"
	"github.com/moeshmem/moeshmem/shmem"
)

// These check what the benchmarks print and catch, and never a time.

// output returns what bench prints for the words of line, and then for more, which may hold spaces.
func output(t *testing.T, line string, more ...string) string {
	var out strings.Builder
	require.NoError(t, run(t.Context(), append(strings.Fields(line), more...), &out), line)
	return out.String()
}

func bench(t *testing.T, line string, more ...string) (results []result) {
	out := output(t, line+" -json -warmup 1 -rounds 2", more...)
	for decoder := json.NewDecoder(strings.NewReader(out)); decoder.More(); {
		var r result
		require.NoError(t, decoder.Decode(&r))
		require.Zero(t, r.Wrong, line)
		require.Positive(t, r.US, line)
		results = append(results, r)
	}
	return results
}

func flagsOf(target Target) string {
	if target.Config.Backend == shmem.CPU {
		return " -backend cpu"
	}
	return " -backend gpu -heap host"
}

func TestThePathChangesAt128KiB(t *testing.T) {
	Label(t, Core)
	Each(t, []Target{CPU, GPUHost}, func(t *testing.T, target Target) {
		for _, name := range []string{"put", "get", "signal", "overlap"} {
			results := bench(t, name+" -sizes 131071,131072"+flagsOf(target))
			require.Len(t, results, 2)
			for i, path := range []string{"store", "sdma"} {
				require.Equal(t, []any{name, path, int64(131071 + i)}, []any{results[i].Name, results[i].Path, results[i].Bytes})
			}
		}
		require.Len(t, bench(t, "barrier -pes 3"+flagsOf(target)), 1)
	})
}

func TestPeersStandBesideOurs(t *testing.T) {
	Each(t, []Target{CPU, GPUHost}, func(t *testing.T, target Target) {
		var names []string
		for _, r := range bench(t, "peers -pes 2 -workgroups 2 -dtype fp8 -hidden 200 -tokens 5"+flagsOf(target),
			"-mpi", `echo '{"name":"combine","peer":"mock","tokens":5,"us":7}' #`) {
			names = append(names, r.Name+" "+r.Peer)
			require.Equal(t, r.Peer == "", r.FloorUS > 0)
		}
		require.Equal(t, []string{"dispatch ", "combine ", "combine mock", "dispatch-expert ", "combine-expert "}, names)
	})
}

func TestBadFlagsAreUsageErrors(t *testing.T) {
	for line, says := range map[string]string{
		"scatter": `no benchmark "scatter"`, "put -sizes 1KiB,big": `"big"`, "put -pes 1": "-pes",
		"dispatch -tokens 65537": "65536", "put -rounds 0": "-rounds", "peers -procs": "leave out -procs",
		"step -layout rank,flat": `-layout is "flat"`, "step -calls half": `-calls is "half"`, "step -gemm long": `-gemm is "long"`,
		"step -gemm 5 -calls whole": "split in -calls", "put -gemm 5": "dispatch, combine or step", "step -lanes 0": "-lanes is 0",
		"step -tokens 9 -max-tokens 8": "-max-tokens is 8", "step -budget 1s -rounds 3": "in place of", "step -column-major": "ColumnMajor",
	} {
		err := run(t.Context(), strings.Fields(line), &bytes.Buffer{})
		require.ErrorContains(t, err, says)
		require.Equal(t, 2, cli.ExitCode(err), line)
	}
}

func TestASoakUsesPacketsAndHoldsNoMore(t *testing.T) {
	require.Regexp(t, `soak +sdma .* 0 +\d+ to \d+ MiB resident`, output(t, "soak -backend cpu -pes 3 -rounds 80 -warmup 2"))
}

// With this variable set the test binary is bench, whose peak is then its own.
const asBenchVariable = "BENCH_TEST_AS_MAIN"

func TestMain(m *testing.M) {
	memoryCopyBytes = 8 << 20
	if os.Getenv(asBenchVariable) != "" {
		main()
	}
	os.Exit(m.Run())
}

func TestTheEstimateIsNearThePeak(t *testing.T) {
	Label(t, Large)
	for _, line := range []string{
		"put -sizes 48MiB", "allreduce -pes 2 -sizes 32MiB", "transpose -pes 2 -sizes 24MiB",
		"step -pes 4 -model deepseek-v3 -engine -tokens 64 -calls split",
		"combine -pes 4 -tokens 1024 -layout rank,compact,expert",
	} {
		command := exec.CommandContext(t.Context(), Must(os.Executable())(t), strings.Fields(line+" -backend cpu -warmup 0 -rounds 1")...)
		command.Env = append(os.Environ(), asBenchVariable+"=1")
		RequireEstimateNearPeak(t, command)
	}
}

func TestEveryBenchmarkThatCannotFitIsRefused(t *testing.T) {
	for name, b := range benchmarks {
		line := " -sizes 64GiB"
		if b.sizes == "" {
			line = " -tokens 65536 -hidden 32768 -topk 32"
		}
		// These two take no size, so only their estimates can be tried.
		if name == "barrier" || name == "soak" {
			require.Positive(t, Must(prepare([]string{name, "-backend", "cpu"}))(t).Config.HeapBytes)
			continue
		}
		err := run(t.Context(), strings.Fields(name+line+" -pes 64 -backend cpu"), &bytes.Buffer{})
		require.Regexp(t, `needs about \S+ TiB of memory, and .* is free .*: lower -`, err, name)
		require.Equal(t, 2, cli.ExitCode(err), name)
	}
}

func TestCtrlCEndsTheFillingOfABuffer(t *testing.T) {
	CPU.Run(t, 1, func(pe *shmem.PE) {
		ctx, cancel := context.WithCancel(t.Context())
		j, pieces := &job{ctx: ctx, pe: pe}, 0
		require.ErrorIs(t, j.write(shmem.HostBuffer(make([]byte, 3*chunkBytes)), func(_, length int64) []byte {
			cancel()
			pieces++
			return make([]byte, length)
		}), context.Canceled)
		require.Equal(t, 1, pieces)
	})
}
