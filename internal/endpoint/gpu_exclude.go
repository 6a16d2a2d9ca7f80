package endpoint

import (
	"slices"
	"time"
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// MembershipChanged implements Endpoint. It also stops the one-sided calls of excluded PEs' kernels,
// which their own hosts may be in no state to do.
func (g *GPU) MembershipChanged() error {
	if err := g.reopenRings(abi.HostPut); err != nil {
		return err
	}
	for pe := range g.ExcludedPEs() {
		if !g.Near(pe) || g.HostHeap {
			continue
		}
		// Pairs with the load in detail::peer_address, in put.h.
		if err := g.Fill(g.Heaps[pe].Slice(abi.ExcludedWord, 4), 1); err != nil {
			g.Log.Warn("the GPU of a masked PE cannot be reached", "pe", g.Me, "masked", pe, "error", err)
		}
	}
	counts := slices.Repeat([]uint64{g.Membership().FirstCount()}, g.PEs)
	return g.Device.Upload(g.Stream(), g.local(unsafe.Offsetof(abi.Local{}.Barriers)), shm.Bytes(counts))
}

// placeExcludedWord returns the address of the word that tells the PE's kernels that it is excluded.
// Survivors can reach only the heap. If that is in host memory, the word is on the GPU, and this process sets it.
func (g *GPU) placeExcludedWord() uint64 {
	if !g.HostHeap {
		return g.Heaps[g.Me].Device + abi.ExcludedWord
	}
	word := g.local(unsafe.Offsetof(abi.Local{}.Excluded))
	g.Process.OnClose(control.Poll(10*time.Millisecond, func() (done bool) {
		if g.Excluded() == nil {
			return false
		}
		// Pairs with the load in detail::peer_address, in put.h.
		if err := g.asyncReader.store(word, 1); err != nil {
			g.Log.Warn("a masked PE's kernels could not be told", "pe", g.Me, "error", err)
		}
		return true
	}))
	return uint64(word)
}
