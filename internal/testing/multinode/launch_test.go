//go:build multinode

package multinode

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/testing/need"
)

const hosts, pesPerHost, pes = 2, 2, 4

func hostOf(rank int) string { return fmt.Sprint("host", rank/pesPerHost) }

// outcome is what a command printed, and how it ended.
type outcome struct {
	stdout, stderr string
	err            error
}

// together runs commands at once.
func together(t *testing.T, commands ...[]string) []outcome {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	outcomes := make([]outcome, len(commands))
	var running sync.WaitGroup
	for i, words := range commands {
		running.Go(func() {
			var stdout, stderr bytes.Buffer
			command := exec.CommandContext(ctx, words[0], words[1:]...)
			command.Stdout, command.Stderr, command.WaitDelay = &stdout, &stderr, time.Second
			err := command.Run()
			outcomes[i] = outcome{stdout.String(), stderr.String(), err}
		})
	}
	running.Wait()
	return outcomes
}

// succeed returns all that the commands wrote to standard output.
func succeed(t *testing.T, commands ...[]string) (stdout string) {
	t.Helper()
	var failures error
	for i, o := range together(t, commands...) {
		if stdout += o.stdout; o.err != nil {
			failures = errors.Join(failures, fmt.Errorf("%q: %w\n%s%s", commands[i], o.err, o.stdout, o.stderr))
		}
	}
	require.NoError(t, failures)
	return stdout
}

// A launcher returns the commands that start a program as the job's PEs.
type launcher func(t *testing.T, program ...string) [][]string

func mpirun(t *testing.T, program ...string) [][]string {
	need.Program(t, need.MPI, "mpirun")
	return [][]string{append([]string{"mpirun", "--host", "host0:2,host1:2", "-x", "MOESHMEM_ADDRESS=host0"}, program...)}
}

func torchrun(t *testing.T, program ...string) (commands [][]string) {
	err := exec.Command("python3", "-c", "import importlib.util as u; assert u.find_spec('torch')").Run()
	need.That(t, need.Torch, err == nil)
	for host := range hosts {
		commands = append(commands, append([]string{
			"on", hostOf(host * pesPerHost), "python3", "-m", "torch.distributed.run",
			"--nnodes", "2", "--nproc-per-node", "2", "--node-rank", strconv.Itoa(host), "--master-addr", "host0", "--no-python",
		}, program...))
	}
	return commands
}

// withVariables starts each PE itself, with the given NAME=value words.
func withVariables(program []string, variables func(rank int) []string) (commands [][]string) {
	for rank := range pes {
		commands = append(commands, append(append([]string{"on", hostOf(rank), "env"}, variables(rank)...), program...))
	}
	return commands
}

func srunsVariables(_ *testing.T, program ...string) [][]string {
	return withVariables(program, func(rank int) []string {
		return []string{
			"SLURM_JOB_ID=" + strconv.Itoa(os.Getpid()), "SLURM_STEP_ID=0", "SLURM_STEP_NUM_NODES=2", "SLURM_STEP_NODELIST=host[0-1]",
			"SLURM_STEP_NUM_TASKS=4", fmt.Sprint("SLURM_PROCID=", rank), fmt.Sprint("SLURM_LOCALID=", rank%pesPerHost),
		}
	})
}

// byHand gives the second host's PEs further variables.
func byHand(program []string, onSecond ...string) [][]string {
	token := rand.Text()
	return withVariables(program, func(rank int) []string {
		variables := []string{fmt.Sprint("MOESHMEM_RANK=", rank), "MOESHMEM_PES=4", "MOESHMEM_JOB=" + token, "MOESHMEM_ADDRESS=host0"}
		if rank >= pesPerHost {
			variables = append(variables, onSecond...)
		}
		return variables
	})
}

func mendAfterwards(t *testing.T) {
	t.Cleanup(func() {
		// The hosts remember for a while that the other did not answer.
		mend := "cable mend host1 && on host0 ip neighbour flush all && on host1 ip neighbour flush all"
		require.NoError(t, exec.Command("sh", "-c", mend).Run())
	})
}
