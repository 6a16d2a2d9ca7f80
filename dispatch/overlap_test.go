package dispatch_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

func TestBuffersInsideTheLaneAreRefused(t *testing.T) {
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		target.Run(t, 1, func(pe *shmem.PE) {
			c := small
			c.Lanes = 2
			eachOf(allLayouts, t, target, pe, c, func(r *rig) {
				s := r.step(1, nil, 4)
				other, b := r.receive(s, 1, false), r.receive(s, 0, false)
				refused := func(name string, err error) {
					require.ErrorContains(t, err, name+", at 0x", "%s", r.config.Layout)
					r.ok(r.Wait(r.stream))
				}
				for name, change := range map[string]func(*dispatch.Tokens){
					"Tokens.Rows":    func(t *dispatch.Tokens) { t.Rows = b.Rows },
					"Tokens.IDs":     func(t *dispatch.Tokens) { t.IDs = b.IDs },
					"Tokens.Weights": func(t *dispatch.Tokens) { t.Weights = b.Rows },
					"Tokens.Load":    func(t *dispatch.Tokens) { t.Load = other.Rows },
				} {
					tokens := r.load(s, 0)
					change(&tokens)
					_, err := r.Dispatch(r.stream, tokens)
					refused(name, err)
				}

				b = r.receive(s, 0, false)
				_, err := r.SaveRouting(r.stream, b, b.Results)
				refused("Routing.Memory", err)
				for _, out := range []shmem.Buffer{b.Results, b.Rows.Slice(16, 4096), other.Rows} {
					refused("the output", r.Combine(r.stream, b, out))
				}
				r.ok(r.Combine(r.stream, b, other.Results))
				r.ok(r.Wait(r.stream))
				Same(t, s.output(0), Read[uint16](t, pe, other.Results)[:4*c.Hidden], "an output in another lane's results")

				b = r.receive(s, 0, false)
				b.Results = b.Results.Slice(16, b.Results.Len()-16)
				refused("Batch.Results", r.Combine(r.stream, b, r.lanes[0].out))

				tokens := r.load(s, 0)
				tokens.Rows = b.Results
				Write(t, pe, tokens.Rows, s.inputs[0].rows)
				r.combine(s, r.dispatchAndCheck(s, tokens), 0, false)
			})
		})
	})
}

func TestTheOutputMayBeTheCallersResults(t *testing.T) {
	Label(t, Tiny)
	withOptionShape(t, allLayouts, func(r *rig) {
		// PE 0 has no token for its own experts, so only its peers' rows keep it from summing at once.
		for seed, route := range []routing{nil, always(3, 5)} {
			s := r.step(seed, route, 40, 5, 17)
			if route != nil {
				s.inputs[1].ids, s.inputs[2].ids = make([]int64, 10), slices.Repeat([]int64{1}, 34)
			}
			b := Must(r.Dispatch(r.stream, r.load(s, 0)))(r.t)
			b.Results = place(r, r.results(s, max(b.Capacity, 40)))
			r.ok(r.settle(r.Combine(r.stream, b, b.Results)))
			want := s.output(r.me)
			Same(r.t, want, Read[uint16](r.t, r.pe, b.Results)[:len(want)], "output on PE %d, %s", r.me, r.config.Layout)
		}
	})
}

func TestTheLanesOwnResultsNeedReopenAfterTheCallers(t *testing.T) {
	onPair(t, small, func(t *testing.T, r *rig) {
		s := r.step(1, nil, 24, 24)
		b := Must(r.Dispatch(r.stream, r.load(s, 0)))(t)
		callers := b
		callers.Results = place(r, r.results(s, b.Capacity))
		r.combine(s, callers, 0, false)
		require.ErrorIs(t, r.Combine(r.stream, b, r.lanes[0].out), dispatch.ErrOutOfOrder)
		r.ok(r.settle(r.Reopen(r.stream, b)))
		s.seed++
		r.writeResults(s, b)
		r.combine(s, b, 0, false)
	})
}
