package dispatch_test

import (
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/testing/probe"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// Orders of calls that have broken other dispatch libraries. No test here has a barrier to hide behind.

func (r *rig) dawdle(pe int, delay time.Duration) {
	if r.me == pe {
		r.ok(r.Wait(r.stream))
		for start := time.Now(); time.Since(start) < delay; {
			runtime.Gosched()
		}
	}
}

func TestCombineDoesNotOvertakeDispatch(t *testing.T) {
	Label(t, Slow)
	c := dispatch.Config{Hidden: 256, Experts: 4, TopK: 2, MaxTokens: 12}
	onPair(t, c, func(_ *testing.T, r *rig) {
		rounds := 1000
		if r.emulated || len(r.pe.Machines()) > 1 {
			rounds = 100
		}
		for round := range rounds {
			s := r.step(round, nil, 12-round%5, 12-round%7)
			b := Must(r.DispatchSend(r.stream, r.load(s, 0)))(r.t)
			r.dawdle(1, 100*time.Microsecond)
			r.ok(r.DispatchReceive(r.stream, b))
			r.checkReceived(s, b)
			r.writeResults(s, b)
			r.combine(s, b, 0, false)
		}
	})
}

func TestNextDispatchDoesNotOvertakeCombine(t *testing.T) {
	Label(t, Slow)
	onPair(t, small, func(_ *testing.T, r *rig) {
		for round := range 10 {
			s := r.step(round, nil, 24, 24)
			b := r.receive(s, 0, round%2 == 0)
			r.ok(r.CombineSend(r.stream, b))
			r.dawdle(1, 3*time.Millisecond)
			r.ok(r.CombineReceive(r.stream, b, r.lanes[0].out))
			r.checkOutput(s, 0)
		}
	})
}

func TestNextDispatchDoesNotOvertakeAReader(t *testing.T) {
	Label(t, Slow)
	onPair(t, small, func(t *testing.T, r *rig) {
		for round := range 10 {
			s := r.step(round, nil, 24, 24)
			var b dispatch.Batch
			if round%4 < 2 {
				b = Must(r.Dispatch(r.stream, r.load(s, 0)))(t)
			} else {
				b = Must(r.DispatchSend(r.stream, r.load(s, 0)))(t)
				r.ok(r.DispatchReceive(r.stream, b))
			}
			r.dawdle(1, 3*time.Millisecond)
			r.checkReceived(s, b)
		}
	})
}

func TestThreeOperationsInFlight(t *testing.T) {
	c := small
	c.Lanes = 3
	onPair(t, c, func(t *testing.T, r *rig) {
		for round, order := range [][]int{{0, 1, 2}, {1, 0, 2}, {2, 1, 0}, {1, 2, 0}} {
			steps := []*step{r.step(3*round, nil, 24, 5), r.step(3*round+1, nil, 7, 24), r.step(3*round+2, nil, 24, 24)}
			batches := []dispatch.Batch{r.receive(steps[0], 0, false), {}, {}}
			r.ok(r.CombineSend(r.stream, batches[0]))
			for lane := 1; lane < 3; lane++ {
				batches[lane] = Must(r.DispatchSend(r.stream, r.load(steps[lane], lane)))(t)
			}
			for i := range order {
				// The PEs even receive in different orders.
				if lane := order[(i+r.me)%3]; lane == 0 {
					r.ok(r.CombineReceive(r.stream, batches[0], r.lanes[0].out))
					r.checkOutput(steps[0], 0)
				} else {
					r.ok(r.DispatchReceive(r.stream, batches[lane]))
					r.checkReceived(steps[lane], batches[lane])
				}
			}
		}
	})
}

func TestCallsOutOfOrderAreRefused(t *testing.T) {
	onPair(t, small, func(t *testing.T, r *rig) {
		s, out := r.step(1, nil, 5, 5), r.lanes[0].out
		stale := r.round(s)
		b := Must(r.DispatchSend(r.stream, r.load(s, 0)))(t)
		require.ErrorIs(t, r.Combine(r.stream, b, out), dispatch.ErrOutOfOrder)
		r.ok(r.DispatchReceive(r.stream, b))
		for _, err := range []error{
			r.DispatchReceive(r.stream, b), r.CombineReceive(r.stream, b, out),
			r.Combine(r.stream, stale, out), r.Combine(r.stream, dispatch.Batch{}, out),
		} {
			require.ErrorIs(t, err, dispatch.ErrOutOfOrder)
		}
		r.writeResults(s, b)
		r.combine(s, b, 0, false)
	})
}

func TestCombineFollowsTheCallersStream(t *testing.T) {
	Each(t, append([]Target{GPUMultinode}, GPUs...), func(t *testing.T, target Target) {
		lowThreshold(target).Run(t, 2, func(pe *shmem.PE) {
			k, device, own := Must(probe.Load(pe))(t), pe.Device(), pe.Stream()
			stream := Must(device.NewStream())(t)
			eachLayout(t, target, pe, small, func(r *rig) {
				r.stream = stream
				s, out := r.step(1, nil, 24, 24), r.lanes[0].out
				b := r.receive(s, 0, false)
				r.ok(pe.SetStream(stream))
				r.ok(k.Launch("delay", 1, abi.ProbeArgs{Value: uint64(20 * time.Millisecond)}))
				r.ok(device.Fill(stream, out.DevicePtr(), 0xFF, out.Len()))
				r.ok(r.Combine(stream, b, out))
				r.ok(pe.SetStream(own))
				r.checkOutput(s, 0)
			})
			require.NoError(t, k.Close())
			require.NoError(t, device.DestroyStream(stream))
		})
	})
}

func TestSeveralGraphsShareALane(t *testing.T) {
	Each(t, append([]Target{GPUMultinode}, GPUs...), func(t *testing.T, target Target) {
		target.Config.SDMAThreshold = 1024
		target.Run(t, 2, func(pe *shmem.PE) {
			eachLayout(t, target, pe, small, func(r *rig) {
				var b dispatch.Batch
				capture := func(count, dispatches int) *hip.Graph {
					tokens := r.load(r.step(0, nil, count, count), 0)
					return Must(pe.Device().Capture(r.stream, func() (err error) {
						for range dispatches {
							b = Must(r.Dispatch(r.stream, tokens))(t)
						}
						return r.Combine(r.stream, b, r.lanes[0].out)
					}))(t)
				}
				graphs := map[int]*hip.Graph{1: capture(1, 1), 8: capture(8, 1), 5: capture(5, 2)}
				for seed, count := range []int{1, 8, 1, 1, 5, 0, 5, 5, 8, 0, 1} {
					r.ok(pe.Barrier()) // a graph has no experts in it, so results are written ahead
					if count == 0 {
						r.round(r.step(seed, nil, 24, 3))
						continue
					}
					s := r.step(seed, nil, count, count)
					r.load(s, 0)
					r.writeResults(s, b)
					r.ok(graphs[count].Launch(r.stream))
					r.checkOutput(s, 0)
					r.checkReceived(s, b)
				}
				r.ok(pe.Barrier())
				for _, graph := range graphs {
					r.ok(graph.Close())
				}
			})
		})
	})
}

// PE 0 gives up on PE 1 and reuses its results. PE 1 then comes back for them.
func TestALateCombineIsNotPassedOffAsGood(t *testing.T) {
	Label(t, Slow)
	Each(t, []Target{CPUStores, GPU, CPUMultinode, GPUMultinode}, func(t *testing.T, target Target) {
		target.Config.Timeout = time.Second
		overwritten := make(chan struct{})
		target.Run(t, 2, func(pe *shmem.PE) {
			r := newRig(t, target, pe, small)
			s, out := r.step(1, nil, 8, 8), r.lanes[0].out
			b := r.receive(s, 0, false)
			if r.me == 0 {
				defer close(overwritten)
				r.combine(s, b, 0, false)
				_, err := r.Dispatch(r.stream, r.load(s, 0))
				require.Error(t, r.settle(err))
				r.ok(pe.Fill(b.Results, 0))
				return
			}
			r.ok(r.CombineSend(r.stream, b))
			<-overwritten
			require.ErrorContains(t, r.settle(r.CombineReceive(r.stream, b, out)), "PE 0 gave up")
			require.EqualValues(t, nanBF16, Read[uint16](t, pe, out)[0])
		})
	})
}
