package shmem_test

import (
	"math"
	"math/bits"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/testing/need"
	"github.com/moeshmem/moeshmem/internal/testing/probe"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

func TestEveryGroupPutsGetsAndSignals(t *testing.T) {
	const lowThreshold = 1024
	Each(t, []Target{GPU, GPUHost, GPUMultinode, GPUHostMultinode}, func(t *testing.T, target Target) {
		target.Config.SDMAThreshold = lowThreshold
		target.Run(t, 2, func(pe *shmem.PE) {
			m := newMember(t, target, pe)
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
	eachJob(t, []Target{GPU, GPUHost, GPUMultinode}, 3, func(t *testing.T, pe *shmem.PE) {
		k := Must(probe.Load(pe))(t)
		words := Must(pe.Calloc(16))(t)
		require.NoError(t, k.Launch("barrier", 1, abi.ProbeArgs{Word: probe.At(words), Result: probe.At(words) + 8, Rounds: 200}))
		require.NoError(t, k.Close())
		require.Equal(t, []uint64{600, 0}, Read[uint64](t, pe, words), "adds, and barriers left early")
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
	eachJob(t, []Target{GPUShared}, 2, func(t *testing.T, pe *shmem.PE) {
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
}

// Host threads can stand for two GPUs, as can a machine that has them.
func TestPEsOnTwoGPUs(t *testing.T) {
	need.That(t, need.TwoGPUs, len(NeedGPUs(t)) > 1)
	target := Target{Name: "peers", Config: shmem.Config{Backend: shmem.GPU, Devices: []int{0, 1}, SDMA: shmem.SDMAOn}, Packets: true}
	target.Run(t, 2, func(pe *shmem.PE) {
		m := newMember(t, target, pe)
		require.Equal(t, m.me, pe.Device().Ordinal)
		pathRule(m)
		putAndGet(m)
		signalThroughBothPaths(m)
	})
}

func TestAKernelsWords(t *testing.T) {
	Label(t, Core)
	Each(t, []Target{GPU, GPUMultinode, GPUHostMultinode}, func(t *testing.T, target Target) {
		target.Run(t, 2, func(pe *shmem.PE) {
			m := newMember(t, target, pe)
			k := Must(probe.Load(pe))(t)
			kernelAtomics(m, k)
			kernelValues(m, k)
			kernelWatches(m, k)
			m.ok(k.Close())
		})
	})
}

func kernelAtomics(m member, k *probe.Kernels) {
	const each, threads, factor = 100, 200, 0x9E3779B97F4A7C15
	b := Must(m.Calloc(int64(unsafe.Sizeof(abi.ProbeWords{}))))(m.t)
	Write(m.t, m.PE, b, shm.BytesOf(&abi.ProbeWords{Cleared: math.MaxUint32}))
	m.ok(m.Barrier())
	m.ok(k.Launch("atomics", 1, abi.ProbeArgs{Word: probe.At(b), Rounds: each, Value: factor, PE: 1}))
	m.ok(m.Barrier())
	copied := Must(m.Alloc(b.Len()))(m.t)
	m.ok(m.Get(copied, b, 1))
	got := *shm.At[abi.ProbeWords](Read[byte](m.t, m.PE, copied))
	want := abi.ProbeWords{Tickets: threads, Cleared: 0xAAAAAAAA, Counter: math.Float32bits(threads / 2), Last: -7, Swapped: got.Swapped, SwapSum: -got.Swapped}
	for i := range uint64(threads) {
		want.Claimed[i/64] |= bits.RotateLeft64(1, int(i))
		want.Sum -= int64(i+1) << 31
		want.Mixed ^= (i + 1) * factor
		want.SwapSum += i + 1
	}
	require.Equal(m.t, want, got)
}

func kernelValues(m member, k *probe.Kernels) {
	dst, src := Must(m.Calloc(16))(m.t), Must(m.Malloc(16))(m.t)
	Write(m.t, m.PE, src, Random(16, m.me))
	m.ok(m.Barrier())
	m.ok(k.Launch("values", 1, abi.ProbeArgs{Dst: probe.At(dst), Src: probe.At(src), PE: uint32(m.next)}))
	m.ok(m.Barrier())
	require.Equal(m.t, append(Random(15, m.me), 0), Read[byte](m.t, m.PE, dst))
}

// Only PE 0's words are short of their values, until PE 1's own kernel has ended.
func kernelWatches(m member, k *probe.Kernels) {
	words, values, skip, out := Must(m.Malloc(16))(m.t), Must(m.Malloc(16))(m.t), Must(m.Malloc(16))(m.t), Must(m.Calloc(56))(m.t)
	Write(m.t, m.PE, values, []int32{0, 0, 0, 9})
	Write(m.t, m.PE, skip, []int32{1, 0, 0, 0})
	Write(m.t, m.PE, words, [][]int32{{-1, 0, -5, 8}, {3, -1, -1, -1}}[m.me])
	m.ok(k.Launch("watch", 1, abi.ProbeArgs{Word: probe.At(words), Src: probe.At(values), Dst: probe.At(skip), Result: probe.At(out)}))
	if m.me == 1 {
		m.ok(m.Quiet())
		time.Sleep(20 * time.Millisecond)
		m.ok(shmem.PutValue(m, shmem.Elements[int32](words, 1, 1), int32(-1), 0))
	}
	m.ok(m.Barrier())
	got := Read[uint32](m.t, m.PE, out)
	require.Equal(m.t, [][]uint32{{0, 2, 2, 2, 3, 0, 0}, {1, 1, 3, 1, 2, 3, 0}}[m.me], got[:7], "tests")
	require.Contains(m.t, []uint32{1, 2}, got[7], "any")
	require.Equal(m.t, []uint32{3, 1, 2, 3, 0, 1}, got[8:], "some, after all")
}

func TestAKernelsContextsHaveTheirOwnQuiets(t *testing.T) {
	eachJob(t, []Target{GPUProxy}, 1, func(t *testing.T, pe *shmem.PE) {
		k := Must(probe.Load(pe))(t)
		dst, src, result := Must(pe.Calloc(threshold+4))(t), Must(pe.Alloc(threshold+4))(t), Must(pe.Calloc(8))(t)
		Write(t, pe, src, Random(threshold+4))
		quiets, resume := shm.At[atomic.Uint64](shmem.View[byte](result)), StopProxy(t)
		require.NoError(t, k.Launch("contexts", 1, abi.ProbeArgs{Dst: probe.At(dst), Src: probe.At(src), Bytes: threshold / 4, Result: probe.At(result)}))
		require.Eventually(t, func() bool { return quiets.Load() != 0 }, 15*time.Second, time.Millisecond)
		time.Sleep(20 * time.Millisecond)
		require.EqualValues(t, 1, quiets.Load(), "while the proxy is stopped")
		resume()
		require.NoError(t, k.Close())
		require.EqualValues(t, 2, quiets.Load())
		Same(t, Random(threshold+4), shmem.View[byte](dst), "both puts")
	})
}
