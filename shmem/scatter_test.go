package shmem_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/testing/probe"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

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
