package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

const (
	// mostRestarts ends a job in which something, such as a lack of memory, kills each process of a PE in turn.
	mostRestarts = 100
	// exitGrace is how long the other processes get to end by themselves once one has.
	exitGrace = 3 * time.Second
)

// launchAndRestart runs command(rank) for each PE of an elastic job, and runs it again, as a joiner, whenever a signal
// kills it. The job ends when any process exits by itself.
func launchAndRestart(ctx context.Context, pes int, command func(rank int) *exec.Cmd) (failure error) {
	// A child's parent-death signal follows the thread that started it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	living, killAll := context.WithCancel(ctx)
	defer killAll()

	type exit struct {
		rank int
		err  error
	}
	job, exits, restarts, running, over := rand.Text(), make(chan exit), make([]int, pes), 0, false
	start := func(rank int) {
		child := command(rank)
		child.Env = append(child.Environ(), fmt.Sprint("MOESHMEM_RANK=", rank), fmt.Sprint("MOESHMEM_PES=", pes), "MOESHMEM_JOB="+job,
			"MOESHMEM_ADDRESS=", "MOESHMEM_ELASTIC=1", fmt.Sprint("MOESHMEM_JOIN=", restarts[rank] > 0))
		child.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		if err := child.Start(); err != nil {
			failure = cmp.Or(failure, fmt.Errorf("cannot start PE %d: %w", rank, err))
			killAll()
			return
		}
		running++
		go func() {
			defer context.AfterFunc(living, func() { _ = child.Process.Kill() })()
			exits <- exit{rank, child.Wait()}
		}()
	}
	for rank := 0; rank < pes && failure == nil; rank++ {
		start(rank)
	}
	for ; running > 0; running-- {
		e := <-exits
		status, failed := errors.AsType[*exec.ExitError](e.err)
		killed := failed && !status.Exited()
		switch {
		case living.Err() != nil, over && (killed || restarts[e.rank] > 0):
			continue // a joiner that comes after the end finds no job
		case killed && restarts[e.rank] < mostRestarts:
			restarts[e.rank]++
			start(e.rank)
			continue
		case killed:
			failure = fmt.Errorf("PE %d was restarted %d times, and has died again: %w", e.rank, mostRestarts, e.err)
		case e.err != nil:
			failure = cmp.Or(failure, fmt.Errorf("PE %d failed: %w", e.rank, e.err))
		}
		if !over {
			over = true
			defer time.AfterFunc(exitGrace, killAll).Stop()
		}
	}
	return cmp.Or(context.Cause(ctx), failure)
}
