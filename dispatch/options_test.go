package dispatch_test

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

var (
	rankLayouts   = []dispatch.Layout{dispatch.ByRank, dispatch.Compact}
	expertLayouts = []dispatch.Layout{dispatch.ByExpert, dispatch.Masked}
	// optionTargets have both paths on both back ends, on one machine and on two.
	optionTargets = []Target{CPU, GPU, GPUHost, CPUMultinode, GPUMultinode}
	optionShape   = dispatch.Config{Hidden: 264, Experts: 7, TopK: 2, MaxTokens: 40}
)

// withOptionShape runs body on three PEs, for each layout.
func withOptionShape(t *testing.T, layouts []dispatch.Layout, body func(r *rig)) {
	Each(t, optionTargets, func(t *testing.T, target Target) {
		lowThreshold(target).Run(t, 3, func(pe *shmem.PE) { eachOf(layouts, t, target, pe, optionShape, body) })
	})
}

func (r *rig) dispatchAndCheck(s *step, tokens dispatch.Tokens) dispatch.Batch {
	b := Must(r.Dispatch(r.stream, tokens))(r.t)
	r.checkReceived(s, b)
	r.writeResults(s, b)
	return b
}

func TestEveryFormOfScales(t *testing.T) {
	Label(t, Tiny)
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		target.Run(t, 2, func(pe *shmem.PE) {
			// Ten scales: a whole sector, and then a word that is not full.
			for _, c := range []dispatch.Config{
				{Scales: dispatch.PowerOfTwoScales},
				{Scales: dispatch.UE8M0Scales},
				{Scales: dispatch.UE8M0Scales, ColumnMajor: true},
				{ColumnMajor: true, Sources: true},
				{Rows: dispatch.MXFP8},
				{Rows: dispatch.MXFP8, ColumnMajor: true},
				{Rows: dispatch.MXFP8, Swizzled: true},
				{Rows: dispatch.MXFP4, ColumnMajor: true},
				{Rows: dispatch.NVFP4},
				{Rows: dispatch.Opaque, RowBytes: 9000, ScaleBytes: 68, Scales: dispatch.PerTokenScales},
			} {
				c.Hidden, c.Experts, c.TopK, c.MaxTokens, c.Rows = 1160, 3, 2, 5, cmp.Or(c.Rows, dispatch.FP8)
				eachOf(allLayouts, t, target, pe, c, func(r *rig) {
					r.round(r.step(1, nil, 5, 4))
					r.receive(r.step(2, nil, 1, 2), 0, true)
				})
			}
		})
	})
}

// withMasks routes every PE's tokens at random, to more PEs than top-k at times.
func withMasks(s *step) *step {
	random := rand.New(rand.NewPCG(s.seed, 0))
	for pe := range s.inputs {
		s.inputs[pe].mask = make([]byte, s.inputs[pe].count*len(s.inputs))
		for i := range s.inputs[pe].mask {
			s.inputs[pe].mask[i] = byte(random.IntN(3))
		}
	}
	return s
}

// bare makes a step expect what arrives when there are no ids and weights to send.
func bare(s *step) *step {
	for pe := range s.inputs {
		in := &s.inputs[pe]
		in.ids, in.weights = slices.Repeat([]int64{-1}, len(in.ids)), slices.Repeat([]float32{1}, len(in.ids))
	}
	return s
}

func TestAMaskRoutesWhateverTheIDs(t *testing.T) {
	withOptionShape(t, rankLayouts, func(r *rig) {
		s := withMasks(r.step(1, nil, 40, 0, 9))
		tokens := r.load(s, 0)
		tokens.Mask = place(r, s.inputs[r.me].mask)
		r.combine(s, r.dispatchAndCheck(s, tokens), 0, false)

		tokens.IDs, tokens.Weights = shmem.Buffer{}, shmem.Buffer{}
		r.combine(s, r.dispatchAndCheck(bare(s), tokens), 0, true)
		r.round(r.step(2, nil, 3, 3, 3))

		s.inputs[2].ids[5] = 7
		bad := r.load(s, 0)
		bad.Mask = tokens.Mask
		_, err := r.Dispatch(r.stream, bad)
		r.requireFailure(r.settle(err), 2, &dispatch.IDError{PE: 2, Token: 2, ID: 7, Experts: 7})
	})
}

func TestARoutingKnowsItsMaskWhenThePEsEqualTopK(t *testing.T) {
	CPU.Run(t, small.TopK, func(pe *shmem.PE) {
		r := newRig(t, CPU, pe, small)
		s := withMasks(r.step(1, nil, 5, 5))
		tokens := r.load(s, 0)
		for _, mask := range []shmem.Buffer{place(r, s.inputs[r.me].mask), {}} {
			tokens.Mask = mask
			b := Must(r.Dispatch(r.stream, tokens))(t)
			require.Equal(t, mask.Len() != 0, Must(r.SaveRouting(r.stream, b, r.poisoned(int(r.RoutingBytes(5)))))(t).ByMask)
		}
	})
}

// requireFailure requires want on one PE, and on the others an error that names it.
func (r *rig) requireFailure(err error, pe int, want error) {
	if r.me != pe {
		want = &dispatch.PeerError{PE: pe}
	}
	require.Equal(r.t, want, err, "PE %d, %s", r.me, r.config.Layout)
}

// placed returns the step that logical ids become under a table.
func placed(logical *step, table [][]int32) *step {
	s := *logical
	s.inputs = slices.Clone(s.inputs)
	for pe := range s.inputs {
		s.inputs[pe].ids = slices.Clone(s.inputs[pe].ids)
		for i, id := range s.inputs[pe].ids {
			if id >= 0 {
				replicas := slices.DeleteFunc(slices.Clone(table[id]), func(replica int32) bool { return replica == -1 })
				s.inputs[pe].ids[i] = int64(replicas[(i/s.TopK+pe)%len(replicas)])
			}
		}
	}
	return &s
}

func TestPlacementAndLoadChangeUnderAGraph(t *testing.T) {
	tables := [][][]int32{
		{{0, 3, 6}, {1, -1, -1}, {2, 5, -1}, {4, -1, -1}},
		{{6, -1, -1}, {5, 4, 3}, {2, -1, -1}, {0, 1, -1}},
	}
	withOptionShape(t, withTiled, func(r *rig) {
		first, local := r.config.LocalExperts(r.me, 3)
		wantLoad := slices.Repeat([]int32{100}, local)
		logical := r.step(1, anyExpert(4), 40, 7, 0)
		tokens := r.load(logical, 0)
		tokens.Placement = dispatch.Placement{Replicas: r.poisoned(4 * 4 * 3), Experts: 4, Width: 3}
		tokens.Load = place(r, wantLoad)
		var b dispatch.Batch
		call := func() (err error) {
			if b, err = r.DispatchSend(r.stream, tokens); err != nil {
				return err
			}
			return r.DispatchReceive(r.stream, b)
		}
		// A tiled dispatch cannot be captured without its combine.
		if device := r.pe.Device(); device != nil && r.config.Layout != dispatch.Tiled {
			graph := Must(device.Capture(r.stream, call))(r.t)
			defer func() { r.ok(graph.Close()) }()
			r.ok(r.pe.Barrier())
			call = func() error { return graph.Launch(r.stream) }
		}
		for _, table := range tables {
			Write(r.t, r.pe, tokens.Placement.Replicas, slices.Concat(table...))
			r.ok(call())
			s := placed(logical, table)
			r.checkReceived(s, b)
			for source, in := range s.inputs {
				for i := range in.count * local {
					if slices.Contains(s.idsOf(source, i/local), int64(first+i%local)) {
						wantLoad[i%local]++
					}
				}
			}
			Same(r.t, wantLoad, Read[int32](r.t, r.pe, tokens.Load), "load on PE %d, %s", r.me, r.config.Layout)
			r.writeResults(s, b)
			r.combine(s, b, 0, false)
		}
		r.ok(r.pe.Barrier())
	})
}

func TestABadPlacementFailsTheBatch(t *testing.T) {
	withOptionShape(t, layouts, func(r *rig) {
		replicas := place(r, []int32{0, 1, -1, -1, 7, 7})
		for id, want := range []error{
			1: &dispatch.PlacementError{PE: 1, Token: 3, Expert: 1, Experts: 7},
			2: &dispatch.PlacementError{PE: 1, Token: 3, Expert: 2, Experts: 7},
			3: &dispatch.IDError{PE: 1, Token: 3, ID: 3, Experts: 3},
		} {
			s := r.step(1, anyExpert(1), 5, 5, 5)
			s.inputs[1].ids[7] = int64(id)
			tokens := r.load(s, 0)
			tokens.Placement = dispatch.Placement{Replicas: replicas, Experts: 3, Width: 2}
			if _, err := r.Dispatch(r.stream, tokens); want == nil {
				r.ok(r.settle(err))
			} else {
				r.requireFailure(r.settle(err), 1, want)
			}
		}
		r.round(r.step(2, nil, 3, 3, 3))
	})
}

func TestWeightsGivenAtTheCombine(t *testing.T) {
	Label(t, Tiny)
	withOptionShape(t, expertLayouts, func(r *rig) {
		s := r.step(1, nil, 40, 1, 17)
		tokens := r.load(s, 0)
		weights := tokens.Weights
		tokens.Weights = shmem.Buffer{}
		b := r.dispatchAndCheck(s, tokens)
		b.TokenWeights = weights
		r.combine(s, b, 0, false)

		for pe := range s.inputs {
			s.inputs[pe].weights = slices.Repeat([]float32{1}, len(s.inputs[pe].ids))
		}
		b.TokenWeights = shmem.Buffer{}
		r.combine(s, b, 0, true)
	})
}

func TestCombiningWeights(t *testing.T) {
	Label(t, Core|Tiny)
	weightOf := func(maker, source, token, k int) float32 { return 1 / float32(1+maker+3*source+9*token+400*k) }
	withAndWithoutSums(t, rankLayouts, func(r *rig) {
		s := r.step(1, nil, 40, 0, 17)
		b := r.receive(s, 0, false)
		sent, want := make([]float32, b.Capacity*s.TopK), make([]float32, len(s.inputs[r.me].ids))
		arrivals, _, _ := s.arrivals(r.me)
		for k := range s.TopK {
			for _, a := range arrivals {
				sent[a.row*s.TopK+k] = weightOf(r.me, a.source, a.token, k)
			}
			for token := range s.inputs[r.me].count {
				for first, end := range s.eachMachine {
					var sum float32
					for maker := first; maker < end; maker++ {
						if s.goesTo(r.me, token, maker) {
							sum += weightOf(maker, r.me, token, k)
						}
					}
					want[token*s.TopK+k] += sum
				}
			}
		}
		b.CombinesWeights, b.ResultWeights, b.WeightSums = true, place(r, sent), r.poisoned(4*len(want))
		r.combine(s, b, 0, r.me == 0)
		Same(r.t, want, Read[float32](r.t, r.pe, b.WeightSums), "sums of weights on PE %d, %s", r.me, r.config.Layout)

		// The last weights of a PE that now sends none must not pass for new ones.
		r.ok(r.Reopen(r.stream, b))
		if r.me == 1 {
			b.CombinesWeights, b.ResultWeights, b.WeightSums = false, shmem.Buffer{}, shmem.Buffer{}
			r.combine(s, b, 0, false)
		} else {
			r.requireMismatch(r.settle(r.Combine(r.stream, b, r.lanes[0].out)), 1, "Combine(with weights)", "Combine(without weights)")
			require.True(r.t, math.IsNaN(float64(Read[float32](r.t, r.pe, b.WeightSums)[0])))
		}
		r.round(s)
	})
}

func usedRows(s *step, pe int) int {
	if arrivals, _, _ := s.arrivals(pe); len(arrivals) > 0 {
		return arrivals[len(arrivals)-1].row + 1
	}
	return 0
}

func TestResultsInTheCallersMemory(t *testing.T) {
	Label(t, Tiny)
	withOptionShape(t, allLayouts, func(r *rig) {
		s := r.step(1, nil, 40, 5, 17)
		b := Must(r.Dispatch(r.stream, r.load(s, 0)))(r.t)
		for round := range 3 {
			s.seed++ // the experts' results change, and the routing stays
			b.Results = place(r, r.results(s, usedRows(s, r.me)))
			if round > 0 {
				require.ErrorIs(r.t, r.Combine(r.stream, b, r.lanes[0].out), dispatch.ErrOutOfOrder)
				r.ok(r.Reopen(r.stream, b))
			}
			r.combine(s, b, 0, round == 1)
		}
	})
}

func TestReceivingIntoTheCallersMemory(t *testing.T) {
	Label(t, Tiny)
	Each(t, optionTargets, func(t *testing.T, target Target) {
		lowThreshold(target).Run(t, 3, func(pe *shmem.PE) {
			// Long enough for the bulk copy unit.
			r := newRig(t, target, pe, dispatch.Config{
				Hidden: 8192, Experts: 7, TopK: 2, MaxTokens: 40, Layout: dispatch.Compact, Rows: dispatch.FP8, Sources: true,
			})
			s := r.step(1, nil, 40, 5, 17)
			for _, spare := range []int{0, 3, -1} {
				b := Must(r.DispatchSend(r.stream, r.load(s, 0)))(t)
				rows := usedRows(s, r.me) + spare
				b.Rows, b.Scales, b.Sources = r.poisoned(rows*b.RowStride), r.poisoned(rows*b.ScaleStride), r.poisoned(4*rows)
				b.IDs, b.Weights = r.poisoned(8*rows), r.poisoned(8*rows)
				require.ErrorContains(t, r.DispatchReceive(r.stream, b), "Batch.Rows has")
				b.Capacity = rows
				if err := r.settle(r.DispatchReceive(r.stream, b)); spare < 0 {
					require.ErrorContains(t, err, "raise Batch.Capacity")
					continue
				} else {
					r.ok(err)
				}
				r.checkReceived(s, b)
				r.writeResults(s, b)
				r.combine(s, b, 0, false)
			}
			r.close()
		})
	})
}

func TestPEsMayUseDifferentWorkgroups(t *testing.T) {
	withOptionShape(t, layouts, func(r *rig) {
		for round := range 3 {
			r.LimitWorkgroups((r.me + round) % 3)
			r.round(r.step(round, nil, 40, 40, 3))
		}
	})
}

func TestUnusableOptionsAreRefusedByName(t *testing.T) {
	CPU.Run(t, 1, func(pe *shmem.PE) {
		for text, c := range map[string]dispatch.Config{
			`Scales is "pow2" for bf16`: {Scales: dispatch.PowerOfTwoScales},
			`Scales is "e8"`:            {Scales: "e8", Rows: dispatch.FP8},
			"ColumnMajor is set":        {ColumnMajor: true, Rows: dispatch.Opaque, RowBytes: 8, ScaleBytes: 6},
			"Capacity is 5":             {Layout: dispatch.Masked, Capacity: 5},
			"layout compact has":        {Layout: dispatch.Compact, Alignment: 4},
		} {
			c.Hidden, c.Experts, c.TopK, c.MaxTokens = 8, 2, 1, 1
			_, err := dispatch.New(pe, c)
			require.ErrorContains(t, err, text)
		}
		eachLayout(t, CPU, pe, optionShape, func(r *rig) {
			s, some := r.step(1, nil, 4), r.poisoned(1<<16)
			for text, change := range map[string]func(*dispatch.Tokens){
				"Tokens.Load has 4 bytes": func(t *dispatch.Tokens) { t.Load = some.Slice(0, 4) },
				"more than one of":        func(t *dispatch.Tokens) { t.Mask, t.Placement.Replicas = some, some },
				"ask":                     func(t *dispatch.Tokens) { t.Mask = some.Slice(0, 1) },
				"0 experts of width 0":    func(t *dispatch.Tokens) { t.Placement.Replicas = some },
				"has no Replicas":         func(t *dispatch.Tokens) { t.Placement.Experts = 2 },
				"Routing is of 3":         func(t *dispatch.Tokens) { t.Routing = dispatch.Routing{Memory: some, Count: 3} },
				"Tokens.IDs has 0 bytes":  func(t *dispatch.Tokens) { t.IDs = shmem.Buffer{} },
			} {
				tokens := r.load(s, 0)
				change(&tokens)
				_, err := r.Dispatch(r.stream, tokens)
				require.ErrorContains(t, err, text)
			}
			b := Must(r.DispatchSend(r.stream, r.load(s, 0)))(t)
			changed := b
			changed.Rows = some
			require.ErrorContains(t, r.DispatchReceive(r.stream, changed), "only layout compact")
			r.ok(r.DispatchReceive(r.stream, b))
			changed = b
			if changed.CombinesWeights = s.byExpert(); !s.byExpert() {
				changed.TokenWeights = some
			}
			require.ErrorContains(t, r.Combine(r.stream, changed, r.lanes[0].out), "Weights is set")
		})
	})
}

func TestCountsOutlastTheirBatch(t *testing.T) {
	withOptionShape(t, expertLayouts, func(r *rig) {
		_, local := r.config.LocalExperts(r.me, 3)
		steps := []*step{r.step(1, nil, 40, 7, 0), r.step(2, nil, 0, 3, 29)}
		kept := []shmem.Buffer{r.poisoned(4 * local), r.poisoned(4 * local)}
		for i, s := range steps {
			tokens := r.load(s, 0)
			tokens.Counts = kept[i]
			if i == 0 {
				r.combine(s, r.dispatchAndCheck(s, tokens), 0, false)
			} else {
				r.ok(r.settle(r.DispatchReceive(r.stream, Must(r.DispatchSend(r.stream, tokens))(r.t))))
			}
		}
		r.round(r.step(3, nil, 5, 5, 5))
		for i, s := range steps {
			_, want, _ := s.arrivals(r.me)
			Same(r.t, want, Read[int32](r.t, r.pe, kept[i]), "counts on PE %d, %s", r.me, r.config.Layout)
		}
	})
}
