package dispatch_test

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

var lifecycleTargets = []Target{CPU, GPU, CPUMultinode, GPUMultinode}

// withRoomFor gives the target a heap that holds one exchange of three PEs, and not two.
func withRoomFor(t *testing.T, target Target, config dispatch.Config) Target {
	room := Must(dispatch.Size(config, 3, true))(t)
	if target.Config.Split > 1 {
		room = Must(dispatch.SizeAcross(config, 3, 1))(t)
	}
	target.Config.HeapBytes = room.Heap
	return target
}

func TestExchangesThatAMaskedPENeverKnewAreFreed(t *testing.T) {
	Each(t, lifecycleTargets, func(t *testing.T, target Target) {
		withRoomFor(t, target, maskableShape).Run(t, 3, func(pe *shmem.PE) {
			if pe.Rank() == 1 {
				return
			}
			require.NoError(t, pe.Mask(1))
			for round := range 3 {
				r := newRig(t, target, pe, maskableShape)
				whole := r.step(round, nil, 5, 5, 5)
				s, _ := without(whole, 1)
				r.combine(s, r.dispatchAndCheck(s, r.load(whole, 0)), 0, false)
				r.close()
			}
		})
	})
}

// Only PE 0 knows that the exchange is broken.
func TestABrokenExchangeMakesRoomForANewOne(t *testing.T) {
	Each(t, lifecycleTargets, func(t *testing.T, target Target) {
		gaveUp := make(chan struct{})
		withRoomFor(t, impatient(target), maskableShape).Run(t, 3, func(pe *shmem.PE) {
			r := newRig(t, target, pe, maskableShape)
			s := r.step(1, nil, 5, 5, 5)
			if r.me == 0 {
				_, err := r.Dispatch(r.stream, r.load(s, 0))
				err = r.settle(err)
				close(gaveUp)
				r.requireLost(err, 1)
			}
			<-gaveUp
			r.close()
			r = newRig(t, target, pe, maskableShape)
			r.round(s)
			r.close()
		})
	})
}

func TestAPEThatWasSlowInNewIsRecovered(t *testing.T) {
	Label(t, Slow)
	Each(t, []Target{CPU, GPU, CPUMultinode}, func(t *testing.T, target Target) {
		gaveUp := make(chan struct{})
		withRoomFor(t, impatient(target), maskableShape).Run(t, 3, func(pe *shmem.PE) {
			if pe.Rank() == 2 {
				<-gaveUp
			}
			_, err := dispatch.New(pe, maskableShape)
			if pe.Rank() == 0 {
				close(gaveUp)
			}
			timeout, is := errors.AsType[*shmem.TimeoutError](err)
			require.True(t, is, "PE %d: %v", pe.Rank(), err)
			require.Equal(t, 2, timeout.Peer)
			require.NoError(t, pe.Mask())
			r := newRig(t, target, pe, maskableShape)
			r.round(r.step(1, nil, 5, 5, 5))
			r.close()
		})
	})
}

func TestARoutingLastsForOneGeneration(t *testing.T) {
	Each(t, lifecycleTargets, func(t *testing.T, target Target) {
		var saved sync.WaitGroup
		saved.Add(3)
		target.Run(t, 3, func(pe *shmem.PE) {
			first := newRig(t, target, pe, maskableShape)
			whole := first.step(1, nil, 9, 9, 9)
			old := first.save(whole, first.receive(whole, 0, false))
			first.ok(first.Wait(first.stream))
			if saved.Done(); first.me == 1 {
				return
			}
			saved.Wait()
			first.ok(pe.Mask(1))
			second := newRig(t, target, pe, maskableShape)
			_, err := second.Resume(second.stream, old, 0)
			require.ErrorIs(t, second.settle(err), dispatch.ErrRouting)

			// An exchange that has recovered, and one that is new, take each other's.
			first.ok(first.Recover())
			s, _ := without(whole, 1)
			second.resumeAndCombine(s, first.save(s, first.dispatchAndCheck(s, first.load(whole, 0))))
		})
	})
}

func TestErrOutlivesTheExchangeAndItsPE(t *testing.T) {
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		for round := range 6 {
			var polling sync.WaitGroup
			target.Run(t, 1, func(pe *shmem.PE) {
				r := newRig(t, target, pe, maskableShape)
				for range 4 {
					polling.Go(func() {
						err := r.Err()
						for err == nil {
							err = r.Err()
						}
						assert.True(t, errors.Is(err, dispatch.ErrClosed) || errors.Is(err, shmem.ErrAborted), err)
					})
				}
				if time.Sleep(time.Millisecond); round%2 == 0 {
					r.close()
				}
			})
			polling.Wait()
		}
	})
}

// Unloading waits for every kernel of the process, and PE 1's waits for PE 0.
func TestCloseWaitsForNoOtherPEsKernel(t *testing.T) {
	Each(t, []Target{GPUShared.Split(2)}, func(t *testing.T, target Target) {
		launched := make(chan struct{})
		target.Run(t, 2, func(pe *shmem.PE) {
			old, r := newRig(t, target, pe, maskableShape), newRig(t, target, pe, maskableShape)
			s := r.step(1, nil, 5, 5)
			if r.me == 0 {
				<-launched
				r.ok(old.Close())
			}
			b, err := r.Dispatch(r.stream, r.load(s, 0))
			if r.me == 1 {
				close(launched)
			}
			r.ok(err)
			r.checkReceived(s, b)
		})
	})
}
