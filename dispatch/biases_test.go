package dispatch_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
)

// biasedSums is the model of a sum that starts from biases.
func (s *step) biasedSums(pe int, biases [][]uint16) []float32 {
	sums := make([]float32, s.inputs[pe].count*s.Hidden)
	add := func(token int, weight float32, row []uint16) {
		for i, x := range row {
			sums[token*s.Hidden+i] += float32(weight * fromBF16(x))
		}
	}
	for _, bias := range biases {
		add(0, 1, bias)
	}
	for token := range s.inputs[pe].count {
		if s.machines != nil {
			for first, end := range s.eachMachine {
				add(token, 1, s.sum(pe, token, first, end))
			}
			continue
		}
		for k, id := range s.idsOf(pe, token) {
			if s.byExpert() && id >= 0 {
				add(token, s.inputs[pe].weights[token*s.TopK+k], s.result(pe, token, int(id)))
			}
		}
		for maker := range s.inputs {
			if !s.byExpert() && s.goesTo(pe, token, maker) {
				add(token, 1, s.result(pe, token, maker))
			}
		}
	}
	return sums
}

func TestSumsStartFromBiasesAndMayStayInFP32(t *testing.T) {
	Label(t, Tiny)
	withAndWithoutSums(t, allLayouts, func(r *rig) {
		for count, wide := range []bool{true, false, true} {
			s := r.step(count, nil, 40, 1, 17)
			b := r.receive(s, 0, false)
			var biases [][]uint16
			for i := range count {
				var bias []uint16
				for token := range s.inputs[r.me].count {
					bias = append(bias, s.result(r.me, token, 100+i)...)
				}
				biases, b.Biases[i] = append(biases, bias), place(r, bias)
			}
			want := s.biasedSums(r.me, biases)
			if b.Float32Output = wide; wide {
				out := r.poisoned(4 * len(want))
				r.ok(r.settle(r.Combine(r.stream, b, out)))
				Same(t, want, Read[float32](t, r.pe, out), "FP32 output on PE %d, %+v", r.me, r.config)
			} else {
				r.ok(r.settle(r.Combine(r.stream, b, b.Biases[0])))
				Same(t, rounded(want), Read[uint16](t, r.pe, b.Biases[0]), "output in its bias on PE %d, %+v", r.me, r.config)
			}
		}

		s := r.step(3, nil, 5, 5, 5)
		b, out := r.receive(s, 0, false), r.poisoned(4*5*s.Hidden)
		if b.Float32Output = true; r.me == 1 {
			b.Results = r.poisoned(1)
		}
		require.Error(t, r.settle(r.Combine(r.stream, b, out)))
		isNumber := func(x float32) bool { return !math.IsNaN(float64(x)) }
		require.Equal(t, r.me == 1, slices.ContainsFunc(Read[float32](t, r.pe, out), isNumber), "all of a failed output is NaN")
	})
}
