package bootstrap

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

// exitGrace is how long the other PEs get to report their own errors once one has failed.
const exitGrace = 2 * time.Second

// Launch runs command(rank) for n ranks as one job, and waits for them all. Each finds its identity
// with FromEnvironment. They are killed when ctx ends, when this process dies, or shortly after one
// of them fails; the error then names that PE and wraps its [*exec.ExitError].
func Launch(ctx context.Context, n int, command func(rank int) *exec.Cmd) (err error) {
	defer prefixError(&err)
	if err := checkSize(n); err != nil {
		return err
	}
	// The parent-death signal fires when the starting thread ends, so keep other goroutines off it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	running, killAll := context.WithCancel(ctx)
	defer killAll()
	job, exits, started := rand.Text(), make(chan error, n), 0
	for rank := 0; rank < n && running.Err() == nil; rank++ {
		cmd := command(rank)
		if startErr := start(cmd, Identity{Rank: rank, Size: n, Job: job}); startErr != nil {
			err = fmt.Errorf("cannot start PE %d: %w", rank, startErr)
			killAll()
			break
		}
		started++
		go func() { exits <- wait(running, cmd, rank) }()
	}
	for range started {
		if exit := <-exits; exit != nil && err == nil {
			err = exit
			if ctx.Err() != nil {
				err = stopped(ctx)
			}
			defer time.AfterFunc(exitGrace, killAll).Stop()
		}
	}
	if err == nil && started < n {
		return stopped(ctx)
	}
	return err
}

func stopped(ctx context.Context) error {
	return fmt.Errorf("the job was stopped: %w", context.Cause(ctx))
}

func start(cmd *exec.Cmd, id Identity) error {
	if cmd == nil {
		return errors.New("its command is nil: return one for every rank")
	}
	cmd.Env = append(cmd.Environ(),
		rankVariable+"="+strconv.Itoa(id.Rank), sizeVariable+"="+strconv.Itoa(id.Size), jobVariable+"="+id.Job, addressVariable+"=")
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	if cmd.WaitDelay == 0 {
		// A PE's own children may hold its output pipes open after it exits.
		cmd.WaitDelay = exitGrace
	}
	return cmd.Start()
}

// wait reaps a PE, and kills it first if running ends.
func wait(running context.Context, cmd *exec.Cmd, rank int) error {
	defer context.AfterFunc(running, func() { _ = cmd.Process.Kill() })()
	if err := cmd.Wait(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return fmt.Errorf("PE %d failed: %w", rank, err)
	}
	return nil
}
