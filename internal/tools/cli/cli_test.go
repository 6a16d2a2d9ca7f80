package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/shmem"
)

// With this variable set, the test binary is a command whose last PE does as it says.
const actionVariable = "CLI_TEST_ACTION"

func TestMain(m *testing.M) {
	action := os.Getenv(actionVariable)
	if action == "" {
		os.Exit(m.Run())
	}
	os.Exit(Main("command", func(ctx context.Context) error {
		setup, err := resolve(strings.Join(os.Args[1:], " "))
		if err != nil {
			return err
		}
		return Start(ctx, setup.Config, func(pe *shmem.PE) error { return act(ctx, pe, action, setup.Config.Procs) })
	}))
}

func act(ctx context.Context, pe *shmem.PE, action string, procs bool) error {
	if pe.Rank() < pe.Size()-1 {
		return pe.Barrier()
	}
	switch action {
	case "fail":
		return errors.New("broken")
	case "misuse":
		return Usagef("misused")
	case "die":
		return syscall.Kill(os.Getpid(), syscall.SIGKILL)
	case "interrupt":
		command := os.Getpid()
		if procs {
			command = os.Getppid()
		}
		if err := syscall.Kill(command, syscall.SIGINT); err != nil {
			return err
		}
		<-ctx.Done()
		return ctx.Err()
	}
	fmt.Println(pe.Size(), "PEs, launched", Launched())
	return pe.Barrier()
}

func TestStartReportsOnceWithTheRightCode(t *testing.T) {
	for _, c := range []struct {
		action, line string
		code         int
		output       string
	}{
		{"pass", "-pes 3", 0, "3 PEs, launched false"},
		{"pass", "-pes 3 -procs", 0, "3 PEs, launched true"},
		{"pass", "-pes 1 -procs", 0, "1 PEs, launched true"},
		{"pass", "-pes 0 -procs", 2, "command: -pes is 0: use 1 to 64"},
		{"fail", "-pes 3", 1, "command: PE 2: broken"},
		{"fail", "-pes 3 -procs", 1, "command: PE 2: broken"},
		{"misuse", "-pes 3 -procs", 2, "command: PE 2: misused"},
		{"die", "-pes 3 -procs -timeout 1s", 1, "command: bootstrap: PE 2 failed: signal: killed"},
		{"interrupt", "-pes 3", 1, "command: stopped: interrupt signal received"},
		{"interrupt", "-pes 3 -procs", 1, "command: stopped: interrupt signal received"},
	} {
		t.Run(c.action+" "+c.line, func(t *testing.T) {
			command := exec.CommandContext(t.Context(), os.Args[0], strings.Fields("-backend cpu "+c.line)...)
			command.Env = append(os.Environ(), actionVariable+"="+c.action, "GORACE=atexit_sleep_ms=0") // or each exit takes a second under -race
			output, _ := command.CombinedOutput()
			require.Equal(t, c.output+"\n", string(output))
			require.Equal(t, c.code, command.ProcessState.ExitCode())
		})
	}
}

func resolve(line string) (*Setup, error) {
	var f Flags
	f.Register(flag.NewFlagSet("test", flag.ContinueOnError))
	if err := f.Parse(strings.Fields(line), ""); err != nil {
		return nil, err
	}
	return f.Resolve()
}

func mustResolve(t *testing.T, line string) *Setup {
	t.Helper()
	setup, err := resolve(line)
	require.NoError(t, err)
	return setup
}

// writeTrace leaves top2.jsonl, which has 10 experts, in a new working folder.
func writeTrace(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("top2.jsonl", []byte(`{"layers": [[9, 1]]}`), 0o600))
}

func TestFlagsOverrideVariablesWhichOverrideDefaults(t *testing.T) {
	t.Setenv("MOESHMEM_BACKEND", "")
	t.Setenv("MOESHMEM_SDMA", "off")
	t.Setenv("MOESHMEM_TIMEOUT", "5s")
	t.Setenv("MOESHMEM_HEAP_SIZE", "1MiB")
	t.Setenv("MOESHMEM_SDMA_THRESHOLD", "4KiB")
	setup := mustResolve(t, "-sdma auto -heap host -dtype FP8 -workgroups 4")
	require.Equal(t, shmem.Config{
		PEs: 8, Backend: shmem.Auto, HeapBytes: 1 << 20, Heap: shmem.HostHeap,
		SDMA: shmem.SDMAAuto, SDMAThreshold: 4096, Timeout: 5 * time.Second,
	}, setup.Config.Config)
	require.Equal(t, dispatch.Config{Hidden: 2048, Experts: 64, TopK: 6, Rows: dispatch.FP8, Layout: dispatch.ByRank, Workgroups: 4}, setup.Exchange)
	require.EqualValues(t, 1, mustResolve(t, "-sdma-threshold 0").Config.SDMAThreshold)

	t.Setenv("MOESHMEM_TIMEOUT", "soon")
	_, err := resolve("")
	require.ErrorContains(t, err, `MOESHMEM_TIMEOUT is "soon"`)
}

func TestATraceGivesTopKAndByDefaultTheExperts(t *testing.T) {
	writeTrace(t)
	for line, experts := range map[string]int{"": 10, "-topk 2": 10, "-model qwen3": 128, "-model qwen3 -experts 12": 12} {
		m := mustResolve(t, "-trace top2.jsonl "+line).Model
		require.Equal(t, [2]int{experts, 2}, [2]int{m.Experts, m.TopK}, line)
	}
}

func TestRouterNamesTheLayerTakenAndWhatIsAssumed(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, contents := range map[string]string{
		"lists":       "[[[0, 0], [1, 2]], [[0, 0], [3, 4]], [[0, 0], [5, 6]]]",
		"square":      "[[[1], [2]], [[3], [4]]]",
		"flat":        `{"routed_experts": [0, 0, 1, 2]}`,
		"config.json": `{"hidden_size": 8, "num_hidden_layers": 2, "num_experts": 8, "num_experts_per_tok": 2}`,
	} {
		require.NoError(t, os.WriteFile(name, []byte(contents), 0o600))
	}
	for line, want := range map[string]string{
		"":                       "softmax then top-k, rescaled",
		"-model .":               "softmax then top-k, rescaled (assumed: the file gives no model_type, score, bias, rescaling)",
		"-trace lists":           "layer 1 of lists, 3 recorded tokens",
		"-trace flat -model .":   "layer 1 of flat, 1 recorded tokens",
		"-trace square -layer 1": "layer 1 of square, 2 recorded tokens (assumed: shape [2 2 1] has the tokens first)",
	} {
		require.Equal(t, want, mustResolve(t, line).Router)
	}
	_, err := resolve("-trace lists -layer 0")
	require.ErrorContains(t, err, "dense layer")
}

func TestOnlyOneWeightFitsOnTheInput(t *testing.T) {
	require.True(t, mustResolve(t, "-model llama-4").Model.WeightOnInput)
	require.False(t, mustResolve(t, "-model llama-4 -topk 2").Model.WeightOnInput)
}

func TestALauncherOfSeveralSetsThePEs(t *testing.T) {
	t.Setenv("MASTER_PORT", "1")
	t.Setenv("RANK", "0")
	t.Setenv("WORLD_SIZE", "1")
	require.Equal(t, 8, mustResolve(t, "").Config.PEs)
	t.Setenv("WORLD_SIZE", "3")
	require.Equal(t, 3, mustResolve(t, "").Config.PEs)
	_, err := resolve("-pes 4")
	require.ErrorContains(t, err, "-pes is 4 but torchrun started 3")
}

func TestBadFlagsAreUsageErrors(t *testing.T) {
	writeTrace(t)
	pipe := filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	for line, message := range map[string]string{
		"-colour":                          "not defined: -colour",
		"stray":                            `"stray" is not a flag`,
		"-backend tpu":                     `-backend is "tpu": use one of auto, cpu, gpu`,
		"-pes 65":                          "-pes is 65: use 1 to 64",
		"-dtype fp4":                       `-dtype is "fp4"`,
		"-layout flat":                     `-layout is "flat"`,
		"-sdma yes":                        `-sdma is "yes"`,
		"-heap disk":                       `-heap is "disk"`,
		"-sdma-threshold big":              `-sdma-threshold: "big" is not a size`,
		"-timeout 0":                       `-timeout is "0s"`,
		"-workgroups -1":                   "-workgroups is -1",
		"-hidden 0":                        "-hidden is 0",
		"-hidden 100":                      "hidden size 100",
		"-model nothing":                   `model "nothing"`,
		"-layer 1":                         "add -trace",
		"-trace absent.csv":                "absent.csv: no such file",
		"-trace top2.jsonl -topk 3":        "-topk is 3 but top2.jsonl has 2",
		"-trace top2.jsonl -model mixtral": "raise -experts to at least 10",
		"-procs -trace " + pipe:            "is a pipe",
	} {
		_, err := resolve(line)
		require.ErrorContains(t, err, message, line)
		require.Equal(t, 2, ExitCode(err), line)
	}
}
