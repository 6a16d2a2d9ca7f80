package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/moeshmem/moeshmem/internal/bootstrap"
	"github.com/moeshmem/moeshmem/shmem"
)

// The children of -procs send their errors up a pipe, and the parent prints the first cause.
const (
	reportVariable   = "MOESHMEM_REPORT_TO_PARENT"
	reportDescriptor = 3
)

type report struct {
	Text           string
	Usage, Aborted bool
}

func runProcesses(ctx context.Context, pes int) error {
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
	err = bootstrap.Launch(ctx, pes, func(int) *exec.Cmd {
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

func sendReport(pipe io.Writer, err error) error {
	return json.NewEncoder(pipe).Encode(report{Text: err.Error(), Usage: ExitCode(err) == 2, Aborted: errors.Is(err, shmem.ErrAborted)})
}
