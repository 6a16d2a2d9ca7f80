package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/testing/need"
	"github.com/moeshmem/moeshmem/internal/testing/testenv"
)

// With a PE on each GPU, packets are the default path of a long segment.
func TestATraceCrossesGPUsInPacketsWithTheCPUsBits(t *testing.T) {
	testenv.Label(t, testenv.Tiny)
	devices := testenv.NeedGPUs(t)
	need.That(t, need.TwoGPUs, len(devices) > 1)
	// Between two PEs, these traces' segments pass 128 KiB.
	pes, hidden, threshold := len(devices), 896, "128KiB"
	if pes > 2 {
		hidden, threshold = 64, "1KiB"
	}
	for _, name := range []string{"uniform", "uniform -procs", "qwen3-30b-a3b.csv", "qwen3-30b-a3b.csv -procs"} {
		t.Run(name, func(t *testing.T) {
			trace, form, _ := strings.Cut(name, " ")
			path := traceFile(t, trace)
			if form != "" {
				testenv.GPU.NeedsProcesses(t)
			}
			for _, layout := range []string{"rank", "expert"} {
				line := fmt.Sprintf("-pes %d -hidden %d -sdma-threshold %s -layout %s -expert scale -workgroups 2 -timeout 10m", pes, hidden, threshold, layout)
				want, got := verified(t, line+" -backend cpu -trace", path), verified(t, line+" -backend gpu "+form+" -trace", path)
				t.Logf("%s: %d bytes in %d packets, digest %s", line, got.SDMABytes, got.SDMAPackets, got.Digest)
				require.Equal(t, want.Digest, got.Digest, layout)
				require.Equal(t, want.SDMABytes, got.SDMABytes, layout)
				// A dispatch between two PEs sends each token across once at most, so the rest is combine's.
				require.Greater(t, got.SDMABytes, uint64(got.Tokens*2*hidden), layout)
			}
		})
	}
}
