package shmem_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/rocm"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/testing/probe"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

// With the proxy stopped, more producers than slots fill the ring. Then it wraps, and the second time its cursors cross 2^32.
func TestKernelsFillTheRingAndAreCounted(t *testing.T) {
	const bytes, slots, full = 64, sdma.RingBytes / abi.SlotBytes, sdma.RingBytes - abi.SlotBytes
	defer func() { endpoint.FirstCursor = 0 }()
	Each(t, []Target{GPUProxy}, func(t *testing.T, target Target) {
		target.Config.SDMAThreshold = bytes
		for _, first := range []uint64{0, 1<<32 - sdma.RingBytes/2} {
			endpoint.FirstCursor = first
			target.Run(t, 1, func(pe *shmem.PE) {
				k := Must(probe.Load(pe))(t)
				workgroups := 3*slots/k.Threads + 1
				puts := workgroups * k.Threads
				dst, src := Must(pe.Calloc(int64(puts*bytes)))(t), Must(pe.Alloc(int64(puts*bytes)))(t)
				Write(t, pe, src, Random(puts*bytes))
				ring := endpoint.Of(pe).(*endpoint.GPU).Rings.Host
				advance := func(cursor int) uint64 { return shm.At[atomic.Uint64](ring[cursor:]).Load() - first }
				require.Zero(t, Must(pe.Counters())(t)[0])

				start, resume := time.Now(), StopProxy(t)
				require.NoError(t, k.Launch("transfer", workgroups, abi.ProbeArgs{Dst: probe.At(dst), Src: probe.At(src), Bytes: bytes, Rounds: 1}))
				require.Eventually(t, func() bool { return advance(sdma.DoorbellOffset) >= full }, 15*time.Second, time.Millisecond)
				scrapeUntil(t, pe, 0, func(c shmem.Counters) bool { return c.RingFull > 0 && c.QueueWait > 10*time.Millisecond })
				time.Sleep(20 * time.Millisecond)
				require.EqualValues(t, full, advance(sdma.DoorbellOffset))
				Same(t, make([]byte, puts*bytes), shmem.View[byte](dst), "the destination while the proxy is stopped")

				resume()
				require.NoError(t, k.Close())
				Same(t, Random(puts*bytes), shmem.View[byte](dst), "the destination")
				require.EqualValues(t, puts*abi.SlotBytes, advance(sdma.DoorbellOffset))
				require.EqualValues(t, puts*abi.SlotBytes, advance(sdma.ReadPtrOffset))
				link := Must(pe.Counters())(t)[0]
				require.LessOrEqual(t, link.RingFull, uint64(puts-slots+1))
				require.Less(t, link.QueueWait, time.Since(start), "threads that wait together count once")
			})
		}
	})
}

// Every wave puts again and again with no wait, until the largest ring has wrapped twice.
func TestManyProducersWrapARing(t *testing.T) {
	const bytes, workgroups = 64, 2
	Each(t, []Target{GPUHost}, func(t *testing.T, target Target) {
		target.Config.SDMAThreshold = bytes
		target.Run(t, 1, func(pe *shmem.PE) {
			k := Must(probe.Load(pe))(t)
			producers := workgroups * k.Waves
			total, rounds := producers*bytes, 2*rocm.RingBytes/abi.SlotBytes/producers+1
			dst, src := Must(pe.Calloc(int64(total)))(t), Must(pe.Alloc(int64(total)))(t)
			for seed, rounds := range []int{rounds, 1} {
				Write(t, pe, src, Random(total, seed))
				require.NoError(t, k.Launch("transfer", workgroups, abi.ProbeArgs{
					Dst: probe.At(dst), Src: probe.At(src), Bytes: bytes, Rounds: uint32(rounds), Group: abi.ProbeWave,
				}))
				require.NoError(t, pe.Quiet())
				Same(t, Random(total, seed), Read[byte](t, pe, dst), "after %d rounds", rounds)
			}
			require.EqualValues(t, producers*(rounds+1), Must(pe.Traffic())(t)[0].Packets)
			require.NoError(t, k.Close())
		})
	})
}

// On AMD a wave's lanes run in lockstep. Here each waits for its turn behind others of its wave,
// and in the largest case for room too: the threads reserve more slots than a ring has.
func TestLanesOfAWaveSubmitToSeveralRingsAtOnce(t *testing.T) {
	const bytes = 24
	Each(t, []Target{GPUHost}, func(t *testing.T, target Target) {
		target.Config.SDMAThreshold = bytes
		for _, c := range []struct{ pes, threads int }{{3, 512}, {2, 2048}} {
			target.Run(t, c.pes, func(pe *shmem.PE) {
				k := Must(probe.Load(pe))(t)
				workgroups := (c.threads + k.Threads - 1) / k.Threads
				threads := workgroups * k.Threads
				each := threads * bytes
				dst, src, word := Must(pe.Malloc(int64(each)))(t), Must(pe.Alloc(int64(each)))(t), Must(pe.Calloc(8))(t)
				Write(t, pe, src, Random(each, c.pes))
				require.NoError(t, pe.Fill(dst, 0xA5))
				require.NoError(t, pe.Barrier())
				if pe.Rank() == 0 {
					require.NoError(t, k.Launch("scatter", workgroups, abi.ProbeArgs{
						Dst: probe.At(dst), Src: probe.At(src), Word: probe.At(word), Bytes: bytes, Rounds: uint32(c.pes),
					}))
					require.NoError(t, pe.Quiet())
				}
				require.NoError(t, k.Close())
				require.Equal(t, []uint64{uint64(threads)}, Read[uint64](t, pe, word), "signals")
				Same(t, Random(each, c.pes), Read[byte](t, pe, dst), "%+v", c)
			})
		}
	})
}
