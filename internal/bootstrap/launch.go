package bootstrap

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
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
// of them fails; the error then names that PE and wraps its [*exec.ExitError]. One that stays
// stopped after another has exited fails too.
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
	someExited, markExit := context.WithCancel(context.Background())
	defer markExit()
	job, exits, started := rand.Text(), make(chan error, n), 0
	for rank := 0; rank < n && running.Err() == nil; rank++ {
		cmd := command(rank)
		if startErr := start(cmd, Identity{Rank: rank, Size: n, Job: job}); startErr != nil {
			err = fmt.Errorf("cannot start PE %d: %w", rank, startErr)
			killAll()
			break
		}
		started++
		go func() { exits <- wait(running, someExited, cmd, rank) }()
	}
	for range started {
		exit := <-exits
		if markExit(); exit != nil && err == nil {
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

var errLeftStopped = errors.New("it was stopped, and the job has ended without it")

// wait reaps a PE, and kills it first if running ends, or if it stays stopped once another has exited.
func wait(running, someExited context.Context, cmd *exec.Cmd, rank int) error {
	living, kill := context.WithCancelCause(running)
	defer kill(nil)
	defer context.AfterFunc(living, func() { _ = cmd.Process.Kill() })()
	defer context.AfterFunc(someExited, func() {
		if staysStopped(living, cmd.Process.Pid) {
			kill(errLeftStopped)
		}
	})()
	err := cmd.Wait()
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return nil
	case errors.Is(context.Cause(living), errLeftStopped):
		return fmt.Errorf("PE %d failed: %w (%w)", rank, errLeftStopped, err)
	}
	return fmt.Errorf("PE %d failed: %w", rank, err)
}

// staysStopped waits until a signal has kept a process stopped for exitGrace, or ctx ends.
// One that runs may take as long as it likes, and one under a debugger has another state.
func staysStopped(ctx context.Context, pid int) bool {
	for stopped := time.Duration(0); stopped < exitGrace; {
		if !pause(ctx, clockStep) {
			return false
		}
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		if stopped += clockStep; !bytes.Contains(status, []byte("\nState:\tT")) {
			stopped = 0
		}
	}
	return true
}
