package control

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestAPipeStandsInForAPidfd(t *testing.T) {
	defer func() { openPidfd = unix.PidfdOpen }()
	openPidfd = func(int, int) (int, error) { return -1, unix.ENOSYS }
	exit, release, err := ExitFile()
	require.NoError(t, err)
	handed, err := unix.Dup(int(exit.Fd()))
	require.NoError(t, err)
	defer func() { require.NoError(t, os.NewFile(uintptr(handed), "exit").Close()) }()
	m := monitor{exits: []unix.PollFd{{Fd: -1}, {Fd: int32(handed), Events: unix.POLLIN}}, diedAt: map[int]time.Duration{}}
	deadAfterASecond := func() uint64 {
		require.Zero(t, m.deadPeers(), "at once")
		m.clock += time.Second
		return m.deadPeers()
	}
	require.Zero(t, deadAfterASecond())
	require.NoError(t, release()) // which closes the files, as the process's death would
	require.EqualValues(t, 0b10, deadAfterASecond())
}
