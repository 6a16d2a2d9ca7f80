package main

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/testing/testenv"
)

func TestTheEstimateIsNearThePeak(t *testing.T) {
	testenv.Label(t, testenv.Large)
	const common = "-backend cpu -steps 1 -expert scale "
	require.Less(t, testenv.RequireEstimateNearPeak(t, demoCommand(t, common+"-pes 16")), int64(1<<30))
	testenv.RequireEstimateNearPeak(t, demoCommand(t, common+"-pes 4 -tokens 1024 -layout expert -sdma off"))
}

func TestARunThatCannotFitIsRefusedBeforeItIsRouted(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend string) {
		const huge = " -pes 16 -tokens 65536 -hidden 32768 -topk 32 -layout expert"
		for _, line := range []string{huge, huge + " -procs", "-doctor -sdma-threshold 1TiB"} {
			_, stderr, code := demo(t, backend+line)
			require.Regexp(t, `^moe-demo: this run needs about \S+ TiB of memory, and \S+ \S+ is free .*: lower -[^\n]*\n$`, stderr, line)
			require.Equal(t, 2, code, line)
		}
	})
}

// A trace that never ends holds the demo in its set-up for as long as the test likes.
func TestCtrlCEndsTheSetUp(t *testing.T) {
	path := filepath.Join(t.TempDir(), "trace.jsonl")
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	var stderr strings.Builder
	command := demoCommand(t, "-backend cpu -trace", path)
	command.Stderr = &stderr
	require.NoError(t, command.Start())
	pipe := testenv.Must(os.OpenFile(path, os.O_WRONLY, 0))(t) // returns once the demo has opened it
	defer func() { _ = pipe.Close() }()
	require.NoError(t, command.Process.Signal(os.Interrupt))
	require.EqualError(t, command.Wait(), "exit status 1")
	require.Contains(t, stderr.String(), "moe-demo: stopped: interrupt")
}

// processesOf returns the ids of a process's children that are PEs, by rank.
func processesOf(parent int) map[string]int {
	found := map[string]int{}
	paths, _ := filepath.Glob("/proc/[0-9]*")
	for _, path := range paths {
		if status, _ := os.ReadFile(path + "/status"); strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", parent)) {
			environment, _ := os.ReadFile(path + "/environ")
			_, rest, _ := strings.Cut(string(environment), "MOESHMEM_RANK=")
			rank, _, _ := strings.Cut(rest, "\x00")
			found[rank], _ = strconv.Atoi(filepath.Base(path))
		}
	}
	return found
}

func TestAKilledOrStoppedPEIsNamedAndNoProcessIsLeft(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		var stderr strings.Builder
		command := demoCommand(t, "-backend cpu -procs -pes 3 -tokens 4 -hidden 64 -steps 1000000 -timeout 2s")
		command.Stderr = &stderr
		stdout := testenv.Must(command.StdoutPipe())(t)
		require.NoError(t, command.Start())
		testenv.Must(bufio.NewReader(stdout).ReadString('\n'))(t) // PE 0 describes the job once it runs
		pes := processesOf(command.Process.Pid)
		require.Len(t, pes, 3)
		require.NoError(t, syscall.Kill(pes["1"], signal))

		_ = command.Wait()
		require.Equal(t, 1, command.ProcessState.ExitCode(), &stderr)
		require.Regexp(t, `for PE 1\b|PE 1 failed`, stderr.String())
		for _, id := range pes {
			require.NoDirExists(t, fmt.Sprint("/proc/", id))
		}
	}
}
