package dispatch_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/testing/probe"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

var (
	tiledShape   = dispatch.Config{Layout: dispatch.Tiled, Rows: dispatch.FP8, Hidden: 264, Experts: 7, TopK: 3, MaxTokens: 40, Alignment: 8}
	tiledTargets = []Target{CPU, GPU, gpuPulled, GPUHost}
	gpuPulled    = pulled(GPU)
)

// pulled has a GPU pull the rows of short batches too, as it always does from a heap in host memory.
func pulled(target Target) Target {
	target.Name += pulledSuffix
	return target
}

const pulledSuffix = "-pulled"

// withTiles runs body on three PEs, whose longer segments go as packets if the target has any.
func withTiles(t *testing.T, target Target, c dispatch.Config, body func(r *tileRig)) {
	lowThreshold(target).Run(t, 3, func(pe *shmem.PE) {
		withExperts(t, pe, func(add func(*rig) *tileRig) {
			r := add(newRig(t, target, pe, c))
			body(r)
			r.close()
		})
	})
}

func TestExpertsRunBesideTheExchange(t *testing.T) {
	Label(t, Core)
	Each(t, append(slices.Clone(optionTargets), CPUStores, gpuPulled, GPUAlways, pulled(GPUAlways)), func(t *testing.T, target Target) {
		withTiles(t, target, tiledShape, func(r *tileRig) {
			r.delay = 20 * time.Microsecond
			// The PEs need not hand over alike.
			for i := range handovers {
				r.overlappedRound(r.step(i, nil, 40, 40*(i%2), 3+i), 0, handovers[(i+r.me)%len(handovers)], i%3 == 2)
			}
		})
	})
}

func TestRowTilesInEveryShape(t *testing.T) {
	skewed := func(r *rand.Rand, _, _, _ int) int64 { return r.Int64N(2) }
	Each(t, tiledTargets, func(t *testing.T, target Target) {
		lowThreshold(target).Run(t, 3, func(pe *shmem.PE) {
			withExperts(t, pe, func(add func(*rig) *tileRig) {
				for seed, c := range []dispatch.Config{
					{Hidden: 4608, Experts: 4, TopK: 2, MaxTokens: 6, Alignment: 128},                       // rows of several fragments
					{Hidden: 8, Experts: 200, TopK: 4, MaxTokens: 300, Alignment: 1},                        // more than a small batch
					{Hidden: 64, Experts: 2, TopK: 32, MaxTokens: 20, Alignment: 3, Lanes: 2},               // a PE without experts
					{Hidden: 64, Experts: 9, TopK: 2, MaxTokens: 50, Alignment: 2, Capacity: 90},            // a segment past its inbox
					{Hidden: 640, Experts: 6, TopK: 2, MaxTokens: 9, Rows: dispatch.FP8, ColumnMajor: true}, // scales to lay out
					{Hidden: 64, Experts: 6, TopK: 2, MaxTokens: 9, Rows: dispatch.Opaque, RowBytes: 37, ScaleBytes: 5},
					{Hidden: 8, Experts: 5, TopK: 4, MaxTokens: 1030, Alignment: 128}, // a large batch
					// These cannot overlap.
					{Hidden: 64, Experts: 6, TopK: 2, MaxTokens: 9, Rows: dispatch.MXFP4},
					{Hidden: 64, Experts: 6, TopK: 2, MaxTokens: 9, Results: dispatch.FP8},
					{Hidden: 64, Experts: 6, TopK: 2, MaxTokens: 9, Elastic: true},
				} {
					c.Layout = dispatch.Tiled
					r := add(newRig(t, target, pe, c))
					r.overlappedRound(r.step(seed, skewed, c.MaxTokens, 1, 0), 0, scatteredSignalled, false)
					r.overlappedRound(r.step(seed, nil, c.MaxTokens/2, c.MaxTokens, 2), max(c.Lanes-1, 0), handovers[seed%2], false)
					r.close()
				}
			})
		})
	})
}

func TestACombineFollowsTheCallersCounters(t *testing.T) {
	Label(t, Core)
	Each(t, optionTargets, func(t *testing.T, target Target) {
		for _, c := range []dispatch.Config{{Layout: dispatch.Flexible}, {Layout: dispatch.Masked, Elastic: true}} {
			c.Hidden, c.Experts, c.TopK, c.MaxTokens = 264, 7, 2, 13
			withTiles(t, target, c, func(r *tileRig) {
				r.delay = 100 * time.Microsecond
				for i, h := range callersCounters {
					r.overlappedRound(r.step(i, nil, 13, 12, 2), 0, h, i == 1)
				}
			})
		}
	})
}

func TestALayerIsReplayedWithNewRouting(t *testing.T) {
	Label(t, Core)
	Each(t, tiledTargets[1:], func(t *testing.T, target Target) {
		withTiles(t, target, tiledShape, func(r *tileRig) {
			// An eager batch that is never combined leaves work on the exchange's own stream.
			tokens := r.prepare(r.step(0, nil, 40, 40, 9), 0, scatteredSignalled)
			b := Must(r.Dispatch(r.stream, tokens))(t)
			graph := Must(r.pe.Device().Capture(r.stream, func() error { return second(r.layer(tokens, scatteredSignalled, false)) }))(t)
			for seed := range 6 {
				s := r.step(1+seed, nil, 40, 40, 9)
				if seed == 3 {
					r.overlappedRound(s, 0, handovers[1], false)
					continue
				}
				r.prepare(s, 0, scatteredSignalled)
				r.ok(graph.Launch(r.stream))
				r.check(s, b, 0)
			}
			r.ok(graph.Close())
		})
	})
}

func TestResultsLeaveAsPacketsWhileTheExpertsRun(t *testing.T) {
	Each(t, []Target{CPU, GPUHost}, func(t *testing.T, target Target) {
		c := tiledShape
		c.Experts, c.MaxTokens = 12, 80
		withTiles(t, target, c, func(r *tileRig) {
			require.True(t, r.Overlap().Signals)
			s := r.step(1, nil, 80, 80, 80)
			tokens := r.prepare(s, 0, scatteredSignalled)
			// The last row tile gets its signal only once packets have left.
			var held abi.ProbedTile
			r.edit(func(work []abi.ProbedTile) { held, work[len(work)-1].Signal = work[len(work)-1], 0 })
			late := place(r.rig, shm.Bytes([]abi.ProbedTile{held, {}}))
			r.ok(r.pe.Barrier())
			b := r.start(Must(r.Dispatch(r.stream, tokens))(t), scatteredSignalled)
			combined := make(chan error)
			go func() { combined <- r.Combine(r.stream, b, r.lanes[0].out) }()
			require.Eventually(t, func() bool { return Must(r.pe.Counters())(t)[(r.me+1)%3].Packets >= 2 }, 15*time.Second, time.Millisecond)
			if r.running.Wait(); r.kernel == nil {
				b.SignalTile(int(held.Counter), int(held.Signal))
			} else {
				r.ok(r.kernel.Launch(r.beside, 1, r.arguments(b, late)))
			}
			r.ok(<-combined)
			r.check(s, b, 0)
		})
	})
}

func TestExpertsThatNeverSignalAreNamed(t *testing.T) {
	Label(t, Slow)
	const silent = 1
	for name, h := range map[string]handover{"scattered": scatteredSignalled, "copied": callersCounters[0]} {
		t.Run(name, func(t *testing.T) {
			Each(t, append(slices.Clone(tiledTargets), CPUMultinode), func(t *testing.T, target Target) {
				withTiles(t, impatient(target), tiledShape, func(r *tileRig) {
					tokens := r.prepare(r.step(1, nil, 40, 40, 40), 0, h)
					if r.me == silent {
						r.edit(func(work []abi.ProbedTile) { work[0].Signal = 0 })
					}
					r.ok(r.pe.Barrier())
					err := r.settle(second(r.layer(tokens, h, false)))
					r.awaitExperts()
					if r.me == silent {
						require.ErrorContains(t, err, "on PE 1, the experts did not signal the row tile of row")
						require.ErrorIs(t, r.settle(second(r.Dispatch(r.stream, tokens))), dispatch.ErrBroken)
					} else if err == nil { // it had no token in that row tile
						err = r.settle(second(r.Dispatch(r.stream, tokens)))
					}
					r.requireLost(err, silent)
				})
			})
		})
	}
}

func TestALostPeerLeavesTheExpertsNoWork(t *testing.T) {
	Label(t, Slow)
	const lost = 2
	Each(t, tiledTargets[1:], func(t *testing.T, target Target) {
		withTiles(t, impatient(target), tiledShape, func(r *tileRig) {
			r.overlappedRound(r.step(1, nil, 40, 40, 40), 0, scatteredSignalled, false)
			tokens := r.prepare(r.step(2, nil, 40, 40, 40), 0, scatteredSignalled)
			// A survivor that began to wait over a grace period after the other would be taken for the lost PE.
			if r.ok(r.pe.Barrier()); r.me == lost {
				SetTimeout(r.pe, time.Minute)
				return
			}
			b, err := r.layer(tokens, scatteredSignalled, false)
			r.requireLost(r.settle(err), lost)
			require.Equal(t, int32(0), slices.Max(Read[int32](t, r.pe, b.Counts)))
			require.Equal(t, int32(-1), slices.Max(Read[int32](t, r.pe, b.IDs)))
			require.Equal(t, byte(0xA5), slices.Min(Read[byte](t, r.pe, r.seenRows)), "an expert's wait has succeeded")
			require.EqualValues(t, nanBF16, Read[uint16](t, r.pe, r.lanes[0].out)[0])
		})
	})
}

func TestAWaitThatWasGivenUpFailsTheCombine(t *testing.T) {
	Each(t, []Target{CPU, GPU, gpuPulled}, func(t *testing.T, target Target) {
		for _, h := range []handover{{}, {scattered: true}, callersCounters[0]} {
			withTiles(t, target, tiledShape, func(r *tileRig) {
				b := Must(r.Dispatch(r.stream, r.prepare(r.step(1, nil, 40, 40, 40), 0, h)))(t)
				r.ok(r.Wait(r.stream))
				if tiles := shm.View[abi.RowTiles](Read[byte](t, r.pe, b.Tiles)); r.me == 0 {
					tiles[0].Aborted = 1 + 3
					Write(t, r.pe, b.Tiles, shm.Bytes(tiles))
				}
				r.ok(r.pe.Barrier())
				err := r.settle(r.Combine(r.stream, r.start(b, h), r.lanes[0].out))
				r.awaitExperts()
				if r.requireLost(err, 0); r.me == 0 {
					require.ErrorContains(t, err, "the experts gave up waiting for row tile 3")
				}
				require.EqualValues(t, nanBF16, Read[uint16](t, r.pe, r.lanes[0].out)[0])
			})
		}
	})
}

func TestBadHandoversFailOnlyTheirBatch(t *testing.T) {
	Each(t, tiledTargets, func(t *testing.T, target Target) {
		withTiles(t, target, tiledShape, func(r *tileRig) {
			for _, bad := range []struct {
				text   string
				change func(b *dispatch.Batch)
			}{
				{"Batch.Results is replaced", func(b *dispatch.Batch) { b.Results = r.own }},
				{"Done.Threshold is -1", func(b *dispatch.Batch) { b.Done.Threshold = -1 }},
				{"Done.Counters is empty", func(b *dispatch.Batch) { b.Done.Rows = 4 }},
				{"Done.Rows is 0", func(b *dispatch.Batch) { b.Done.Counters = r.counters }},
				{"Done.Counters has 8 bytes", func(b *dispatch.Batch) { b.Done.Counters, b.Done.Rows = r.counters.Slice(0, 8), 1 }},
			} {
				s := r.step(len(bad.text), nil, 40, 40, 40)
				b := r.start(Must(r.Dispatch(r.stream, r.prepare(s, 0, scatteredSignalled)))(t), scatteredSignalled)
				want := "PE 1"
				if r.me == 1 {
					bad.change(&b)
					want = bad.text
				}
				require.ErrorContains(t, r.settle(r.Combine(r.stream, b, r.lanes[0].out)), want)
				r.awaitExperts()
			}
			r.overlappedRound(r.step(1, nil, 40, 40, 40), 0, scatteredSignalled, false)
		})
	})
}

func TestRowTilesNeedTheirLayout(t *testing.T) {
	CPU.Run(t, 1, func(pe *shmem.PE) {
		r := newRig(t, CPU, pe, dispatch.Config{Layout: dispatch.ByExpert, Hidden: 8, Experts: 1, TopK: 1, MaxTokens: 1})
		b := r.receive(r.step(1, nil, 1), 0, false)
		require.False(t, b.AwaitTile(0))
		require.Nil(t, b.ReturnAddress(0))
		b.Scattered = true
		require.ErrorContains(t, r.Combine(r.stream, b, r.lanes[0].out), "take it from a dispatch in layout tiled")
		b = r.receive(r.step(1, nil, 1), 0, false)
		b.Done.Threshold = 1
		require.ErrorContains(t, r.Combine(r.stream, b, r.lanes[0].out), "Batch.Done is set in layout expert")
		r.close()
	})
}

func TestReopenEmptiesTheDoneCounters(t *testing.T) {
	Each(t, append(slices.Clone(tiledTargets), CPUMultinode), func(t *testing.T, target Target) {
		withTiles(t, target, tiledShape, func(r *tileRig) {
			s := r.step(1, nil, 40, 40, 40)
			b := Must(r.layer(r.prepare(s, 0, scatteredSignalled), scatteredSignalled, false))(t)
			r.check(s, b, 0)
			// The results now belong where none has been, and are late.
			r.delay = time.Millisecond
			h := handover{signals: true, ownMemory: true}
			r.prepare(s, 0, h)
			r.ok(r.settle(r.Reopen(r.stream, b)))
			stream := r.stream
			r.stream = r.beside
			started := r.start(b, h)
			r.stream = stream
			r.ok(r.Combine(r.stream, started, r.lanes[0].out))
			r.check(s, b, 0)
		})
	})
}

func TestWaitIsNotHeldUpByAnotherStreamsBatch(t *testing.T) {
	Each(t, tiledTargets[1:], func(t *testing.T, target Target) {
		withTiles(t, target, tiledShape, func(r *tileRig) {
			s := r.step(1, nil, 40, 40, 40)
			tokens := r.prepare(s, 0, scatteredSignalled)
			r.overlappedRound(s, 0, scatteredSignalled, false)
			r.prepare(s, 0, scatteredSignalled)
			// PE 0 goes first, and the others follow only once its waits have ended.
			if r.me != 0 {
				r.ok(r.pe.Barrier())
			}
			stream := r.stream
			r.stream = r.beside
			b := Must(r.Dispatch(r.stream, tokens))(t)
			r.ok(r.Wait(stream))
			r.ok(r.Combine(r.stream, r.start(b, scatteredSignalled), r.lanes[0].out))
			if r.ok(r.Wait(stream)); r.me == 0 {
				r.ok(r.pe.Barrier())
			}
			r.check(s, b, 0)
		})
	})
}

func TestScatteredBatchesInUnusualOrders(t *testing.T) {
	Each(t, tiledTargets, func(t *testing.T, target Target) {
		withTiles(t, target, tiledShape, func(r *tileRig) {
			h, out := scatteredSignalled, r.lanes[0].out
			begin := func(seed int) (*step, dispatch.Batch) {
				s := r.step(seed, nil, 40, 40, 9)
				return s, r.start(Must(r.Dispatch(r.stream, r.prepare(s, 0, h)))(t), h)
			}
			// PE 1 skips a combine, which fails only that batch.
			_, b := begin(1)
			if r.me != 1 {
				require.ErrorContains(t, r.settle(r.Combine(r.stream, b, out)), "PE 1")
			}
			r.awaitExperts()

			s, b := begin(2)
			routing := Must(r.SaveRouting(r.stream, b, r.poisoned(int(r.RoutingBytes(40)))))(t)
			r.ok(r.Combine(r.stream, b, out))
			r.check(s, b, 0)
			require.ErrorIs(t, r.Combine(r.stream, b, out), dispatch.ErrOutOfOrder)
			r.prepare(s, 0, h)
			r.ok(r.Reopen(r.stream, b))
			r.ok(r.Combine(r.stream, r.start(b, h), out))
			r.check(s, b, 0)

			// These results are sent, and never received.
			_, b = begin(3)
			r.ok(r.CombineSend(r.stream, b))
			r.awaitExperts()
			r.overlappedRound(r.step(4, nil, 3, 2, 40), 0, h, false)

			r.load(s, 0)
			b = Must(r.Resume(r.stream, routing, 0))(t)
			r.writeResults(s, b)
			r.combine(s, b, 0, false)

			// The exchange is closed while these rows are pulled.
			Must(r.Dispatch(r.stream, r.load(s, 0)))(t)
		})
	})
}

func TestAReplayWaitsForTheRowsOfAnAbandonedBatch(t *testing.T) {
	Each(t, []Target{gpuPulled}, func(t *testing.T, target Target) {
		withTiles(t, target, tiledShape, func(r *tileRig) {
			s := r.step(1, nil, 40, 40, 9)
			tokens := r.prepare(s, 0, scatteredSignalled)
			graph := Must(r.pe.Device().Capture(r.stream, func() error { return second(r.layer(tokens, scatteredSignalled, false)) }))(t)
			// The exchange's stream is held by a wait for a row tile, until a store says that it has come.
			pending := place(r.rig, []uint32{1, 0})
			held := abi.ExpertsProbeArgs{
				Tiles: probe.At(place(r.rig, shm.Bytes([]abi.RowTiles{{Pending: probe.At(pending), TimeoutNs: uint64(time.Minute), TileRows: 1}}))),
				Work:  probe.At(place(r.rig, shm.Bytes([]abi.ProbedTile{{Rows: 1}, {}}))), Results: probe.At(r.own), Counters: probe.At(r.counters),
			}
			r.ok(r.pe.Barrier())
			r.ok(r.kernel.Launch(r.OwnStream(), 1, held))
			b := Must(r.Dispatch(r.stream, tokens))(t)
			r.ok(r.pe.Device().Sync(r.stream))
			r.ok(graph.Launch(r.stream))
			time.Sleep(300 * time.Millisecond)
			epoch := Must(r.PeekEpoch())(t)
			r.ok(r.pe.Device().Write32(r.beside, pending.DevicePtr(), 0))
			r.check(s, b, 0)
			require.EqualValues(t, 1, epoch, "the replay began before the last batch's pulling had ended")
			r.ok(graph.Close())
		})
	})
}

func TestALonePEsLongExpertsGetTheirReturnAddresses(t *testing.T) {
	Each(t, []Target{GPU}, func(t *testing.T, target Target) {
		target.Run(t, 1, func(pe *shmem.PE) {
			withExperts(t, pe, func(add func(*rig) *tileRig) {
				r := add(newRig(t, target, pe, dispatch.Config{Layout: dispatch.Tiled, Hidden: 8, Experts: 70, TopK: 2, MaxTokens: 700, Alignment: 64}))
				r.overlappedRound(r.step(1, nil, 700), 0, handover{scattered: true}, false)
				r.close()
			})
		})
	})
}
