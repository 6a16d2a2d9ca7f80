package main

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/internal/tools/cli"
	"github.com/moeshmem/moeshmem/shmem"
)

// With this variable set the test binary is bench, whose peak is then its own.
const asBenchVariable = "BENCH_TEST_AS_MAIN"

func TestMain(m *testing.M) {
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
