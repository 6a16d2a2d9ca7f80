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

var (
	elasticShape   = dispatch.Config{Hidden: 264, Experts: 12, TopK: 3, MaxTokens: 30, Elastic: true, Sources: true}
	elasticLayouts = append(slices.Clone(allLayouts), dispatch.External)
	elasticCounts  = []int{30, 7, 30, 19}
)

func (e *elasticRig) draw(seed int) *step {
	return e.step(seed, anyExpert(e.logicalExperts()), elasticCounts[:e.pe.Size()]...)
}

func (e *elasticRig) awaitExclusion() {
	require.Eventually(e.t, func() bool { return slices.Contains(e.pe.Masked(), e.me) }, time.Minute, time.Millisecond)
}

// goOnWithout checks the steps that begin once every PE knows of an exclusion.
func (e *elasticRig) goOnWithout(victim int, split bool) {
	require.Eventually(e.t, func() bool { return len(e.pe.Masked()) != 0 }, time.Minute, time.Millisecond)
	require.Equal(e.t, []int{victim}, e.pe.Masked())
	absent := []int{victim}
	if e.me == victim {
		absent = slices.DeleteFunc([]int{0, 1, 2, 3}, func(pe int) bool { return pe == victim })
	}
	flags := e.mask
	e.ok(e.pe.Fill(flags, 0xA5))
	e.ok(e.settle(e.CopyMask(e.stream, flags)))
	for pe, flag := range Read[int32](e.t, e.pe, flags) {
		require.True(e.t, flag == 0 && !slices.Contains(absent, pe) || flag == 1 && slices.Contains(absent, pe), "PE %d has %d for PE %d", e.me, flag, pe)
	}
	before, dropped := Must(e.Dropped())(e.t), 0
	for seed := range 2 {
		want := e.lossesWithout(e.draw(seed), absent...)
		require.Equal(e.t, want, e.play(e.draw(seed), split), "PE %d", e.me)
		dropped += len(want)
	}
	require.EqualValues(e.t, dropped, Must(e.Dropped())(e.t)-before)
}

func (e *elasticRig) takeBack(victim int) {
	if e.me == victim {
		e.ok(e.pe.Rejoin())
	} else {
		require.Equal(e.t, []int{victim}, Must(e.pe.Admit(victim))(e.t))
	}
}

// One set of graphs serves throughout. Across machines the victim is a gateway, so live PEs lose each other's tokens.
func TestAnElasticStepEndsWithoutAPEThatThenRejoins(t *testing.T) {
	Label(t, Core)
	Each(t, optionTargets, func(t *testing.T, target Target) {
		lowThreshold(target).Run(t, 4, func(pe *shmem.PE) {
			for i, layout := range elasticLayouts {
				config, split := elasticShape, i%2 == 0
				if config.Layout = layout; layout == dispatch.Compact {
					config.Rows, config.Results = dispatch.FP8, dispatch.FP8
				}
				e := newElasticRig(newRig(t, target, pe, config), layout == dispatch.Masked)
				e.capture(e.draw(0), split)
				e.ok(pe.Barrier())
				for stallAt := range callsInStep {
					victim := (i + stallAt) % 4
					require.Empty(t, e.play(e.draw(10+stallAt), split))
					e.ok(pe.Barrier())
					e.before = func(call int) {
						if call == stallAt && e.me == victim {
							time.Sleep(5 * time.Millisecond) // so that the others are usually waiting
							e.ok(pe.Exclude(victim))
						}
					}
					e.play(e.draw(20+stallAt), split)
					e.before = func(int) {}
					e.goOnWithout(victim, split)
					e.takeBack(victim)
				}
				require.Empty(t, e.play(e.draw(30), split))
				e.close()
			}
		})
	})
}

// Neither side waits for the other's release any more, and the other may still be reading the last batch that they shared.
func TestAnExcludedPEAndTheOthersWriteNothingToEachOther(t *testing.T) {
	const pes, victim = 4, 2
	Each(t, optionTargets, func(t *testing.T, target Target) {
		// A barrier would not include the victim.
		meetings := make([]sync.WaitGroup, 4*len(elasticLayouts))
		for i := range meetings {
			meetings[i].Add(pes)
		}
		target.Run(t, pes, func(pe *shmem.PE) {
			next := 0
			defer func() {
				for ; next < len(meetings); next++ {
					meetings[next].Done()
				}
			}()
			meet := func() {
				meetings[next].Done()
				meetings[next].Wait()
				next++
			}
			for _, layout := range elasticLayouts {
				config := elasticShape
				config.Layout = layout
				e := newElasticRig(newRig(t, target, pe, config), false)
				e.ok(pe.Barrier())
				require.Empty(t, e.play(e.draw(1), false))
				if e.ok(pe.Barrier()); e.me == victim {
					e.ok(pe.Exclude(victim))
				}
				for _, steps := range []bool{e.me == victim, e.me != victim} {
					before := Read[byte](t, pe, e.Shared())
					if meet(); steps {
						e.goOnWithout(victim, false)
					}
					if meet(); !steps {
						Same(t, before, Read[byte](t, pe, e.Shared()), "the heap of PE %d by %s", e.me, layout)
					}
				}
				e.takeBack(victim)
				e.close()
			}
		})
	})
}

// PE 1 begins to wait for PE 2 well after the others have begun to wait for PE 1.
func TestTheDeadlineMasksOnlyThePEThatIsLate(t *testing.T) {
	Label(t, Slow)
	Each(t, []Target{CPU, GPU, CPUMultinode, GPUMultinode}, func(t *testing.T, target Target) {
		target = impatient(target)
		target.Run(t, 4, func(pe *shmem.PE) {
			config := elasticShape
			config.Layout, config.Lanes = dispatch.ByExpert, 2
			e := newElasticRig(newRig(t, target, pe, config), false)
			e.ok(pe.Barrier())
			require.Empty(t, e.play(e.draw(1), false))
			e.ok(pe.Barrier())
			switch e.me {
			case 2:
				e.awaitExclusion()
				e.ok(e.settle(second(e.Dispatch(e.stream, dispatch.Tokens{Lane: 1}))))
			case 1:
				time.Sleep(target.Config.Timeout / 2)
				e.ok(e.settle(second(e.Dispatch(e.stream, dispatch.Tokens{Lane: 1}))))
			default:
				e.ok(e.settle(second(e.DispatchSend(e.stream, dispatch.Tokens{Lane: 1}))))
			}
			e.play(e.draw(2), false)
			e.goOnWithout(2, false)
		})
	})
}

func second[T any](_ T, err error) error { return err }

func TestAnElasticExchangeStillFailsABadBatchOnEveryPE(t *testing.T) {
	Each(t, optionTargets, func(t *testing.T, target Target) {
		target.Run(t, 3, func(pe *shmem.PE) {
			eachLayout(t, target, pe, elasticShape, func(r *rig) {
				e := newElasticRig(r, false)
				e.ok(pe.Barrier())
				tokens := e.load(e.draw(1), 0)
				if e.me == 1 {
					tokens.Count = elasticShape.MaxTokens + 1
				}
				err := e.settle(second(e.Dispatch(e.stream, tokens)))
				if _, told := errors.AsType[*dispatch.PeerError](err); e.me == 1 {
					require.ErrorContains(t, err, "has 31 tokens")
				} else {
					require.True(t, told, "PE %d got %v", e.me, err)
				}
				require.Empty(t, e.play(e.draw(2), true))
				require.ErrorContains(t, second(e.Losses(1)), "lane 1: use 0 to 0")
			})
		})
	})
}

// The batch is saved with every PE in the job, and is combined and repeated without one.
func TestASavedRoutingOutlivesALoss(t *testing.T) {
	Each(t, optionTargets, func(t *testing.T, target Target) {
		lowThreshold(target).Run(t, 4, func(pe *shmem.PE) {
			eachLayout(t, target, pe, elasticShape, func(r *rig) {
				memory := r.poisoned(int(r.RoutingBytes(30)))
				e := newElasticRig(r, false)
				e.ok(pe.Barrier())
				s := e.draw(1)
				b := Must(e.Dispatch(e.stream, e.load(s, 0)))(t)
				routing := Must(e.SaveRouting(e.stream, b, memory))(t)
				e.ok(e.Wait(e.stream))
				e.ok(pe.Barrier())
				if e.me == 3 {
					e.ok(pe.Exclude(3))
				} else {
					b = Must(e.Resume(e.stream, routing, 0))(t)
					e.writeResults(s, b)
					survivors, _ := without(s, 3)
					e.combine(survivors, b, 0, false)
					require.Equal(t, e.lossesWithout(s, 3), Must(e.Losses(0))(t))
					e.routing = routing
					require.Equal(t, e.lossesWithout(s, 3), e.play(s, false))
				}
				e.takeBack(3)
			})
		})
	})
}

// Where processes share a GPU, a call with this many bytes waits in a launch of its own.
func TestALongElasticStepEndsWithoutAPE(t *testing.T) {
	Each(t, []Target{GPU}, func(t *testing.T, target Target) {
		target.Run(t, 4, func(pe *shmem.PE) {
			config := elasticShape
			config.Hidden = 9000
			eachLayout(t, target, pe, config, func(r *rig) {
				e := newElasticRig(r, false)
				e.SetWorkgroups(2, 3)
				e.ok(pe.Barrier())
				e.before = func(call int) {
					if call == callCombineSend && e.me == 1 {
						e.ok(pe.Exclude(1))
					}
				}
				e.play(e.draw(1), false)
				e.before = func(int) {}
				e.goOnWithout(1, false)
				e.takeBack(1)
			})
		})
	})
}

func TestAnElasticExternalExchangeKeepsItsShape(t *testing.T) {
	CPU.Run(t, 2, func(pe *shmem.PE) {
		config := elasticShape
		config.Layout = dispatch.External
		ex := Must(dispatch.New(pe, config))(t)
		config.MaxTokens--
		require.ErrorContains(t, second(ex.Reshape(config)), "use layout flexible")
	})
}
