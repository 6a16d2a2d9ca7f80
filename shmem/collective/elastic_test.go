package collective

import (
	"cmp"
	"errors"
	"flag"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/shm"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

var losses = flag.Int("losses", 6, "how many members TestAMemberIsExcludedAtAnyMomentAndComesBack loses")

// newElasticRig has the least scratch there can be, for the most rounds.
func newElasticRig(t *testing.T, pe *shmem.PE) *rig {
	config := small
	config.Elastic, config.LowPrecision, config.ScratchBytes = true, true, 2*int64(pe.Size())*leastScratch
	return newRig(t, pe, config, 64<<10)
}

// elasticTrial returns one of a cycle of trials: each kind of call when short, in several rounds, and in low precision.
func (r *rig) elasticTrial(i int) trial {
	tr := trial{inHeap: i%5 < 2, inPlace: i%7 < 3, shifted: i%11 == 4, seed: i}
	tr.kind, tr.typ = kinds[i%len(kinds)], Type(i/2%3)
	length := i / len(kinds) % 3
	if tr.kind.reduces() {
		tr.op = Op(i / 5 % []int{4, 4, 2}[length])
	}
	bytes := []int64{300, 21 << 10, small.LowPrecisionBytes + 900}[length]
	if tr.count = int(bytes / chunks(tr.kind, r.Size()) / tr.typ.bytes()); length == 2 && tr.kind < allToAllV {
		tr.algorithm = lowPrecision
	}
	for tr.kind.hasRoot() && (tr.root == 0 || r.absent>>tr.root&1 != 0) {
		tr.root++
	}
	return tr
}

const elasticCycle = 27

func (r *rig) absentBits() (bits uint64) {
	for _, rank := range Must(r.Absent())(r.t) {
		bits |= 1 << rank
	}
	return bits
}

// tryCycle makes every elasticTrial. Members must get the same bits from those that give all the same output.
func (r *rig) tryCycle(first int, outputs *sync.Map) {
	for i := first; i < first+elasticCycle; i++ {
		tr := r.elasticTrial(i)
		output := r.try(tr)
		require.Equal(r.t, r.absent, r.absentBits(), tr)
		if device := r.pe.Device(); (tr.kind == allReduce || tr.kind == allGather) && (device == nil || device.Arch != "gfx942") {
			others, _ := outputs.LoadOrStore([2]uint64{uint64(i), r.absent}, output)
			Same(r.t, others.([]byte), output, "%v, beside another member or back end", tr)
		}
	}
}

// loses masks a member once that has checked its last call, and says whether this one is still in the job.
func (r *rig) loses(lost int) bool {
	if err := r.pe.Barrier(); r.Rank() != lost {
		require.NoError(r.t, errors.Join(err, r.pe.Mask(lost)))
	}
	r.absent |= 1 << lost
	return r.Rank() != lost
}

func TestElasticCallsGoOnAmongTheLiving(t *testing.T) {
	Label(t, Core)
	var outputs sync.Map
	eachJob(t, everywhere, 5, func(t *testing.T, pe *shmem.PE) {
		r := newElasticRig(t, pe)
		r.tryCycle(0, &outputs)
		for round, lost := range []int{3, 0} {
			require.NoError(t, r.outcome(r.Barrier(r.stream)))
			if !r.loses(lost) {
				return
			}
			r.tryCycle((round+1)*elasticCycle, &outputs)
		}

		call, _ := r.prepare(trial{signature: signature{kind: broadcast, root: 3}, count: 3000})
		require.Equal(t, &AbsentError{PE: 3, Root: true}, r.outcome(call()))
		r.checkFailure()
		require.NoError(t, r.Close())

		r.Communicator = Must(New(pe, r.config))(t)
		r.try(shortSum)
		_, err := New(pe, small)
		require.ErrorContains(t, err, "or set Config.Elastic")
	})
}

func TestElasticCallsWithTheDefaultSettings(t *testing.T) {
	eachJob(t, []Target{CPU, GPU, GPUHost}, 3, func(t *testing.T, pe *shmem.PE) {
		const bytes = 600 << 10
		r := newRig(t, pe, Config{Elastic: true}, 2*bytes)
		if !r.loses(1) {
			return
		}
		for i, k := range kinds {
			r.try(trial{signature: signature{kind: k}, count: int(bytes/4/chunks(k, r.Size())) + i, inPlace: i%2 == 0})
		}
		require.NoError(t, pe.Barrier())
	})
}

// PE 2 misses a call, goes on alone, and comes back. One graph serves throughout.
func TestAnElasticCallExcludesAMemberThatIsOverdue(t *testing.T) {
	Label(t, Core)
	Each(t, everywhere, func(t *testing.T, target Target) {
		target.Config.Timeout = 2 * time.Second
		var survivors sync.WaitGroup
		survivors.Add(2)
		target.Run(t, 3, func(pe *shmem.PE) {
			r := newElasticRig(t, pe)
			tr := trial{signature: signature{kind: allReduce, op: Avg}, count: 5000}
			call, _ := r.prepare(tr)
			if device := pe.Device(); device != nil {
				graph := Must(device.Capture(r.stream, call))(t)
				defer func() { require.NoError(t, graph.Close()) }()
				call = func() error { return graph.Launch(r.stream) }
			}
			again := func(absent uint64) {
				_, check := r.prepare(tr)
				r.absent = absent
				require.NoError(t, call())
				check()
				require.Equal(t, absent, r.absentBits())
			}
			require.NoError(t, pe.Barrier())
			done := sync.OnceFunc(survivors.Done)
			if again(0); pe.Rank() == 2 {
				survivors.Wait()
				require.Eventually(t, func() bool { return r.info.Excluded() != nil }, time.Minute, time.Millisecond)
				again(1<<0 | 1<<1)
				require.NoError(t, pe.Rejoin())
			} else {
				defer done()
				again(1 << 2)
				waited := Must(pe.Counters())(t)[2].PeerWait
				again(1 << 2)
				require.Equal(t, waited, Must(pe.Counters())(t)[2].PeerWait, "the time waited for PE 2")
				done()
				require.Equal(t, []int{2}, Must(pe.Admit(2))(t))
			}
			again(0)
		})
	})
}

func TestElasticMembersThatDisagree(t *testing.T) {
	eachJob(t, everywhere, 4, func(t *testing.T, pe *shmem.PE) {
		r := newElasticRig(t, pe)
		if !r.loses(3) {
			return
		}
		for _, count := range []int{5, 3000} {
			call, _ := r.prepare(trial{signature: signature{kind: allReduce}, count: []int{3004, 3004, count}[r.Rank()]})
			require.ErrorAs(t, r.outcome(call()), new(*shmem.MismatchError))
			r.checkFailure()
			r.try(shortSum)
		}
		sends, receives := []int64{2, 2, 2, 9}, []int64{2, 2, 2 + int64(r.Rank()%2), 7}
		err := r.outcome(r.AllToAllV(r.stream, r.heap, r.private, BFloat16, receives, sends))
		require.ErrorContains(t, err, []string{"more or less", "PE 1 called AllToAllV(6 bytes from PE 2)"}[r.Rank()%2])
		r.try(shortSum)
	})
}

// outcomes has, for each call, the bits of the absent ranks, or the complement of the PE that its error named.
type outcomes [8 * elasticCycle]int64

// callThroughALoss makes calls until some have gone on without the victim. Each must be right, or be NaN and name the
// victim, and all survivors must agree which.
func (r *rig) callThroughALoss(victim int) (failures int) {
	var seen outcomes
	for i, without := 0, 0; without < 3; i++ {
		r.absent = 1 << victim // so that it is never the root
		tr := r.elasticTrial(i)
		call, check := r.prepare(tr)
		err := r.outcome(call())
		if r.Rank() == victim && r.info.Excluded() != nil {
			return 0
		}
		if r.absent = r.absentBits(); err == nil {
			check()
			seen[i%len(seen)] = int64(r.absent)
		} else {
			require.Equal(r.t, &AbsentError{PE: victim}, err, tr)
			r.checkFailure()
			seen[i%len(seen)], failures = ^int64(victim), failures+1
		}
		if err == nil && r.absent != 0 {
			without++
		}
	}
	require.Equal(r.t, uint64(1)<<victim, r.absent)
	require.LessOrEqual(r.t, failures, 1)

	all := r.private.Slice(0, int64(len(shm.BytesOf(&seen))*r.Size()))
	own := all.Slice(int64(r.Rank())*all.Len()/int64(r.Size()), all.Len()/int64(r.Size()))
	Write(r.t, r.pe, own, seen[:])
	require.NoError(r.t, r.outcome(r.AllGather(r.stream, all, own, Byte)))
	for rank, theirs := range slices.Collect(slices.Chunk(Read[int64](r.t, r.pe, all), len(seen))) {
		if rank != victim {
			require.Equal(r.t, seen[:], theirs, "the outcomes on rank %d", rank)
		}
	}
	return failures
}

func TestAMembersProcessEndsAtAnyMoment(t *testing.T) {
	Label(t, Slow)
	Each(t, everywhere, func(t *testing.T, target Target) {
		target.Config.Timeout = 3 * time.Second
		target.RunProcesses(t, 4, func(pe *shmem.PE) {
			const victim = 2
			r := newElasticRig(t, pe)
			if pe.Rank() == victim {
				time.AfterFunc(rand.N(50*time.Millisecond), func() { syscall.Exit(0) })
			}
			r.callThroughALoss(victim)
			require.NoError(t, pe.Mask(victim))
		})
	})
}

// The victim is alive, so its messages race with the news of its exclusion.
func TestAMemberIsExcludedAtAnyMomentAndComesBack(t *testing.T) {
	Label(t, Core)
	eachJob(t, everywhere, 4, func(t *testing.T, pe *shmem.PE) {
		r, ordinary := newElasticRig(t, pe), newRig(t, pe, small, 1024)
		for round := range *losses {
			victim := round % pe.Size()
			var excluding sync.WaitGroup
			if pe.Rank() == (victim+1+round/4%3)%pe.Size() {
				excluding.Go(func() {
					time.Sleep(rand.N(10 * time.Millisecond))
					assert.NoError(t, pe.Exclude(victim))
				})
			}
			if r.callThroughALoss(victim) > 0 && pe.Rank() == (victim+1)%pe.Size() {
				t.Logf("loss %d failed a call", round)
			}
			if excluding.Wait(); pe.Rank() == victim {
				require.NoError(t, pe.Rejoin())
			} else {
				require.NoError(t, pe.TeamBarrier(pe.World()))
				require.Equal(t, []int{victim}, Must(pe.Admit(victim))(t))
			}
			r.absent = 0
			ordinary.try(shortSum)
			r.try(r.elasticTrial(round))
		}
	})
}

func TestAnAdmissionMendsAnOrdinaryCommunicator(t *testing.T) {
	Each(t, everywhere, func(t *testing.T, target Target) {
		target.Config.Timeout = time.Second
		gaveUp := make(chan struct{})
		target.Run(t, 2, func(pe *shmem.PE) {
			r := newRig(t, pe, small, 1024)
			if r.try(shortSum); pe.Rank() == 1 {
				<-gaveUp
				require.Eventually(t, func() bool { return r.info.Excluded() != nil }, time.Minute, time.Millisecond)
				require.NoError(t, pe.Rejoin())
			} else {
				err := r.Barrier(r.stream)
				_ = pe.Quiet() // on a GPU this waits for the kernel, whose error stays unread
				excluded := pe.Exclude(1)
				close(gaveUp)
				require.NoError(t, excluded)
				require.Equal(t, []int{1}, Must(pe.Admit(1))(t))
				require.ErrorContains(t, cmp.Or(err, r.Err()), "waited 1s for PE 1")
			}
			r.try(shortSum)
		})
	})
}
