package shmem_test

import (
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/testing/need"
	"github.com/moeshmem/moeshmem/internal/testing/probe"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

func TestEveryGroupPutsGetsAndSignals(t *testing.T) {
	const lowThreshold = 1024
	Each(t, []Target{GPU, GPUHost, GPUMultinode, GPUHostMultinode}, func(t *testing.T, target Target) {
		target.Config.SDMAThreshold = lowThreshold
		target.Run(t, 2, func(pe *shmem.PE) {
			m := member{pe, t, target, pe.Rank(), 1 - pe.Rank(), 1 - pe.Rank()}
			k := Must(probe.Load(pe))(t)
			const most = 2 << 20
			remote, word := Must(pe.Malloc(most))(t), Must(pe.Malloc(8))(t)
			for _, local := range []shmem.Buffer{Must(pe.Alloc(most))(t), m.foreign(most)} {
				for _, c := range []struct{ group, workgroups, groups, bytes int }{
					{abi.ProbeThread, 1, k.Threads, 37}, {abi.ProbeThread, 1, k.Threads, lowThreshold},
					{abi.ProbeWave, 2, 2 * k.Waves, 1001}, {abi.ProbeWave, 2, 2 * k.Waves, 4100},
					{abi.ProbeWorkgroup, 3, 3, 1000}, {abi.ProbeWorkgroup, 3, 3, 70001},
					{abi.ProbeTiled, 3, 3, 300000},
				} {
					total := c.groups * c.bytes
					run := func(op uint32, dst, src shmem.Buffer) {
						m.ok(pe.Fill(dst, 0xA5))
						m.ok(pe.Fill(word, 0))
						m.ok(pe.Barrier())
						m.ok(k.Launch("transfer", c.workgroups, abi.ProbeArgs{
							Dst: probe.At(dst), Src: probe.At(src), Word: probe.At(word), Bytes: uint64(c.bytes),
							Rounds: 1, Group: uint32(c.group), Op: op, PE: uint32(m.next),
						}))
						sender := m.prev
						switch op {
						case abi.ProbePut:
							m.ok(pe.Barrier())
						case abi.ProbeGet:
							sender = m.me
						default:
							Must(pe.WaitUntil(word, shmem.Equal, uint64(c.groups)))(t)
						}
						Same(t, Random(total, sender, c.bytes), Read[byte](t, pe, dst.Slice(0, int64(total))), "call %d by %+v", op, c)
						m.ok(pe.Barrier())
					}
					Write(t, pe, local, Random(total, m.me, c.bytes))
					run(abi.ProbePut, remote, local)
					run(abi.ProbeGet, local, remote)
					run(abi.ProbePutSignal, remote, local)
				}
			}
			m.ok(k.Close())
		})
	})
}

func TestAKernelsBarrier(t *testing.T) {
	Each(t, []Target{GPU, GPUHost, GPUMultinode}, func(t *testing.T, target Target) {
		target.Run(t, 3, func(pe *shmem.PE) {
			k := Must(probe.Load(pe))(t)
			words := Must(pe.Calloc(16))(t)
			require.NoError(t, k.Launch("barrier", 1, abi.ProbeArgs{Word: probe.At(words), Result: probe.At(words) + 8, Rounds: 200}))
			require.NoError(t, k.Close())
			require.Equal(t, []uint64{600, 0}, Read[uint64](t, pe, words), "adds, and barriers left early")
		})
	})
}

// With the proxy stopped, more producers than slots fill the ring. Then it wraps.
func TestKernelsFillTheRing(t *testing.T) {
	const bytes, slots = 64, sdma.RingBytes / abi.SlotBytes
	Each(t, []Target{GPUProxy}, func(t *testing.T, target Target) {
		target.Config.SDMAThreshold = bytes
		target.Run(t, 1, func(pe *shmem.PE) {
			k := Must(probe.Load(pe))(t)
			workgroups := 3*slots/k.Threads + 1
			total := workgroups * k.Threads * bytes
			dst, src := Must(pe.Calloc(int64(total)))(t), Must(pe.Alloc(int64(total)))(t)
			Write(t, pe, src, Random(total))
			doorbell := shm.At[atomic.Uint64](endpoint.Of(pe).(*endpoint.GPU).Rings.Host[sdma.DoorbellOffset:])

			resume := StopProxy(t)
			require.NoError(t, k.Launch("transfer", workgroups, abi.ProbeArgs{Dst: probe.At(dst), Src: probe.At(src), Bytes: bytes, Rounds: 1}))
			const full = sdma.RingBytes - abi.SlotBytes
			require.Eventually(t, func() bool { return doorbell.Load() >= full }, 15*time.Second, time.Millisecond)
			time.Sleep(20 * time.Millisecond)
			require.EqualValues(t, full, doorbell.Load())
			Same(t, make([]byte, total), shmem.View[byte](dst), "the destination while the proxy is stopped")

			resume()
			require.NoError(t, k.Close())
			require.EqualValues(t, total/bytes*abi.SlotBytes, doorbell.Load())
			Same(t, Random(total), shmem.View[byte](dst), "the destination")
		})
	})
}

func TestALostProxyAbortsTheJob(t *testing.T) {
	Each(t, []Target{GPUProxy}, func(t *testing.T, target Target) {
		target.Config.Timeout = time.Hour
		err := shmem.Run(t.Context(), target.With(1), func(pe *shmem.PE) error {
			dst, src := Must(pe.Malloc(threshold))(t), Must(pe.Alloc(threshold))(t)
			StopProxy(t)
			require.NoError(t, pe.PutNBI(dst, src, 0))
			require.NoError(t, syscall.Kill(ProxyPID(t), syscall.SIGKILL))
			return pe.Quiet()
		})
		require.ErrorIs(t, err, shmem.ErrAborted)
		require.ErrorContains(t, err, "proxy process ended")
	})
}

func TestCallsFollowTheCallersStream(t *testing.T) {
	Each(t, []Target{GPUShared}, func(t *testing.T, target Target) {
		target.Run(t, 2, func(pe *shmem.PE) {
			m := member{PE: pe, t: t}
			k, device := Must(probe.Load(pe))(t), pe.Device()
			own, stream := pe.Stream(), Must(device.NewStream())(t)
			dst, src := Must(pe.Calloc(4096))(t), m.foreign(4096)
			require.ErrorContains(t, pe.SetStream(hip.Stream(0)), "default stream")
			m.ok(pe.SetStream(stream))

			m.ok(k.Launch("delay", 1, abi.ProbeArgs{Value: uint64(20 * time.Millisecond)}))
			m.ok(device.Fill(stream, src.DevicePtr(), 7, src.Len()))
			m.ok(pe.PutNBI(dst, src, 1-pe.Rank()))
			m.ok(pe.Barrier())
			Same(t, slices.Repeat([]byte{7}, 4096), Read[byte](t, pe, dst), "the put behind the fill")
			m.ok(pe.SetStream(own))
			m.ok(k.Close())
			m.ok(device.DestroyStream(stream))
		})
	})
}

// Host threads can stand for two GPUs, as can a machine that has them.
func TestPEsOnTwoGPUs(t *testing.T) {
	need.That(t, need.TwoGPUs, len(NeedGPUs(t)) > 1)
	target := Target{Name: "peers", Config: shmem.Config{Backend: shmem.GPU, Devices: []int{0, 1}, SDMA: shmem.SDMAOn}, Packets: true}
	target.Run(t, 2, func(pe *shmem.PE) {
		m := member{pe, t, target, pe.Rank(), 1 - pe.Rank(), 1 - pe.Rank()}
		require.Equal(t, m.me, pe.Device().Ordinal)
		pathRule(m)
		putAndGet(m)
		signalThroughBothPaths(m)
	})
}
