package dispatch_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// A GPU has kernels of their own for few tokens and for many, and PEs choose alone.
func TestEachLengthOfBatchMeetsEveryOther(t *testing.T) {
	const most = 1100
	Each(t, []Target{GPU}, func(t *testing.T, target Target) {
		target.Run(t, 3, func(pe *shmem.PE) {
			for _, c := range []dispatch.Config{
				{Hidden: 16, Experts: 11, TopK: 4, MaxTokens: most, Sources: true, Workgroups: 16},
				{Hidden: 16, Experts: 200, TopK: 12, MaxTokens: most, Rows: dispatch.FP8, Workgroups: 3},
			} {
				eachLayout(t, target, pe, c, func(r *rig) {
					for seed, counts := range [][]int{{most, 1, 32}, {2, 1024, 33}, {7, 0, 1023}} {
						r.wideIDs = (seed+r.me)%2 == 0
						s := r.step(seed, nil, counts...)
						if b := r.receive(s, 0, seed == 2); seed != 0 {
							r.combine(s, b, 0, false)
						}
					}
				})
			}
		})
	})
}

// A small batch by expert has a word for every 32 tokens at each expert and PE, up to a limit.
func TestSmallBatchesByExpertUpToTheirLimit(t *testing.T) {
	Each(t, []Target{GPU}, func(t *testing.T, target Target) {
		target.Run(t, 3, func(pe *shmem.PE) {
			for _, limit := range [][2]int{{573, 128}, {2301, 32}, {2302, 1}} {
				experts, most := limit[0], limit[1]
				c := dispatch.Config{Hidden: 16, Experts: experts, TopK: 5, MaxTokens: most + 1, Layout: dispatch.ByExpert, Sources: true}
				r := newRig(t, target, pe, c)
				for seed, counts := range [][]int{{most, most + 1, 0}, {most - 1, 1, most}} {
					s := r.step(seed, nil, counts...)
					r.combine(s, r.receive(s, 0, seed == 1), 0, false)
				}
				r.close()
			}
		})
	})
}

func TestEachLengthOfBatchNamesItsFirstBadID(t *testing.T) {
	Each(t, []Target{GPU}, func(t *testing.T, target Target) {
		target.Run(t, 1, func(pe *shmem.PE) {
			eachLayout(t, target, pe, dispatch.Config{Hidden: 8, Experts: 6, TopK: 8, MaxTokens: 1100}, func(r *rig) {
				for _, tokens := range []int{5, 1100} {
					for _, id := range []int64{6, -2, 1<<32 | 1, 1<<32 - 1} {
						r.wideIDs = id != int64(int32(id))
						s := r.step(1, nil, tokens)
						s.idsOf(0, tokens-2)[7], s.idsOf(0, tokens-1)[0] = id, id
						_, err := r.Dispatch(r.stream, r.load(s, 0))
						bad, found := errors.AsType[*dispatch.IDError](r.settle(err))
						require.True(t, found, "id %d among %d tokens", id, tokens)
						require.Equal(t, dispatch.IDError{Token: tokens - 2, ID: id, Experts: 6}, *bad)
					}
					r.round(r.step(2, nil, tokens))
				}
			})
		})
	})
}
