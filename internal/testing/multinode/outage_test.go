//go:build multinode

package multinode

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// UCX's own probes would give a link up in less time than this.
const outage = 28 * time.Second

func TestAnIdleJobOutlivesAnOutage(t *testing.T) {
	const mended, bytes = "/run/mended", 1 << 20
	if os.Getenv("MOESHMEM_RANK") == "" {
		mendAfterwards(t)
		succeed(t, byHand([]string{os.Args[0], OnlyThis(t)})...)
		return
	}
	pe := Must(shmem.Init(t.Context(), shmem.Config{}))(t)
	remote, memory := pes-1-pe.Rank(), Must(pe.Calloc(bytes))(t)
	swap := func(round int) {
		require.NoError(t, errors.Join(pe.Put(memory, shmem.HostBuffer(Random(bytes, round, pe.Rank())), remote), pe.Barrier()))
		Same(t, Random(bytes, round, remote), shmem.View[byte](memory), "round %d", round)
		require.NoError(t, pe.Barrier())
	}
	swap(0)
	if pe.Rank() == 0 {
		time.Sleep(time.Second) // until every link is idle
		succeed(t, []string{"cable", "cut", "host1"})
		time.Sleep(outage)
		succeed(t, []string{"cable", "mend", "host1"})
		require.NoError(t, os.WriteFile(mended, nil, 0o600))
	}
	require.Eventually(t, func() bool { _, err := os.Stat(mended); return err == nil }, 2*outage, 50*time.Millisecond)
	swap(1)
	require.NoError(t, pe.Close())
}
