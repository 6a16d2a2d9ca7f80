package bootstrap

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/testing/need"
)

const (
	roleVariable = "MOESHMEM_TEST_ROLE"
	hurry        = 3 * time.Second
)

func TestMain(m *testing.M) {
	role := os.Getenv(roleVariable)
	if role == "" {
		os.Exit(m.Run())
	}
	if err := play(context.Background(), role); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

// child returns a command that runs this binary in a role.
func child(role string, output io.Writer) *exec.Cmd {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), roleVariable+"="+role, "GORACE=atexit_sleep_ms=0")
	cmd.Stdout, cmd.Stderr = output, os.Stderr
	return cmd
}

func play(ctx context.Context, role string) error {
	switch role {
	case "sleep":
		fmt.Println("asleep")
		time.Sleep(2 * long)
		return nil
	case "exit":
		return nil
	case "linger":
		time.Sleep(exitGrace + time.Second)
		return nil
	case "stop":
		if err := unix.Kill(os.Getpid(), unix.SIGSTOP); err != nil {
			return err
		}
		return play(ctx, "sleep")
	case "launch":
		roles := []string{"listen", "sleep"} // so that rank 0 is still listening
		return Launch(ctx, len(roles), func(rank int) *exec.Cmd { return child(roles[rank], os.Stdout) })
	case "starve":
		if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 24, Max: 24}); err != nil {
			return err
		}
	}
	id, _, err := FromEnvironment(os.Getenv)
	if err != nil {
		return err
	}
	if role == "listen" || role == "hurry" {
		fmt.Println(id.Job)
	}
	if role == "hurry" {
		_, err := Join(ctx, id, hurry)
		return err
	}
	g, err := Join(ctx, id, 2*long)
	if err != nil {
		return err
	}
	switch role {
	case "crash":
		os.Exit(7)
	case "hang":
		return play(ctx, "sleep")
	case "report":
		fmt.Println(swapFiles(ctx, g, 1, oneFile))
		time.Sleep(exitGrace / 4) // so that the crash is reaped first
		fmt.Println("reported")
		os.Exit(1)
	case "starve":
		_, err := g.AllGather(ctx, Message{})
		return err
	}
	return swapFiles(ctx, g, maxDataBytes, func(int) int { return maxFiles })
}

// launchRoles runs one PE in each role and returns what they printed.
func launchRoles(ctx context.Context, roles ...string) ([]strings.Builder, error) {
	outputs := make([]strings.Builder, len(roles))
	return outputs, Launch(ctx, len(roles), func(rank int) *exec.Cmd { return child(roles[rank], &outputs[rank]) })
}

func TestLaunchedProcessesSwapFiles(t *testing.T) {
	t.Setenv(rankVariable, "5") // an inherited identity must lose
	outputs, err := launchRoles(t.Context(), strings.Fields(strings.Repeat("swap ", abi.MaxNearPEs))...)
	require.NoError(t, err, outputs[0].String())
}

func TestRunningOutOfFilesNamesTheLimit(t *testing.T) {
	outputs, err := launchRoles(t.Context(), "starve", "swap", "swap", "swap", "swap", "swap")
	require.Error(t, err)
	require.Regexp(t, "rank 0 cannot .*ulimit -n", outputs[1].String())
}

func TestLaunchReportsFirstFailureAndKillsTheRest(t *testing.T) {
	t.Parallel()
	begin := time.Now()
	outputs, err := launchRoles(t.Context(), "report", "hang", "crash")
	requireMatch(t, "PE 2 failed", err)
	var exit *exec.ExitError
	require.ErrorAs(t, err, &exit)
	require.Equal(t, 7, exit.ExitCode())
	require.Regexp(t, "rank 2 exited.*\nreported", outputs[0].String())
	require.Less(t, time.Since(begin), long)
}

func TestLaunchWaitsForAPEThatRunsOnButNotForOneThatIsStopped(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), long)
	defer cancel()
	_, err := launchRoles(ctx, "exit", "linger")
	require.NoError(t, err)
	_, err = launchRoles(ctx, "exit", "stop")
	requireMatch(t, "PE 1 failed: it was stopped", err)
}

func TestTimeSpentStoppedDoesNotCountWhileJoining(t *testing.T) {
	t.Parallel()
	id := Identity{Size: 2, Job: rand.Text()}
	reader, writer := io.Pipe()
	root := child("hurry", writer)
	require.NoError(t, start(root, id))
	defer func() { _ = root.Process.Kill() }()
	_, err := bufio.NewReader(reader).ReadString('\n')
	require.NoError(t, errors.Join(err, reader.Close()))
	id.Rank = 1
	connect(t, newJoiner(id, 0)).close()
	require.NoError(t, root.Process.Signal(unix.SIGSTOP))
	time.Sleep(hurry + gracePeriod)
	require.NoError(t, root.Process.Signal(unix.SIGCONT))
	time.Sleep(2 * clockStep)
	g, err := Join(t.Context(), id, long)
	require.NoError(t, err)
	require.NoError(t, errors.Join(g.Close(), root.Wait()))
}

func TestLaunchStopsWithItsContext(t *testing.T) {
	for _, delay := range []time.Duration{0, 100 * time.Millisecond} {
		ctx, cancel := context.WithTimeout(t.Context(), delay)
		_, err := launchRoles(ctx, "sleep", "sleep")
		cancel()
		require.ErrorIs(t, err, context.DeadlineExceeded)
	}
}

func TestLaunchCleansUpWhenStartFails(t *testing.T) {
	for _, bad := range []*exec.Cmd{nil, exec.Command(t.TempDir() + "/absent")} {
		commands := []*exec.Cmd{child("sleep", nil), bad}
		requireMatch(t, "cannot start PE 1", Launch(t.Context(), 2, func(rank int) *exec.Cmd { return commands[rank] }))
		require.Equal(t, "signal: killed", commands[0].ProcessState.String())
	}
	requireMatch(t, "job of 0 ranks", Launch(t.Context(), 0, nil))
}

func TestAKilledLauncherLeavesNoProcessOrSocket(t *testing.T) {
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer func() { _ = reader.Close() }()
	require.NoError(t, reader.SetReadDeadline(time.Now().Add(long)))
	launcher := child("launch", writer)
	require.NoError(t, launcher.Start())
	t.Cleanup(func() { _ = launcher.Process.Kill() })
	require.NoError(t, writer.Close())

	output := bufio.NewReader(reader)
	var m joiner
	for range 2 {
		line, err := output.ReadString('\n')
		require.NoError(t, err)
		if line != "asleep\n" {
			m = newJoiner(Identity{Rank: 1, Size: 2, Job: strings.TrimSpace(line)}, 0)
		}
	}
	connect(t, m).close()
	require.NoError(t, launcher.Process.Kill())
	require.Error(t, launcher.Wait())
	_, err = output.ReadByte()
	require.ErrorIs(t, err, io.EOF, "a PE still holds the pipe")
	require.Eventually(t, func() bool {
		listener, err := net.ListenUnix(network, m.socket())
		return err == nil && listener.Close() == nil
	}, long, time.Millisecond, "the job's address is still taken")
}

func TestProcessesJoinUnderOpenMPI(t *testing.T) {
	version, _ := exec.Command("mpirun", "--version").Output()
	need.That(t, need.MPI, strings.Contains(string(version), "Open MPI"))
	cmd := exec.CommandContext(t.Context(), "mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "3", os.Args[0])
	cmd.Env = child("swap", nil).Env
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
}
