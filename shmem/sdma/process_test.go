package sdma

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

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
