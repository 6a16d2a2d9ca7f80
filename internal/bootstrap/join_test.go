package bootstrap

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestJoinRejectsBadArguments(t *testing.T) {
	job := rand.Text()
	for want, id := range map[string]Identity{
		"no name":            {Size: 1},
		"job of 0 ranks":     {Job: job},
		"job of 257 ranks":   {Size: 257, Job: job},
		"rank -1 is outside": {Rank: -1, Size: 2, Job: job},
	} {
		_, err := Join(t.Context(), id, short)
		requireMatch(t, want, err)
	}
	_, err := Join(t.Context(), Identity{Size: 1, Job: job}, 0)
	requireMatch(t, "timeout is 0s", err)
}

func TestJobFormsGroupsInTurnEachAtItsOwnAddress(t *testing.T) {
	job := rand.Text()
	// The first address being busy must not matter to the groups after it.
	first := newJoiner(Identity{Size: 3, Job: job}, 0).socket()
	for round := range 4 {
		joinJob(t, job, 3)
		if round == 0 {
			listener, err := net.ListenUnix(network, first)
			require.NoError(t, err, "rank 0 still listens")
			t.Cleanup(func() { _ = listener.Close() })
		}
	}
}

func TestStraysDoNotDisturbJoin(t *testing.T) {
	j := joiners(2, 0, 1)
	root := joinInBackground(t, j[0], long)
	silent := connect(t, j[1])
	connect(t, j[1]).close()

	wrongMagic, wrongJob, wrongRank := j[1].hello, j[1].hello, j[1].hello
	wrongMagic.Magic++
	wrongJob.Job[31]++
	wrongRank.Rank = 2
	proper := j[1].hello.packet().data
	for _, p := range []packet{
		wrongMagic.packet(), wrongJob.packet(), wrongRank.packet(),
		{kind: kindHello, data: proper[:10]},
		{kind: kindEntry, data: proper},
		{kind: kindHello, data: append(proper, make([]byte, maxDataBytes)...)},
	} {
		stray := connect(t, j[1])
		require.NoError(t, stray.send(t.Context(), p))
		_, err := stray.receive()
		require.ErrorIs(t, err, io.EOF)
	}

	require.NoError(t, joinAndClose(t, j[1], long))
	require.NoError(t, <-root)
	_, err := silent.receive()
	require.ErrorIs(t, err, io.EOF)
}

func TestDisagreementFailsEveryRank(t *testing.T) {
	t.Parallel()
	for want, spoil := range map[string]func(*hello){
		"rank 2 expects 5 ranks but rank 0 expects 4":           func(h *hello) { h.Size = 5 },
		"rank 2 speaks protocol version 9 but rank 0 version 1": func(h *hello) { h.Version = 9 },
		`processes \d+ and \d+ both claim rank 1`:               func(h *hello) { h.Rank = 1 },
		`processes \d+ and \d+ both claim rank 0`:               func(h *hello) { h.Rank = 0 },
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			j := joiners(4, 0, 1, 2, 3)
			spoil(&j[2].hello)
			root, early := joinInBackground(t, j[0], long), joinInBackground(t, j[1], long)
			connect(t, j[0]).close()
			spoiled := joinAndClose(t, j[2], long)
			latecomer := joinAndClose(t, j[3], long)
			requireMatch(t, want, <-root, <-early, spoiled, latecomer)
		})
	}
}

func TestOtherUsersAreRefused(t *testing.T) {
	t.Parallel()
	for suspicious, want := range []string{"waiting for rank 1 to join", `belongs to user \d+, not \d+`} {
		j := joiners(2, 0, 1)
		j[suspicious].transport = unixTransport{j[suspicious].socket(), os.Geteuid() + 1}
		errs := inParallel(2, func(rank int) error { return joinAndClose(t, j[rank], short) })
		requireMatch(t, want, errs[suspicious])
		require.Error(t, errs[1-suspicious])
	}
}

func TestJoinChecksWhoAnswers(t *testing.T) {
	j := joiners(2, 0, 1)
	incoming, err := startAcceptor(j[0])
	require.NoError(t, err)
	defer incoming.close()
	result := joinInBackground(t, j[1], long)
	peer := <-incoming.accepted
	defer peer.close()
	require.NoError(t, peer.send(t.Context(), joiners(2, 0)[0].hello.packet()))
	requireMatch(t, "is not its rank 0", <-result)
}

func TestJoinTimeoutNamesMissingRanks(t *testing.T) {
	t.Parallel()
	for first := range 2 {
		j, timeouts := joiners(4, 0, 2), []time.Duration{long, long}
		timeouts[first] = short
		requireMatch(t, "waiting for ranks 1, 3 to join", inParallel(2, func(i int) error { return joinAndClose(t, j[i], timeouts[i]) })...)
	}
	requireMatch(t, "waiting for rank 0 to listen", joinAndClose(t, joiners(2, 1)[0], time.Millisecond))
}

func TestJoinNoticesRankThatLeaves(t *testing.T) {
	j := joiners(3, 0, 1)
	root := joinInBackground(t, j[0], long)
	leaver := connect(t, j[1])
	require.NoError(t, leaver.send(t.Context(), j[1].hello.packet()))
	leaver.close()
	requireMatch(t, "rank 1 exited", <-root)
}

func TestCancellingOneRankEndsTheJoinOfAll(t *testing.T) {
	t.Parallel()
	for quitter := range 2 {
		j := joiners(3, 0, 1)
		other := joinInBackground(t, j[1-quitter], long)
		ctx, cancel := context.WithTimeout(t.Context(), short)
		_, err := j[quitter].join(ctx, long)
		cancel()
		requireMatch(t, fmt.Sprintf("rank %d stopped waiting", quitter), err, <-other)
	}
}

func TestJoinStopsWithItsContext(t *testing.T) {
	for rank := range 2 {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		_, err := joiners(2, rank)[0].join(ctx, long)
		cancel()
		require.ErrorIs(t, err, context.DeadlineExceeded)
		requireMatch(t, fmt.Sprintf("rank %d stopped", rank), err)
	}
}

func TestTheOldestOfTooManySilentConnectionsIsDropped(t *testing.T) {
	t.Parallel()
	j := joiners(2, 0, 1)
	root := joinInBackground(t, j[0], long)
	oldest := connect(t, j[1])
	for range maxPending {
		connect(t, j[1])
	}
	_, err := oldest.receive()
	require.ErrorIs(t, err, io.EOF, "rank 0 keeps a file open for every stray")
	require.NoError(t, joinAndClose(t, j[1], long))
	require.NoError(t, <-root)
}

func TestJobsAtOneTimeStayApart(t *testing.T) {
	const jobs, size = 4, 3
	name := rand.Text()
	require.NoError(t, errors.Join(inParallel(jobs*size, func(i int) error {
		job := fmt.Sprint(name, i%jobs)
		g, err := Join(t.Context(), Identity{Rank: i / jobs, Size: size, Job: job}, long)
		if err != nil {
			return err
		}
		defer func() { _ = g.Close() }()
		return g.Agree(t.Context(), job, "keep the jobs apart")
	})...))
}
