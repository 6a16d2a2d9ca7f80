package workload

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/tools/model"
	"github.com/moeshmem/moeshmem/internal/tools/trace"
	"github.com/moeshmem/moeshmem/kernels/cpu"
)

func widen(row []uint16) []float32 {
	values := make([]float32, len(row))
	cpu.DecodeBF16(values, row)
	return values
}

func TestRowsDependOnSeedAndTokenAlone(t *testing.T) {
	all := Rows(7, 200, 64)
	require.Equal(t, all[:150*64], Rows(7, 150, 64))
	require.Equal(t, all[64:][:7], Rows(7, 2, 7)[7:])
	require.NotEqual(t, all[:64], all[64:128])
	require.NotEqual(t, all[64:128], Rows(8, 1, 64), "the next seed is not the next token")
}

func TestRowsHaveUnitVariance(t *testing.T) {
	values := widen(Rows(1, 64, 2048))
	var sum, squares, neighbours float64
	for i, x := range values[1:] {
		sum, squares, neighbours = sum+float64(x), squares+float64(x*x), neighbours+float64(x*values[i])
	}
	n := float64(len(values))
	require.InDelta(t, 0, sum/n, 0.02)
	require.InDelta(t, 1, squares/n, 0.02)
	require.InDelta(t, 0, neighbours/n, 0.02)
}

func TestRoutedAgreesWithTheRouterOnWholeRows(t *testing.T) {
	for _, hidden := range []int{8, 512} {
		m, err := model.Default().WithShape(hidden, 0, 0)
		require.NoError(t, err)
		got, want, router := Routed(m, 3, 100), newRouting(100, m.TopK), model.NewRouter(m, 3)
		for i, row := range slices.Collect(slices.Chunk(Rows(3, 100, hidden), hidden)) {
			ids, weights := want.Token(i)
			router.Route(widen(row), ids, weights)
		}
		require.Equal(t, want, got)
	}
}

func TestReplayedRepeatsTheTrace(t *testing.T) {
	recorded := &trace.Routing{Tokens: 2, TopK: 2, IDs: []int32{0, 1, 2, -1}, Weights: []float32{1, 2, 3, 0}}
	want := Routing{Tokens: 3, TopK: 2, IDs: []int32{0, 1, 2, -1, 0, 1}, Weights: []float32{1, 2, 3, 0, 1, 2}}
	require.Equal(t, want, Replayed(recorded, 3))
}

func TestUniformChoosesDistinctExpertsEvenly(t *testing.T) {
	r, loads := Uniform(8, 4, 1, 4000), make([]int, 8)
	require.Equal(t, r.Slice(0, 110), Uniform(8, 4, 1, 110))
	for token := range r.Tokens {
		ids, weights := r.Token(token)
		require.Len(t, slices.Compact(slices.Sorted(slices.Values(ids))), 4)
		require.InDelta(t, 1, weights[0]+weights[1]+weights[2]+weights[3], 1e-6)
		for _, id := range ids {
			loads[id]++
		}
	}
	require.InDeltaSlice(t, slices.Repeat([]int{2000}, 8), loads, 150)
	require.Equal(t, []int32{0, -1}, Uniform(1, 2, 1, 1).IDs)
}

func TestCapacityIsTheBusiestPEsRows(t *testing.T) {
	r := Routing{Tokens: 3, TopK: 2, IDs: []int32{0, 0, 1, 0, 2, -1}, Weights: make([]float32, 6)}
	config := dispatch.Config{Experts: 3, Layout: dispatch.ByExpert}
	require.Equal(t, 3, r.Capacity(config, 2))
	require.Equal(t, 1, r.Slice(0, 0).Capacity(config, 2))
	require.Zero(t, r.Capacity(dispatch.Config{Experts: 3}, 2))
}

func TestShareDealsInOrder(t *testing.T) {
	var got [][2]int
	for pe := range 4 {
		first, count := Share(6, pe, 4)
		got = append(got, [2]int{first, count})
	}
	require.Equal(t, [][2]int{{0, 2}, {2, 2}, {4, 1}, {5, 1}}, got)
}

func TestInChunksCoversAllAndStopsAtAnError(t *testing.T) {
	var done atomic.Int64
	count := func(_, count int) error { done.Add(int64(count)); return nil }
	require.NoError(t, InChunks(t.Context(), 103, 10, 3, count))
	require.EqualValues(t, 103, done.Load())

	broken, calls := errors.New("broken"), 0
	require.ErrorIs(t, InChunks(t.Context(), 100, 10, 1, func(_, _ int) error { calls++; return broken }), broken)
	require.Equal(t, 1, calls)

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, InChunks(ended, 100, 10, 1, count), context.Canceled)
}

func TestPerTokenCountsRepeatsOnceAndPaddingNever(t *testing.T) {
	r := Routing{Tokens: 2, TopK: 4, IDs: []int32{0, 1, 1, 3, -1, 2, -1, 2}, Weights: make([]float32, 8)}
	pes, experts := r.PerToken(4, 2)
	require.Equal(t, []float64{1.5, 2}, []float64{pes, experts})
}
