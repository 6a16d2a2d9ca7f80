package shmem_test

import (
	"math"
	"math/bits"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/testing/probe"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

func TestAKernelsWords(t *testing.T) {
	Label(t, Core)
	Each(t, []Target{GPU, GPUMultinode, GPUHostMultinode}, func(t *testing.T, target Target) {
		target.Run(t, 2, func(pe *shmem.PE) {
			m := member{pe, t, target, pe.Rank(), 1 - pe.Rank(), 1 - pe.Rank()}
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
	Each(t, []Target{GPUProxy}, func(t *testing.T, target Target) {
		target.Run(t, 1, func(pe *shmem.PE) {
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
	})
}
