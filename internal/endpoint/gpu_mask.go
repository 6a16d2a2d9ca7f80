package endpoint

import (
	"context"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// Regrouped implements Endpoint. It also stops the one-sided calls of masked PEs' kernels,
// which their own hosts may be in no state to do.
func (g *GPU) Regrouped() error {
	if err := g.current().reopenRings(abi.HostPut); err != nil {
		return err
	}
	for pe := range g.Masked() {
		if !g.Near(pe) || g.HostHeap {
			continue
		}
		// Pairs with the load in detail::remote, in put.h.
		if err := g.Fill(g.Heaps[pe].Slice(abi.ExcludedWord, 4), 1); err != nil {
			g.Log.Warn("the GPU of a masked PE cannot be reached", "pe", g.Me, "masked", pe, "error", err)
		}
	}
	counts := slices.Repeat([]uint64{g.Membership().start()}, g.PEs)
	return g.Device.Upload(g.Stream(), g.local(unsafe.Offsetof(abi.Local{}.Barriers)), shm.Bytes(counts))
}

// placeExcludedWord returns the address of the word that tells the PE's kernels that it is masked.
// Survivors can reach only the heap. If that is in host memory, this process sets a word on the GPU for them.
func (g *GPU) placeExcludedWord() uint64 {
	if !g.HostHeap {
		return g.Heaps[g.Me].Device + abi.ExcludedWord
	}
	word := g.local(unsafe.Offsetof(abi.Local{}.Excluded))
	stopping, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { g.setOnceMasked(stopping, word) })
	g.Node.onClose(func() error {
		stop()
		running.Wait()
		return nil
	})
	return uint64(word)
}

func (g *GPU) setOnceMasked(stopping context.Context, word hip.Ptr) {
	ticker := time.NewTicker(10 * time.Millisecond)
	defer ticker.Stop()
	for g.Excluded() == nil {
		select {
		case <-stopping.Done():
			return
		case <-ticker.C:
		}
	}
	// Pairs with the load in detail::remote, in put.h.
	if err := g.asyncReader.store(word, 1); err != nil {
		g.Log.Warn("a masked PE's kernels could not be told", "pe", g.Me, "error", err)
	}
}
