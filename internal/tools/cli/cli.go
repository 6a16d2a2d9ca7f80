// Package cli is what moe-demo and bench share: their flags, their estimates of memory, the start of their PEs, and
// their exit codes. With -procs a program runs again for each PE, so all that it does before Start happens many times.
package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/moeshmem/moeshmem/internal/bootstrap"
	"github.com/moeshmem/moeshmem/shmem"
)

// UsageError is a bad flag or file, or a run that cannot fit, for which a command exits with 2.
type UsageError struct{ Err error }

func (e *UsageError) Error() string { return e.Err.Error() }
func (e *UsageError) Unwrap() error { return e.Err }

// Usagef formats a UsageError.
func Usagef(format string, args ...any) error { return &UsageError{fmt.Errorf(format, args...)} }

// ExitCode is 0 for success or a request for help, 2 for a UsageError, and otherwise 1.
func ExitCode(err error) int {
	if err == nil || errors.Is(err, flag.ErrHelp) {
		return 0
	}
	if _, usage := errors.AsType[*UsageError](err); usage {
		return 2
	}
	return 1
}

// Main calls run with a context that Ctrl-C cancels, reports its error, and returns the exit code.
func Main(command string, run func(ctx context.Context) error) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second Ctrl-C kills
	parent := inheritedReportPipe()
	err := run(ctx)
	code := ExitCode(err)
	if code == 0 {
		return 0
	}
	if ctx.Err() != nil {
		err = fmt.Errorf("stopped: %w", context.Cause(ctx))
	}
	r := report{Text: err.Error(), Usage: code == 2, Aborted: errors.Is(err, shmem.ErrAborted)}
	if parent == nil || json.NewEncoder(parent).Encode(r) != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", command, err)
	}
	return code
}

// Config is a job, and how to start its PEs.
type Config struct {
	shmem.Config
	// Procs runs this program again for each PE, with the same arguments.
	Procs bool
	// Restarts has Procs start a process again if a signal kills it. The new one joins the running job.
	Restarts bool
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
		return runProcesses(ctx, config)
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

// The children of -procs send their errors up a pipe, and the parent prints the first cause.
const (
	reportVariable   = "MOESHMEM_REPORT_TO_PARENT"
	reportDescriptor = 3
)

type report struct {
	Text           string
	Usage, Aborted bool
}

func runProcesses(ctx context.Context, config Config) error {
	program, err := os.Executable()
	if err != nil {
		return fmt.Errorf("-procs cannot find this program: %w", err)
	}
	reports, sink, err := os.Pipe()
	if err != nil {
		return fmt.Errorf("-procs: %w", err)
	}
	defer func() { _ = reports.Close() }()
	cause := make(chan error, 1)
	go func() { cause <- firstCause(reports) }()
	launch := bootstrap.Launch
	if config.Restarts {
		launch = launchAndRestart
	}
	err = launch(ctx, config.PEs, func(int) *exec.Cmd {
		child := exec.Command(program, os.Args[1:]...)
		child.Stdin, child.Stdout, child.Stderr = os.Stdin, os.Stdout, os.Stderr
		child.Env, child.ExtraFiles = append(os.Environ(), reportVariable+"=1"), []*os.File{sink}
		return child
	})
	_ = sink.Close()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		// A child that a signal ended has sent no report, and the others can say only that it is missing.
		return cmp.Or(<-cause, err)
	}
	return err
}

// firstCause reads all reports, and prefers a PE's own failure to the aborts that it caused on others.
func firstCause(pipe io.Reader) error {
	var cause, abort error
	var r report
	for decoder := json.NewDecoder(pipe); decoder.Decode(&r) == nil; {
		switch {
		case r.Aborted:
			abort = cmp.Or(abort, errors.New(r.Text))
		case r.Usage:
			cause = cmp.Or(cause, Usagef("%s", r.Text))
		default:
			cause = cmp.Or(cause, errors.New(r.Text))
		}
	}
	_, _ = io.Copy(io.Discard, pipe)
	return cmp.Or(cause, abort)
}

// inheritedReportPipe returns nil unless this process is a child of -procs.
// The child's own children get neither the pipe nor its variable.
func inheritedReportPipe() *os.File {
	if os.Getenv(reportVariable) == "" {
		return nil
	}
	_ = os.Unsetenv(reportVariable)
	syscall.CloseOnExec(reportDescriptor)
	return os.NewFile(reportDescriptor, "reports")
}
