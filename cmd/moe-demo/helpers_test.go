package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/testing/need"
	"github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/internal/tools/npy"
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
	program, err := os.Executable()
	require.NoError(t, err)
	command := exec.CommandContext(t.Context(), program, append(strings.Fields(line), paths...)...)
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

func parseSummaries(t *testing.T, stdout string) (batches []summary) {
	t.Helper()
	for line := range bytes.Lines([]byte(stdout)) {
		var s summary
		require.NoError(t, json.Unmarshal(line, &s), stdout)
		batches = append(batches, s)
	}
	return batches
}

// verified runs one batch, which must pass in silence.
func verified(t *testing.T, line string, paths ...string) summary {
	t.Helper()
	stdout, stderr, code := demo(t, "-json -steps 1 "+line, paths...)
	require.Empty(t, stderr, line)
	require.Zero(t, code, line)
	batches := parseSummaries(t, stdout)
	require.Len(t, batches, 1, line)
	require.True(t, batches[0].Verified, line)
	return batches[0]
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
	o, err := parseOptions(strings.Fields(line))
	require.NoError(t, err)
	p, err := newPlan(o)
	require.NoError(t, err)
	return p
}
