package dispatch_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
	"github.com/moeshmem/moeshmem/shmem/collective"
)

var (
	runs      = flag.Int("runs", 0, "how many seeds TestOnePEMisbehaves tries on each back end, in place of a few")
	firstSeed = flag.Int("first-seed", 0, "the first of them")
)

const (
	// longDeadline is for runs in which no wait may run out.
	longDeadline = 10 * time.Second
	// allowance is how far past its deadline a loaded machine may let a call go.
	allowance = 5 * time.Second
)

// One PE misbehaves at a random call. No call may then give a wrong result without an error, or outlast
// its deadline, and the job must recover. Each subtest is named by its seed.
func TestOnePEMisbehaves(t *testing.T) {
	few := map[string]int{CPU.Name: 60, CPUMultinode.Name: 10}
	Each(t, []Target{CPU, CPUMultinode, GPU, GPUHost, GPUMultinode}, func(t *testing.T, target Target) {
		totals := &tally{runs: map[misdeed]int{}}
		t.Cleanup(func() { t.Log(totals) })
		for i := range cmp.Or(*runs, few[target.Name], len(misdeeds)) {
			t.Run(fmt.Sprint(*firstSeed+i), func(t *testing.T) {
				deadline := cmp.Or(*deadline, 150*time.Millisecond)
				if target.Config.Backend == shmem.CPU {
					t.Parallel() // on a GPU, loading one job's kernels would wait for the others'
				}
				s := drawScript(uint64(*firstSeed + i))
				if s.costsOneLayer(target.Config.Split) {
					deadline = longDeadline
				}
				var last *run
				defer func() {
					if t.Failed() {
						t.Logf("%v\n%s", s, strings.Join(last.history, "\n"))
					}
				}()
				// A loaded machine can make a wait run out while a job starts or recovers.
				for ; ; deadline *= 4 {
					last = &run{script: s, t: t, deadline: deadline, tally: totals}
					err := last.play(target)
					slow := errors.As(err, new(*shmem.TimeoutError)) || errors.Is(err, dispatch.ErrBroken)
					if !slow || deadline >= longDeadline || t.Failed() {
						require.NoError(t, err)
						break
					}
					t.Log("trying a longer deadline, after:", err)
					totals.add(func() { totals.repeats++ })
				}
				totals.add(func() { totals.runs[s.misdeed]++ })
			})
		}
	})
}

type tally struct {
	mu                       sync.Mutex
	runs                     map[misdeed]int
	checked, failed, repeats int
	overrun                  time.Duration
}

func (t *tally) add(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
}

func (t *tally) String() string {
	return fmt.Sprintf("runs: %v; %d calls were right and %d gave errors; the latest ended %v past its deadline; %d runs were repeated",
		t.runs, t.checked, t.failed, t.overrun, t.repeats)
}

// run is one job that plays a script.
type run struct {
	*script
	*tally
	t        *testing.T
	deadline time.Duration
	cancel   context.CancelFunc
	// These are how PEs wait for each other outside the library.
	started, finished, lateCall sync.WaitGroup
	wake                        func()
	woken                       <-chan struct{}

	history []string // under the tally's lock
}

// play returns the errors of the calls that had to work.
func (r *run) play(target Target) error {
	ctx, cancel := context.WithCancel(r.t.Context())
	defer cancel()
	alarm, wake := context.WithCancel(ctx)
	r.cancel, r.wake, r.woken = cancel, wake, alarm.Done()
	r.started.Add(r.pes)
	r.finished.Add(r.pes)
	r.lateCall.Add(1)
	target.Config.Timeout, target.Config.HeapBytes, target.Config.SDMAThreshold = r.deadline, 8<<20, 2048
	errs := make([]error, r.pes)
	err := errors.Join(shmem.Run(ctx, target.With(r.pes), func(pe *shmem.PE) error {
		errs[pe.Rank()] = r.playPE(target, pe)
		return nil
	}), errors.Join(errs...))
	return err
}

func (r *run) playPE(target Target, pe *shmem.PE) error {
	guilty := pe.Rank() == r.culprit
	finish, endLateCall := sync.OnceFunc(r.finished.Done), sync.OnceFunc(r.lateCall.Done)
	defer finish()
	if guilty {
		defer endLateCall()
	} else {
		defer r.wake()
	}
	p, err := r.join(target, pe)
	if r.started.Wait(); err != nil {
		return err
	}
	for i, a := range r.before {
		var err error
		switch {
		case !guilty || i != r.at:
			err = r.call(p, a, nil, nil)
		case r.misdeed == badArgument:
			if err = r.call(p, a, r.mistake, nil); err != nil && r.mistake.retried {
				p.progress(a.layer).failed = false
				err = r.call(p, a, nil, nil)
			}
		case r.misdeed == skippedCall:
			p.progress(a.layer).failed = a.verb != doSaveRouting
		case r.misdeed == extraCall:
			_ = r.call(p, r.extra, nil, nil)
			err = r.call(p, a, nil, nil)
		case r.misdeed == stall:
			err = r.call(p, a, nil, func() { time.Sleep(time.Duration(r.stallFor * float64(r.deadline))) })
		case r.misdeed == lateWake:
			err = r.call(p, a, nil, func() { finish(); <-r.woken })
			finish()
			endLateCall()
		}
		if err != nil && r.costsOneLayer(target.Config.Split) && !a.descendsFrom(r.before[r.at].layer) {
			return fmt.Errorf("PE %d lost another layer, at %v: %w", p.me, a, err)
		}
	}
	if finish(); guilty && r.misdeed == lateWake {
		return nil
	}
	r.finished.Wait()
	if err := r.recover(p); err != nil {
		return fmt.Errorf("PE %d could not recover: %w", p.me, err)
	}
	for i, a := range r.after {
		if r.misdeed == lateWake && i == r.wakeAt {
			if r.wake(); r.awaited {
				r.lateCall.Wait()
			}
		}
		if err := r.call(p, a, nil, nil); err != nil {
			return fmt.Errorf("PE %d had recovered, but at %v: %w", p.me, a, err)
		}
	}
	return nil
}

// smallCollectives has every algorithm within a few KiB.
var smallCollectives = collective.Config{FlatBytes: 1536, AllGatherSDMABytes: 6144, AllToAllSDMABytes: 12288, ScratchBytes: 1 << 17, Workgroups: 2}

func (r *run) join(target Target, pe *shmem.PE) (p *player, err error) {
	defer r.started.Done()
	ex, err := dispatch.New(pe, r.Config)
	if err != nil {
		return nil, err
	}
	p = &player{rig: rigFor(ex, r.t, target, pe, r.Config), script: r.script, layers: map[*layer]*progress{}}
	p.private = p.poisoned(2 * chunkBytes)
	if p.heap, err = pe.Malloc(2 * chunkBytes); err == nil {
		p.communicator, err = collective.New(pe, smallCollectives)
	}
	return p, err
}

func (r *run) recover(p *player) (err error) {
	config := smallCollectives
	if r.misdeed == lateWake {
		p.masked = []int{r.culprit}
		left := slices.DeleteFunc([]int{0, 1, 2, 3}[:r.pes], func(pe int) bool { return pe == r.culprit })
		config.Team = shmem.Team{Start: left[0], Stride: max(left[min(1, len(left)-1)]-left[0], 1), Size: len(left)}
	}
	for _, call := range []func() error{
		func() error { return p.pe.Mask(p.masked...) }, p.Recover, p.communicator.Close,
		func() (err error) { p.communicator, err = collective.New(p.pe, config); return err },
	} {
		if err := r.timed(p, "recovery", 2*r.deadline, call); err != nil {
			return err
		}
	}
	return nil
}

// call makes a call, with a mistake or after a delay if there is one, and checks what it gives.
func (r *run) call(p *player, a action, m *mistake, delay func()) (err error) {
	own := p.progress(a.layer)
	if own.failed && !r.persists[p.me] {
		return nil
	}
	args, call, check := p.prepare(a)
	if m != nil {
		m.spoil(args)
	}
	if delay != nil {
		// A kernel that was queued in time passes the host's checks.
		if device := p.pe.Device(); device != nil && a.verb != doMalloc {
			graph, err := device.Capture(p.stream, call)
			if call = func() error { return err }; err == nil {
				call = func() error { return graph.Launch(p.stream) }
			}
		}
		delay()
	}
	wait := p.Wait
	if slices.Contains(collectiveVerbs, a.verb) {
		wait = p.communicator.Wait
	} else if a.verb == doMalloc {
		wait = func(shmem.Stream) error { return nil }
	}
	if err = r.timed(p, a, r.deadline, func() error { return cmp.Or(call(), wait(p.stream)) }); err != nil {
		own.failed = own.failed || a.verb != doSaveRouting
		r.add(func() { r.failed++ })
		return err
	}
	check()
	r.add(func() { r.checked++ })
	return nil
}

// timed fails the test, and ends the job, if a call outlasts its deadline.
func (r *run) timed(p *player, name any, deadline time.Duration, call func() error) error {
	start := time.Now()
	defer time.AfterFunc(deadline+allowance, func() {
		r.t.Errorf("on PE %d, %v outlasted its deadline of %v", p.me, name, deadline)
		r.cancel()
	}).Stop()
	err := call()
	r.add(func() {
		r.overrun = max(r.overrun, time.Since(start)-deadline)
		r.history = append(r.history, fmt.Sprintf("PE %d: %v: %v", p.me, name, err))
	})
	return err
}
