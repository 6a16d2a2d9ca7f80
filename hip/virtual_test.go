package hip_test

import (
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/testing/testenv"
)

const (
	seedVariable = "MOESHMEM_TEST_CREATOR_SEED"
	someBytes    = 100_000
)

type rig struct {
	*testing.T
	*hip.Device
	stream hip.Stream
}

func newRig(t *testing.T) rig {
	device := testenv.NeedGPUs(t)[0]
	stream := testenv.Must(device.NewStream())(t)
	t.Cleanup(func() { require.NoError(t, device.DestroyStream(stream)) })
	return rig{t, device, stream}
}

func (r rig) reserve(bytes int64) *hip.Range {
	reserved := testenv.Must(r.Reserve(bytes))(r)
	r.Cleanup(func() { require.NoError(r, reserved.Free()) })
	return reserved
}

func (r rig) create(bytes int64, seed int) *hip.Range {
	made := r.reserve(bytes)
	require.NoError(r, made.Create())
	require.NoError(r, r.Upload(r.stream, made.At, testenv.Random(someBytes, seed)))
	return made
}

func (r rig) holds(at hip.Ptr, seed int) {
	got := make([]byte, someBytes)
	require.NoError(r, r.Download(r.stream, got, at))
	testenv.Same(r, testenv.Random(someBytes, seed), got, "the bytes of seed %d", seed)
}

// fromProcess returns the memory of a process that runs until kill is called.
func (r rig) fromProcess(seed int) (file *os.File, kill func()) {
	pair := testenv.Must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))(r)
	theirs := os.NewFile(uintptr(pair[1]), "socket")
	creator := exec.Command(os.Args[0], testenv.OnlyThis(r.T))
	creator.Env = append(os.Environ(), seedVariable+"="+strconv.Itoa(seed))
	creator.Stdin, creator.Stdout = theirs, os.Stdout
	require.NoError(r, creator.Start())
	require.NoError(r, theirs.Close())
	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := unix.Recvmsg(pair[0], make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	require.NoError(r, err)
	require.NotZero(r, n, "the process ended before it sent its memory")
	messages := testenv.Must(unix.ParseSocketControlMessage(control[:n]))(r)
	return os.NewFile(uintptr(testenv.Must(unix.ParseUnixRights(&messages[0]))(r)[0]), "memory"), func() {
		require.NoError(r, creator.Process.Kill())
		require.Error(r, creator.Wait())
		require.NoError(r, unix.Close(pair[0]))
	}
}

func TestAGraphReadsEachProcessThatTakesOverARange(t *testing.T) {
	r := newRig(t)
	if seed, err := strconv.Atoi(os.Getenv(seedVariable)); err == nil {
		file := testenv.Must(r.create(someBytes, seed).Export())(t)
		require.NoError(t, unix.Sendmsg(0, []byte{0}, unix.UnixRights(int(file.Fd())), nil, 0))
		_, _ = os.Stdin.Read(make([]byte, 1))
		return
	}
	peer, copied := r.create(someBytes, 0), r.create(someBytes, 100)
	graph := testenv.Must(r.Capture(r.stream, func() error { return r.Copy(r.stream, copied.At, peer.At, someBytes) }))(t)
	defer func() { require.NoError(t, graph.Close()) }()
	for seed := 1; seed <= 2; seed++ {
		file, kill := r.fromProcess(seed)
		require.NoError(t, peer.Import(file))
		require.NoError(t, file.Close())
		kill()
		require.NoError(t, graph.Launch(r.stream))
		r.holds(copied.At, seed)
	}
}

func TestRangesShareMemoryAndLeaveNoDescriptor(t *testing.T) {
	r := newRig(t)
	unit := testenv.Must(r.Granularity())(t)
	round := func() (descriptors int) {
		own, view := r.create(max(unit, someBytes)+1, 1), r.reserve(max(unit, someBytes)+1)
		require.Equal(t, (max(unit, someBytes)/unit+1)*unit, own.Bytes)
		file := testenv.Must(own.Export())(t)
		require.NoError(t, view.Import(file))
		require.NoError(t, view.Unmap())
		require.NoError(t, view.Import(file))
		require.NoError(t, view.Import(file))
		require.NoError(t, file.Close())
		require.NoError(t, r.Upload(r.stream, view.At, testenv.Random(someBytes, 2)))
		r.holds(own.At, 2)
		require.NoError(t, own.Free())
		r.holds(view.At, 2)
		require.NoError(t, view.Free())
		return len(testenv.Must(os.ReadDir("/proc/self/fd"))(t))
	}
	require.Equal(t, round(), round())
}

func TestABadImportLeavesARangeAsItWas(t *testing.T) {
	r := newRig(t)
	small := r.create(someBytes, 1)
	large := r.create(2*small.Bytes, 2)
	for _, file := range []*os.File{testenv.Must(small.Export())(t), testenv.Must(os.Open(os.DevNull))(t)} {
		require.ErrorContains(t, large.Import(file), "importing a file as "+strconv.FormatInt(large.Bytes, 10)+" bytes")
		require.NoError(t, file.Close())
		r.holds(large.At, 2)
	}
	_, err := r.reserve(1).Export()
	require.ErrorContains(t, err, "call Create first")
	_, err = r.Reserve(-1)
	require.ErrorContains(t, err, "cannot reserve -1 bytes")
}
