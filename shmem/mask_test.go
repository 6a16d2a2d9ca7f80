package shmem_test

import (
	"errors"
	"math"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/heap"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/testing/probe"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// maskTargets put PEs 0 and 1 on one machine, and those that are split put PE 2 on another.
var maskTargets = []Target{CPU, GPU, GPUHost, CPUMultinode, GPUMultinode}

// event is something that one PE of a test does, and others wait for outside the library.
type event struct {
	happened chan struct{}
	announce func()
}

func newEvent() event {
	happened := make(chan struct{})
	return event{happened, sync.OnceFunc(func() { close(happened) })}
}

// lateWrites returns one call of each kind that writes to a part of memory on PE 0.
func lateWrites(pe *shmem.PE, memory, src shmem.Buffer) map[string]func() error {
	word := func(i int64) shmem.Buffer { return memory.Slice(8*i, 8) }
	return map[string]func() error{
		"a short put": func() error { return pe.PutOnStream(pe.Stream(), word(0), src.Slice(0, 8), 0) },
		"a long put":  func() error { return pe.PutNBI(memory.Slice(64, threshold), src, 0) },
		"a signal": func() error {
			return pe.PutSignalNBI(word(1), src.Slice(0, 8), shmem.Signal{Word: word(2), Value: 1}, 0)
		},
		"an atomic": func() error { return shmem.Atomic(pe, shmem.AtomicAdd, word(3), uint64(1), 0) },
		"a value":   func() error { return shmem.PutValue(pe, word(4), uint8(1), 0) },
	}
}

func TestAMaskedPEWritesNothing(t *testing.T) {
	Each(t, maskTargets, func(t *testing.T, target Target) {
		for _, lost := range []int{1, 2}[:max(1, target.Config.Split)] {
			ready, masked, wrote := newEvent(), newEvent(), newEvent()
			target.Config.Timeout = 3 * time.Second // the masked PE's last quiet runs out if it is remote
			target.Run(t, 3, func(pe *shmem.PE) {
				memory, src := Must(pe.Calloc(64+threshold))(t), Must(pe.Alloc(threshold))(t)
				require.NoError(t, pe.Fill(src, 0xEE))
				if pe.Rank() == lost {
					defer wrote.announce()
					defer ready.announce()
				}
				var k *probe.Kernels
				if pe.Device() != nil {
					k = Must(probe.Load(pe))(t)
				}
				if pe.Rank() == lost {
					ready.announce()
					<-masked.happened
					writeLate(t, pe, k, memory, src)
					return
				}
				defer masked.announce()
				<-ready.happened
				require.NoError(t, pe.Mask(lost))
				require.NoError(t, pe.Barrier())
				masked.announce()
				<-wrote.happened
				Same(t, make([]byte, memory.Len()), Read[byte](t, pe, memory), "the memory of PE %d", pe.Rank())
				require.ErrorContains(t, pe.Get(src, memory.Slice(0, 8), lost), "is masked")
				require.NoError(t, pe.TeamBarrier(pe.World()))
			})
		}
	})
}

func writeLate(t *testing.T, pe *shmem.PE, k *probe.Kernels, memory, src shmem.Buffer) {
	for name, write := range lateWrites(pe, memory, src) {
		assert.ErrorIs(t, write(), shmem.ErrMasked, name)
	}
	_, noPtr := pe.Ptr(memory, 0)
	_, noBlock := pe.Malloc(8)
	for i, err := range []error{noPtr, noBlock, pe.Get(src, memory.Slice(0, 8), 0), pe.Quiet(), pe.TeamBarrier(pe.World())} {
		assert.ErrorIs(t, err, shmem.ErrMasked, i)
	}
	if k == nil {
		return
	}
	// No check on the host can stop kernels that were queued before, or graphs.
	gpu := endpoint.Of(pe).(*endpoint.GPU)
	if gpu.HostHeap {
		require.Eventually(t, func() bool {
			word := make([]uint32, 1)
			return gpu.Peek(word, endpoint.Span{Device: gpu.Context.Excluded}) == nil && word[0] != 0
		}, time.Minute, time.Millisecond)
	}
	put := abi.ProbeArgs{Dst: probe.At(memory) + 64, Src: probe.At(src), Word: probe.At(memory), Bytes: 8, Op: abi.ProbePutSignal, Group: abi.ProbeWorkgroup}
	if gpu.Near(0) { // these would wait for a remote PE's answer
		require.NoError(t, k.Launch("atomics", 1, abi.ProbeArgs{Word: probe.At(memory), Rounds: 1, Value: 3}))
		long := put
		long.Bytes = threshold
		require.NoError(t, k.Launch("transfer", 1, long))
	}
	require.NoError(t, k.Launch("transfer", 1, put))
	require.NoError(t, pe.Device().Sync(pe.Stream()))
	time.Sleep(50 * time.Millisecond) // for packets that nothing acknowledges
}

func TestOnlyMemoryThatAMaskedPEKnewIsKept(t *testing.T) {
	const quarter = 1 << 18
	Each(t, []Target{CPU, GPU, CPUMultinode}, func(t *testing.T, target Target) {
		target.Config.HeapBytes = 4 * quarter
		ready := newEvent()
		target.Run(t, 3, func(pe *shmem.PE) {
			freed, moved := Must(pe.Malloc(quarter))(t), Must(pe.Malloc(quarter))(t)
			if pe.Rank() == 2 {
				ready.announce()
				return
			}
			Write(t, pe, moved, Random(quarter, pe.Rank()))
			<-ready.happened
			require.NoError(t, pe.Mask(2))
			require.NoError(t, pe.Free(freed))
			safe := Must(pe.Realloc(moved, quarter))(t)
			for round := range 4 {
				fresh := Must(pe.Calloc(quarter))(t)
				// These stand for a put that was under way when its PE stalled.
				require.NoError(t, errors.Join(pe.Fill(freed, 0xEE), pe.Fill(moved, 0xEE)))
				Same(t, make([]byte, quarter), Read[byte](t, pe, fresh), "a new block")
				Same(t, Random(quarter, pe.Rank()), Read[byte](t, pe, safe), "the block that moved")
				if round == 1 {
					require.NoError(t, pe.Mask(), "which exposes nothing")
				}
				require.NoError(t, pe.Free(fresh))
			}
			_, err := pe.Malloc(quarter + 1)
			require.ErrorAs(t, err, new(*heap.FullError))
			require.ErrorContains(t, err, "524288 freed bytes are not reused")
		})
	})
}

// requireSameHeaps checks that a new block lies at one offset on every PE, and has that many bytes.
func requireSameHeaps(t *testing.T, pe *shmem.PE, bytes int64) {
	b, next := Must(pe.Calloc(bytes))(t), (pe.Rank()+1)%pe.Size()
	require.NoError(t, shmem.PutValue(pe, b, int64(100+next), next))
	require.NoError(t, pe.Barrier())
	require.EqualValues(t, 100+pe.Rank(), Read[int64](t, pe, b)[0])
	require.NoError(t, pe.Free(b))
}

func TestAPEThatIsLateForACallFailsItTooAndRecovers(t *testing.T) {
	const heapBytes, blockBytes = 1 << 20, 1 << 10
	calls := map[string]func(pe *shmem.PE, block shmem.Buffer) error{
		"Barrier": func(pe *shmem.PE, _ shmem.Buffer) error { return pe.Barrier() },
		"Free":    func(pe *shmem.PE, block shmem.Buffer) error { return pe.Free(block) },
		"Malloc":  func(pe *shmem.PE, _ shmem.Buffer) error { return errorOf(pe.Malloc(8)) },
		"Realloc": func(pe *shmem.PE, block shmem.Buffer) error { return errorOf(pe.Realloc(block, 2*blockBytes)) },
	}
	check := func(t *testing.T, pe *shmem.PE, gaveUp map[string]event) {
		info := endpoint.Of(pe).Info()
		for _, name := range []string{"Barrier", "Free", "Malloc", "Realloc"} {
			block := Must(pe.Malloc(blockBytes))(t)
			usual := info.Timeout
			switch pe.Rank() {
			case 0:
				info.Timeout = 100 * time.Millisecond
			case 2:
				<-gaveUp[name].happened
				time.Sleep(100 * time.Millisecond) // for the news to cross
			}
			err := calls[name](pe, block)
			if info.Timeout = usual; pe.Rank() == 0 {
				gaveUp[name].announce()
			}
			timeout, is := errors.AsType[*shmem.TimeoutError](err)
			require.True(t, is, "%s on PE %d: %v", name, pe.Rank(), err)
			require.NotEqual(t, 0, timeout.Peer, "PE 0 was in time")
			require.NoError(t, pe.Mask())
			require.NoError(t, pe.Free(block))
			requireSameHeaps(t, pe, heapBytes)
		}
	}
	events := func() map[string]event {
		all := map[string]event{}
		for name := range calls {
			all[name] = newEvent()
		}
		return all
	}
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		gaveUp := events()
		target.Config.HeapBytes = heapBytes
		target.Run(t, 3, func(pe *shmem.PE) { check(t, pe, gaveUp) })
	})
	gaveUp := events()
	onMachines(t, 3, 2, time.Minute, func(t *testing.T, pe *shmem.PE) { check(t, pe, gaveUp) })
}

// PE 0 begins two barriers that PE 1 never joins. If those still counted, PE 1 would pass its next alone.
func TestMaskPutsTeamBarriersBackInStep(t *testing.T) {
	Each(t, []Target{CPU, GPU, CPUMultinode}, func(t *testing.T, target Target) {
		target.Config.Timeout = 500 * time.Millisecond
		gaveUp := newEvent()
		target.Run(t, 2, func(pe *shmem.PE) {
			defer gaveUp.announce()
			word := Must(pe.Calloc(8))(t)
			if pe.Rank() == 0 {
				for range 2 {
					require.ErrorAs(t, pe.TeamBarrier(pe.World()), new(*shmem.TimeoutError))
				}
				gaveUp.announce()
			}
			<-gaveUp.happened
			require.NoError(t, pe.Mask())
			if pe.Rank() == 0 {
				time.Sleep(50 * time.Millisecond)
				require.NoError(t, shmem.PutValue(pe, word, int64(7), 1))
			}
			require.NoError(t, pe.TeamBarrier(pe.World()))
			require.EqualValues(t, 7*pe.Rank(), Read[int64](t, pe, word)[0])
		})
	})
}

func TestTheLongestTimeoutDoesNotOverflow(t *testing.T) {
	Each(t, []Target{CPU, GPU, CPUMultinode}, func(t *testing.T, target Target) {
		target.Config.Timeout = math.MaxInt64
		target.Run(t, 2, func(pe *shmem.PE) {
			for _, call := range []func() error{pe.Barrier, func() error { return pe.Mask() }, func() error { return pe.TeamBarrier(pe.World()) }} {
				time.Sleep(time.Duration(pe.Rank()) * 20 * time.Millisecond)
				require.NoError(t, call())
			}
		})
	})
}
