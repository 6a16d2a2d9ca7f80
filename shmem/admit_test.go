package shmem_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// inEveryKindOfJob runs body on four PEs that share a control block, and then on four with three blocks between them.
func inEveryKindOfJob(t *testing.T, body func(t *testing.T, pe *shmem.PE)) {
	Each(t, maskTargets, func(t *testing.T, target Target) {
		target.Run(t, 4, func(pe *shmem.PE) { body(t, pe) })
	})
	t.Run("connected", func(t *testing.T) { onMachines(t, 4, 3, time.Minute, body) })
}

func awaitMasked(t *testing.T, pe *shmem.PE, peer int) {
	require.Eventually(t, func() bool { return slices.Contains(pe.Masked(), peer) }, time.Minute, time.Millisecond)
}

// requireAllReachAll has each live PE put a short and a long message to every other, and checks what has arrived.
// memory has a region of 8 + threshold bytes for each PE.
func requireAllReachAll(t *testing.T, pe *shmem.PE, memory, src shmem.Buffer, round int) {
	const each = 8 + threshold
	require.NoError(t, pe.Fill(memory, 0xEE))
	Write(t, pe, src, Random(each, round, pe.Rank()))
	require.NoError(t, pe.Barrier())
	live := slices.Collect(endpoint.Of(pe).Info().Live())
	for _, peer := range live {
		region := memory.Slice(each*int64(pe.Rank()), each)
		require.NoError(t, pe.PutNBI(region, src.Slice(0, 8), peer))
		require.NoError(t, pe.PutNBI(region.Slice(8, threshold), src.Slice(8, threshold), peer))
	}
	require.NoError(t, pe.Barrier())
	for _, peer := range live {
		Same(t, Random(each, round, peer), Read[byte](t, pe, memory.Slice(each*int64(peer), each)), "round %d, from PE %d to PE %d", round, peer, pe.Rank())
	}
	require.NoError(t, pe.Barrier())
}

func allocateMessages(t *testing.T, pe *shmem.PE) (memory, src shmem.Buffer) {
	return Must(pe.Malloc(int64(pe.Size()) * (8 + threshold)))(t), Must(pe.Alloc(8 + threshold))(t)
}

func TestCollectiveCallsGoOnWithoutAnExcludedPE(t *testing.T) {
	inEveryKindOfJob(t, func(t *testing.T, pe *shmem.PE) {
		memory, src := allocateMessages(t, pe)
		old := Must(pe.Malloc(128))(t)
		switch err := pe.Barrier(); pe.Rank() {
		case 3:
			awaitMasked(t, pe, 3)
			require.ErrorIs(t, pe.Barrier(), shmem.ErrMasked)
			return
		case 1:
			time.Sleep(50 * time.Millisecond) // the others are waiting by then
			require.NoError(t, errors.Join(err, pe.Exclude(3)))
		}
		require.NoError(t, pe.Barrier())
		require.Equal(t, []int{3}, pe.Masked())
		require.NoError(t, pe.Free(old))
		for range 2 {
			fresh := Must(pe.Calloc(128))(t)
			require.Equal(t, old.Address()+128, fresh.Address(), "the first block that PE 3 never knew")
			require.NoError(t, pe.Free(fresh))
		}
		require.NoError(t, pe.PutNBI(memory, src, 3))
		requireAllReachAll(t, pe, memory, src, 0)
	})
}

func TestExcludedPEsComeBack(t *testing.T) {
	inEveryKindOfJob(t, func(t *testing.T, pe *shmem.PE) {
		memory, src := allocateMessages(t, pe)
		info, resets := endpoint.Of(pe).Info(), 0
		life := endpoint.NewLifecycle(endpoint.Of(pe), endpoint.Kind{})
		life.OnAdmit(func() error {
			resets++
			require.EqualValues(t, resets, info.Membership().Generation)
			require.Zero(t, info.Unreachable())
			return nil
		})
		// On three machines, PEs 0 and 1 are one whole machine, and PE 3 another.
		for round, late := range [][]int{{3}, {0}, {0, 1}, {1, 2, 3}, {3}} {
			old := Must(pe.Malloc(128))(t)
			if err := pe.Barrier(); slices.Contains(late, pe.Rank()) {
				awaitMasked(t, pe, pe.Rank())
				require.NoError(t, pe.Rejoin())
			} else {
				require.NoError(t, errors.Join(err, pe.Exclude(late...)))
				named := late
				if round%2 == 1 {
					require.Eventually(t, func() bool { return slices.Equal(pe.Joining(), late) }, time.Minute, time.Millisecond)
					named = nil
				}
				require.Equal(t, late, Must(pe.Admit(named...))(t))
			}
			require.Empty(t, pe.Masked())
			require.Empty(t, pe.Joining())
			require.Empty(t, Must(pe.Admit())(t))
			require.Equal(t, round+1, resets)
			requireAllReachAll(t, pe, memory, src, round)
			require.NoError(t, pe.TeamBarrier(pe.World()))
			require.NoError(t, pe.Free(old))
			fresh := Must(pe.Malloc(128))(t)
			require.Equal(t, old.Address(), fresh.Address(), "no PE that knew the block is masked any more")
			require.NoError(t, pe.Free(fresh))
		}
		require.NoError(t, pe.Mask())
	})
}

func TestAPEWithOtherBlocksIsRefusedAndTheJobGoesOn(t *testing.T) {
	inEveryKindOfJob(t, func(t *testing.T, pe *shmem.PE) {
		memory, src := allocateMessages(t, pe)
		require.NoError(t, pe.Barrier())
		if pe.Rank() == 2 {
			require.NoError(t, pe.Exclude(2))
			require.ErrorContains(t, pe.Rejoin(), "the others hold a block of 4096 bytes, and it holds nothing")
			require.Contains(t, pe.Masked(), 2)
			return
		}
		Must(pe.Malloc(4096))(t)
		admitted, err := pe.Admit(2)
		require.Empty(t, admitted)
		require.ErrorContains(t, err, "PEs [2] to Rejoin")
		requireAllReachAll(t, pe, memory, src, 0)
	})
}

func TestAdmitAndRejoinTimeOutAndCanBeRepeated(t *testing.T) {
	gaveUp := [2]event{newEvent(), newEvent()}
	CPU.Run(t, 2, func(pe *shmem.PE) {
		// The monitor reads the timeout only during an elastic wait, and a PE that is alone has none.
		briefly := func(call func() error) {
			info := endpoint.Of(pe).Info()
			defer func(usual time.Duration) { info.Timeout = usual }(info.Timeout)
			info.Timeout = 50 * time.Millisecond
			require.ErrorAs(t, call(), new(*shmem.TimeoutError))
			gaveUp[pe.Rank()].announce()
		}
		if pe.Rank() == 1 {
			require.NoError(t, pe.Exclude(1))
			briefly(pe.Rejoin)
			<-gaveUp[0].happened
			require.NoError(t, pe.Rejoin())
		} else {
			<-gaveUp[1].happened
			require.Empty(t, pe.Joining())
			briefly(func() error { return errorOf(pe.Admit(1)) })
			require.Equal(t, []int{1}, Must(pe.Admit(1))(t))
		}
		require.NoError(t, pe.Barrier())
	})
}

func TestAdmitIsToldFromOtherCalls(t *testing.T) {
	CPU.Run(t, 2, func(pe *shmem.PE) {
		call := [](func() error){pe.Barrier, func() error { return errorOf(pe.Admit(1)) }}[pe.Rank()]
		require.ErrorContains(t, call(), "PE 0 called Barrier() but PE 1 called Admit(PEs [1])")
		require.NoError(t, pe.Barrier())
	})
}

// A joiner that has asked, or a survivor, goes silent. The others exclude it, and finish.
func TestAdmitGoesOnWithoutAPEThatStalls(t *testing.T) {
	for _, silent := range []int{1, 3} {
		onMachines(t, 4, 3, 2*time.Second, func(t *testing.T, pe *shmem.PE) {
			memory, src := allocateMessages(t, pe)
			require.NoError(t, pe.Barrier())
			info := endpoint.Of(pe).Info()
			if pe.Rank() >= 2 {
				require.NoError(t, pe.Exclude(pe.Rank()))
			}
			switch pe.Rank() {
			case silent:
				if silent == 3 {
					require.True(t, control.SetOf(2, 3) == Must(info.AwaitAdmission(func() error { return nil }, func() bool { return false }))(t))
				}
				awaitMasked(t, pe, silent)
				return
			case 0, 1:
				awaitMasked(t, pe, 2)
				awaitMasked(t, pe, 3)
				admitted, err := pe.Admit(2, 3)
				require.Equal(t, silent == 3, err != nil, err)
				require.Equal(t, slices.DeleteFunc([]int{2, 3}, func(pe int) bool { return pe == silent }), admitted)
			default:
				for err := pe.Rejoin(); err != nil; err = pe.Rejoin() {
					require.True(t, errors.As(err, new(*shmem.TimeoutError)), err)
				}
			}
			require.Equal(t, []int{silent}, pe.Masked())
			requireAllReachAll(t, pe, memory, src, 0)
		})
	}
}
