package shmem_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/rocm"
	"github.com/moeshmem/moeshmem/internal/testing/probe"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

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
