package soak

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/abi"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

func TestGoodRoundsPassAndSpoiltOnesShow(t *testing.T) {
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		target.Run(t, 2, func(pe *shmem.PE) {
			s := Must(New(pe, 1, 2))(t)
			for number := range 6 {
				require.NoError(t, s.Run(number, 3))
			}
			require.Zero(t, Must(s.Wrong())(t))

			for _, spoilt := range []uint32{abi.SoakExperts, abi.SoakCheck} {
				require.NoError(t, pe.Fill(s.wrong, 0))
				s.spoil = func(step uint32, batch dispatch.Batch) {
					// A received row's last channel, which the CPU's experts do not pass on; or an output.
					if step == spoilt && step == abi.SoakExperts {
						require.NoError(t, pe.Fill(batch.Rows.Slice(int64(batch.RowStride)-2, 2), 0x7E))
					} else if step == spoilt {
						require.NoError(t, pe.Fill(s.out.Slice(0, 2), 0x7E))
					}
				}
				require.NoError(t, s.Run(1, 8))
				require.NotZero(t, Must(s.Wrong())(t), "step %d", spoilt)
			}
			require.NoError(t, s.Close())
		})
	})
}
