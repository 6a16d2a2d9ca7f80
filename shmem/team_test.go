package shmem_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/endpoint"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// newBarrierStep returns a step in which PEs 0 and 2 put to each other before a barrier of all PEs. On a GPU it is a graph.
func newBarrierStep(t *testing.T, pe *shmem.PE) (step func(round int)) {
	const bytes = 1000
	memory, src := Must(pe.Malloc(bytes))(t), Must(pe.Alloc(bytes))(t)
	partner := []int{2, 1, 0}[pe.Rank()]
	run := func() error {
		require.NoError(t, pe.PutOnStream(pe.Stream(), memory, src, partner))
		return pe.BarrierOnStream(pe.Stream(), pe.World())
	}
	if device := pe.Device(); device != nil {
		graph := Must(device.Capture(pe.Stream(), run))(t)
		t.Cleanup(func() { require.NoError(t, graph.Close()) })
		run = func() error { return graph.Launch(pe.Stream()) }
	}
	require.NoError(t, pe.Barrier())
	return func(round int) {
		if pe.Rank() == 2 {
			time.Sleep(20 * time.Millisecond) // a barrier that waited for nobody would let PE 0 read too soon
		}
		Write(t, pe, src, Random(bytes, round, pe.Rank()))
		require.NoError(t, run())
		Same(t, Random(bytes, round, partner), Read[byte](t, pe, memory), "round %d on PE %d", round, pe.Rank())
		require.NoError(t, pe.TeamBarrier(pe.World()))
	}
}

func TestTeamBarriersGoOnAmongTheLiving(t *testing.T) {
	Each(t, maskTargets, func(t *testing.T, target Target) {
		for _, elastic := range []bool{false, true} {
			passed := newEvent()
			target.Run(t, 3, func(pe *shmem.PE) {
				life := endpoint.NewLifecycle(endpoint.Of(pe), endpoint.Kind{})
				life.Elastic = elastic
				require.NoError(t, life.InStep(nil, nil))
				step := newBarrierStep(t, pe)
				step(0)
				if err := pe.Barrier(); pe.Rank() == 1 {
					if elastic {
						time.Sleep(100 * time.Millisecond) // the others are waiting by then
						require.NoError(t, pe.Exclude(1))
					}
					<-passed.happened
					require.NoError(t, pe.Rejoin())
				} else {
					defer passed.announce()
					if require.NoError(t, err); !elastic {
						require.NoError(t, pe.Mask(1))
					}
					step(1)
					passed.announce()
					require.Equal(t, []int{1}, Must(pe.Admit(1))(t))
				}
				step(2)
			})
		}
	})
}

// PE 0 has asked for nothing elastic, so it must hear that PE 1's puts may be missing.
func TestAnotherPEsExclusionPassesNoTeamBarrierByDefault(t *testing.T) {
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		target.Config.Timeout = time.Second
		target.Run(t, 2, func(pe *shmem.PE) {
			if require.NoError(t, pe.Barrier()); pe.Rank() == 1 {
				time.Sleep(100 * time.Millisecond)
				require.NoError(t, pe.Exclude(1))
				return
			}
			require.ErrorContains(t, pe.TeamBarrier(pe.World()), "PE 1")
			awaitMasked(t, pe, 1)
			require.ErrorContains(t, pe.TeamBarrier(pe.World()), "is masked: call Mask or Barrier")
			require.NoError(t, pe.Mask())
			require.NoError(t, pe.TeamBarrier(pe.World()))
		})
	})
}
