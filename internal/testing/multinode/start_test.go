//go:build multinode

package multinode

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

var launchers = map[string]launcher{"mpirun": mpirun, "torchrun": torchrun, "srun's variables": srunsVariables}

func TestTheConformanceSuite(t *testing.T) {
	for name, launch := range launchers {
		t.Run(name, func(t *testing.T) {
			said := succeed(t, launch(t, "env", "MOESHMEM_TEST_LAUNCHED=1", "MOESHMEM_LOG=info",
				"sh", "-c", `shmem.test -test.v -test.run '^TestProcesses$/^cpu$' 2>&1`)...)
			require.Equal(t, pes, strings.Count(said, "--- PASS: TestProcesses/cpu "), said)
			require.Equal(t, pes, strings.Count(said, "pes=4 machines=2"), said)
			require.Len(t, regexp.MustCompile(`"network link" pe=\d peer=\d ucx=\S+ transports=tcp/eth0 `).FindAllString(said, -1), pes*pesPerHost, said)
		})
	}
}

// digests returns those of moe-demo's batches.
func digests(t *testing.T, lines string) (all []string) {
	for line := range strings.Lines(lines) {
		var batch struct {
			PEs      int
			Verified bool
			Digest   string
		}
		require.NoError(t, json.Unmarshal([]byte(line), &batch), line)
		require.True(t, batch.Verified && batch.PEs == pes && batch.Digest != "", line)
		all = append(all, batch.Digest)
	}
	return all
}

func TestTheDemoGivesOneMachinesDigests(t *testing.T) {
	const script = `for flags in '-layout rank' '-layout expert -dtype fp8'; do moe-demo -backend cpu -pes 4 -steps 1 -json $flags "$@" || exit; done`
	demo := []string{"sh", "-c", script, "sh", "-hidden", "2048", "-experts", "64", "-topk", "6", "-tokens", "256"}
	want := digests(t, succeed(t, demo))
	require.Len(t, want, 2)
	for _, name := range []string{"mpirun", "torchrun"} {
		t.Run(name, func(t *testing.T) {
			require.Equal(t, want, digests(t, succeed(t, launchers[name](t, demo...)...)))
		})
	}
}

// allGatherInFolder stands for the application's own.
func allGatherInFolder(t *testing.T, folder string, rank int) func([]byte) ([][]byte, error) {
	call := 0
	return func(mine []byte) (all [][]byte, err error) {
		call++
		path := func(rank int) string { return filepath.Join(folder, fmt.Sprint(call, "-", rank)) }
		require.NoError(t, os.WriteFile(path(rank), mine, 0o600))
		for peer := range pes {
			var theirs []byte
			require.Eventually(t, func() bool {
				theirs, _ = os.ReadFile(path(peer))
				return len(theirs) == len(mine)
			}, time.Minute, time.Millisecond)
			all = append(all, theirs)
		}
		return all, nil
	}
}

func TestTheCallersAllGatherNeedsNoAddress(t *testing.T) {
	folder := os.Getenv("FOLDER")
	if folder == "" {
		folder = t.TempDir()
		succeed(t, withVariables([]string{os.Args[0], OnlyThis(t)}, func(rank int) []string {
			return []string{"MOESHMEM_JOB=", "FOLDER=" + folder, fmt.Sprint("ME=", rank)}
		})...)
		return
	}
	me := Must(strconv.Atoi(os.Getenv("ME")))(t)
	pe := Must(shmem.Init(t.Context(), shmem.Config{PEs: pes, Rank: me, AllGather: allGatherInFolder(t, folder, me)}))(t)
	require.Equal(t, []shmem.Team{{Start: 0, Stride: 1, Size: 2}, {Start: 2, Stride: 1, Size: 2}}, pe.Machines())
	word := Must(pe.Calloc(8))(t)
	require.NoError(t, shmem.PutValue(pe, word, int64(100+me), pes-1-me))
	require.NoError(t, pe.Barrier())
	require.Equal(t, []int64{int64(100 + pes - 1 - me)}, Read[int64](t, pe, word))
	require.NoError(t, pe.Close())
}

func TestAJobThatCannotStartSaysWhatToDo(t *testing.T) {
	const missing = "waiting for ranks 2, 3 to join"
	for name, c := range map[string]struct{ onSecond, timeout, firstHears, secondHears string }{
		"a wrong token":       {"MOESHMEM_JOB=that-of-another-job", "2s", missing + ".*2 came with another token", "another token.*MOESHMEM_JOB"},
		"an unreachable host": {"", "2s", missing, `nobody answers at host0:\d+.*MOESHMEM_ADDRESS.*firewall`},
		"other settings":      {"MOESHMEM_SDMA=off", "30s", "PE 0 called.*SDMA on.*PE 2 called.*SDMA off", ""},
		"no UCX":              {"MOESHMEM_UCX_LIBRARY=/none/libucp.so.0", "30s", "needs UCX.*install", ""},
	} {
		t.Run(name, func(t *testing.T) {
			if c.onSecond == "" {
				succeed(t, []string{"cable", "cut", "host1"})
				mendAfterwards(t)
			}
			demo := []string{"moe-demo", "-backend", "cpu", "-tokens", "1"}
			for rank, o := range together(t, byHand(append([]string{"MOESHMEM_TIMEOUT=" + c.timeout}, demo...), strings.Fields(c.onSecond)...)...) {
				require.EqualError(t, o.err, "exit status 1", "PE %d: %s", rank, o.stderr)
				hears := []string{c.firstHears, cmp.Or(c.secondHears, c.firstHears)}
				require.Regexp(t, hears[rank/pesPerHost], o.stderr, "PE %d", rank)
			}
		})
	}
}
