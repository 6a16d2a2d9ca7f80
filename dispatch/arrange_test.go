package dispatch_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/shm"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// externalShapes share the first one's memory. The last has a row longer than a tile.
var externalShapes = []dispatch.Config{
	{Hidden: 1024, Experts: 3, TopK: 16, MaxTokens: 20, Rows: dispatch.Opaque, RowBytes: 2048, ScaleBytes: 272},
	{Hidden: 264, Experts: 20, TopK: 4, MaxTokens: 70, Rows: dispatch.Opaque, RowBytes: 272, ScaleBytes: 12},
	{Hidden: 8, Experts: 250, TopK: 6, MaxTokens: 9},
	{Hidden: 4400, Experts: 5, TopK: 2, MaxTokens: 4},
}

// withExternalShapes runs body on three PEs, with a rig for each shape.
func withExternalShapes(t *testing.T, body func(rigs []*rig)) {
	eachOptionTargetAndSums(t, func(t *testing.T, target Target, sums bool) {
		target.Run(t, 3, func(pe *shmem.PE) {
			var rigs []*rig
			for _, c := range externalShapes {
				if c.Layout, c.Workgroups, c.SumOnMachine = dispatch.External, 2, sums; rigs == nil {
					rigs = append(rigs, newRig(t, target, pe, c))
				} else {
					rigs = append(rigs, rigFor(Must(rigs[0].Reshape(c))(t), t, target, pe, c))
				}
			}
			body(rigs)
			for _, r := range slices.Backward(rigs) {
				r.close()
			}
		})
	})
}

// arranged is a PE's arrays as the model has them, or as they were read back.
type arranged struct {
	rows, scales    []byte
	ids             []int64
	weights         []float32
	rowMap, totals  []int32
	results         []uint16 // for the combine
	capacity, count int
}

func poison[T shmem.Number](count int) []T {
	values := make([]T, count)
	copy(shm.Bytes(values), slices.Repeat([]byte{0xA5}, len(shm.Bytes(values))))
	return values
}

// scaledResult gives each PE's results another scale, so that a sum in FP32 rounds, and its order shows.
func (s *step) scaledResult(source, token, pe, expert int) []uint16 {
	row := s.result(source, token, pe<<12|expert)
	for i := range row {
		row[i] += uint16(7*pe) << 7
	}
	return row
}

// arrange is the model of Arrange, with two spare rows. Each result is that of its expert, or of its PE.
func (s *step) arrange(pe int, a dispatch.Arrangement) (want arranged) {
	first, local := s.LocalExperts(pe, len(s.inputs))
	var tokens [][2]int
	for source, in := range s.inputs {
		for token := range in.count {
			if s.goesTo(source, token, pe) {
				tokens = append(tokens, [2]int{source, token})
			}
		}
		want.totals = append(want.totals, int32(len(tokens)))
	}
	type place struct{ token, expert int } // -1 is padding, or a row for the whole token
	var places []place
	var counts, ends, alignedEnds []int32
	for expert := first; expert < first+local; expert++ {
		start := len(places)
		for i, at := range tokens {
			if slices.Contains(s.idsOf(at[0], at[1]), int64(expert)) {
				places = append(places, place{i, expert})
			}
		}
		counts, ends = append(counts, int32(len(places)-start)), append(ends, int32(len(places)))
		for len(places)%a.Alignment != 0 {
			places = append(places, place{-1, -1})
		}
		alignedEnds = append(alignedEnds, int32(len(places)))
	}
	want.totals = slices.Concat(want.totals, counts, ends, alignedEnds)
	perRow := 1
	if !a.ByExpert {
		places, perRow = nil, s.TopK
		for i := range tokens {
			places = append(places, place{i, -1})
		}
		want.ids = slices.Repeat([]int64{-1}, (len(places)+2)*s.TopK)
	}
	want.count, want.capacity = len(places), len(places)+2
	rowBytes, column := s.inputBytes(), (want.capacity+3)/4*4
	want.rows, want.scales = poison[byte](want.capacity*rowBytes), poison[byte](column*s.ScaleBytes)
	want.weights, want.results = poison[float32](want.capacity*perRow), slices.Repeat([]uint16{nanBF16}, want.capacity*s.Hidden)
	for _, at := range tokens {
		want.rowMap = append(append(want.rowMap, int32(at[0]*a.RankStride+at[1]), 0), slices.Repeat([]int32{-1}, s.TopK)...)
	}
	want.rowMap = append(want.rowMap, poison[int32](2+s.TopK)...)
	for row, p := range places {
		values, scales := make([]byte, rowBytes), make([]byte, s.ScaleBytes)
		if p.token < 0 && !a.ZeroPadding {
			continue
		}
		if want.weights[row*perRow] = 0; p.token >= 0 {
			source, token := tokens[p.token][0], tokens[p.token][1]
			values, scales = s.wire(source, token)
			copy(want.results[row*s.Hidden:], s.scaledResult(source, token, pe, max(p.expert, 0)))
			entry, named := want.rowMap[p.token*(2+s.TopK):], false
			for k, id := range s.idsOf(source, token) {
				weight, mine := s.inputs[source].weights[token*s.TopK+k], s.owner(id) == pe
				if mine {
					entry[1] = int32(source*s.TopK + k)
				}
				if !a.ByExpert {
					if want.weights[row*s.TopK+k] = weight; mine {
						want.ids[row*s.TopK+k], entry[2+k] = id-int64(first), int32(row)
					}
				} else if int(id) == p.expert {
					if want.weights[row] += weight; !named {
						entry[2+k], named = int32(row), true
					}
				}
			}
		}
		copy(want.rows[row*rowBytes:], values)
		for i, value := range scales {
			if a.ColumnMajor {
				want.scales[(i/4*column+row)*4+i%4] = value
			} else {
				want.scales[row*s.ScaleBytes+i] = value
			}
		}
	}
	return want
}

// arrangedPart is what one PE adds to a token's sum.
func (s *step) arrangedPart(source, token, pe int, byExpert bool) []uint16 {
	if !byExpert {
		return s.scaledResult(source, token, pe, 0)
	}
	sums, ids := make([]float32, s.Hidden), s.idsOf(source, token)
	for k, expert := range ids {
		if s.owner(expert) == pe && slices.Index(ids, expert) == k {
			addRow(sums, s.scaledResult(source, token, pe, int(expert)))
		}
	}
	return rounded(sums)
}

func addRow(sums []float32, row []uint16) {
	for i, x := range row {
		sums[i] += fromBF16(x)
	}
}

// arrangedSums is the model of the combine that follows. Each PE's part is added at its last choice,
// or in PE order where machines sum first.
func (s *step) arrangedSums(pe int, byExpert bool) (sums []float32) {
	sums = make([]float32, s.inputs[pe].count*s.Hidden)
	for token := range s.inputs[pe].count {
		ids, total := s.idsOf(pe, token), sums[token*s.Hidden:]
		if s.machines != nil {
			for first, end := range s.eachMachine {
				machine := make([]float32, s.Hidden)
				for owner := first; owner < end; owner++ {
					if s.goesTo(pe, token, owner) {
						addRow(machine, s.arrangedPart(pe, token, owner, byExpert))
					}
				}
				addRow(total, rounded(machine))
			}
			continue
		}
		for k, id := range ids {
			if owner := s.owner(id); id >= 0 && !slices.ContainsFunc(ids[k+1:], func(later int64) bool { return s.owner(later) == owner }) {
				addRow(total, s.arrangedPart(pe, token, owner, byExpert))
			}
		}
	}
	return sums
}

// arrange dispatches a step, checks its arrays, and returns what a combine needs.
func (r *rig) arrange(s *step, a dispatch.Arrangement) (dispatch.Routing, dispatch.Arrangement, arranged) {
	want, tokens := s.arrange(r.me, a), r.load(s, 0)
	b := Must(r.Dispatch(r.stream, tokens))(r.t)
	like := func(bytes []byte) shmem.Buffer {
		if len(bytes) == 0 {
			return shmem.Buffer{}
		}
		return r.poisoned(len(bytes))
	}
	counted := dispatch.Arrangement{Totals: like(shm.Bytes(want.totals)), Alignment: a.Alignment}
	Must(r.Arrange(r.stream, b, counted))(r.t)
	a.Capacity, a.Rows, a.Scales, a.IDs, a.Weights = want.capacity, like(want.rows), like(want.scales), like(shm.Bytes(want.ids)), like(shm.Bytes(want.weights))
	a.Map, a.Totals, a.Routing = like(shm.Bytes(want.rowMap)), like(shm.Bytes(want.totals)), r.poisoned(int(r.RoutingBytes(tokens.Count)))
	a.TokenIDs, a.WideTokenIDs, a.SavedIDs = tokens.IDs, tokens.WideIDs, like(shm.Bytes(s.inputs[r.me].ids))
	routing := Must(r.Arrange(r.stream, b, a))(r.t)
	r.ok(r.Wait(r.stream))
	const what = "%s on PE %d, by expert %t, %+v"
	Same(r.t, want.totals, Read[int32](r.t, r.pe, counted.Totals), what, "totals alone", r.me, a.ByExpert, r.config)
	Same(r.t, want.totals, Read[int32](r.t, r.pe, a.Totals), what, "totals", r.me, a.ByExpert, r.config)
	Same(r.t, s.inputs[r.me].ids, Read[int64](r.t, r.pe, a.SavedIDs), what, "saved ids", r.me, a.ByExpert, r.config)
	Same(r.t, want.rowMap, Read[int32](r.t, r.pe, a.Map), what, "map", r.me, a.ByExpert, r.config)
	Same(r.t, want.rows, Read[byte](r.t, r.pe, a.Rows), what, "rows", r.me, a.ByExpert, r.config)
	Same(r.t, want.scales, Read[byte](r.t, r.pe, a.Scales), what, "scales", r.me, a.ByExpert, r.config)
	Same(r.t, want.ids, Read[int64](r.t, r.pe, a.IDs), what, "ids", r.me, a.ByExpert, r.config)
	Same(r.t, want.weights, Read[float32](r.t, r.pe, a.Weights), what, "weights", r.me, a.ByExpert, r.config)
	return routing, a, want
}

func (r *rig) resumeArranged(routing dispatch.Routing, a dispatch.Arrangement, want arranged) dispatch.Batch {
	b := Must(r.Resume(r.stream, routing, 0))(r.t)
	if b.Results = place(r, want.results); a.ByExpert {
		b.Map = a.Map
	}
	return b
}

// The output is in FP32, since BF16 would hide most changes in the order of a sum.
func (r *rig) combineArranged(s *step, routing dispatch.Routing, a dispatch.Arrangement, want arranged) {
	b, sums := r.resumeArranged(routing, a, want), s.arrangedSums(r.me, a.ByExpert)
	b.Float32Output = true
	out := r.poisoned(4 * (len(sums) + 1))
	r.ok(r.settle(r.Combine(r.stream, b, out)))
	Same(r.t, append(sums, poison[float32](1)...), Read[float32](r.t, r.pe, out), "output on PE %d, by expert %t, %+v", r.me, a.ByExpert, r.config)
}

func TestShapesAlternateAndAreArrangedEitherWay(t *testing.T) {
	Label(t, Tiny)
	withExternalShapes(t, func(rigs []*rig) {
		combineLast := func() {}
		for i, a := range []dispatch.Arrangement{
			{Alignment: 1}, {Alignment: 1, ByExpert: true}, {Alignment: 4, ColumnMajor: true},
			{Alignment: 8, ByExpert: true, ColumnMajor: true, ZeroPadding: true}, {Alignment: 3, ByExpert: true},
		} {
			for j, r := range rigs {
				most := r.config.MaxTokens
				a.RankStride, r.wideIDs = 100, j%2 == 0
				s := r.step(10*i+j, nil, most, (i+j)%2*most, most/2)
				routing, a, want := r.arrange(s, a)
				// Each batch is combined after the next has been dispatched, in another shape.
				combineLast()
				combineLast = func() { r.combineArranged(s, routing, a, want) }
			}
		}
		combineLast()
	})
}

func TestShapesThatDifferFailTheBatch(t *testing.T) {
	Label(t, Tiny)
	withExternalShapes(t, func(rigs []*rig) {
		r := rigs[1+rigs[0].me]
		most := r.config.MaxTokens
		b := Must(r.DispatchSend(r.stream, r.load(r.step(1, nil, most, most, most), 0)))(t)
		err := r.settle(r.DispatchReceive(r.stream, b))
		require.ErrorAs(t, err, new(*shmem.MismatchError))
		require.ErrorContains(t, err, []string{"top-4 of 20 experts", "top-6 of 250 experts", "top-2 of 5 experts"}[r.me])

		r = rigs[2]
		s := r.step(2, nil, 9, 9, 9)
		routing, a, want := r.arrange(s, dispatch.Arrangement{Alignment: 1})
		wider := r.config
		wider.Hidden += 8 + 8*r.me
		_, err = Must(r.Reshape(wider))(t).Resume(r.stream, routing, 0)
		require.ErrorIs(t, r.settle(err), dispatch.ErrRouting)
		tagged := routing
		tagged.Tag = uint32(r.me) << 30
		_, err = r.Resume(r.stream, tagged, 0)
		require.ErrorIs(t, r.settle(err), dispatch.ErrRouting)
		r.combineArranged(s, routing, a, want)
	})
}

// withLatestBatches runs body on three PEs of one machine, where a Resume of the latest batch waits for nobody.
func withLatestBatches(t *testing.T, body func(r *rig)) {
	Each(t, []Target{CPU, GPU, GPUHost}, func(t *testing.T, target Target) {
		lowThreshold(target).Run(t, 3, func(pe *shmem.PE) {
			c := externalShapes[1]
			c.Layout = dispatch.External
			r := newRig(t, target, pe, c)
			body(r)
			r.close()
		})
	})
}

func TestResumingTheLatestBatchWaitsForNobody(t *testing.T) {
	Label(t, Tiny)
	withLatestBatches(t, func(r *rig) {
		for i := range 4 {
			s := r.step(i, nil, 9, 20, 1)
			routing, a, want := r.arrange(s, dispatch.Arrangement{Alignment: 1, ByExpert: i%2 == 0})
			if r.me == i { // it launches a kernel where the others launch none
				routing.Serial = 0
			}
			if r.me == 0 {
				r.ok(r.settle(second(r.Resume(r.stream, routing, 0))))
			}
			r.ok(r.pe.Barrier())
			r.combineArranged(s, routing, a, want)
			r.combineArranged(s, routing, a, want)
		}
	})
}

// PE 1 resumes an older batch, or refuses, while the others go on to combine the latest or to dispatch again.
func TestAPEThatDoesNotResumeTheLatestBatchFailsIt(t *testing.T) {
	Label(t, Tiny)
	withLatestBatches(t, func(r *rig) {
		first := r.step(9, nil, 9, 9, 9)
		older, olderArrays, olderWant := r.arrange(first, dispatch.Arrangement{Alignment: 1})
		for i := range 4 {
			s := r.step(i, nil, 9, 9, 9)
			routing, a, want := r.arrange(s, dispatch.Arrangement{Alignment: 1})
			switch combines := i < 2; {
			case r.me == 1 && i%2 == 0:
				require.ErrorIs(t, r.settle(second(r.Resume(r.stream, older, 0))), dispatch.ErrRouting)
			case r.me == 1:
				r.ok(r.settle(r.Refuse(r.stream, dispatch.CallResume, 0)))
			case combines:
				require.ErrorAs(t, r.settle(r.Combine(r.stream, r.resumeArranged(routing, a, want), r.lanes[0].out)), new(*dispatch.PeerError))
				r.requireNaN(s)
			}
			if i >= 2 {
				routing, a, want = r.arrange(s, dispatch.Arrangement{Alignment: 1})
			}
			r.combineArranged(first, older, olderArrays, olderWant)
			r.combineArranged(s, routing, a, want)
		}
	})
}

// The host cannot see that a replay has come between a dispatch and its Resume.
func TestAResumeAfterAReplayCombinesItsOwnBatch(t *testing.T) {
	Label(t, Tiny)
	withLatestBatches(t, func(r *rig) {
		if r.pe.Device() == nil {
			return
		}
		graph := Must(r.pe.Device().Capture(r.stream, func() error { return second(r.Dispatch(r.stream, dispatch.Tokens{})) }))(t)
		s := r.step(1, nil, 9, 9, 9)
		routing, a, want := r.arrange(s, dispatch.Arrangement{Alignment: 1})
		r.ok(graph.Launch(r.stream))
		r.combineArranged(s, routing, a, want)
	})
}

func TestShortArraysOfAnExternalBatchAreErrors(t *testing.T) {
	Label(t, Tiny)
	withExternalShapes(t, func(rigs []*rig) {
		r := rigs[1]
		s := r.step(1, nil, 30, 30, 30)
		routing, a, want := r.arrange(s, dispatch.Arrangement{Alignment: 2, ByExpert: true})
		b := r.resumeArranged(routing, a, want)
		if r.me == 1 {
			b.Results = b.Results.Slice(0, int64(2*r.config.Hidden*(want.count-1)))
		}
		err := r.settle(r.Combine(r.stream, b, r.lanes[0].out))
		require.ErrorContains(t, err, []string{"PE 1", "too short"}[r.me%2])
		r.requireNaN(s)

		b = Must(r.Dispatch(r.stream, r.load(s, 0)))(t)
		short := a
		short.Capacity = want.count - 1
		_, err = r.Arrange(r.stream, b, short)
		require.ErrorAs(t, r.settle(err), new(*dispatch.CapacityError))
		require.ErrorContains(t, r.Combine(r.stream, b, r.lanes[0].out), "give its routing to Resume")

		b = r.resumeArranged(routing, a, want)
		// A PE that is still resuming would learn of the abort there.
		if r.ok(r.pe.Barrier()); r.me == 1 {
			Write(t, r.pe, a.Map.Slice(8, 4), []int32{math.MaxInt32})
		}
		err = r.settle(r.Combine(r.stream, b, r.lanes[0].out))
		require.ErrorIs(t, err, dispatch.ErrBroken)
		require.ErrorContains(t, err, []string{"PE 1", "Batch.Map names a row"}[r.me%2])
		r.requireNaN(s)
		r.ok(r.pe.Barrier())
	})
}

func TestAShapeThatDoesNotFitSaysWhatWould(t *testing.T) {
	CPU.Run(t, 1, func(pe *shmem.PE) {
		c := dispatch.Config{Hidden: 1024, Experts: 4, TopK: 8, MaxTokens: 64, Layout: dispatch.External}
		ex := Must(dispatch.New(pe, c))(t)
		c.Hidden = 4096
		var tooLarge *dispatch.ShapeError
		_, err := ex.Reshape(c)
		require.ErrorAs(t, err, &tooLarge)
		require.Equal(t, 16, tooLarge.MaxTokens)

		c.MaxTokens = 16
		shape := Must(ex.Reshape(c))(t)
		require.NoError(t, shape.Close())
		Must(shape.Dispatch(pe.Stream(), dispatch.Tokens{}))(t)
		require.NoError(t, ex.Close())
		_, err = shape.Dispatch(pe.Stream(), dispatch.Tokens{})
		require.ErrorIs(t, err, dispatch.ErrClosed)
	})
}
