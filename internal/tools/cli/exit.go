// Package cli is what moe-demo and bench share: their flags, their estimates of memory, the start of their PEs, and
// their exit codes. With -procs a program runs again for each PE, so all that it does before Start happens many times.
package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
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
	if parent == nil || sendReport(parent, err) != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", command, err)
	}
	return code
}
