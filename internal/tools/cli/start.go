package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/moeshmem/moeshmem/internal/bootstrap"
	"github.com/moeshmem/moeshmem/shmem"
)

// Config is a job, and how to start its PEs.
type Config struct {
	shmem.Config
	// Procs runs this program again for each PE, with the same arguments.
	Procs bool
}

// Start calls body for each PE of this process: all of them, as goroutines; one,
// under a launcher; or none, in the parent that config.Procs makes of it. Each of
// that parent's children must reach the same Start, so a program calls it once.
func Start(ctx context.Context, config Config, body func(pe *shmem.PE) error) error {
	switch _, launched, err := launcher(); {
	case err != nil:
		return &UsageError{err}
	case launched:
		return runAsOnePE(ctx, config.Config, body)
	case config.Procs:
		return runProcesses(ctx, config.PEs)
	}
	return shmem.Run(ctx, config.Config, body)
}

// Launched says whether this process is one PE of a job of processes.
func Launched() bool {
	_, launched, _ := launcher()
	return launched
}

// launcher returns this process's place in a job. A lone task, such as a shell under srun, is not a job.
func launcher() (id bootstrap.Identity, launched bool, err error) {
	id, found, err := bootstrap.FromEnvironment(os.Getenv)
	return id, found && (id.Size > 1 || id.Launcher == "moeshmem"), err
}

func runAsOnePE(ctx context.Context, config shmem.Config, body func(pe *shmem.PE) error) error {
	pe, err := shmem.Init(ctx, config)
	if err != nil {
		return err
	}
	if err = body(pe); err != nil {
		pe.Abort(err)
		err = fmt.Errorf("PE %d: %w", pe.Rank(), err)
	}
	return errors.Join(err, pe.Close())
}

// OnlyLaunches says that this process is the parent of -procs. Each of its children prepares the run for itself.
func (c Config) OnlyLaunches() bool { return c.Procs && !Launched() }

// Interruptibly returns the result of work or, as soon as ctx ends, the cause. The work then goes on
// until the process exits, so it must use no memory of a PE.
func Interruptibly[T any](ctx context.Context, work func() (T, error)) (none T, _ error) {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = work()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}
