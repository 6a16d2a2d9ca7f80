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
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

var (
	kills    = flag.Int("kills", 2, "how many PEs TestKilledAndStoppedPEs loses on each back end")
	deadline = flag.Duration("deadline", 0, "of the waits of that test, once the PEs have started, and of TestOnePEMisbehaves")
)

const (
	seedVariable = "MOESHMEM_TEST_KILL_SEED"
	killedPEs    = 3
)

// loss is one way to lose a PE. Parent and children draw it from the same seed.
type loss struct {
	layout dispatch.Layout
	victim int
	signal syscall.Signal
	after  time.Duration
	// A PE that shares a GPU signals itself, before this call, so that no kernel of its is under way.
	beforeCall int
}

func drawLoss(seed uint64) loss {
	r := rand.New(rand.NewPCG(seed, 7))
	return loss{
		layout: allLayouts[r.IntN(len(allLayouts))], victim: r.IntN(killedPEs), signal: []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP}[seed%2],
		after: time.Duration(r.Int64N(int64(20 * time.Millisecond))), beforeCall: 4 + r.IntN(8),
	}
}

func TestKilledAndStoppedPEs(t *testing.T) {
	Label(t, Slow)
	Each(t, []Target{CPU, GPU, CPUMultinode}, func(t *testing.T, target Target) {
		var seed uint64
		if _, err := fmt.Sscan(os.Getenv(seedVariable), &seed); err == nil {
			playUntilLoss(t, target, drawLoss(seed))
			return
		}
		for seed := range uint64(*kills) {
			start := time.Now()
			superviseLoss(t, target, seed)
			t.Logf("loss %d was survived, in %.1f s with start-up", seed+1, time.Since(start).Seconds())
		}
	})
}

func superviseLoss(t *testing.T, target Target, seed uint64) {
	plan := drawLoss(seed)
	var pes [killedPEs]*exec.Cmd
	var outputs [killedPEs]*bufio.Reader
	for rank := range pes {
		pes[rank] = exec.CommandContext(t.Context(), os.Args[0], OnlyThis(t), "-test.timeout=1m", "-deadline="+deadline.String())
		pes[rank].Env = append(os.Environ(), fmt.Sprint(seedVariable, "=", seed), fmt.Sprint("MOESHMEM_RANK=", rank),
			fmt.Sprint("MOESHMEM_PES=", killedPEs), fmt.Sprint("MOESHMEM_JOB=kill-", os.Getpid(), "-", target.Name, seed))
		outputs[rank] = bufio.NewReader(Must(pes[rank].StdoutPipe())(t))
		pes[rank].Stderr = pes[rank].Stdout
		require.NoError(t, pes[rank].Start())
	}
	finish := func(rank int) (string, error) {
		text, _ := io.ReadAll(outputs[rank])
		return string(text), pes[rank].Wait()
	}
	victim := pes[plan.victim].Process
	if line, _ := outputs[plan.victim].ReadString('\n'); line != "running\n" {
		rest, _ := finish(plan.victim)
		require.Fail(t, "the victim did not start", line+rest)
	}
	if target.Config.Backend == shmem.CPU {
		time.Sleep(plan.after)
		require.NoError(t, victim.Signal(plan.signal))
	}
	for rank := range pes {
		if rank != plan.victim {
			text, err := finish(rank)
			require.True(t, err == nil && strings.Contains(text, "survived"), "seed %d, %+v, PE %d: %v\n%s", seed, plan, rank, err, text)
		}
	}
	_ = victim.Signal(syscall.SIGCONT) // a killed one is past that
	if text, err := finish(plan.victim); plan.signal == syscall.SIGSTOP {
		require.True(t, err == nil && strings.Contains(text, "was masked"), "seed %d, %+v: %v\n%s", seed, plan, err, text)
	}
}

// playUntilLoss checks every result that comes with no error.
func playUntilLoss(t *testing.T, target Target, plan loss) {
	config := impatient(target).With(killedPEs)
	if config.Timeout *= 2; *deadline != 0 {
		config.Timeout = 20 * time.Second
	}
	if plan.signal == syscall.SIGKILL && config.Split == 0 {
		config.Timeout = time.Hour // a death on this machine ends the waits by itself
	}
	pe := Must(shmem.Init(t.Context(), config))(t)
	if *deadline != 0 && config.Timeout != time.Hour {
		require.NoError(t, pe.Barrier())
		SetTimeout(pe, *deadline)
	}
	shape, counts := maskableShape, []int{30, 7, 19}
	shape.Layout = plan.layout
	r := newRig(t, target, pe, shape)
	calls := 0
	try := func(call func() error) error {
		if calls++; pe.Device() != nil && r.me == plan.victim && calls == plan.beforeCall {
			require.NoError(t, syscall.Kill(os.Getpid(), plan.signal))
			time.Sleep(100 * time.Millisecond) // other threads run on until the signal reaches them
		}
		return r.settle(call())
	}
	var err error
	for round := 0; err == nil; round++ {
		s, out := r.step(round%8, nil, counts...), r.lanes[0].out
		var b dispatch.Batch
		err = try(func() (err error) {
			b, err = r.DispatchSend(r.stream, r.load(s, 0))
			return err
		})
		if err = cmp.Or(err, try(func() error { return r.DispatchReceive(r.stream, b) })); err != nil {
			break
		}
		r.compareReceived(s, b)
		r.writeResults(s, b)
		if err = try(func() error { return r.Combine(r.stream, b, out) }); err == nil {
			r.compareOutput(s, 0)
		}
		if round == 0 {
			fmt.Println("running")
		}
	}
	if r.me == plan.victim {
		// From another machine, news of the failed step can come before that of the mask.
		if lost, is := errors.AsType[*dispatch.LostError](err); is && len(pe.Machines()) > 1 {
			err = pe.Mask(lost.PE)
		}
		require.ErrorIs(t, err, shmem.ErrMasked)
		fmt.Println("was masked")
	} else {
		r.requireLost(err, plan.victim)
		r.survive(plan.victim, counts)
		fmt.Println("survived")
	}
	require.NoError(t, pe.Close())
}
