package main

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/cli"
	. "github.com/moeshmem/moeshmem/internal/testenv"
	"github.com/moeshmem/moeshmem/internal/workload"
	"github.com/moeshmem/moeshmem/shmem"
)

// These check what the benchmarks print and catch, and never a time.

func bench(t *testing.T, line string, more ...string) (results []result) {
	var out bytes.Buffer
	args := append(strings.Fields(line+" -json -warmup 1 -rounds 2"), more...)
	require.NoError(t, run(t.Context(), args, &out), line)
	for decoder := json.NewDecoder(&out); decoder.More(); {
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

func TestTheChecksCatchOneWrongByte(t *testing.T) {
	CPU.Run(t, 1, func(pe *shmem.PE) {
		for _, layout := range []dispatch.Layout{dispatch.ByRank, dispatch.ByExpert} {
			c := dispatch.Config{Hidden: 256, Experts: 4, TopK: 2, MaxTokens: 6, Rows: dispatch.FP8, Layout: layout}
			tr := &trial{job: &job{pe: pe}, expectation: expect(c, workload.Uniform(4, 2, 1, 0, 6), 0, 1, 1)}
			require.NoError(t, tr.open())
			require.NoError(t, tr.writeResults(pe, tr.batch))
			require.NoError(t, tr.ex.Combine(0, tr.batch, tr.out))
			for _, b := range []shmem.Buffer{tr.batch.Rows, tr.batch.Scales, tr.out} {
				for _, want := range []int64{1, 0} {
					shmem.View[byte](b)[9] ^= 1
					require.Equal(t, want, Must(tr.wrongRows(pe, tr.batch))(t)+Must(tr.wrongOutputs(pe, tr.out))(t))
				}
			}
			require.NoError(t, tr.close())
		}
	})
}

func TestBadFlagsAreUsageErrors(t *testing.T) {
	for line, says := range map[string]string{
		"scatter": `no benchmark "scatter"`, "put -sizes 1KiB,big": `"big"`, "put -pes 1": "-pes",
		"dispatch -tokens 65537": "65536", "put -rounds 0": "-rounds", "peers -procs": "leave out -procs",
	} {
		err := run(t.Context(), strings.Fields(line), &bytes.Buffer{})
		require.ErrorContains(t, err, says)
		require.Equal(t, 2, cli.ExitCode(err), line)
	}
}

func TestASoakUsesPacketsAndHoldsNoMore(t *testing.T) {
	var out bytes.Buffer
	require.NoError(t, run(t.Context(), strings.Fields("soak -backend cpu -pes 3 -rounds 80 -warmup 2"), &out))
	require.Regexp(t, `soak +sdma .* 0 +\d+ to \d+ MiB resident`, out.String())
}
