package bootstrap

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/internal/abi"
)

// swapFiles runs one all-gather in which each rank sends its own data and files, and checks all it gets.
func swapFiles(ctx context.Context, g *Group, dataBytes int, fileCount func(rank int) int) (err error) {
	dataOf := func(rank int) []byte { return bytes.Repeat([]byte{byte(rank)}, dataBytes) }
	mine := Message{Data: dataOf(g.rank)}
	var all []Message
	defer func() {
		for _, m := range append(all, mine) {
			for _, file := range m.Files {
				err = errors.Join(err, file.Close())
			}
		}
	}()
	for i := range fileCount(g.rank) {
		fd, err := unix.MemfdCreate("test", 0)
		if err != nil {
			return err
		}
		mine.Files = append(mine.Files, os.NewFile(uintptr(fd), "test"))
		if _, err := mine.Files[i].Write([]byte{byte(g.rank), byte(i)}); err != nil {
			return err
		}
	}
	if all, err = g.AllGather(ctx, mine); err != nil {
		return err
	}
	for rank := range g.size {
		if !bytes.Equal(all[rank].Data, dataOf(rank)) || len(all[rank].Files) != fileCount(rank) {
			return fmt.Errorf("rank %d got a wrong message from rank %d", g.rank, rank)
		}
		for i, file := range all[rank].Files {
			var content [2]byte
			_, readErr := file.ReadAt(content[:], 0)
			flags, _ := unix.FcntlInt(file.Fd(), unix.F_GETFD, 0)
			if content != [2]byte{byte(rank), byte(i)} || flags != unix.FD_CLOEXEC {
				return fmt.Errorf("%s has content %v and flags %d (%w)", file.Name(), content, flags, readErr)
			}
		}
	}
	return nil
}

func oneFile(int) int { return 1 }

func swapOnAll(t *testing.T, groups ...*Group) []error {
	return inParallel(len(groups), func(i int) error { return swapFiles(t.Context(), groups[i], 1, oneFile) })
}

func TestAllGatherDeliversDataAndFiles(t *testing.T) {
	for _, size := range []int{1, 2, 7, abi.MaxNearPEs} {
		groups := joinAll(t, size)
		before := countOpenFiles(t)
		require.NoError(t, errors.Join(inParallel(size, func(rank int) (err error) {
			for _, dataBytes := range []int{0, maxDataBytes / size, maxDataBytes / (1 + size/8)} {
				// Few ranks send files, since all ranks here share one limit on open files.
				err = errors.Join(err, swapFiles(t.Context(), groups[rank], dataBytes, func(rank int) int { return max(maxFiles-2*rank, 0) }))
			}
			return err
		})...))
		require.Equal(t, before, countOpenFiles(t))
	}
}

func TestAllGatherNamesRankThatLeft(t *testing.T) {
	for leaver := range 3 {
		joinAll(t, 2) // starts the runtime's poller, which opens files of its own
		before := countOpenFiles(t)
		groups := joinAll(t, 3)
		require.NoError(t, groups[leaver].Close())
		requireMatch(t, "group is closed", swapOnAll(t, groups[leaver])...)
		rest := slices.Concat(groups[:leaver], groups[leaver+1:])
		for range 2 {
			requireMatch(t, fmt.Sprintf("rank %d exited", leaver), swapOnAll(t, rest...)...)
		}
		require.Equal(t, before, countOpenFiles(t))
	}
}

func TestAllGatherNamesRankThatStalls(t *testing.T) {
	t.Parallel()
	for first := range 2 {
		groups := joinAll(t, 4)
		groups[first].timeout = short
		requireMatch(t, "waiting for rank 3 to reach", swapOnAll(t, groups[:3]...)...)
	}
	groups := joinAll(t, 2)
	groups[1].timeout = time.Millisecond
	requireMatch(t, "waiting for rank 0 to answer", swapOnAll(t, groups[1])...)
}

func TestAllGatherNamesRankThatStopsReading(t *testing.T) {
	t.Parallel()
	const size = 16 // enough entries to fill a socket's buffer
	groups := joinAll(t, size)
	groups[0].timeout = short
	require.NoError(t, groups[size-1].links[0].send(t.Context(), packet{kind: kindEntry}))
	requireMatch(t, "waiting for rank 15 to (read|reach)", inParallel(size-1, func(rank int) (err error) {
		for err == nil {
			_, err = groups[rank].AllGather(t.Context(), Message{Data: make([]byte, maxDataBytes)})
		}
		return err
	})...)
}

func TestStaleOverdueNoticeIsIgnored(t *testing.T) {
	t.Parallel()
	groups := joinAll(t, 2)
	groups[1].links[0].notify(kindOverdue, "")
	require.NoError(t, errors.Join(inParallel(2, func(rank int) error {
		time.Sleep(time.Duration(rank) * 3 * drainWait)
		return swapFiles(t.Context(), groups[rank], 1, oneFile)
	})...))
}

func TestFailureOutlivesResetLink(t *testing.T) {
	m := joiners(2, 0, 1)
	incoming, err := startAcceptor(m[0])
	require.NoError(t, err)
	defer incoming.close()
	member := connect(t, m[1])
	// The second packet stays unread, which turns rank 0's close into a reset.
	require.NoError(t, member.send(t.Context(), m[1].hello.packet(), packet{kind: kindEntry}))
	(<-incoming.accepted).refuse(errors.New("the cause"))
	p, err := member.receive()
	require.NoError(t, err)
	require.Equal(t, "the cause", string(p.data))
}

func TestBadMessageFailsEveryRank(t *testing.T) {
	closed, err := os.Open(os.DevNull)
	require.NoError(t, err)
	require.NoError(t, closed.Close())
	for want, bad := range map[string]Message{
		"65537 bytes": {Data: make([]byte, maxDataBytes+1)},
		"5 files":     {Files: slices.Repeat([]*os.File{os.Stdin}, maxFiles+1)},
		"file 0: ":    {Files: []*os.File{nil}},
		"file 1: ":    {Files: []*os.File{os.Stdin, closed}},
	} {
		groups := joinAll(t, 3)
		_, err := groups[1].AllGather(t.Context(), bad)
		requireMatch(t, "rank 1 cannot send.*"+want, append(swapOnAll(t, groups[0], groups[2]), err)...)
	}
}

func TestAllGatherCanBeInterrupted(t *testing.T) {
	for rank := range 2 {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		_, err := joinAll(t, 2)[rank].AllGather(ctx, Message{})
		cancel()
		require.ErrorIs(t, err, context.DeadlineExceeded)

		g := joinAll(t, 2)[rank]
		time.AfterFunc(10*time.Millisecond, func() { _ = g.Close() })
		_, err = g.AllGather(t.Context(), Message{})
		require.ErrorIs(t, err, errClosed)
	}
}
