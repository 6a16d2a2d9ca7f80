package dispatch_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/testing/proptest"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// flexibleShapes share one room. The last one's receive buffer lies over the others' rows.
var flexibleShapes = []dispatch.Config{
	{Hidden: 8, Experts: 2, TopK: 1, MaxTokens: 3},
	{Hidden: 264, Experts: 20, TopK: 4, MaxTokens: 12, Rows: dispatch.FP8, ColumnMajor: true},
	{Hidden: 8, Experts: 250, TopK: 32, MaxTokens: 9},
	{Hidden: 128, Experts: 7, TopK: 2, MaxTokens: 5, Rows: dispatch.NVFP4, Scales: dispatch.PerTokenScales, Swizzled: true},
	{Hidden: 1024, Experts: 3, TopK: 2, MaxTokens: 35},
}

// flexibleRigs has a rig for each shape, and first the one that owns the memory.
type flexibleRigs []*rig

func newFlexibleRigs(t *testing.T, target Target, pe *shmem.PE, elastic bool) (rigs flexibleRigs) {
	for _, c := range flexibleShapes {
		if c.Layout, c.Workgroups, c.Sources, c.Elastic = dispatch.Flexible, 2, true, elastic; rigs == nil {
			c.Room = 640 << 10
			rigs = append(rigs, newRig(t, target, pe, c))
		} else {
			rigs = append(rigs, rigFor(Must(rigs[0].Reshape(c))(t), t, target, pe, c))
		}
	}
	return rigs
}

func (rigs flexibleRigs) close() {
	for _, r := range slices.Backward(rigs) {
		r.close()
	}
}

// withFlexibleShapes runs body on three PEs, with packets and without.
func withFlexibleShapes(t *testing.T, body func(target Target, rigs flexibleRigs)) {
	Each(t, optionTargets, func(t *testing.T, target Target) {
		lowThreshold(target).Run(t, 3, func(pe *shmem.PE) {
			rigs := newFlexibleRigs(t, target, pe, false)
			body(target, rigs)
			rigs.close()
		})
	})
}

func (r *rig) fullStep(seed int) *step {
	most := r.config.MaxTokens
	return r.step(seed, nil, most, seed%2*most, most-1)
}

func TestFlexibleShapesAlternate(t *testing.T) {
	Label(t, Tiny)
	withFlexibleShapes(t, func(_ Target, rigs flexibleRigs) {
		for i, index := range []int{1, 4, 4, 2, 0, 3, 1, 2, 4, 3, 3, 0} {
			r := rigs[index]
			s := r.fullStep(i)
			b := r.receive(s, 0, i%2 == 0)
			if i%3 == 0 {
				b.Results = place(r, r.results(s, b.Capacity))
			}
			if i%5 != 4 { // some batches are never combined
				r.combine(s, b, 0, i%4 < 2)
			}
		}
	})
}

// Each PE's own step has only its own columns, and the model's has padding in the rest.
func TestPEsOfAFlexibleExchangeMayDifferInTopK(t *testing.T) {
	Label(t, Tiny)
	withFlexibleShapes(t, func(target Target, rigs flexibleRigs) {
		wide, topK := rigs[2], []int{1, 32, 5}
		c := wide.config
		c.TopK = topK[wide.me]
		r := rigFor(Must(wide.Reshape(c))(t), t, target, wide.pe, c)
		s := wide.step(1, nil, 9, 9, 9)
		own := *s
		own.Config, own.inputs = c, slices.Clone(s.inputs)
		for pe, in := range s.inputs {
			own.inputs[pe].ids, own.inputs[pe].weights = nil, nil
			for i := range in.ids {
				if i%s.TopK >= topK[pe] {
					in.ids[i] = -1
				} else {
					own.inputs[pe].ids, own.inputs[pe].weights = append(own.inputs[pe].ids, in.ids[i]), append(own.inputs[pe].weights, in.weights[i])
				}
			}
		}
		b := Must(r.Dispatch(r.stream, r.load(&own, 0)))(t)
		r.checkReceived(s, b)
		b.Results = place(r, r.results(s, b.Capacity))
		r.combine(s, b, 0, false)
		r.close()
	})
}

func TestFlexibleShapesThatDifferFailTheBatch(t *testing.T) {
	Label(t, Tiny)
	withFlexibleShapes(t, func(_ Target, rigs flexibleRigs) {
		for i, chosen := range [][3]int{{1, 2, 4}, {2, 0, 2}, {4, 4, 3}, {2, 1, 0}} {
			r := rigs[chosen[rigs[0].me]]
			tokens := r.load(r.fullStep(1), 0)
			tokens.Counts = r.poisoned(4 * r.config.Experts)
			var err error
			if i%2 == 0 {
				_, err = r.Dispatch(r.stream, tokens)
			} else {
				err = r.DispatchReceive(r.stream, Must(r.DispatchSend(r.stream, tokens))(t))
			}
			err = r.settle(err)
			require.ErrorAs(t, err, new(*shmem.MismatchError))
			require.ErrorContains(t, err, fmt.Sprintf("%d experts, room for %d tokens", r.config.Experts, r.config.MaxTokens))
			_, local := r.config.LocalExperts(r.me, 3)
			Same(t, make([]int32, local), Read[int32](t, r.pe, tokens.Counts)[:local], "counts on PE %d", r.me)
			rigs[i+1].round(rigs[i+1].fullStep(i))
		}
	})
}

func TestRowsLastUntilTheirOwnPEDispatchesAnotherShape(t *testing.T) {
	withFlexibleShapes(t, func(_ Target, rigs flexibleRigs) {
		r, next := rigs[1], rigs[4]
		s, later := r.fullStep(1), next.fullStep(1)
		b := r.round(s)
		if r.me == 2 {
			time.Sleep(100 * time.Millisecond) // the others send meanwhile, if they may
			r.compareReceived(s, b)
		}
		next.combine(later, next.receive(later, 0, true), 0, false)
	})
}

// The narrow shape's dispatches leave the wide one's last counts alone, until their epoch's bits come round again.
func TestAnotherShapesOldCountsNeverPassForNew(t *testing.T) {
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		target.Run(t, 3, func(pe *shmem.PE) {
			const between, period = 31, 1 << 15
			rigs := newFlexibleRigs(t, target, pe, false)
			wide, narrow := rigs[3], rigs[0]
			wide.round(wide.fullStep(1))
			for range between {
				narrow.ok(narrow.settle(second(narrow.Dispatch(narrow.stream, dispatch.Tokens{}))))
			}
			stale := Must(wide.CountsThatPassAt(1 + period))(t)
			require.Zero(t, stale, "PE %d", pe.Rank())
			require.NotZero(t, Must(narrow.CountsThatPassAt(1+between))(t))
			narrow.ok(pe.Barrier())
			rigs.close()
		})
	})
}

// The excluded PE spoils all that it could write in one shape, while the others are in the middle of another.
func TestAnElasticExchangeChangesShapeWithoutAPE(t *testing.T) {
	Each(t, optionTargets, func(t *testing.T, target Target) {
		lowThreshold(target).Run(t, 4, func(pe *shmem.PE) {
			const victim = 1
			rigs := newFlexibleRigs(t, target, pe, true)
			play := func(index int, absent ...int) {
				e := newElasticRig(rigs[index], false)
				most := e.config.MaxTokens
				s := e.step(index, nil, most, most, most-1, most)
				e.before = func(call int) {
					if len(absent) != 0 && call%2 == 1 && len(pe.Machines()) == 1 {
						e.ok(rigs[len(rigs)-index].ScribbleFor(victim))
					}
				}
				require.Equal(t, e.lossesWithout(s, absent...), e.play(s, true), "PE %d", e.me)
			}
			play(4)
			play(1)
			e := newElasticRig(rigs[0], false)
			if e.ok(pe.Barrier()); e.me == victim {
				e.ok(pe.Exclude(victim))
			} else {
				require.Eventually(t, func() bool { return len(pe.Masked()) != 0 }, time.Minute, time.Millisecond)
				for index := 1; index < len(rigs); index++ {
					play(index, victim)
				}
			}
			e.takeBack(victim)
			play(2)
			rigs.close()
		})
	})
}

// A caller sizes the room before it knows its job.
func TestAShapeFitsItsOwnRoomInAnyJob(t *testing.T) {
	proptest.Check(t, 300, func(rt *rapid.T) {
		pes := rapid.IntRange(1, 64).Draw(rt, "PEs")
		c := dispatch.Config{
			Layout: dispatch.Flexible, Sources: true, Elastic: rapid.Bool().Draw(rt, "elastic"),
			Hidden: 8 * rapid.IntRange(1, 4096).Draw(rt, "hidden"), Experts: rapid.IntRange(1, 4096).Draw(rt, "experts"),
			TopK: rapid.IntRange(1, 32).Draw(rt, "top-k"), MaxTokens: rapid.IntRange(1, 2048).Draw(rt, "tokens"),
			Rows: rapid.SampledFrom([]dispatch.RowKind{dispatch.BF16, dispatch.FP8, dispatch.MXFP8, dispatch.NVFP4}).Draw(rt, "rows"),
		}
		require.Empty(rt, dispatch.Overruns(c, pes, rapid.IntRange(0, pes-1).Draw(rt, "PEs on a machine")))
	})
}

func TestAShapeThatOutgrowsItsRoomSaysWhatWouldFit(t *testing.T) {
	CPU.Run(t, 1, func(pe *shmem.PE) {
		c := dispatch.Config{Hidden: 1024, Experts: 64, TopK: 8, MaxTokens: 4, Layout: dispatch.Flexible}
		ex := Must(dispatch.New(pe, c))(t)
		c.Hidden, c.MaxTokens = 512, 100
		var tooLarge *dispatch.ShapeError
		require.ErrorAs(t, second(ex.Reshape(c)), &tooLarge)
		require.Equal(t, 7, tooLarge.MaxTokens)
		c.Room = 1 << 19
		require.ErrorAs(t, second(dispatch.New(pe, c)), &tooLarge)
		require.Equal(t, 7, tooLarge.MaxTokens)
		require.ErrorContains(t, second(ex.Resume(pe.Stream(), dispatch.Routing{}, 0)), "no saved routings")
	})
}
