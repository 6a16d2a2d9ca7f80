package dispatch_test

import (
	"bufio"
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

var (
	churnJobs   = flag.Int("jobs", 1, "how many jobs TestPEsComeAndGo runs on each back end, each in another layout")
	churnEvents = flag.Int("events", 3, "how many PEs it kills or stops in each")
)

const (
	churnVariable = "MOESHMEM_TEST_CHURN_SEED"
	churnPEs      = 4
)

// The test kills and stops PEs of a job that keeps stepping, and starts a new process for each that it has killed.
func TestPEsComeAndGo(t *testing.T) {
	Label(t, Slow)
	Each(t, []Target{CPU, GPU, CPUMultinode}, func(t *testing.T, target Target) {
		target.NeedsProcesses(t)
		var seed int
		if _, err := fmt.Sscan(os.Getenv(churnVariable), &seed); err == nil {
			keepStepping(t, target, seed)
			return
		}
		for seed := range *churnJobs {
			job := &churningJob{t: t, target: target, seed: seed, lines: make(chan processLine)}
			job.churn()
		}
	})
}

// standing is what a PE says whenever its generation or its mask has changed.
type standing struct{ generation, masked, files, goroutines, residentMiB int }

func (s *standing) fields() []any {
	return []any{&s.generation, &s.masked, &s.files, &s.goroutines, &s.residentMiB}
}

type churningPE struct {
	*exec.Cmd
	standing
	signals io.Writer
	output  []string
	ended   bool
}

// processLine is a line of a process's output, or says that it has ended.
type processLine struct {
	pe    *churningPE
	text  string
	ended bool
}

type churningJob struct {
	t      *testing.T
	target Target
	seed   int
	pes    [churnPEs]*churningPE
	lines  chan processLine
}

func (j *churningJob) start(rank int, joins bool) {
	t := j.t
	pe := &churningPE{Cmd: exec.Command(os.Args[0], OnlyThis(t), "-test.timeout=0", "-deadline="+deadline.String()), standing: standing{generation: -1}}
	pe.Env = append(os.Environ(), fmt.Sprint(churnVariable, "=", j.seed), fmt.Sprint("MOESHMEM_RANK=", rank), fmt.Sprint("MOESHMEM_PES=", churnPEs),
		fmt.Sprint("MOESHMEM_JOB=churn-", os.Getpid(), "-", j.target.Name, j.seed), fmt.Sprint("MOESHMEM_JOIN=", joins), "MOESHMEM_LOG=warn")
	output := bufio.NewScanner(Must(pe.StdoutPipe())(t))
	pe.signals, pe.Stderr, j.pes[rank] = Must(pe.StdinPipe())(t), pe.Stdout, pe
	require.NoError(t, pe.Start())
	go func() {
		for output.Scan() {
			j.lines <- processLine{pe: pe, text: output.Text()}
		}
		_ = pe.Wait() // every one is killed
		j.lines <- processLine{pe: pe, ended: true}
	}()
}

// await follows the PEs until done holds. Only the PE that is meant to die may end meanwhile.
func (j *churningJob) await(what string, dying *churningPE, done func() bool) {
	for limit := time.After(time.Minute); !done(); {
		select {
		case line := <-j.lines:
			pe := line.pe
			if _, err := fmt.Sscanf(line.text, "standing %d %d %d %d %d", pe.fields()...); err != nil {
				pe.output = append(pe.output, line.text)
			}
			if pe.ended = line.ended; pe.ended && pe != dying {
				j.fail("a PE ended during the wait for " + what)
			}
		case <-limit:
			j.fail("the wait for " + what + " did not end")
		}
	}
}

func (j *churningJob) fail(why string) {
	for rank, pe := range j.pes {
		why += fmt.Sprintf("\nPE %d, %+v:\n%s", rank, pe.standing, strings.Join(pe.output[max(0, len(pe.output)-25):], "\n"))
	}
	require.Fail(j.t, fmt.Sprint("job ", j.seed), why)
}

// awaitWhole waits until every PE has stepped with all the others, in that generation or a later one.
func (j *churningJob) awaitWhole(generation int) {
	j.await("a whole job", nil, func() bool {
		return !slices.ContainsFunc(j.pes[:], func(pe *churningPE) bool {
			return pe.masked != 0 || pe.generation < generation || pe.generation != j.pes[0].generation
		})
	})
}

// signal has a PE that shares a GPU signal itself between two calls, so that no kernel of its is under way.
func (j *churningJob) signal(pe *churningPE, signal syscall.Signal) {
	if j.target.Config.Backend == shmem.CPU {
		require.NoError(j.t, pe.Process.Signal(signal))
	} else {
		Must(pe.signals.Write([]byte{byte(signal)}))(j.t)
	}
}

func (j *churningJob) churn() {
	for rank := range j.pes {
		j.start(rank, false)
	}
	defer func() {
		for _, pe := range j.pes {
			_ = pe.Process.Kill() // it may have ended
		}
		for slices.ContainsFunc(j.pes[:], func(pe *churningPE) bool { return !pe.ended }) {
			line := <-j.lines
			line.pe.ended = line.ended
		}
	}()
	j.awaitWhole(0)
	// One PE is never killed, so that what it holds can be compared.
	random, spared := rand.New(rand.NewPCG(uint64(j.seed), 11)), j.pes[(j.seed+1)%churnPEs]
	var early standing
	kills := 0
	for event := range *churnEvents {
		rank, generation := random.IntN(churnPEs), spared.generation
		victim := j.pes[rank]
		time.Sleep(time.Duration(random.Int64N(int64(10 * time.Millisecond))))
		if victim != spared && event%3 != 1 {
			kills++
			j.signal(victim, syscall.SIGKILL)
			j.await("a death", victim, func() bool { return victim.ended })
			j.start(rank, true)
		} else {
			j.signal(victim, syscall.SIGSTOP)
			j.await("a mask", nil, func() bool { return j.pes[(rank+1)%churnPEs].masked>>rank&1 != 0 })
			require.NoError(j.t, victim.Process.Signal(syscall.SIGCONT))
		}
		if j.awaitWhole(generation + 1); event <= *churnEvents/4 {
			early = spared.standing
		}
	}
	late := spared.standing
	j.t.Logf("%d kills and %d stops; PE %d went from %+v to %+v", kills, *churnEvents-kills, (j.seed+1)%churnPEs, early, late)
	const passing = 4 // a joiner's connection may still be closing
	require.LessOrEqual(j.t, late.files, early.files+passing, "descriptors")
	require.LessOrEqual(j.t, late.goroutines, early.goroutines+passing, "goroutines")
	require.LessOrEqual(j.t, late.residentMiB, early.residentMiB+32, "resident MiB")
}

// keepStepping is one PE of the job. It ends only by a signal, or by a failure.
func keepStepping(t *testing.T, target Target, seed int) {
	config := lowThreshold(target).With(churnPEs)
	config.Elastic = true
	pe := Must(shmem.Init(t.Context(), config))(t)
	shape, split := elasticShape, seed%2 == 0
	shape.Layout = elasticLayouts[(seed+3)%len(elasticLayouts)]
	e := newElasticRig(newRig(t, target, pe, shape), shape.Layout == dispatch.Masked || shape.Layout == dispatch.ByExpert)
	e.capture(e.draw(0), split)
	// Only the host's monitor decides who is overdue, so the exchange follows this later deadline.
	SetTimeout(pe, cmp.Or(*deadline, impatient(target).Config.Timeout))

	var signal atomic.Int32
	go func() {
		for b := make([]byte, 1); ; signal.Store(int32(b[0])) {
			if _, err := os.Stdin.Read(b); err != nil {
				os.Exit(1) // the test has ended
			}
		}
	}()
	e.before = func(call int) {
		if signal.Load() != 0 && rand.IntN(callsInStep) == call {
			require.NoError(t, syscall.Kill(os.Getpid(), syscall.Signal(signal.Swap(0))))
			time.Sleep(100 * time.Millisecond) // other threads run on until the signal reaches them
		}
	}
	for said, round := (standing{generation: -1}), 0; ; round++ {
		for slices.Contains(pe.Masked(), e.me) {
			if err := pe.Rejoin(); !isTimeout(err) {
				e.ok(err)
			}
			round = 0
		}
		now := standing{generation: int(endpoint.Of(pe).Info().Membership().Generation)}
		s, before := e.draw(now.generation<<20+round), pe.Masked()
		losses := e.play(s, split)
		admitted, err := pe.Admit()
		if errors.Is(err, shmem.ErrMasked) {
			continue
		}
		// If nobody was lost during the step, it lacks just the experts whose every replica was masked before it.
		if e.ok(err); !slices.Contains(before, e.me) && slices.Equal(before, slices.Sorted(slices.Values(append(pe.Masked(), admitted...)))) {
			require.Equal(t, e.lossesWithout(s, before...), losses, "without PEs %v", before)
		}
		for _, rank := range before {
			now.masked |= 1 << rank
		}
		if len(admitted) != 0 {
			round = -1
		} else if now != said {
			said = now
			fmt.Println("standing", now.generation, now.masked, len(Must(os.ReadDir("/proc/self/fd"))(t)), runtime.NumGoroutine(), residentMiB(t))
		}
	}
}

func isTimeout(err error) bool {
	_, is := errors.AsType[*shmem.TimeoutError](err)
	return is
}

func residentMiB(t *testing.T) int {
	debug.FreeOSMemory()
	var all, resident int
	Must(fmt.Sscan(string(Must(os.ReadFile("/proc/self/statm"))(t)), &all, &resident))(t)
	return resident * os.Getpagesize() >> 20
}
