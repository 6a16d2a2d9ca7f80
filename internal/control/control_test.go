package control

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestLongCallsThatDifferAtTheEndGiveDifferentDescriptors(t *testing.T) {
	var a, b, again descriptor
	start := strings.Repeat("x", len(a.text))
	a.write(start + "1")
	b.write(start + "2")
	again.write(start + "1")
	require.NotEqual(t, a.bytes(), b.bytes())
	require.Equal(t, a.bytes(), again.bytes())
}

func TestAnAbortThatComesSecondReturnsOnlyOnceTheJobIsAborted(t *testing.T) {
	t.Run("the first is slow", func(t *testing.T) {
		pl := &Plane{block: new(block)}
		pl.block.aborters.Add(1)
		time.AfterFunc(10*time.Millisecond, func() {
			pl.block.reason.write("first")
			pl.block.abort.Store(1)
		})
		pl.Abort(errors.New("second"))
		require.ErrorContains(t, pl.Aborted(), "first")
	})
	t.Run("the first was killed", func(t *testing.T) {
		pl := &Plane{block: new(block)}
		pl.block.aborters.Add(1)
		pl.Abort(errors.New("second"))
		require.ErrorContains(t, pl.Aborted(), "second")
	})
}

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
