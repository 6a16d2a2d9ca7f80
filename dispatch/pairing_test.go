package dispatch_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// Calls pair with the same call on the other PEs, or fail.

func (r *rig) requireNaN(s *step) {
	values := s.inputs[r.me].count * s.Hidden
	Same(r.t, slices.Repeat([]uint16{nanBF16}, values), Read[uint16](r.t, r.pe, r.lanes[0].out)[:values], "a failed output on PE %d", r.me)
}

func (r *rig) requireMismatch(err error, peer int, mine, theirs string) {
	var mismatch *shmem.MismatchError
	require.ErrorAs(r.t, err, &mismatch, "PE %d, %s", r.me, r.config.Layout)
	require.Equal(r.t, &shmem.MismatchError{PEs: [2]int{r.me, peer}, Calls: [2]string{mine, theirs}}, mismatch)
}

func TestTagsThatDifferFailTheBatch(t *testing.T) {
	Label(t, Tiny)
	withOptionShape(t, layouts, func(r *rig) {
		_, local := r.config.LocalExperts(r.me, 3)
		load := place(r, make([]int32, local))
		for i, tags := range [][]uint32{{7, 7, 1<<31 + 7}, {1<<32 - 1, 1<<32 - 2, 1<<32 - 1}} {
			s := r.step(i, nil, 40, 3, 17)
			tokens := r.load(s, 0)
			tokens.Tag, tokens.Load = tags[r.me], load
			b, err := r.DispatchSend(r.stream, tokens)
			r.ok(err)
			peer := slices.IndexFunc(tags, func(tag uint32) bool { return tag != tokens.Tag })
			call := fmt.Sprintf("Dispatch(number %d, tag %%d)", 2*i+1)
			r.requireMismatch(r.settle(r.DispatchReceive(r.stream, b)), peer, fmt.Sprintf(call, tokens.Tag), fmt.Sprintf(call, tags[peer]))
			require.ErrorIs(r.t, r.settle(r.Combine(r.stream, b, r.lanes[0].out)), dispatch.ErrBatchFailed)
			r.requireNaN(s)

			tokens = r.load(s, 0)
			tokens.Tag = tags[0]
			r.combine(s, r.dispatchAndCheck(s, tokens), 0, false)
		}
		require.Equal(r.t, make([]int32, local), Read[int32](r.t, r.pe, load), "failed batches add no load")
	})
}

// refuseCombine has PE 1 refuse in place of a combine, and checks the others and the next step.
func (r *rig) refuseCombine(split bool, refuse func(b dispatch.Batch)) {
	s := r.step(1, nil, 40, 5, 17)
	b, out := r.receive(s, 0, false), r.lanes[0].out
	if r.me == 1 {
		refuse(b)
	} else {
		var err error
		if split {
			err = r.CombineSend(r.stream, b)
		}
		if later := r.Combine(r.stream, b, out); err == nil {
			err = later
		}
		var peer *dispatch.PeerError
		require.ErrorAs(r.t, r.settle(err), &peer, "PE %d, %+v", r.me, r.config)
		require.ErrorContains(r.t, peer, "PE 1's results were refused")
		r.requireNaN(s)
	}
	r.round(r.step(2, nil, 9, 40, 40))
}

func TestRefusedResultsCostOneBatch(t *testing.T) {
	Label(t, Tiny)
	withAndWithoutSums(t, allLayouts, func(r *rig) {
		for _, split := range []bool{false, true} {
			r.refuseCombine(split, func(dispatch.Batch) { r.ok(r.Refuse(r.stream, dispatch.CallCombine, 0)) })
			r.refuseCombine(split, func(b dispatch.Batch) {
				b.Results = r.poisoned(1<<16).Slice(1, 1<<15)
				require.ErrorContains(r.t, r.CombineSend(r.stream, b), "align")
			})
			r.refuseCombine(split, func(b dispatch.Batch) {
				b.Results = r.poisoned(2*r.config.Hidden*usedRows(r.step(1, nil, 40, 5, 17), 1) - 1)
				require.ErrorContains(r.t, r.settle(r.Combine(r.stream, b, r.lanes[0].out)), "too short")
				require.EqualValues(r.t, nanBF16, Read[uint16](r.t, r.pe, r.lanes[0].out)[0])
			})
		}
	})
}

func TestRefusedCallsTakeTheirTurn(t *testing.T) {
	Label(t, Tiny)
	onPair(t, small, func(t *testing.T, r *rig) {
		refusals := []func() error{
			func() error { return r.Refuse(r.stream, dispatch.CallDispatch, 0) },
			func() error { return r.Refuse(r.stream, dispatch.CallDispatchSend, -1) },
			func() error {
				_, err := r.Dispatch(r.stream, dispatch.Tokens{Lane: 1})
				require.ErrorContains(t, err, "names lane 1")
				return nil
			},
		}
		for i, refuse := range refusals {
			if r.me == 0 {
				r.ok(refuse())
			} else {
				require.Equal(t, &dispatch.PeerError{PE: 0}, r.failBatch(r.step(i, nil, 4, 4)))
			}
			r.round(r.step(i+10, nil, 24, 7))
		}

		s := r.step(20, nil, 24, 7)
		b := r.round(s)
		saved := Must(r.SaveRouting(r.stream, b, r.poisoned(int(r.RoutingBytes(24)))))(t)
		if r.me == 0 {
			r.ok(r.settle(r.Refuse(r.stream, dispatch.CallReopen, 0)))
			r.ok(r.settle(r.Refuse(r.stream, dispatch.CallResume, 0)))
		} else {
			require.ErrorIs(t, r.settle(r.Reopen(r.stream, b)), dispatch.ErrRouting)
			_, err := r.Resume(r.stream, saved, 0)
			require.ErrorIs(t, r.settle(err), dispatch.ErrRouting)
		}
		r.round(s)
		require.ErrorContains(t, r.Refuse(r.stream, 8, 0), "the refused call is 8")
	})
}

func TestAnUnknownLaneOfSeveralBreaksTheExchange(t *testing.T) {
	Each(t, []Target{CPU, GPU, CPUMultinode}, func(t *testing.T, target Target) {
		target.Config.Timeout = 2 * time.Second
		target.Run(t, 2, func(pe *shmem.PE) {
			c := small
			c.Lanes = 2
			r := newRig(t, target, pe, c)
			s := r.step(1, nil, 4, 4)
			tokens := r.load(s, 0)
			tokens.Lane = 2 * r.me
			_, err := r.Dispatch(r.stream, tokens)
			var lost *dispatch.LostError
			require.ErrorAs(t, r.settle(err), &lost)
			require.Equal(t, 1, lost.PE)
			_, err = r.Dispatch(r.stream, r.load(s, 0))
			require.ErrorIs(t, err, dispatch.ErrBroken)

			time.Sleep(time.Duration(r.me) * time.Second) // the other PE is waiting out its deadline
			r.ok(pe.Mask())
			r.ok(r.Recover())
			r.round(s)
			r.close()
		})
	})
}

func TestASkippedCombineIsAMismatch(t *testing.T) {
	Label(t, Tiny)
	Each(t, optionTargets, func(t *testing.T, target Target) {
		lowThreshold(target).Run(t, 2, func(pe *shmem.PE) {
			eachLayout(t, target, pe, small, func(r *rig) {
				s, next := r.step(1, nil, 24, 24), r.step(2, nil, 24, 9)
				b := r.receive(s, 0, false)
				if r.me == 0 {
					r.requireMismatch(r.settle(r.Combine(r.stream, b, r.lanes[0].out)), 1, "Combine(of dispatch number 1)", "Dispatch(number 2)")
					r.requireNaN(s)
				}
				if target.Config.Split > 1 {
					_, err := r.Dispatch(r.stream, r.load(next, 0))
					require.ErrorAs(t, r.settle(err), new(*dispatch.LostError))
					r.ok(pe.Mask())
					r.ok(r.Recover())
				}
				r.round(next)
			})
		})
	})
}

func TestAnExtraCombineCannotPassForTheNext(t *testing.T) {
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		target.Run(t, 2, func(pe *shmem.PE) {
			eachLayout(t, target, pe, small, func(r *rig) {
				s := r.step(1, nil, 24, 24)
				b := r.round(s)
				saved := Must(r.SaveRouting(r.stream, b, r.poisoned(int(r.RoutingBytes(24)))))(t)
				if r.me == 0 {
					r.ok(r.CombineSend(r.stream, b))
				}
				_, err := r.Resume(r.stream, saved, 0)
				require.ErrorIs(t, r.settle(err), dispatch.ErrRouting)
				r.round(s)
			})
		})
	})
}

func TestAReopenCannotPassForAResume(t *testing.T) {
	onPair(t, small, func(t *testing.T, r *rig) {
		s := r.step(1, nil, 24, 24)
		b := r.round(s)
		saved := Must(r.SaveRouting(r.stream, b, r.poisoned(int(r.RoutingBytes(24)))))(t)
		var err error
		if r.me == 0 {
			err = r.Reopen(r.stream, b)
		} else {
			_, err = r.Resume(r.stream, saved, 0)
		}
		require.ErrorIs(t, r.settle(err), dispatch.ErrRouting)
		r.round(s)
	})
}

func TestCallsOnALaneTakeTurns(t *testing.T) {
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		target.Run(t, 2, func(pe *shmem.PE) {
			eachLayout(t, target, pe, small, func(r *rig) {
				s := r.step(1, nil, 24, 24)
				_, local := small.LocalExperts(r.me, 2)
				tokens := r.load(s, 0)
				tokens.Load = place(r, make([]int32, local))
				r.dispatchAndCheck(s, tokens)
				once := Read[int32](t, pe, tokens.Load)

				const goroutines, each = 3, 10
				var group sync.WaitGroup
				errs := make([]error, goroutines)
				for i := range errs {
					group.Go(func() {
						for step := 0; step < each && errs[i] == nil; step++ {
							_, errs[i] = r.Dispatch(r.stream, tokens)
						}
					})
				}
				group.Wait()
				require.Equal(t, make([]error, goroutines), errs)
				r.ok(r.Wait(r.stream))
				for expert, tokens := range Read[int32](t, pe, tokens.Load) {
					require.Equal(t, once[expert]*(goroutines*each+1), tokens)
				}
				r.round(s)
			})
		})
	})
}
