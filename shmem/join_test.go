package shmem_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/hip"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

var replacements = flag.Int("replacements", 12, "how many processes TestReplacementsLeaveNothingBehind replaces")

func eachWithProcesses(t *testing.T, targets []Target, test func(t *testing.T, target Target)) {
	Each(t, targets, func(t *testing.T, target Target) {
		target.NeedsProcesses(t)
		target.NeedsAClock(t)
		test(t, target)
	})
}

// The last two replacements leave none of the first processes.
func TestANewProcessTakesADeadPEsPlace(t *testing.T) {
	eachWithProcesses(t, []Target{CPU, GPU, GPUHost, GPUAlways, CPUMultinode, GPUMultinode}, func(t *testing.T, target Target) {
		j := startJob(t, target, 3, 3)
		for _, ranks := range [][]int{{0}, {1, 2}} {
			for _, rank := range ranks {
				j.take(rank).kill()
			}
			j.join(ranks)
			j.all("[]", "masked")
		}
		// A proxy may outlive its PE for a moment, so a successor must wait for it too.
		if target.Config.Backend == shmem.GPU && target.Packets && NeedGPUs(t)[0].Vendor != hip.AMD {
			j.all("true", "proxy-holds-place")
		}
		j.all("ok", "close")
	})
}

// The survivors have moved a block, so a joiner that simply allocated in turn would get other offsets than theirs.
func TestAJoinerSetsUpAloneAndGetsTheSurvivorsOffsets(t *testing.T) {
	eachWithProcesses(t, []Target{CPU, GPU, CPUMultinode}, func(t *testing.T, target Target) {
		target.Config.HeapBytes = 256 << 20
		j := startJob(t, target, 3, 3)
		j.all("ok", "communicators", 1)
		j.all("[7 7]", "sums")
		j.take(1).kill()
		j.all("ok", "exclude", 1)
		if target.Config.Backend == shmem.CPU { // on a GPU the workers' graphs hold the block's address
			j.all("ok", "move")
		}
		j.check()
		j.all("[5 -1]", "sums")

		w := j.spawnJoiner(1)
		w.do("init")
		w.do("set-up")
		require.Regexp(t, `called collective.New.*Workgroups:1 .* but PE 1 called collective.New.*Workgroups:2 |called collective.New.*Workgroups:2 .* but PE 2`,
			w.ask("communicators", 2))
		w.do("communicators", 1)
		require.Equal(t, "[2 -1]", w.ask("sums"))
		w.tell("rejoin")
		j.admit([]int{1}, w)
		j.all("[7 7]", "sums")
		j.all("ok", "close")
	})
}

func TestAJobGrowsIntoItsEmptyPlaces(t *testing.T) {
	eachWithProcesses(t, []Target{CPU, GPU, CPUMultinode}, func(t *testing.T, target Target) {
		j := startJob(t, target, 1, 4)
		j.all("[1 2 3]", "masked")
		j.join([]int{3})
		j.all("[1 2]", "masked")
		j.join([]int{1, 2})
		j.all("ok", "close")
	})
}

// A machine's name hides its sockets from other machines, so an invitation is the only way to the job.
func TestWholeMachinesJoinByInvitation(t *testing.T) {
	eachWithProcesses(t, []Target{CPUMultinode}, func(t *testing.T, target Target) {
		target.Config.Split = 0
		j := startJob(t, target, 3, 6, func(rank int) string { return fmt.Sprint("MOESHMEM_MACHINE=", rank/2) })
		j.all("[{0 1 2} {2 1 2} {4 1 2}]", "machines")
		invited := func(machine string) []string {
			return []string{"MOESHMEM_INVITATION=" + j.workers[2].ask("invitation"), "MOESHMEM_JOB=", "MOESHMEM_MACHINE=" + machine}
		}
		j.join([]int{4, 5}, invited("new")...)
		require.Contains(t, j.spawnJoiner(3, invited("elsewhere")...).ask("init"), "PE 2 is still in the job")

		// The first machine stops, and another takes one of its places.
		old := []*worker{j.take(0), j.take(1)}
		resume := []func(){Freeze(t, old[0].command.Process.Pid), Freeze(t, old[1].command.Process.Pid)}
		require.Contains(t, j.spawnJoiner(0, invited("spare")...).ask("init"), "PE 0 is still in the job")
		j.all("ok", "exclude", 0, 1)
		j.join([]int{0}, invited("spare")...)
		for rank, w := range old {
			resume[rank]()
			w.do("await-masked", rank)
			require.Contains(t, w.ask("rejoin"), fmt.Sprint("a new process has taken place ", rank))
		}
		j.check()
		j.all("ok", "close")
	})
}

func TestAStoppedPEKeepsItsPlaceAndComesBack(t *testing.T) {
	eachWithProcesses(t, []Target{CPU, GPU, CPUMultinode}, func(t *testing.T, target Target) {
		j := startJob(t, target, 3, 3)
		late := j.take(2)
		resume := Freeze(t, late.command.Process.Pid)
		j.all("ok", "exclude", 2)
		require.Contains(t, j.spawnJoiner(2).ask("init"), fmt.Sprintf("process %d still has place 2 of the job", late.command.Process.Pid))
		// It has never heard of the process that takes place 0 meanwhile.
		j.take(0).kill()
		j.join([]int{0})
		resume()
		late.do("await-masked", 2)
		late.tell("rejoin")
		j.admit([]int{2}, late)

		// That process, which was started as a joiner, can close its PE and take the place again.
		again := j.take(0)
		again.do("exclude", 0)
		for _, command := range []string{"close", "init", "set-up"} {
			again.do(command)
		}
		again.tell("rejoin")
		j.admit([]int{0}, again)
	})
}

func TestAJoinerThatDiffersIsRefusedWithBothValues(t *testing.T) {
	eachWithProcesses(t, []Target{CPU, CPUMultinode}, func(t *testing.T, target Target) {
		j := startJob(t, target, 3, 4)
		invitation := j.workers[0].ask("invitation")
		for variable, want := range map[string]string{
			"MOESHMEM_TEST_VERSION=v9.9.9":     `the joiner runs v9.9.9 but PE \d runs .*\(device code`,
			"MOESHMEM_HEAP_SIZE=4MiB":          `PE \d called Init.*heap of 8388608 bytes.* but PE 3 called Init.*heap of 4194304 bytes`,
			"MOESHMEM_MAX_PES=5":               `with 4 places.* but PE 3 called Init.*with 5 places`,
			"MOESHMEM_JOB=not-this-one":        `fingerprint \w{8} answers .* other elastic jobs here have \[\w{8}`,
			"MOESHMEM_INVITATION=not-this-one": `the invitation, of 12 bytes, is malformed`,
		} {
			answer := j.spawnJoiner(3, variable, "MOESHMEM_TIMEOUT=2s").ask("init")
			require.Regexp(t, want, answer)
			require.NotContains(t, answer, "not-this-one")
		}
		require.Contains(t, j.spawnJoiner(7).ask("init"), "the joiner has rank 7 but the job has 4 places")
		if target.Config.Split > 1 {
			wrong := strings.Repeat("0", 64) + invitation[64:]
			answer := j.spawnJoiner(3, "MOESHMEM_INVITATION="+wrong).ask("init")
			require.Regexp(t, `another token \(its fingerprint is \w{8}, and this process's \w{8}\)`, answer)
			require.NotContains(t, answer, invitation[:64])
		}
		j.check()

		w := j.spawnJoiner(3)
		w.do("init")
		require.Regexp(t, fmt.Sprintf(`PE \d called Malloc\(%d\) but PE 3 called Malloc\(%d\)`, 4*messageBytes, 4*messageBytes+128), w.ask("set-up", 128))
		w.tell("rejoin")
		j.all("ok", "await-joining", 3)
		j.all("[]", "admit")
		require.Contains(t, w.answer(), fmt.Sprintf("the others hold a block of %d bytes, and it holds nothing", 4*messageBytes))
		j.check()
		w.do("close")
		j.join([]int{3})
	})
}

func TestOnlyAnElasticJobOfProcessesTakesJoiners(t *testing.T) {
	CPU.Run(t, 1, func(pe *shmem.PE) { require.ErrorContains(t, errorOf(pe.Invitation()), "Config.Elastic") })
	require.ErrorContains(t, shmem.Run(t.Context(), shmem.Config{PEs: 2, MaxPEs: 3}, nil), "only processes join a job")
	require.ErrorContains(t, shmem.Run(t.Context(), shmem.Config{PEs: 2, MaxPEs: 1}, nil), "MaxPEs (MOESHMEM_MAX_PES) is 1: use 2 to 256")
	require.ErrorContains(t, errorOf(shmem.Init(t.Context(), shmem.Config{Invitation: strings.Repeat("0", 64), Rank: -1})), "rank is -1")
}

// A joiner or a survivor is killed at a random moment of an admission. Whatever that call returns, the next ones work.
func TestAKillDuringAnAdmissionLeavesTheJobUsable(t *testing.T) {
	eachWithProcesses(t, []Target{CPU, CPUMultinode}, func(t *testing.T, target Target) {
		j, random := startJob(t, target, 4, 4), rand.New(rand.NewPCG(1, 2))
		for round := range max(2, *replacements/6) {
			place, victim := random.IntN(4), random.IntN(4)
			if round%2 == 0 {
				victim = place
			}
			j.take(place).kill()
			joiner := j.spawnJoiner(place)
			joiner.do("init")
			joiner.do("set-up")
			joiner.do("timeout", 2000)
			joiner.tell("rejoin")
			j.all("ok", "await-joining", place)
			j.all("ok", "timeout", 2000)
			for _, w := range j.workers {
				if w != nil {
					w.tell("admit")
				}
			}
			time.Sleep(time.Duration(random.IntN([]int{500, 10_000}[target.Config.Split/2])) * time.Microsecond)
			j.workers[place] = joiner
			j.take(victim).kill()
			for rank, w := range j.workers {
				if w != nil && rank != place {
					require.NotContains(t, w.answer(), "error", "round %d", round)
				}
			}
			// The joiner may have been excluded again while it waited for the victim.
			if victim != place && joiner.answer() != "ok" {
				j.take(place).kill()
			}
			j.all("ok", "timeout", 60_000)
			var missing []int
			for rank, w := range j.workers {
				if w == nil {
					missing = append(missing, rank)
				}
			}
			j.all("ok", "exclude", missing...)
			j.check()
			j.join(missing)
		}
	})
}

func TestReplacementsLeaveNothingBehind(t *testing.T) {
	eachWithProcesses(t, []Target{CPU, CPUMultinode}, func(t *testing.T, target Target) {
		j := startJob(t, target, 4, 4)
		churn := func(rounds int) {
			for round := range rounds {
				rank := 1 + round%3
				j.take(rank).kill()
				j.join([]int{rank})
				late := j.take(rank)
				late.do("exclude", rank)
				late.tell("rejoin")
				j.admit([]int{rank}, late)
			}
		}
		read := func() (counts [5]int) {
			Must(fmt.Sscan(j.workers[0].ask("resources"), &counts[0], &counts[1], &counts[2], &counts[3], &counts[4]))(t)
			return counts
		}
		churn(3)
		before := read()
		churn(*replacements)
		var after [5]int
		isLevel := func() bool {
			after = read()
			return after[0] <= before[0]+2 && after[1] <= before[1]+2 && after[2] == before[2] && after[3] < before[3]+2048 && after[4] < before[4]+16384
		}
		for start := time.Now(); !isLevel() && time.Since(start) < 10*time.Second; {
			time.Sleep(100 * time.Millisecond)
		}
		t.Logf("descriptors, goroutines, shared mappings, and heap and resident KiB of PE 0: %v before, and %v after", before, after)
		require.True(t, isLevel())
	})
}

// BenchmarkReplacement gives the time from a joiner's Init to the end of its Rejoin, and the longest that a survivor spends in Admit.
func BenchmarkReplacement(b *testing.B) {
	for _, target := range []Target{CPU, CPUMultinode} {
		b.Run(target.Name, func(b *testing.B) {
			const pes = 4
			target.Config.SDMA = ""
			j := startJob(b, target, pes, pes)
			var joins, pauses []time.Duration
			for round := 0; b.Loop(); round++ {
				rank := round % pes
				j.take(rank).kill()
				joiner, survivors := j.spawnJoiner(rank), slices.DeleteFunc(slices.Clone(j.workers), func(w *worker) bool { return w == nil })
				joiner.tell("time-join")
				j.all("ok", "await-joining", rank)
				var pause time.Duration
				for _, w := range survivors {
					w.tell("time-admit")
				}
				for _, w := range survivors {
					pause = max(pause, Must(time.ParseDuration(w.answer()))(b))
				}
				joins, pauses = append(joins, Must(time.ParseDuration(joiner.answer()))(b)), append(pauses, pause)
				j.workers[rank] = joiner
				j.check()
			}
			for name, times := range map[string][]time.Duration{"join": joins, "pause": pauses} {
				slices.Sort(times)
				b.ReportMetric(times[len(times)/2].Seconds()*1e3, "median-"+name+"-ms")
				b.ReportMetric(slices.Max(times).Seconds()*1e3, "worst-"+name+"-ms")
			}
		})
	}
}
