package dispatch_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

func (r *rig) save(s *step, b dispatch.Batch) dispatch.Routing {
	return Must(r.SaveRouting(r.stream, b, r.poisoned(int(r.RoutingBytes(s.inputs[r.me].count)))))(r.t)
}

func (r *rig) resumeAndCombine(s *step, routing dispatch.Routing) {
	b := Must(r.Resume(r.stream, routing, 0))(r.t)
	r.ok(r.pe.Fill(r.lanes[0].out, 0xFF))
	r.writeResults(s, b)
	r.combine(s, b, 0, r.me == 1)
}

func TestSavedBatchesCombineInAnyOrder(t *testing.T) {
	Label(t, Core)
	withAndWithoutSums(t, allLayouts, func(r *rig) {
		steps := []*step{r.step(1, nil, 40, 0, 17), r.step(2, nil, 2, 40, 3), r.step(3, nil, 0, 0, 0)}
		var saved []dispatch.Routing
		for _, s := range steps {
			saved = append(saved, r.save(s, r.receive(s, 0, false)))
		}
		for _, i := range []int{1, 0, 2, 0} {
			steps[i].seed += 10
			r.resumeAndCombine(steps[i], saved[i])
		}
		// The rows that the last real dispatch used must still be marked unused.
		r.round(steps[1])
		r.resumeAndCombine(steps[2], saved[2])
		r.round(r.step(4, nil, 1, 1, 1))
	})
}

func TestASavedRoutingSendsNewRows(t *testing.T) {
	withAndWithoutSums(t, allLayouts, func(r *rig) {
		s := r.step(1, nil, 40, 0, 17)
		tokens := r.load(s, 0)
		if !s.byExpert() {
			tokens.Mask = place(r, withMasks(s).inputs[r.me].mask)
		}
		routing := r.save(s, r.dispatchAndCheck(s, tokens))
		r.round(r.step(2, nil, 5, 5, 5))

		for pe, in := range r.step(3, nil, 40, 0, 17).inputs {
			s.inputs[pe].rows = in.rows
		}
		tokens = r.load(s, 0)
		tokens.Routing, tokens.IDs, tokens.Weights = routing, shmem.Buffer{}, shmem.Buffer{}
		if !s.byExpert() {
			bare(s)
		}
		r.combine(s, r.dispatchAndCheck(s, tokens), 0, false)
		r.resumeAndCombine(s, routing)
	})
}

func TestARoutingSuitsAnotherExchangeOfItsShape(t *testing.T) {
	Each(t, optionTargets, func(t *testing.T, target Target) {
		lowThreshold(target).Run(t, 3, func(pe *shmem.PE) {
			eachLayout(t, target, pe, optionShape, func(r *rig) {
				s := r.step(1, nil, 40, 9, 17)
				routing := r.save(s, r.receive(s, 0, false))
				wider := r.config
				wider.Hidden, wider.Rows = 1024, dispatch.FP8
				other := newRig(t, target, pe, wider)
				s.Config = wider
				other.resumeAndCombine(s, routing)
				other.close()

				wider.MaxTokens++
				other = newRig(t, target, pe, wider)
				_, err := other.Resume(other.stream, routing, 0)
				require.ErrorIs(t, other.settle(err), dispatch.ErrRouting)
				other.close()
			})
		})
	})
}

func TestAWrongRoutingFailsOnEveryPE(t *testing.T) {
	withAndWithoutSums(t, layouts, func(r *rig) {
		s := r.step(1, nil, 9, 9, 9)
		good, other := r.save(s, r.receive(s, 0, false)), r.save(s, r.receive(s, 0, false))
		garbage, fewer := good, good
		garbage.Memory, fewer.Count = r.poisoned(int(good.Memory.Len())), 8
		for _, odd := range []dispatch.Routing{other, garbage, fewer, {Count: 9}} {
			routing := good
			if r.me == 1 {
				routing = odd
			}
			b, err := r.Resume(r.stream, routing, 0)
			if failure := r.settle(err); r.me == 1 && odd.Memory.Len() == 0 {
				require.ErrorContains(r.t, failure, "Routing.Memory has 0 bytes")
			} else {
				require.ErrorIs(r.t, failure, dispatch.ErrRouting)
			}
			if err == nil {
				require.ErrorIs(r.t, r.settle(r.Combine(r.stream, b, r.lanes[0].out)), dispatch.ErrBatchFailed)
			}
		}

		tokens := r.load(s, 0)
		if tokens.Routing, tokens.IDs = good, (shmem.Buffer{}); r.me == 1 {
			tokens.Routing = garbage
		}
		_, err := r.Dispatch(r.stream, tokens)
		if err = r.settle(err); r.me == 1 {
			require.ErrorIs(r.t, err, dispatch.ErrRouting)
		} else {
			require.Equal(r.t, &dispatch.PeerError{PE: 1}, err)
		}
		r.resumeAndCombine(s, good)
	})
}
