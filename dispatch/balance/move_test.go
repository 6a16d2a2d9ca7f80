package balance

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/heap"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

var exclusions = flag.Int("exclusions", 8, "how many jobs lose a PE at a random moment")

var everywhere = slices.Concat(All, Multinode)

func TestStepsGoOnWhileWeightsMove(t *testing.T) {
	c := Config{Experts: 9, Slots: 14}
	eachRig(t, everywhere, 4, c, func(t *testing.T) func(*rig) {
		var mu sync.Mutex
		want := make([]int64, c.Experts)
		return func(r *rig) {
			step := func() {
				ids := r.step()
				mu.Lock()
				defer mu.Unlock()
				for _, id := range ids {
					want[id]++
				}
			}
			present, table := inBlocks(c, 4), r.Table()
			r.load(present)
			for seed := range uint64(3) {
				next := shuffled(c, seed)
				require.NoError(t, r.Move(next))
				for ready := false; !ready; ready = Must(r.Ready())(t) {
					step()
				}
				step()
				r.requireWeights(present)
				require.NoError(t, r.Commit())
				r.requireWeights(next)
				step()
				present = next
			}
			require.Equal(t, table, r.Table())
			load := Must(r.Load())(t)
			mu.Lock()
			assert.Equal(t, want, load)
			mu.Unlock()
			assert.Equal(t, make([]int64, c.Experts), Must(r.Load())(t))
			r.moveTo(Must(r.Plan(load))(t))
			r.step()
		}
	})
}

func TestLongWeightsMoveAsPacketsInSeveralRounds(t *testing.T) {
	Label(t, Large)
	Each(t, []Target{CPU, GPUHost, CPUMultinode}, func(t *testing.T, target Target) {
		bytes := 9<<20 + 50
		if target.Config.Backend == shmem.GPU {
			bytes = 41<<20 + 50
		}
		target.Run(t, 2, func(pe *shmem.PE) {
			weights := Must(pe.Alloc(int64(bytes)))(t)
			Write(t, pe, weights, Random(bytes, pe.Rank()))
			b := Must(New(pe, Config{Experts: 2, Slots: 2}, []Array{{weights, int64(bytes)}}))(t)
			require.NoError(t, b.Adopt(Placement{Experts: []int32{0, 1}}))
			// The heap has room for few moves, unless each returns its spare memory.
			for i := range int32(7) {
				require.NoError(t, b.Move(Placement{Experts: []int32{1 - i%2, i % 2}}))
				require.NoError(t, b.Commit())
			}
			Same(t, Random(bytes, 1-pe.Rank()), Read[byte](t, pe, weights), "the weights")
			traffic := Must(pe.Traffic())(t)[1-pe.Rank()]
			assert.EqualValues(t, 7*bytes, traffic.PacketBytes)
			assert.Zero(t, traffic.StoreBytes)
			require.NoError(t, b.Close())
		})
	})
}

func TestAGraphFollowsACommit(t *testing.T) {
	c := Config{Experts: 6, Slots: 8}
	eachRig(t, []Target{GPU}, 2, c, func(t *testing.T) func(*rig) {
		return func(r *rig) {
			r.load(inBlocks(c, 2))
			r.step()
			var batch dispatch.Batch
			graph := Must(r.pe.Device().Capture(r.pe.Stream(), func() (err error) {
				batch, err = r.exchange.Dispatch(r.pe.Stream(), r.tokens())
				return err
			}))(t)
			for seed := range uint64(3) {
				r.moveTo(shuffled(c, seed))
				ids := r.drawIDs()
				require.NoError(t, graph.Launch(r.pe.Stream()))
				r.finishStep(ids, batch)
			}
			require.NoError(t, r.pe.Barrier())
			require.NoError(t, graph.Close())
		}
	})
}

func TestAPEThatJoinsIsFilled(t *testing.T) {
	c := Config{Experts: 6, Slots: 16, Redundant: true}
	eachRig(t, everywhere, 4, c, func(t *testing.T) func(*rig) {
		return func(r *rig) {
			r.load(Must(r.Plan(nil))(t))
			before := r.Placement()
			if r.pe.Rank() == 0 {
				r.restart(r.pe, c)
			}
			require.NoError(t, r.Recover())
			copy(before.Experts, slices.Repeat([]int32{Empty}, 4))
			r.requireWeights(before)
			r.step()
			next := Must(r.Plan(nil))(t)
			require.NotEqual(t, before.Experts[:4], next.Experts[:4])
			r.moveTo(next)
			r.step()
		}
	})
}

func TestSurvivorsRestoreTheReplicasOfAPELostDuringAMove(t *testing.T) {
	const lost = 3
	c := Config{Experts: 6, Slots: 16, Redundant: true}
	eachRig(t, everywhere, 4, c, func(t *testing.T) func(*rig) {
		survives := losing(lost)
		return func(r *rig) {
			first := Must(r.Plan(nil))(t)
			r.load(first)
			require.NoError(t, r.Move(shuffled(c, 1)))
			exposed := r.move.spare
			if !survives(r) {
				return
			}
			require.ErrorIs(t, r.Commit(), ErrInterrupted)
			require.NoError(t, r.Recover())
			r.requireWeights(first)
			r.step()
			next := Must(r.Plan(Must(r.Load())(t)))(t)
			require.Equal(t, slices.Repeat([]int32{Empty}, 4), next.Experts[4*lost:])
			require.NoError(t, r.Move(next))
			require.False(t, r.move.spare.Overlaps(exposed), "the lost PE may still write there")
			require.NoError(t, r.Commit())
			r.requireWeights(next)
			r.step()
			assert.Zero(t, Must(r.exchange.Dropped())(t))
		}
	})
}

func TestAnElasticBalancerExcludesAPEThatNeverComes(t *testing.T) {
	const lost = 2
	c, excluded := Config{Experts: 4, Slots: 12, Redundant: true, Elastic: true}, make(chan struct{})
	wake, target := sync.OnceFunc(func() { close(excluded) }), CPU
	target.Config.Timeout = time.Second
	target.Run(t, 3, func(pe *shmem.PE) {
		r := newRig(t, pe, c)
		defer func() { _ = r.Close() }()
		r.load(Must(r.Plan(nil))(t))
		require.NoError(t, r.Move(shuffled(c, 1)))
		if pe.Rank() == lost {
			<-excluded
			require.ErrorIs(t, r.Commit(), shmem.ErrMasked)
			return
		}
		defer wake()
		require.ErrorIs(t, r.Commit(), ErrInterrupted)
		require.Equal(t, []int{lost}, pe.Masked())
		require.NoError(t, r.Recover())
		r.moveTo(Must(r.Plan(nil))(t))
	})
}

func TestAPEThatMissedAMoveRejoins(t *testing.T) {
	const late = 3
	c := Config{Experts: 6, Slots: 16, Redundant: true}
	eachRig(t, []Target{CPU, GPU, CPUMultinode}, 4, c, func(t *testing.T) func(*rig) {
		survives := losing(late)
		return func(r *rig) {
			r.load(Must(r.Plan(nil))(t))
			if survives(r) {
				r.moveTo(Must(r.Plan([]int64{90, 1, 1, 1, 1, 50}))(t))
				Must(r.pe.Admit(late))(t)
			} else {
				require.NoError(t, r.pe.Rejoin())
			}
			require.EqualValues(t, -1, slices.Max(Read[int32](t, r.pe, r.table)), "a table that may be stale is in use")
			require.NoError(t, r.exchange.Recover())
			require.NoError(t, r.Recover())
			require.NotContains(t, r.Placement().Experts[4*late:][:2], int32(Empty))
			r.requireWeights(r.Placement())
			r.step()
		}
	})
}

// Admit then returns nobody, so the survivors have no reason to call the balancer's Recover.
func TestAPEThatIsRefusedLeavesTheLayerServing(t *testing.T) {
	const late = 3
	c := Config{Experts: 6, Slots: 16, Redundant: true}
	eachRig(t, []Target{CPU, CPUMultinode}, 4, c, func(t *testing.T) func(*rig) {
		survives := losing(late)
		return func(r *rig) {
			r.load(Must(r.Plan(nil))(t))
			if !survives(r) {
				require.ErrorContains(t, r.pe.Rejoin(), "cannot join")
				return
			}
			Must(r.pe.Malloc(64))(t)
			admitted, err := r.pe.Admit(late)
			require.ErrorAs(t, err, new(*shmem.TimeoutError))
			require.Empty(t, admitted)
			require.NoError(t, r.exchange.Recover())
			r.step()
		}
	})
}

// One PE is excluded at a random moment, with no call of Mask, as an elastic exchange does it.
func TestSurvivorsAgreeWheneverAPEIsExcluded(t *testing.T) {
	const lost = 2
	c := Config{Experts: 6, Slots: 16, Redundant: true}
	Each(t, []Target{CPU, CPUMultinode}, func(t *testing.T, target Target) {
		for seed := range uint64(*exclusions) {
			var histories [4]string
			var loaded sync.WaitGroup
			loaded.Add(4)
			target.Run(t, 4, func(pe *shmem.PE) {
				r, random := newRig(t, pe, c), rand.New(rand.NewPCG(seed, 0))
				defer func() { _ = r.Close() }()
				r.load(Must(r.Plan(nil))(t))
				loaded.Done()
				loaded.Wait()
				if delay := time.Duration(random.IntN(5000)) * time.Microsecond; pe.Rank() == 0 {
					time.AfterFunc(delay, func() { assert.NoError(t, pe.Exclude(lost)) })
				}
				for last := false; !last; {
					last = r.info.IsExcluded(lost)
					r.counted[random.IntN(c.Experts)] += 1000 << pe.Rank()
					load, err := r.Load()
					if err == nil {
						err = r.Move(Must(r.Plan(load))(t))
					}
					if err == nil {
						err = r.Commit()
					}
					histories[pe.Rank()] += fmt.Sprintln(load, r.Placement(), err)
					if errors.Is(err, ErrInterrupted) {
						err = r.Recover()
					}
					if pe.Rank() == lost && err != nil {
						require.ErrorIs(t, err, shmem.ErrMasked)
						return
					}
					require.NoError(t, err, "seed %d", seed)
					r.requireWeights(r.Placement())
				}
				require.NoError(t, r.exchange.Recover())
				r.step()
			})
			require.Equal(t, histories[0], histories[1])
			require.Equal(t, histories[0], histories[3])
		}
	})
}

func TestAnExpertWithNoLivingSourceIsNamed(t *testing.T) {
	c := Config{Experts: 6, Slots: 9}
	eachRig(t, []Target{CPU, GPU}, 3, c, func(t *testing.T) func(*rig) {
		survives := losing(1)
		return func(r *rig) {
			r.load(inBlocks(c, 3))
			if !survives(r) {
				return
			}
			require.NoError(t, r.Recover())
			r.drawIDs()
			Must(r.exchange.Dispatch(r.pe.Stream(), r.tokens()))(t)
			require.NotZero(t, Must(r.exchange.Dropped())(t))
			next := Must(r.Plan(nil))(t)
			require.Equal(t, &NoSourceError{[]int{2, 3}}, r.Move(next))
			r.load(next)
			r.step()
		}
	})
}

func TestRecoverFinishesAMoveThatOnlySomePEsCommitted(t *testing.T) {
	c := Config{Experts: 6, Slots: 9}
	eachRig(t, []Target{CPU, GPU}, 3, c, func(t *testing.T) func(*rig) {
		return func(r *rig) {
			r.load(inBlocks(c, 3))
			next := shuffled(c, 1)
			require.NoError(t, r.Move(next))
			for !Must(r.Ready())(t) {
				time.Sleep(time.Millisecond)
			}
			if r.pe.Rank() == 1 {
				require.NoError(t, r.finishMove())
			}
			require.NoError(t, r.Recover())
			r.requireWeights(next)
			r.step()
		}
	})
}

func TestACommitThatIsInDoubtStopsTheLayersDispatches(t *testing.T) {
	c := Config{Experts: 4, Slots: 6}
	eachRig(t, []Target{CPU}, 2, c, func(t *testing.T) func(*rig) {
		failed := make(chan struct{})
		return func(r *rig) {
			r.load(inBlocks(c, 2))
			require.NoError(t, r.Move(shuffled(c, 1)))
			<-r.move.sender.done
			require.NoError(t, r.pe.Barrier())
			if r.pe.Rank() == 1 {
				// This PE says that it is done, and then stalls.
				require.NoError(t, r.collective("Balancer.Commit()", nil, func() error {
					_, err := r.info.Gather("sent")
					<-failed
					return err
				}))
			} else {
				SetTimeout(r.pe, time.Second)
				err := r.Commit()
				SetTimeout(r.pe, time.Minute)
				close(failed)
				require.ErrorAs(t, err, new(*shmem.TimeoutError))
				require.EqualValues(t, -1, slices.Max(Read[int32](t, r.pe, r.table)))
			}
			require.NoError(t, r.pe.Mask())
			require.NoError(t, r.exchange.Recover())
			require.NoError(t, r.Recover())
			r.requireWeights(inBlocks(c, 2))
			r.step()
		}
	})
}

func TestBadCallsFailOnEveryPEAndChangeNothing(t *testing.T) {
	c := Config{Experts: 4, Slots: 6}
	eachRig(t, []Target{CPU, GPU}, 2, c, func(t *testing.T) func(*rig) {
		return func(r *rig) {
			me, present, next := r.pe.Rank(), inBlocks(c, 2), shuffled(c, 1)
			requireMismatch := func(err error) { require.ErrorAs(t, err, new(*shmem.MismatchError)) }
			require.ErrorAs(t, r.Move(next), new(*NoSourceError))
			r.load(present)
			require.ErrorContains(t, r.Commit(), "call Balancer.Move first")
			requireMismatch(r.Move(shuffled(c, uint64(me))))
			requireMismatch(r.Adopt(shuffled(c, uint64(me))))
			if me == 0 {
				require.ErrorContains(t, r.Move(Placement{Experts: make([]int32, c.Slots)}), "leaves out expert 1")
			} else {
				requireMismatch(r.Move(next))
			}
			other := Must(New(r.pe, Config{Experts: c.Experts, Slots: c.Slots, Tag: uint32(me)}, r.arrays))(t)
			requireMismatch(other.Adopt(present))
			require.NoError(t, other.Close())
			require.ErrorIs(t, other.Recover(), ErrClosed)

			_, err := r.pe.Malloc(1 << 40)
			var full *heap.FullError
			require.ErrorAs(t, err, &full)
			rest := Must(r.pe.Malloc(int64(full.Largest)))(t)
			require.ErrorAs(t, r.Move(next), &full)
			require.NoError(t, r.pe.Free(rest))
			r.requireWeights(present)
			r.step()

			require.NoError(t, r.Move(next))
			require.ErrorContains(t, r.Move(next), "end it with Balancer.Commit")
			require.ErrorContains(t, r.Adopt(next), "end it with Balancer.Commit")
			require.NoError(t, r.Commit())
			r.requireWeights(next)

			for text, arrays := range map[string][]Array{
				"there are no weights":     nil,
				"has 0 bytes for each":     {{}},
				"has 15 bytes: give 18":    {{r.arrays[1].Memory, 6}},
				"memory, but the PE is on": {{foreignMemory(r.pe, 15), 5}},
			} {
				_, err := New(r.pe, c, arrays)
				require.ErrorContains(t, err, text)
			}
		}
	})
}

func foreignMemory(pe *shmem.PE, bytes int64) shmem.Buffer {
	if pe.Device() == nil {
		return shmem.DeviceBuffer(1<<20, bytes)
	}
	return shmem.HostBuffer(make([]byte, bytes))
}
