package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/shmem"
)

// With this variable set, the test binary is a command whose last PE does as it says.
const actionVariable = "CLI_TEST_ACTION"

func TestMain(m *testing.M) {
	action := os.Getenv(actionVariable)
	if action == "" {
		os.Exit(m.Run())
	}
	os.Exit(Main("command", func(ctx context.Context) error {
		setup, err := resolve(strings.Join(os.Args[1:], " "))
		if err != nil {
			return err
		}
		return Start(ctx, setup.Config, func(pe *shmem.PE) error { return act(ctx, pe, action, setup.Config.Procs) })
	}))
}

func act(ctx context.Context, pe *shmem.PE, action string, procs bool) error {
	if pe.Rank() < pe.Size()-1 {
		return pe.Barrier()
	}
	switch action {
	case "fail":
		return errors.New("broken")
	case "misuse":
		return Usagef("misused")
	case "die":
		return syscall.Kill(os.Getpid(), syscall.SIGKILL)
	case "interrupt":
		command := os.Getpid()
		if procs {
			command = os.Getppid()
		}
		if err := syscall.Kill(command, syscall.SIGINT); err != nil {
			return err
		}
		<-ctx.Done()
		return ctx.Err()
	}
	fmt.Println(pe.Size(), "PEs, launched", Launched())
	return pe.Barrier()
}

func TestStartReportsOnceWithTheRightCode(t *testing.T) {
	for _, c := range []struct {
		action, line string
		code         int
		output       string
	}{
		{"pass", "-pes 3", 0, "3 PEs, launched false"},
		{"pass", "-pes 3 -procs", 0, "3 PEs, launched true"},
		{"pass", "-pes 1 -procs", 0, "1 PEs, launched true"},
		{"pass", "-pes 0 -procs", 2, "command: -pes is 0: use 1 to 64"},
		{"fail", "-pes 3", 1, "command: PE 2: broken"},
		{"fail", "-pes 3 -procs", 1, "command: PE 2: broken"},
		{"misuse", "-pes 3 -procs", 2, "command: PE 2: misused"},
		{"die", "-pes 3 -procs -timeout 1s", 1, "command: bootstrap: PE 2 failed: signal: killed"},
		{"interrupt", "-pes 3", 1, "command: stopped: interrupt signal received"},
		{"interrupt", "-pes 3 -procs", 1, "command: stopped: interrupt signal received"},
	} {
		t.Run(c.action+" "+c.line, func(t *testing.T) {
			command := exec.CommandContext(t.Context(), os.Args[0], strings.Fields("-backend cpu "+c.line)...)
			command.Env = append(os.Environ(), actionVariable+"="+c.action, "GORACE=atexit_sleep_ms=0") // or each exit takes a second under -race
			output, _ := command.CombinedOutput()
			require.Equal(t, c.output+"\n", string(output))
			require.Equal(t, c.code, command.ProcessState.ExitCode())
		})
	}
}
