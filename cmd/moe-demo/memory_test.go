package main

import (
	"os"
	"path/filepath"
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
	pipe, err := os.OpenFile(path, os.O_WRONLY, 0) // returns once the demo has opened it
	require.NoError(t, err)
	defer func() { _ = pipe.Close() }()
	require.NoError(t, command.Process.Signal(os.Interrupt))
	require.EqualError(t, command.Wait(), "exit status 1")
	require.Contains(t, stderr.String(), "moe-demo: stopped: interrupt")
}
