package shmem_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/internal/shm"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// scrapeUntil reads a link's counters until they are as wanted.
func scrapeUntil(t *testing.T, pe *shmem.PE, peer int, wanted func(shmem.Counters) bool) {
	require.Eventually(t, func() bool {
		links, err := pe.Counters()
		return err == nil && wanted(links[peer])
	}, 15*time.Second, time.Millisecond)
}

// PE 2 joins the barrier only once it has seen PE 0's wait for it in PE 0's counters.
func TestAWaitShowsInTheCountersWhileItLasts(t *testing.T) {
	const enough = 50 * time.Millisecond
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		target.NeedsAClock(t)
		var first atomic.Pointer[shmem.PE]
		target.Run(t, 3, func(pe *shmem.PE) {
			if pe.Rank() == 0 {
				first.Store(pe)
			}
			require.NoError(t, pe.Barrier())
			start := time.Now()
			if pe.Rank() == 2 {
				scrapeUntil(t, first.Load(), 2, func(c shmem.Counters) bool { return c.PeerWait > enough })
			}
			require.NoError(t, pe.TeamBarrier(pe.World()))
			for peer, link := range Must(pe.Counters())(t) {
				require.LessOrEqual(t, link.PeerWait, time.Since(start), "PE %d for PE %d", pe.Rank(), peer)
			}
		})
		_, err := first.Load().Counters()
		require.ErrorIs(t, err, shmem.ErrClosed)
	})
}

func TestCountersAgreeWithTrafficUnderAScraper(t *testing.T) {
	Each(t, []Target{CPU, GPUHost}, func(t *testing.T, target Target) {
		var scrapers sync.WaitGroup
		target.Run(t, 2, func(pe *shmem.PE) {
			peer := 1 - pe.Rank()
			scrapers.Go(func() { // until the PE closes under it
				for last := uint64(0); ; time.Sleep(time.Millisecond) {
					links, err := pe.Counters()
					if err != nil {
						require.ErrorIs(t, err, shmem.ErrClosed)
						return
					}
					require.GreaterOrEqual(t, links[peer].PacketBytes, last)
					last = links[peer].PacketBytes
				}
			})
			dst, src := Must(pe.Malloc(threshold))(t), Must(pe.Alloc(threshold))(t)
			for range 20 {
				require.NoError(t, pe.Put(dst, src, peer))
				require.NoError(t, pe.Put(dst, src.Slice(0, 24), peer))
			}
			require.NoError(t, pe.Quiet())
			want := shmem.Traffic{StorePuts: 20, StoreBytes: 20 * 24, Packets: 20, PacketBytes: 20 * threshold}
			require.Equal(t, want, Must(pe.Counters())(t)[peer].Traffic)
		})
		scrapers.Wait()
	})
}

func TestPeekReadsWordsAndRefusesWhatIsNotThere(t *testing.T) {
	eachJob(t, []Target{CPU, GPU}, 1, func(t *testing.T, pe *shmem.PE) {
		want := shm.View[uint32](Random(100_000))
		b, got := Must(pe.Alloc(100_000))(t), make([]uint32, len(want))
		Write(t, pe, b, want)
		require.NoError(t, pe.Peek(got, b))
		Same(t, want, got, "the words")
		require.ErrorContains(t, pe.Peek(got, b.Slice(0, 8)), "give 100000 bytes")
		require.ErrorContains(t, pe.Peek(got[:1], b.Slice(2, 8)), "multiple of 4")
	})
}

func TestAProxyLogsEachCopy(t *testing.T) {
	eachJob(t, []Target{CPU, GPUProxy, CPUMultinode}, 2, func(t *testing.T, pe *shmem.PE) {
		dst, src := Must(pe.Malloc(4*threshold))(t), Must(pe.Alloc(4*threshold))(t)
		log, peer := Must(endpoint.Of(pe).RecordPackets())(t), 1-pe.Rank()
		for i := range int64(3) {
			bytes, before := threshold*(i+1)+int64(pe.Rank()), drain.Now()
			require.NoError(t, pe.Put(dst, src.Slice(0, bytes), peer))
			require.NoError(t, pe.Quiet())
			var transfers []drain.Transfer
			require.Eventually(t, func() bool { transfers, _ = log.Take(); return transfers != nil }, 15*time.Second, time.Millisecond)
			got := transfers[0]
			require.Equal(t, []drain.Transfer{{Ring: int64(peer), Bytes: bytes, Begin: got.Begin, End: got.End}}, transfers)
			require.IsNonDecreasing(t, []int64{before, got.Begin, got.End, drain.Now()})
		}
	})
}
