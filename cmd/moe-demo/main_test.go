package main

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/internal/tools/oracle"
)

func TestDefaultBatchesShowBothPaths(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend string) {
		if strings.Contains(backend, "gpu") {
			backend += "-sdma always " // PEs that share a GPU use no packets otherwise
		}
		stdout, stderr, code := demo(t, backend+"-expert scale -steps 1")
		require.Zero(t, code, stderr)
		decode, prefill, _ := strings.Cut(stdout, "== prefill: 4096 tokens")
		require.Contains(t, decode, "hidden 2048, 64 experts, top-6")
		require.Regexp(t, `\n +7( +\d+ s){8}\n`, decode)
		require.Contains(t, decode, " 0 SDMA packets")
		require.Regexp(t, `\n +7( +\d+ D){7}`, prefill)
		require.Equal(t, 2, strings.Count(stdout, "Verdict   verified"))
	})
}

func TestJSONHasEveryFieldAndCountsOneStep(t *testing.T) {
	testenv.Label(t, testenv.Core)
	onEachBackend(t, func(t *testing.T, backend string) {
		// Each token goes to both PEs: 4 links carry 8 rows of 128 bytes, there and back.
		stdout, stderr, code := demo(t, backend+"-json -pes 2 -experts 2 -topk 2 -hidden 64 -tokens 8 -steps 4 -sdma always -sdma-threshold 1KiB")
		require.Zero(t, code, stderr)
		var got map[string]any
		require.NoError(t, json.Unmarshal([]byte(stdout), &got))
		require.Subset(t, got, map[string]any{
			"backend": strings.Fields(backend)[1], "pes": 2.0, "tokens": 16.0, "hidden": 64.0, "experts": 2.0, "topk": 2.0,
			"router": "softmax then top-k, rescaled", "verified": true, "store_puts": 0.0, "sdma_bytes": 2 * 4 * 8 * 128.0,
		})
		for _, field := range []string{"rel_error", "dispatch_us", "combine_us", "sdma_packets", "heap_bytes_per_pe"} {
			require.Positive(t, got[field], field)
		}
	})
}

func TestTracesVerify(t *testing.T) {
	testenv.Label(t, testenv.Large)
	onEachBackend(t, func(t *testing.T, backend string) {
		for _, trace := range []struct {
			file                  string
			tokens, experts, topK int
		}{
			{"uniform", 160, 128, 6}, {"deepseek-v2-lite.npy", 8222, 64, 6}, {"kimi-linear-48b.jsonl", 300, 256, 8},
			{"qwen3-30b-a3b.csv", 156, 128, 6}, {"gpt-oss-120b.csv", 149, 128, 2},
		} {
			t.Run(trace.file, func(t *testing.T) {
				path := traceFile(t, trace.file)
				for _, form := range []string{"rank -dtype bf16", "rank -dtype fp8", "expert -dtype bf16", "expert -dtype fp8", "rank -dtype mxfp8"} {
					line := backend + "-pes 3 -hidden 136 -expert-width 4 -layout " + form
					s := verified(t, line+" -trace", path)
					require.Equal(t, []int{trace.tokens, trace.experts, trace.topK}, []int{s.Tokens, s.Experts, s.TopK})
					require.Equal(t, s.Digest, verified(t, line+" -procs -trace", path).Digest, form)
				}
			})
		}
	})
}

func TestScaleInLayoutExpertHasOneDigest(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend string) {
		for _, dtype := range []string{"bf16", "fp8", "mxfp8"} {
			const common, alone = " -hidden 264 -experts 60 -expert scale -layout expert -dtype ", "-pes 1 -tokens 768"
			want := verified(t, "-backend cpu "+alone+common+dtype).Digest
			for _, job := range []string{
				alone, "-pes 3 -tokens 256 -procs", "-pes 8 -tokens 96 -sdma off", "-pes 8 -tokens 96 -sdma always -sdma-threshold 4KiB",
			} {
				require.Equal(t, want, verified(t, backend+job+common+dtype).Digest, job)
			}
			require.NotEqual(t, want, verified(t, "-backend cpu -seed 2 "+alone+common+dtype).Digest)
		}
	})
}

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "trace.jsonl")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestPaddingRepeatsAndIdlePEsVerify(t *testing.T) {
	testenv.Label(t, testenv.Core)
	path := writeFile(t, `{"layers": [[2, 2, 0]]} {"layers": [[-1, -1, -1]]} {"layers": [[1, -1, 0]]}`)
	onEachBackend(t, func(t *testing.T, backend string) {
		for _, layout := range []string{"rank", "expert"} {
			require.Equal(t, 3, verified(t, backend+"-pes 5 -hidden 8 -dtype fp8 -layout "+layout+" -trace", path).Tokens)
			require.Equal(t, 14, verified(t, backend+"-pes 2 -tokens 7 -heap host -layout "+layout+" -trace", path).Tokens)
		}
	})
}

func readDump[T float32 | int32](t *testing.T, folder, name string, rows, columns int) []T {
	file, err := os.ReadFile(filepath.Join(folder, name))
	require.NoError(t, err)
	header, data, _ := strings.Cut(string(file[10:]), "\n")
	require.Contains(t, strings.ReplaceAll(header, " ", ""), fmt.Sprintf("(%d,%d", rows, columns))
	require.Len(t, data, 4*rows*columns)
	return shm.View[T]([]byte(data))
}

func TestDumpLetsOthersCheckTheOutput(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend string) {
		for _, job := range []string{"-model deepseek-v3 -procs", "-model llama-4"} {
			folder := filepath.Join(t.TempDir(), "new", "folder")
			s := verified(t, backend+job+" -pes 3 -tokens 5 -hidden 32 -expert scale -dump", folder)
			x, out := readDump[float32](t, folder, "x.npy", 15, 32), readDump[float32](t, folder, "out.npy", 15, 32)
			ids, weights := readDump[int32](t, folder, "ids.npy", 15, s.TopK), readDump[float32](t, folder, "weights.npy", 15, s.TopK)
			var bits []byte
			for i, got := range out {
				var factor float32
				for slot := i / 32 * s.TopK; slot < (i/32+1)*s.TopK; slot++ {
					factor += weights[slot] * float32(ids[slot]+1) / float32(s.Experts)
				}
				require.InEpsilon(t, x[i]*factor, got, 0.01, job)
				bits = binary.LittleEndian.AppendUint16(bits, oracle.ToBF16(got))
			}
			digest := sha256.Sum256(bits)
			require.Equal(t, hex.EncodeToString(digest[:16]), s.Digest)
		}
	})
}

func TestUnderALauncherOnlyPE0Prints(t *testing.T) {
	var ranks [3]*exec.Cmd
	var outputs [3]strings.Builder
	for rank := range ranks {
		ranks[rank] = demoCommand(t, "-backend cpu -json -tokens 4 -hidden 64")
		ranks[rank].Env = append(ranks[rank].Env, fmt.Sprint("RANK=", rank), "WORLD_SIZE=3", fmt.Sprint("MASTER_PORT=", os.Getpid()))
		ranks[rank].Stdout, ranks[rank].Stderr = &outputs[rank], &outputs[rank]
		require.NoError(t, ranks[rank].Start())
	}
	for rank, command := range ranks {
		require.NoError(t, command.Wait(), &outputs[rank])
	}
	require.Empty(t, outputs[1].String()+outputs[2].String())
	require.Equal(t, 12, parseSummaries(t, outputs[0].String())[0].Tokens)
}

func TestManyPEsGetANarrowMap(t *testing.T) {
	testenv.Label(t, testenv.Large)
	stdout, stderr, code := demo(t, "-backend cpu -pes 64 -tokens 2 -hidden 8 -steps 1")
	require.Zero(t, code, stderr)
	require.Regexp(t, `\n  63( [s.]{8}){8}\n`, stdout)
}

func TestAWrongOutputExitsWith1(t *testing.T) {
	overflowing := writeFile(t, `{"layers": [[0, 1]], "weights": [[1, 1]]} {"layers": [[1, 1]], "weights": [[3e38, 3e38]]}`)
	for _, procs := range []string{"", "-procs"} {
		stdout, stderr, code := demo(t, "-backend cpu -json -pes 2 -expert scale "+procs+" -trace", overflowing)
		require.Equal(t, 1, code)
		require.Equal(t, "moe-demo: PE 1: not verified: the output of token 1 is off by NaN or infinity, and 1% is allowed\n", stderr)
		require.Contains(t, stdout, `"verified":false,"rel_error":null`)
	}
}

func TestFailuresAreOneLineWithTheRightCode(t *testing.T) {
	t.Setenv("MOESHMEM_HEAP_SIZE", "1MiB")
	for _, c := range []struct {
		line, message string
		code          int
	}{
		{"-tokens 0", "-tokens is 0: use 1 to 65536", 2},
		{"-steps 0", "-steps is 0", 2},
		{"-expert conv", `-expert is "conv": use one of mlp, scale`, 2},
		{"-expert-width 6", "-expert-width is 6: use a multiple of 4", 2},
		{"-procs -trace absent.csv", "absent.csv: no such file", 2},
		{"-dump main.go/inside", "name a folder that you can write to", 2},
		{"-timeline absent/t.json", "-timeline absent/t.json: ", 2},
		{"-timeline objects", "is a directory", 2},
		{"-procs -pes 3 -tokens 64", "MOESHMEM_HEAP_SIZE", 1},
	} {
		stdout, stderr, code := demo(t, "-backend cpu "+c.line)
		require.Empty(t, stdout, c.line)
		require.Contains(t, stderr, c.message)
		require.Equal(t, 1, strings.Count(stderr, "\n"), stderr)
		require.Equal(t, c.code, code, c.line)
	}
	stdout, _, code := demo(t, "-help")
	require.Zero(t, code)
	require.Contains(t, stdout, "-expert-width")
}
