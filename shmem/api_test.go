package shmem_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
	"github.com/moeshmem/moeshmem/shmem/collective"
)

func eachAtomic(m member) {
	atomicsOn[int32](m)
	atomicsOn[uint64](m)
}

// Each PE alone updates the middle of three words on the next, beside a model of it.
func atomicsOn[T shmem.Word](m member) {
	words, random := Must(m.Calloc(24))(m.t), rand.New(rand.NewPCG(uint64(m.me), 1))
	word := shmem.Elements[T](words, 1, 1)
	var model T
	for i := range 12 {
		op, value := shmem.AtomicOp(i%6), T(random.Uint64())
		if i < 6 {
			require.Equal(m.t, model, Must(shmem.FetchAtomic(m, op, word, value, m.next))(m.t), "operation %d", op)
		} else {
			m.ok(shmem.Atomic(m, op, word, value, m.next))
		}
		model = [...]T{
			shmem.AtomicAdd: model + value, shmem.AtomicAnd: model & value, shmem.AtomicOr: model | value,
			shmem.AtomicXor: model ^ value, shmem.AtomicSet: value, shmem.AtomicRead: model,
		}[op]
		require.Equal(m.t, model, Must(shmem.CompareSwap(m, word, model+1, 0, m.next))(m.t), "after operation %d", op)
	}
	require.Equal(m.t, model, Must(shmem.CompareSwap(m, word, model, ^T(m.me), m.next))(m.t))
	m.ok(m.Barrier())
	require.Equal(m.t, []T{0, ^T(m.prev), 0}, Read[T](m.t, m.PE, words)[:3])
}

func singleValues(m member) {
	valuesOf(m, int8(-3-m.me), int8(-3-m.prev))
	valuesOf(m, uint16(0xF00F+m.me), uint16(0xF00F+m.prev))
	valuesOf(m, float32(m.me)-0.25, float32(m.prev)-0.25)
	valuesOf(m, math.Pi*float64(m.me+1), math.Pi*float64(m.prev+1))
}

func valuesOf[T shmem.Number](m member, mine, previous T) {
	b := Must(m.Calloc(24))(m.t)
	m.ok(shmem.PutValue(m, shmem.Elements[T](b, 1, 1), mine, m.next))
	m.ok(m.Barrier())
	require.Equal(m.t, []T{0, previous, 0}, Read[T](m.t, m.PE, b)[:3])
	require.Equal(m.t, mine, Must(shmem.GetValue[T](m, shmem.Elements[T](b, 1, 1), m.next))(m.t))
}

// PE 0 lowers PE 1's signed words one by one, each time that PE 1 asks.
func anyAllAndSome(m member) {
	words, asked := Must(m.Calloc(16))(m.t), Must(m.Calloc(8))(m.t)
	if m.me == 0 {
		for turn, i := range []int64{2, 0, 3} {
			Must(m.WaitUntil(asked, shmem.Greater, uint64(turn)))(m.t)
			time.Sleep(2 * time.Millisecond)
			m.ok(shmem.PutValue(m, shmem.Elements[int32](words, i, 1), int32(-1-i), 1))
		}
	}
	if m.me != 1 {
		return
	}
	ask := func() { m.ok(shmem.Atomic(m, shmem.AtomicAdd, asked, uint64(1), 0)) }
	c := shmem.Condition[int32]{Words: words, Comparison: shmem.Less, Values: []int32{0}}
	require.Empty(m.t, Must(shmem.Test(m.PE, c))(m.t))
	ask()
	require.Equal(m.t, 2, Must(shmem.WaitAny(m.PE, c))(m.t))
	c.Skip = []bool{false, true, true, false}
	ask()
	require.Equal(m.t, []int{0}, Must(shmem.WaitSome(m.PE, c))(m.t))
	ask()
	m.ok(shmem.WaitAll(m.PE, c))
	c.Skip, c.Values = nil, []int32{-1, 1, -3, -3}
	require.Equal(m.t, []int{1, 3}, Must(shmem.Test(m.PE, c))(m.t))
	c.Skip = slices.Repeat([]bool{true}, 4)
	require.Equal(m.t, -1, Must(shmem.WaitAny(m.PE, c))(m.t))
}

// Overlapping teams take turns. In each round one member is late, with a long put.
func teamBarriers(m member) {
	dst, src := Must(m.Calloc(threshold))(m.t), Must(m.Alloc(threshold))(m.t)
	for round := range 9 {
		team := []shmem.Team{{Start: 0, Stride: 2, Size: 2}, {Start: 1, Stride: 1, Size: 2}, m.World()}[round%3]
		if team.Rank(m.me) < 0 {
			continue
		}
		m.ok(m.TeamBarrier(team))
		if m.me == team.PE(round%2) {
			time.Sleep(2 * time.Millisecond)
			Write(m.t, m.PE, src, Random(threshold, round))
			m.ok(m.PutNBI(dst, src, team.PE(1-round%2)))
		}
		m.ok(m.TeamBarrier(team))
		if m.me == team.PE(1-round%2) {
			Same(m.t, Random(threshold, round), Read[byte](m.t, m.PE, dst), "round %d", round)
		}
	}
}

func TestTeamsSplitAndTranslate(t *testing.T) {
	odd := Must(shmem.Team{Stride: 1, Size: 16}.Split(1, 2, 8))(t)
	inner := Must(odd.Split(1, 3, 3))(t)
	require.Equal(t, shmem.Team{Start: 3, Stride: 6, Size: 3}, inner)
	for pe := -1; pe < 22; pe++ {
		require.Equal(t, slices.Index([]int{3, 9, 15}, pe), inner.Rank(pe))
	}
	require.Equal(t, []int{-1, 4, -1}, []int{inner.PE(-1), odd.Rank(inner.PE(1)), inner.PE(3)})
	for _, bad := range [][3]int{{-1, 1, 1}, {8, 1, 1}, {0, 0, 2}, {0, 1, 0}, {2, 3, 3}, {0, math.MaxInt, 3}} {
		_, err := odd.Split(bad[0], bad[1], bad[2])
		require.ErrorContains(t, err, "ranks from 0 to 7")
	}
}

func contexts(m member) {
	const long = 4 << 20
	dst, src, c := Must(m.Calloc(long))(m.t), Must(m.Alloc(long))(m.t), Must(m.NewContext())(m.t)
	data := Random(long, m.me)
	Write(m.t, m.PE, src, data)
	m.ok(c.PutNBI(dst, src, m.next))
	m.ok(c.Fence())
	m.ok(shmem.PutValue(c, dst.Slice(long-1, 1), ^data[long-1], m.next))
	m.ok(c.Fence())
	m.ok(m.Fill(src, 0))
	m.ok(c.GetNBI(src, dst, m.next))
	m.ok(c.Close())
	data[long-1] = ^data[long-1]
	Same(m.t, data, Read[byte](m.t, m.PE, src), "what was got back")
	require.ErrorIs(m.t, c.Put(dst, src, m.next), shmem.ErrClosed)
	m.ok(c.Close())
	m.ok(m.Free(dst))
}

func TestAContextsQuietLeavesOthersPacketsAlone(t *testing.T) {
	eachJob(t, []Target{GPUProxy}, 1, func(t *testing.T, pe *shmem.PE) {
		dst, src := Must(pe.Calloc(threshold+8))(t), Must(pe.Alloc(threshold))(t)
		long, short := Must(pe.NewContext())(t), Must(pe.NewContext())(t)
		Write(t, pe, src, Random(threshold))
		resume := StopProxy(t)
		require.NoError(t, long.PutNBI(dst, src, 0))
		done := make(chan error, 1)
		go func() { done <- long.Quiet() }()
		require.Never(t, func() bool { return len(done) > 0 }, 30*time.Millisecond, 10*time.Millisecond)
		require.NoError(t, short.Put(dst.Slice(threshold, 8), src.Slice(0, 8), 0))
		Same(t, append(make([]byte, threshold), Random(8)...), shmem.View[byte](dst), "while the proxy is stopped")
		resume()
		require.NoError(t, <-done)
		Same(t, append(Random(threshold), Random(8)...), shmem.View[byte](dst), "after both")
		require.NoError(t, errors.Join(long.Close(), short.Close()))
	})
}

// Each PE passes on what it receives, with no help from the host; on a GPU, as a graph.
func callsOnAStream(m member) {
	const bytes = 2 * threshold
	first, second, word := Must(m.Malloc(bytes))(m.t), Must(m.Malloc(bytes))(m.t), Must(m.Calloc(8))(m.t)
	src, got, s := Must(m.Alloc(bytes))(m.t), Must(m.Alloc(bytes))(m.t), m.Stream()
	run := func() error {
		return errors.Join(
			m.PutSignalOnStream(s, first, src, shmem.Signal{Word: word, Value: 1}, m.next),
			m.WaitUntilOnStream(s, word, shmem.Equal, 1),
			m.PutOnStream(s, second, first, m.next),
			m.PutSignalOnStream(s, shmem.Buffer{}, shmem.Buffer{}, shmem.Signal{Word: word}, m.me),
			m.BarrierOnStream(s, m.World()),
			m.GetOnStream(s, got, second, m.next))
	}
	if m.Device() != nil {
		graph := Must(m.Device().Capture(s, run))(m.t)
		defer func() { m.ok(graph.Close()) }()
		run = func() error { return graph.Launch(s) }
	}
	for round := range 2 {
		Write(m.t, m.PE, src, Random(bytes, m.me, round))
		m.ok(m.Barrier())
		m.ok(run())
		Same(m.t, Random(bytes, m.prev, round), Read[byte](m.t, m.PE, got), "round %d", round)
	}
	m.ok(m.Barrier())
}

func TestWaitsOnWordsAndTeamsHaveDeadlines(t *testing.T) {
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		target.Config.Timeout = 200 * time.Millisecond
		target.Run(t, 2, func(pe *shmem.PE) {
			if pe.Rank() == 0 {
				var timeout *shmem.TimeoutError
				require.ErrorAs(t, pe.TeamBarrier(pe.World()), &timeout)
				require.Equal(t, 1, timeout.Peer)
			}
		})
		target.Run(t, 1, func(pe *shmem.PE) {
			words := Must(pe.Calloc(16))(t)
			require.ErrorContains(t, shmem.WaitAll(pe, shmem.Condition[int64]{Words: words, Values: []int64{0, 1}}), "several words")
			require.ErrorContains(t, errors.Join(pe.WaitUntilOnStream(pe.Stream(), words, shmem.Equal, 1), pe.Quiet()), "still holds 0")
		})
	})
}

func TestATransferOntoItsOwnSourceIsRefused(t *testing.T) {
	const bytes = 1 << 20
	eachJob(t, []Target{CPU, GPU}, 1, func(t *testing.T, pe *shmem.PE) {
		memory, data := Must(pe.Malloc(2*bytes))(t), Random(2*bytes)
		Write(t, pe, memory, data)
		low, high := memory.Slice(0, bytes), memory.Slice(128, bytes)
		err := pe.Put(high, low, 0)
		if err == nil {
			Same(t, data[:bytes], Read[byte](t, pe, high), "what was put")
		}
		require.ErrorContains(t, err, "overlap")
		require.ErrorContains(t, pe.Get(low, high, 0), "overlap")
		require.NoError(t, pe.Put(low, low, 0), "in place, there is nothing to do")
		require.NoError(t, pe.Put(memory.Slice(bytes, bytes), low, 0))
		Same(t, append(data[:bytes:bytes], data[:bytes]...), Read[byte](t, pe, memory), "the memory")
	})
}

func TestARefusedCollectiveTakesItsTurn(t *testing.T) {
	eachJob(t, []Target{CPU, GPU, CPUMultinode}, 2, func(t *testing.T, pe *shmem.PE) {
		if pe.Rank() == 1 {
			require.NoError(t, pe.Refuse())
		} else {
			_, err := pe.Malloc(64)
			require.ErrorContains(t, err, "PE 0 called Malloc(64) but PE 1 called a collective that it refused")
		}
		require.NoError(t, pe.Refuse(), "when all refuse")
		require.EqualValues(t, 128, Must(pe.Malloc(128))(t).Len())
	})
}

// Each call begins with a quiet, which on PE 1 returns the error of an earlier kernel.
func TestACollectiveThatFindsAnEarlierErrorTakesItsTurn(t *testing.T) {
	Each(t, []Target{GPU}, func(t *testing.T, target Target) {
		target.Config.Timeout = time.Second
		gaveUp := make(chan bool, 3)
		target.Run(t, 2, func(pe *shmem.PE) {
			if pe.Rank() == 1 {
				defer close(gaveUp)
			}
			word := Must(pe.Calloc(8))(t)
			for _, call := range []func() error{
				pe.Barrier,
				func() error { return errorOf(collective.New(pe, collective.Config{})) },
				func() error {
					return errorOf(dispatch.New(pe, dispatch.Config{Hidden: 8, Experts: 2, TopK: 1, MaxTokens: 1}))
				},
			} {
				if pe.Rank() == 1 {
					require.NoError(t, pe.WaitUntilOnStream(pe.Stream(), word, shmem.Equal, 1))
					require.NoError(t, pe.Device().Sync(pe.Stream()))
					gaveUp <- true
					require.ErrorAs(t, call(), new(*shmem.TimeoutError))
				} else {
					<-gaveUp
					require.ErrorContains(t, call(), "PE 1 called a collective that it refused")
				}
				require.NoError(t, pe.Barrier())
			}
		})
	})
}
