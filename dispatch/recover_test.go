package dispatch_test

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

var maskableShape = dispatch.Config{Hidden: 264, Experts: 9, TopK: 3, MaxTokens: 30, Maskable: true}

func impatient(target Target) Target {
	if target.Config.Timeout = time.Second; target.Emulated() {
		target.Config.Timeout = 2 * time.Second
	}
	return lowThreshold(target)
}

// without returns what a step comes to once a PE is masked, and how many of each PE's tokens lose an expert.
func without(whole *step, lost int) (_ *step, dropped []uint64) {
	s := *whole
	s.inputs, dropped = slices.Clone(s.inputs), make([]uint64, len(s.inputs))
	s.inputs[lost] = input{}
	for pe := range s.inputs {
		s.inputs[pe].ids = slices.Clone(s.inputs[pe].ids)
		for token := range s.inputs[pe].count {
			before := slices.Clone(s.idsOf(pe, token))
			for k, id := range before {
				if s.owner(id) == lost {
					s.idsOf(pe, token)[k] = -1
				}
			}
			if !slices.Equal(before, s.idsOf(pe, token)) {
				dropped[pe]++
			}
		}
	}
	return &s, dropped
}

func (r *rig) requireLost(err error, culprit int) {
	lost, is := errors.AsType[*dispatch.LostError](err)
	require.True(r.t, is, "PE %d got %v", r.me, err)
	require.Equal(r.t, culprit, lost.PE, "PE %d got %v", r.me, err)
}

// survive masks a PE, and checks some rounds without it.
func (r *rig) survive(lost int, counts []int) {
	r.ok(r.pe.Mask(lost))
	require.Equal(r.t, []int{lost}, r.pe.Masked())
	r.ok(r.Recover())
	var total uint64
	for round := range 3 {
		whole := r.step(1000+round, nil, counts...)
		s, dropped := without(whole, lost)
		r.combine(s, r.dispatchAndCheck(s, r.load(whole, 0)), 0, round == 1)
		total += dropped[r.me]
	}
	require.Equal(r.t, total, Must(r.Dropped())(r.t))
}

// Fault 16. The graph is captured before the loss, and the lost PE wakes after the recovery.
func TestSurvivorsGoOnAndLateWritesSpoilNothing(t *testing.T) {
	Label(t, Slow)
	const lost = 2
	counts := []int{30, 7, 30, 19}
	Each(t, optionTargets, func(t *testing.T, target Target) {
		for _, layout := range layouts {
			config := maskableShape
			config.Layout = layout
			var received, wrote sync.WaitGroup
			received.Add(3)
			wrote.Add(1)
			impatient(target).Run(t, 4, func(pe *shmem.PE) {
				r := newRig(t, target, pe, config)
				r.round(r.step(1, nil, counts...))
				whole := r.step(2, nil, counts...)
				tokens := r.load(whole, 0)
				var b dispatch.Batch
				call := func() (err error) {
					b, err = r.Dispatch(r.stream, tokens)
					return err
				}
				if pe.Device() != nil {
					graph := Must(pe.Device().Capture(r.stream, call))(t)
					call = func() error { return graph.Launch(r.stream) }
				}
				r.ok(pe.Barrier())
				if r.me == lost {
					defer wrote.Done()
					received.Wait()
					// Its kernel, which was queued in time, knows nothing of the mask.
					require.ErrorIs(t, r.settle(call()), shmem.ErrMasked)
					r.ok(r.Scribble())
					require.ErrorIs(t, pe.Barrier(), shmem.ErrMasked)
					require.ErrorIs(t, pe.Mask(0), shmem.ErrMasked)
					pe.Abort(errors.New("nobody listens"))
					return
				}
				done := sync.OnceFunc(received.Done)
				defer done()
				r.requireLost(r.settle(call()), lost)
				r.survive(lost, counts)

				s, _ := without(whole, lost)
				r.load(whole, 0)
				r.ok(call())
				r.checkReceived(s, b)
				r.writeResults(s, b)
				done()
				wrote.Wait()
				r.combine(s, b, 0, false)
				r.ok(pe.Fill(b.Rows, 0xFF))
				r.ok(pe.Barrier())
				r.ok(r.settle(call()))
				r.compareReceived(s, b)
				r.writeResults(s, b)
				r.combine(s, b, 0, false)
				r.ok(pe.Barrier())
			})
		}
	})
}

// PE 2 is lost while it raises its flags, so PE 1 is stuck, and PE 0 then misses both.
func TestEverySurvivorNamesTheSamePE(t *testing.T) {
	Label(t, Slow)
	Each(t, []Target{CPUStores, GPU}, func(t *testing.T, target Target) {
		impatient(target).Run(t, 3, func(pe *shmem.PE) {
			r := newRig(t, target, pe, maskableShape)
			b := Must(r.DispatchSend(r.stream, r.load(r.step(1, nil, 4, 4, 4), 0)))(t)
			r.ok(pe.Barrier())
			var err error
			switch r.me {
			case 0:
				r.ok(r.DispatchReceive(r.stream, b))
				err = r.Combine(r.stream, b, r.lanes[0].out)
			case 1:
				r.ok(r.LoseDispatchFlag(2))
				err = r.DispatchReceive(r.stream, b)
			default:
				return
			}
			r.requireLost(r.settle(err), 2)
			r.survive(2, []int{4, 4, 4})
		})
	})
}

func TestReplicasStandInForALostPE(t *testing.T) {
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		target.Run(t, 3, func(pe *shmem.PE) {
			config := maskableShape
			config.Layout = dispatch.ByExpert
			r := newRig(t, target, pe, config)
			logical := r.step(1, anyExpert(2), 9, 0, 9)
			old := r.save(logical, r.receive(logical, 0, false))
			err := pe.Barrier()
			if r.me == 1 {
				return // it may be masked already
			}
			r.ok(err)
			r.ok(pe.Mask(1))
			_, err = r.Dispatch(r.stream, r.load(logical, 0))
			require.ErrorIs(t, err, dispatch.ErrBroken)
			r.ok(r.Recover())
			_, err = r.Resume(r.stream, old, 0)
			require.ErrorIs(t, r.settle(err), dispatch.ErrRouting)

			tokens := r.load(logical, 0)
			tokens.Placement = dispatch.Placement{Replicas: place(r, []int32{3, 0, 4, 8, 5, -1}), Experts: 2, Width: 3}
			s := placed(logical, [][]int32{{0}, {8}})
			r.combine(s, r.dispatchAndCheck(s, tokens), 0, false)
			require.Zero(t, Must(r.Dropped())(t))

			config.Maskable = false
			_, err = dispatch.New(pe, config)
			require.ErrorContains(t, err, "PEs [1] are masked")
		})
	})
}

func TestAPEThatWasOnlySlowRecoversWithTheRest(t *testing.T) {
	Label(t, Slow)
	Each(t, []Target{CPU, GPU, CPUMultinode}, func(t *testing.T, target Target) {
		gaveUp := make(chan struct{})
		impatient(target).Run(t, 2, func(pe *shmem.PE) {
			r := newRig(t, target, pe, optionShape)
			s := r.step(1, nil, 40, 40)
			r.round(s)
			if r.me == 0 {
				_, err := r.Dispatch(r.stream, r.load(s, 0))
				err = r.settle(err)
				close(gaveUp)
				r.requireLost(err, 1)
			}
			<-gaveUp
			r.ok(pe.Mask())
			r.ok(r.Recover())
			r.round(r.step(2, nil, 3, 3))
			r.close()
		})
	})
}

// Fault 15, before the exchange is made. TestAMissingPEIsNamed and TestKilledAndStoppedPEs have the rest.
func TestAPELostBeforeNewIsNamed(t *testing.T) {
	Label(t, Slow)
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		impatient(target).Run(t, 3, func(pe *shmem.PE) {
			if pe.Rank() == 0 {
				return
			}
			_, err := dispatch.New(pe, maskableShape)
			timeout, is := errors.AsType[*shmem.TimeoutError](err)
			require.True(t, is, err)
			require.NoError(t, pe.Mask(timeout.Peer))
			r := newRig(t, target, pe, maskableShape)
			whole := r.step(1, nil, 5, 5, 5)
			s, _ := without(whole, 0)
			r.combine(s, r.dispatchAndCheck(s, r.load(whole, 0)), 0, false)
			r.close()
		})
	})
}

func TestEpochsCross32Bits(t *testing.T) {
	withOptionShape(t, layouts, func(r *rig) {
		r.ok(r.StartAtEpoch(1<<32 - 4))
		r.ok(r.pe.Barrier())
		for round := range 8 {
			s := r.step(round, nil, 40, round, 17)
			b := r.receive(s, 0, round%3 == r.me)
			r.combine(s, b, 0, false)
			r.ok(r.Reopen(r.stream, b))
		}
	})
}

func TestARecoverWhoseQuietFailsTakesItsTurn(t *testing.T) {
	Each(t, []Target{CPUMultinode}, func(t *testing.T, target Target) {
		var made sync.WaitGroup
		made.Add(3)
		target.Run(t, 3, func(pe *shmem.PE) {
			ex, memory := Must(dispatch.New(pe, maskableShape))(t), Must(pe.Calloc(16))(t)
			made.Done()
			made.Wait()
			if pe.Rank() == 2 {
				return
			}
			if pe.Rank() == 0 {
				require.NoError(t, pe.GetNBI(memory.Slice(0, 8), memory.Slice(8, 8), 2))
			}
			require.NoError(t, pe.Mask(2))
			if err := ex.Recover(); pe.Rank() == 0 {
				require.ErrorContains(t, err, "PE 2 is masked")
			} else {
				require.ErrorAs(t, err, new(*shmem.MismatchError))
			}
			require.NoError(t, ex.Recover())
		})
	})
}
