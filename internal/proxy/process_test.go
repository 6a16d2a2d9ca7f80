package proxy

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
	"github.com/moeshmem/moeshmem/internal/testing/need"
)

// A child forked without exec, as Python's multiprocessing makes, has a copy of the proxy's socket.
func TestAProxyEndsWithItsParentThoughAForkHoldsTheSocket(t *testing.T) {
	const asParent = "MOESHMEM_TEST_AS_PARENT"
	devices, err := hip.Devices()
	need.Loaded(t, need.GPU, err, hip.ErrNoDriver)
	need.That(t, need.NVIDIA, devices[0].Vendor == hip.NVIDIA)
	if os.Getenv(asParent) != "" {
		proxy, err := Open(devices[0], func(error) {})
		require.NoError(t, err)
		require.ErrorContains(t, proxy.UnregisterDevice(1), "outside the memory", "it is up")
		socket, err := proxy.process.socket.File()
		require.NoError(t, err)
		fork := exec.Command("cat") // it ends with the test's pipe
		fork.Stdin, fork.ExtraFiles = os.Stdin, []*os.File{socket}
		require.NoError(t, fork.Start())
		fmt.Print(proxy.process.command.Process.Pid)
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
	ours, err := socketOf(os.NewFile(uintptr(pair[0]), "proxy"))
	require.NoError(t, err)
	theirs, err := socketOf(os.NewFile(uintptr(pair[1]), "parent"))
	require.NoError(t, err)
	defer func() { _, _ = ours.Close(), theirs.Close() }()

	p := &process{socket: ours}
	go p.listen()
	_, err = p.query(request{}, nil, 50*time.Millisecond, nil)
	require.ErrorContains(t, err, "does not answer")
	go func() {
		for _, failure := range []string{"", "the second failed"} {
			_ = (&server{socket: theirs}).send(reply{Serial: receive(theirs).request.Serial, Error: failure})
		}
	}()
	_, err = p.query(request{}, nil, time.Minute, nil)
	require.ErrorContains(t, err, "the second failed")
}

func TestAProxyThatFindsNoGPUSaysWhich(t *testing.T) {
	p, err := Open(&hip.Device{UUID: "0123abcd"}, func(error) {})
	require.NoError(t, err)
	require.ErrorContains(t, p.UnregisterDevice(1), "has the UUID 0123abcd")
	require.NoError(t, p.Close())
}

func TestAProxyNapsWhereItHasNoCoreToItself(t *testing.T) {
	// sweeps gives the nap after each millisecond of work and idle sweeps, of which some are late.
	sweeps := func(p *pacer, from time.Duration, count int, late time.Duration) (nap time.Duration) {
		for i := range count {
			now := from + time.Duration(i)*(time.Millisecond+late)
			require.Zero(t, p.napAt(now, true))
			p.napAt(now+time.Microsecond, false)
			nap = p.napAt(now+2*time.Microsecond+late, false)
		}
		return nap
	}
	require.Equal(t, crowdedNap, sweeps(&pacer{oneCore: true}, 0, 1, 0))
	p := &pacer{}
	require.Zero(t, sweeps(p, 0, 500, 0))
	require.Zero(t, sweeps(p, time.Second, 1, 40*time.Millisecond), "after one pause")
	require.Equal(t, crowdedNap, sweeps(p, 2*time.Second, 50, 3*time.Millisecond), "beside a spinner")
	require.Zero(t, sweeps(p, 3*time.Second+crowdedFor, 1, 0), "once that has gone")
	require.Equal(t, shortNap, p.napAt(p.lastWork+spinFor, false))
	require.Equal(t, longNap, p.napAt(p.lastWork+shortNapsFor, false))
}
