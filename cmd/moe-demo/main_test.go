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
	"github.com/moeshmem/moeshmem/internal/testing/need"
	"github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/internal/tools/npy"
	"github.com/moeshmem/moeshmem/internal/tools/oracle"
	"github.com/moeshmem/moeshmem/internal/tools/workload"
)

// With this variable set the test binary is moe-demo, so -procs can start it again.
const asDemoVariable = "MOE_DEMO_TEST_AS_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asDemoVariable) != "" {
		main()
	}
	os.Exit(m.Run())
}

// onEachBackend gives test the flag that chooses its back end.
func onEachBackend(t *testing.T, test func(t *testing.T, backend string)) {
	testenv.Each(t, []testenv.Target{testenv.CPU, testenv.GPU}, func(t *testing.T, target testenv.Target) {
		test(t, "-backend "+target.Name+" ")
	})
}

func demoCommand(t *testing.T, line string, paths ...string) *exec.Cmd {
	command := exec.CommandContext(t.Context(), testenv.Must(os.Executable())(t), append(strings.Fields(line), paths...)...)
	command.Env = append(os.Environ(), asDemoVariable+"=1", "GORACE=atexit_sleep_ms=0") // or each exit takes a second under -race
	return command
}

// demo runs the command with the words of line, and then paths, which may hold spaces.
func demo(t *testing.T, line string, paths ...string) (stdout, stderr string, code int) {
	var out, errs strings.Builder
	command := demoCommand(t, line, paths...)
	command.Stdout, command.Stderr = &out, &errs
	require.NoError(t, command.Start())
	_ = command.Wait()
	return out.String(), errs.String(), command.ProcessState.ExitCode()
}

// printed returns the standard output of a run that must succeed.
func printed(t *testing.T, line string) string {
	t.Helper()
	stdout, stderr, code := demo(t, line)
	require.Zero(t, code, stderr)
	return stdout
}

// parseSummary fails unless stdout is one line of JSON.
func parseSummary(t *testing.T, stdout string) (s summary) {
	t.Helper()
	require.Equal(t, 1, strings.Count(stdout, "\n"), stdout)
	require.NoError(t, json.Unmarshal([]byte(stdout), &s), stdout)
	return s
}

// verified runs one batch, which must pass in silence.
func verified(t *testing.T, line string, paths ...string) summary {
	t.Helper()
	stdout, stderr, code := demo(t, "-json -steps 1 "+line, paths...)
	require.Empty(t, stderr, line)
	require.Zero(t, code, line)
	s := parseSummary(t, stdout)
	require.True(t, s.Verified, line)
	return s
}

// traceFile returns the recorded trace of that name or, for "uniform", a new one with 160 tokens, 128 experts and top-6.
func traceFile(t *testing.T, name string) string {
	if name != "uniform" {
		return need.SharedData(t, "traces", name)
	}
	path := filepath.Join(t.TempDir(), "uniform.npy")
	require.NoError(t, npy.Write(path, workload.Uniform(128, 6, 1, 160).IDs, 160, 6))
	return path
}

func planOf(t *testing.T, line string) *plan {
	t.Helper()
	return testenv.Must(newPlan(testenv.Must(parseOptions(strings.Fields(line)))(t)))(t)
}

func TestDefaultBatchesShowBothPaths(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend string) {
		if strings.Contains(backend, "gpu") {
			backend += "-sdma always " // PEs that share a GPU use no packets otherwise
		}
		stdout := printed(t, backend+"-expert scale -steps 1")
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
		stdout := printed(t, backend+"-json -pes 2 -experts 2 -topk 2 -hidden 64 -tokens 8 -steps 4 -sdma always -sdma-threshold 1KiB")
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
		for _, dtype := range []string{"mxfp4", "nvfp4"} {
			line := " -hidden 264 -experts 12 -expert scale -layout expert -dtype " + dtype
			require.Equal(t, verified(t, "-backend cpu -pes 1 -tokens 24"+line).Digest, verified(t, backend+"-pes 2 -tokens 12"+line).Digest, dtype)
		}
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
	file := testenv.Must(os.ReadFile(filepath.Join(folder, name)))(t)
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
	require.Equal(t, 12, parseSummary(t, outputs[0].String()).Tokens)
}

func TestManyPEsGetANarrowMap(t *testing.T) {
	testenv.Label(t, testenv.Large)
	stdout := printed(t, "-backend cpu -pes 64 -tokens 2 -hidden 8 -steps 1")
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
		{"-overlap -layout rank", "which -layout rank does not have: leave out -layout", 2},
		{"-overlap -layout masked", `-layout is "masked": use one of rank, expert, tiled`, 2},
		{"-layout tiled -overlap=false", "leave out -overlap=false, or use -layout expert", 2},
		{"-overlap -elastic", "do not go with -elastic or -doctor", 2},
		{"-layout tiled -doctor", "do not go with -elastic or -doctor", 2},
		{"-procs -pes 3 -tokens 64", "MOESHMEM_HEAP_SIZE", 1},
	} {
		stdout, stderr, code := demo(t, "-backend cpu "+c.line)
		require.Empty(t, stdout, c.line)
		require.Contains(t, stderr, c.message)
		require.Equal(t, 1, strings.Count(stderr, "\n"), stderr)
		require.Equal(t, c.code, code, c.line)
	}
	require.Contains(t, printed(t, "-help"), "-expert-width")
}

// With a PE on each GPU, packets are the default path of a long segment.
func TestATraceCrossesGPUsInPacketsWithTheCPUsBits(t *testing.T) {
	testenv.Label(t, testenv.Tiny)
	devices := testenv.NeedGPUs(t)
	need.That(t, need.TwoGPUs, len(devices) > 1)
	// Between two PEs, these traces' segments pass 128 KiB.
	pes, hidden, threshold := len(devices), 896, "128KiB"
	if pes > 2 {
		hidden, threshold = 64, "1KiB"
	}
	for _, name := range []string{"uniform", "uniform -procs", "qwen3-30b-a3b.csv", "qwen3-30b-a3b.csv -procs"} {
		t.Run(name, func(t *testing.T) {
			trace, form, _ := strings.Cut(name, " ")
			path := traceFile(t, trace)
			if form != "" {
				testenv.GPU.NeedsProcesses(t)
			}
			for _, layout := range []string{"rank", "expert"} {
				line := fmt.Sprintf("-pes %d -hidden %d -sdma-threshold %s -layout %s -expert scale -workgroups 2 -timeout 10m", pes, hidden, threshold, layout)
				want, got := verified(t, line+" -backend cpu -trace", path), verified(t, line+" -backend gpu "+form+" -trace", path)
				t.Logf("%s: %d bytes in %d packets, digest %s", line, got.SDMABytes, got.SDMAPackets, got.Digest)
				require.Equal(t, want.Digest, got.Digest, layout)
				require.Equal(t, want.SDMABytes, got.SDMABytes, layout)
				// A dispatch between two PEs sends each token across once at most, so the rest is combine's.
				require.Greater(t, got.SDMABytes, uint64(got.Tokens*2*hidden), layout)
			}
		})
	}
}
