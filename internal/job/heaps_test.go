package job_test

import (
	"os"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/job"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// PE 1 departs but keeps its mappings, as a Python process does while tensors wrap them.
func TestAHeapIsFreedOnlyOnceNoPeerMapsIt(t *testing.T) {
	Label(t, Tiny)
	Each(t, []Target{GPU}, func(t *testing.T, target Target) {
		target.RunProcesses(t, 2, func(pe *shmem.PE) {
			checked := make(chan os.Signal, 1)
			signal.Notify(checked, syscall.SIGUSR1)
			pids := Must(control.GatherValues(&endpoint.Of(pe).Info().PE, int64(os.Getpid())))(t)
			if pe.Rank() == 1 {
				require.NoError(t, endpoint.Depart(endpoint.Of(pe)))
				<-checked
				return
			}
			require.NoError(t, pe.Close())
			kept := Must(job.FreeKeptHeaps())(t)
			require.NoError(t, syscall.Kill(int(pids[1]), syscall.SIGUSR1))
			require.Equal(t, 1, kept)
			require.Eventually(t, func() bool { return Must(job.FreeKeptHeaps())(t) == 0 }, time.Minute, time.Millisecond)
		})
	})
}
