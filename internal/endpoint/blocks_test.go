package endpoint

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/heap"
)

// onThreePEs runs body on each PE of a job on the CPU.
func onThreePEs(t *testing.T, body func(p *PE)) {
	var running sync.WaitGroup
	for _, e := range OpenJob(t, "cpu", "off", 3, 1<<20, 1).Endpoints {
		running.Go(func() { body(e.Info()) })
	}
	running.Wait()
}

func requireAllocAt(t *testing.T, p *PE, want, bytes uint64) {
	offset, err := p.Blocks.Alloc(bytes, 0)
	require.NoError(t, err)
	require.Equal(t, want, offset, "PE %d", p.Me)
}

// There are more blocks than one descriptor can list.
func TestABlockIsReusedOnceEveryPEHasReleasedIt(t *testing.T) {
	const blocks, each = 150, heap.MinAlign
	onThreePEs(t, func(p *PE) {
		for i := range uint64(blocks) {
			requireAllocAt(t, p, i*each, each)
		}
		for i := range uint64(blocks) {
			if i != 0 || p.Me != 2 {
				p.Blocks.Release(i * each)
			}
		}
		requireAllocAt(t, p, each, (blocks-1)*each)
		if p.Me == 2 {
			p.Blocks.Release(0)
		}
		requireAllocAt(t, p, 0, each)
	})
}

// Each PE in turn is the only one on which a call succeeds, as when a link breaks under it.
func TestMaskMergesHeapsThatDiffer(t *testing.T) {
	const each = heap.MinAlign
	onThreePEs(t, func(p *PE) {
		const blocks = 50
		for i := range uint64(blocks) {
			requireAllocAt(t, p, i*each, each)
		}
		end := uint64(blocks * each)
		if p.Me == 0 {
			_, err := p.Blocks.alloc(each, 0)
			require.NoError(t, err)
		}
		require.NoError(t, p.Mask(nil))
		requireAllocAt(t, p, end+each, each)

		if p.Me == 1 {
			require.True(t, p.Blocks.allocator.Resize(end+each, 3*each))
			p.Blocks.all[end+each].Bytes = 3 * each
		}
		require.NoError(t, p.Mask(nil))
		requireAllocAt(t, p, end+4*each, each)

		// The others never held this block, so it is free once PE 0 is done with it.
		if p.Me == 0 {
			p.Blocks.Release(end)
		}
		requireAllocAt(t, p, end, each)
	})
}
