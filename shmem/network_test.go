package shmem_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

func TestStartUpLogsEachRemoteLinkWhateverUCXTLSIs(t *testing.T) {
	NeedsNoCard(t)
	Each(t, []Target{CPUMultinode, GPUMultinode}, func(t *testing.T, target Target) {
		for transports, addsTCP := range map[string]bool{"all": false, "sm,cuda_ipc": true} {
			t.Setenv("UCX_TLS", transports)
			var log strings.Builder
			config := target.With(2)
			config.Logger = slog.New(slog.NewTextHandler(&log, nil))
			require.NoError(t, shmem.Run(t.Context(), config, (*shmem.PE).Barrier))
			require.Regexp(t, `"network link" pe=0 peer=1 ucx=1\S+ transports=tcp/lo (?s:.*)"network link" pe=1 peer=0 `, log.String())
			require.Equal(t, addsTCP, strings.Contains(log.String(), "UCX_TLS leaves no network"), log.String())
			if config.Backend == shmem.GPU {
				require.Regexp(t, `WARN .*through host memory.* gpudirect=false put_flags=none why="\w`, log.String())
			} else {
				require.NotContains(t, log.String(), "gpudirect")
			}
		}
	})
}
