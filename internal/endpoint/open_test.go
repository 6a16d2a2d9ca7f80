package endpoint_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/job"
)

func init() {
	endpoint.OpenJob = func(t testing.TB, backend, mode string, pes int, heapBytes, threshold int64) *endpoint.Process {
		s := job.Settings{
			Backend: backend, PEs: pes, Split: endpoint.JobMachines, HeapBytes: heapBytes, SDMA: mode, Threshold: threshold,
			Timeout: time.Minute, Log: slog.New(slog.DiscardHandler),
		}
		if mode != "always" {
			s.HostHeap, s.Devices = true, []int{0}
		}
		process, err := job.Open(t.Context(), s, nil)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, process.Close()) })
		return process
	}
}
