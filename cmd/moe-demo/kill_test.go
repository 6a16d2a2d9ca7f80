package main

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// processesOf returns the ids of a process's children that are PEs, by rank.
func processesOf(parent int) map[string]int {
	found := map[string]int{}
	paths, _ := filepath.Glob("/proc/[0-9]*")
	for _, path := range paths {
		if status, _ := os.ReadFile(path + "/status"); strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", parent)) {
			environment, _ := os.ReadFile(path + "/environ")
			_, rest, _ := strings.Cut(string(environment), "MOESHMEM_RANK=")
			rank, _, _ := strings.Cut(rest, "\x00")
			var id int
			_, _ = fmt.Sscanf(path, "/proc/%d", &id)
			found[rank] = id
		}
	}
	return found
}

func TestAKilledOrStoppedPEIsNamedAndNoProcessIsLeft(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		var stderr strings.Builder
		command := demoCommand(t, "-backend cpu -procs -pes 3 -tokens 4 -hidden 64 -steps 1000000 -timeout 2s")
		command.Stderr = &stderr
		stdout, err := command.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, command.Start())
		_, err = bufio.NewReader(stdout).ReadString('\n') // PE 0 describes the job once it runs
		require.NoError(t, err)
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
