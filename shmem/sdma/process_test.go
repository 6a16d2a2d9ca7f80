package sdma

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/hip"
)

// A child forked without exec, as Python's multiprocessing makes, has a copy of the engine's socket.
func TestAnEngineEndsWithItsParentThoughAForkHoldsTheSocket(t *testing.T) {
	const asParent = "MOESHMEM_TEST_AS_PARENT"
	devices, err := hip.Devices()
	if err != nil {
		t.Skip(err)
	}
	if os.Getenv(asParent) != "" {
		engine, err := StartProcess(devices[0], func(error) {})
		require.NoError(t, err)
		require.ErrorContains(t, engine.UnregisterDevice(1), "outside the memory", "it is up")
		socket, err := engine.socket.File()
		require.NoError(t, err)
		fork := exec.Command("cat") // it ends with the test's pipe
		fork.Stdin, fork.ExtraFiles = os.Stdin, []*os.File{socket}
		require.NoError(t, fork.Start())
		fmt.Print(engine.command.Process.Pid)
		os.Exit(0)
	}
	input, holder, err := os.Pipe()
	require.NoError(t, err)
	defer func() { _, _ = input.Close(), holder.Close() }()
	parent := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env, parent.Stdin = append(os.Environ(), asParent+"=1"), input
	pid, err := parent.Output()
	require.NoError(t, err, "%s", pid)
	require.Regexp(t, `^\d+$`, string(pid))
	require.Eventually(t, func() bool {
		status, err := os.ReadFile("/proc/" + string(pid) + "/status")
		return err != nil || strings.Contains(string(status), "State:\tZ")
	}, 10*time.Second, 10*time.Millisecond)
}

func TestALateReplyIsNotTakenForTheNextRequests(t *testing.T) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	ours, err := socketOf(os.NewFile(uintptr(pair[0]), "engine"))
	require.NoError(t, err)
	theirs, err := socketOf(os.NewFile(uintptr(pair[1]), "parent"))
	require.NoError(t, err)
	defer func() { _, _ = ours.Close(), theirs.Close() }()

	engine := &Process{socket: ours, patience: 50 * time.Millisecond}
	require.ErrorContains(t, engine.UnregisterDevice(1), "does not answer")
	go func() {
		for _, reply := range []string{replyOK, "the second failed"} {
			_, _ = theirs.Write([]byte(receive(theirs).request.replyPrefix() + reply))
		}
	}()
	engine.patience = time.Minute
	require.ErrorContains(t, engine.UnregisterDevice(2), "the second failed")
}
