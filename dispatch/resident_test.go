package dispatch

import (
	"os"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/testing/need"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

func residentBytes(t *testing.T, memory []byte) (bytes int64) {
	page := os.Getpagesize()
	pages := make([]byte, (len(memory)+page-1)/page)
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&memory[0])), uintptr(len(memory)), uintptr(unsafe.Pointer(&pages[0])))
	require.Zero(t, errno)
	for _, state := range pages {
		bytes += int64(state&1) * int64(page)
	}
	return bytes
}

// Each PE sends a sixteenth of its tokens to each PE, so that the lane's arrays stay mostly empty.
func TestSparseArraysTakeOnlyThePagesThatRowsReach(t *testing.T) {
	const pes, tokens, hidden, experts = 16, 256, 4096, 256
	for _, layout := range []Layout{ByRank, Compact, ByExpert, Masked} {
		config := Config{Hidden: hidden, Experts: experts, TopK: 1, MaxTokens: tokens, Layout: layout}
		estimate := Must(Resident(config, pes, Usage{Tokens: tokens, PEsPerToken: 1, ExpertsPerToken: 1}))(t)
		require.NoError(t, shmem.Run(t.Context(), shmem.Config{PEs: pes, Backend: shmem.CPU, SDMA: shmem.SDMAOff, HeapBytes: 2 << 30}, func(pe *shmem.PE) error {
			ex, ids := Must(New(pe, config))(t), make([]int32, tokens)
			for token := range ids {
				ids[token] = int32(token % experts)
			}
			rows := shmem.HostBuffer(make([]uint16, tokens*hidden))
			Must(ex.Dispatch(pe.Stream(), Tokens{Count: tokens, Rows: rows, IDs: shmem.HostBuffer(ids)}))(t)
			require.NoError(t, pe.Barrier())
			got := residentBytes(t, endpoint.Of(pe).Info().Heaps[pe.Rank()].Host)
			// Rows may land and then be copied, and the short arrays and the ends of the dense ones take a few huge pages.
			ends := 4*shm.PageBytes(false, false) + 1<<20
			require.LessOrEqual(t, got, 2*rows.Len()+ends, layout)
			require.InDelta(t, got, estimate.Heap, float64(ends), layout)
			return ex.Close()
		}))
	}
}

func TestDenseArraysKeepHugePages(t *testing.T) {
	need.That(t, need.HugePages, shm.PageBytes(false, false) <= 2<<20)
	for _, c := range []struct{ pes, tokens int }{{1, 16}, {8, 128}, {64, 4096}} {
		spec := Must(Config{Hidden: 7168, Experts: 256, TopK: 8, MaxTokens: c.tokens}.spec(c.pes))(t)
		p := plan.New(spec, plan.Topology{PEs: c.pes})
		for _, array := range p.FullRowArrays(&p.Slots(plan.Footprint{})[0], 0) {
			require.False(t, array.Sparse(), c)
		}
	}
}
