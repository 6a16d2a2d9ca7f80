package dispatch_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
)

// giveIDs hands a combine this PE's ids as the step has them now.
func (r *rig) giveIDs(s *step, b *dispatch.Batch) {
	now := r.load(s, 0)
	b.TokenIDs, b.WideTokenIDs = now.IDs, now.WideIDs
}

func TestChoicesDroppedAtTheCombineAreSkipped(t *testing.T) {
	Label(t, Tiny)
	withOptionShape(t, expertLayouts, func(r *rig) {
		for round := range 2 {
			r.wideIDs = round == 1
			s := r.step(round, nil, 40, 5, 17)
			// A weight of NaN shows a choice that is multiplied by 0 and not skipped.
			for _, in := range s.inputs {
				for i := round; i < len(in.ids); i += 3 {
					in.weights[i] = float32(math.NaN())
				}
			}
			b := r.receive(s, 0, false)
			for _, in := range s.inputs {
				for i := round; i < len(in.ids); i += 3 {
					in.ids[i] = -1
				}
			}
			r.giveIDs(s, &b)
			r.combine(s, b, 0, round == 1)
		}
	})
}

func TestAChangedIDFailsTheCombine(t *testing.T) {
	Label(t, Tiny)
	withOptionShape(t, expertLayouts, func(r *rig) {
		for _, sent := range []int64{2, -1} {
			s := r.step(1, nil, 40, 5, 17)
			s.inputs[1].ids[7] = sent
			b := r.receive(s, 0, false)
			s.inputs[1].ids[7] = 4
			r.giveIDs(s, &b)
			if r.me != 1 {
				r.combine(s, b, 0, false)
				continue
			}
			require.ErrorContains(r.t, r.settle(r.Combine(r.stream, b, r.lanes[0].out)), "token 3 has the id 4 at the combine")
			token := Read[uint16](r.t, r.pe, r.lanes[0].out)[3*s.Hidden:][:s.Hidden]
			require.False(r.t, slices.ContainsFunc(token, func(x uint16) bool { return !math.IsNaN(float64(fromBF16(x))) }))
		}
	})
}

func TestOnlyTheSignsOfLogicalIDsAreRead(t *testing.T) {
	withOptionShape(t, expertLayouts[:1], func(r *rig) {
		s, logical := r.step(1, nil, 40, 5, 17), r.step(1, nil, 40, 5, 17)
		for i, id := range logical.inputs[r.me].ids {
			if id >= 0 {
				logical.inputs[r.me].ids[i] = 6 - id
			}
		}
		tokens := r.load(logical, 0)
		tokens.Placement = dispatch.Placement{Replicas: place(r, []int32{6, 5, 4, 3, 2, 1, 0}), Experts: 7, Width: 1}
		b := r.dispatchAndCheck(s, tokens)
		s.inputs[r.me].ids[0], logical.inputs[r.me].ids[0] = -1, -1
		r.giveIDs(logical, &b)
		r.combine(s, b, 0, false)
	})
}
