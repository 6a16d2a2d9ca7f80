package dispatch_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/testing/probe"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

// The engine is frozen, so a packet that has been rung stays outstanding. Once
// the host has seen the first, it rewrites the last token. If the new values
// arrive, the kernel read and quantised them after it issued that packet.
func TestKernelQuantisesWhileAPacketIsOutstanding(t *testing.T) {
	Label(t, Slow)
	Each(t, []Target{GPUProxy}, func(t *testing.T, target Target) {
		c := dispatch.Config{Hidden: 7168, Experts: 1, TopK: 1, MaxTokens: 8192, Rows: dispatch.FP8, Workgroups: 1}
		if target.Emulated() {
			c.MaxTokens = 1024
		}
		target.Config.HeapBytes = 512 << 20
		target.Run(t, 1, func(pe *shmem.PE) {
			r := newRig(t, target, pe, c)
			s := r.step(1, func(*rand.Rand, int, int, int) int64 { return 0 }, c.MaxTokens)
			tokens := r.load(s, 0)
			tokens.Rows = Must(pe.Malloc(int64(len(s.inputs[0].rows))))(t) // host memory, which both sides reach
			rows, lastRow := shmem.View[byte](tokens.Rows), (c.MaxTokens-1)*2*c.Hidden
			want, _ := s.wire(0, c.MaxTokens-1)
			ring := endpoint.Of(pe).(*endpoint.GPU).Rings.Host
			doorbell, read := shm.At[atomic.Uint64](ring[sdma.DoorbellOffset:]), shm.At[atomic.Uint64](ring[sdma.ReadPtrOffset:])

			// The host loses the race only if it is descheduled for the whole kernel.
			require.True(t, slices.ContainsFunc(make([]int, 5), func(int) bool {
				copy(rows, s.inputs[0].rows[:lastRow])
				clear(rows[lastRow:])
				r.ok(pe.Quiet())
				resume, start := StopProxy(t), doorbell.Load()
				b := Must(r.DispatchSend(r.stream, tokens))(t)
				for deadline := time.Now().Add(10 * time.Second); doorbell.Load() == start && time.Now().Before(deadline); {
				}
				copy(rows[lastRow:], s.inputs[0].rows[lastRow:])
				r.ok(r.Wait(r.stream))
				require.Greater(t, doorbell.Load(), start)
				require.Equal(t, start, read.Load(), "the kernel has ended with every packet outstanding")
				resume()
				r.ok(r.settle(r.DispatchReceive(r.stream, b)))
				return bytes.Equal(want, shmem.View[byte](b.Rows)[(c.MaxTokens-1)*b.RowStride:][:c.Hidden])
			}), "the last token was always quantised before the first packet was rung")
			r.close()
		})
	})
}

// Each of these calls waits for the running kernel, which waits for its packets.
// An engine inside this process would wait for the call, and nothing would move.
func TestEngineWorksWhileTheApplicationIsInTheDriver(t *testing.T) {
	Label(t, Slow)
	Each(t, []Target{GPUProxy}, func(t *testing.T, target Target) {
		target.Run(t, 2, func(pe *shmem.PE) {
			r := newRig(t, target, pe, dispatch.Config{Hidden: 2048, Experts: 4, TopK: 2, MaxTokens: 128})
			device := pe.Device()
			memory, image := Must(device.Malloc(64<<20))(t), Must(probe.Object(device.Arch))(t)
			var module *hip.Module
			for seed, call := range []func(){
				func() { r.ok(device.Free(memory)) },
				func() { module = Must(device.Load(image))(t); Must(module.Kernel("probe_delay", 64, 0))(t) },
			} {
				s := r.step(seed, nil, 128, 128)
				tokens := r.load(s, 0)
				resume := func() {}
				if r.ok(pe.Barrier()); r.me == 0 {
					resume = StopProxy(t)
				}
				r.ok(pe.Barrier())
				b := Must(r.Dispatch(r.stream, tokens))(t)
				r.ok(endpoint.Of(pe).Info().Agree("launched"))
				require.True(t, Must(device.Busy(r.stream))(t), "the dispatch waits for the engine")
				r.ok(endpoint.Of(pe).Info().Agree("checked"))
				// The engine starts only once the call is under way.
				resumed := make(chan struct{})
				time.AfterFunc(100*time.Millisecond, func() { resume(); close(resumed) })
				call()
				<-resumed
				r.meet() // a PE that is still in the call would wait for the other's combine
				r.checkReceived(s, b)
				r.writeResults(s, b)
				r.combine(s, b, 0, false)
			}
			r.close()
			r.ok(module.Close())
		})
	})
}

// Rows of 4 KiB with 512 bytes of scales: 8 rows' scales reach the threshold.
func TestLongScalesFollowTheRowsAsAPacket(t *testing.T) {
	Label(t, Tiny)
	toPeer := func(_ *rand.Rand, pe, _, _ int) int64 { return int64(1 - pe) }
	Each(t, []Target{GPUHost}, func(t *testing.T, target Target) {
		lowThreshold(target).Run(t, 2, func(pe *shmem.PE) {
			c := dispatch.Config{Hidden: 8, Experts: 2, TopK: 1, MaxTokens: 9, Rows: dispatch.Opaque, RowBytes: 4096, ScaleBytes: 512}
			eachLayout(t, target, pe, c, func(r *rig) {
				for _, c := range [][2]int{{7, 7 * 4096}, {8, 8 * (4096 + 512)}} {
					before := Must(pe.Traffic())(t)[1-r.me].PacketBytes
					r.receive(r.step(c[0], toPeer, c[0], c[0]), 0, false)
					require.EqualValues(t, c[1], Must(pe.Traffic())(t)[1-r.me].PacketBytes-before)
				}
			})
		})
	})
}
