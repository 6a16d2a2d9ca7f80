package bootstrap

import (
	"crypto/rand"
	"errors"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	long  = 15 * time.Second       // never meant to expire
	short = 500 * time.Millisecond // meant to expire, but only after all ranks have arrived
)

// inParallel runs n goroutines and returns their errors by index.
func inParallel(n int, run func(i int) error) []error {
	errs := make([]error, n)
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { errs[i] = run(i) })
	}
	all.Wait()
	return errs
}

func requireMatch(t *testing.T, pattern string, errs ...error) {
	t.Helper()
	for i, err := range errs {
		require.Error(t, err, "caller %d, expecting %s", i, pattern)
		require.Regexp(t, pattern, err.Error(), "caller %d", i)
	}
}

func joinAll(t *testing.T, size int) []*Group {
	t.Helper()
	job, groups := rand.Text(), make([]*Group, size)
	require.NoError(t, errors.Join(inParallel(size, func(rank int) (err error) {
		groups[rank], err = Join(t.Context(), Identity{Rank: rank, Size: size, Job: job}, long)
		return err
	})...))
	for _, g := range groups {
		t.Cleanup(func() { require.NoError(t, g.Close()) })
	}
	return groups
}

// meetings returns the first meeting of a new job, as seen by each of ranks.
func meetings(size int, ranks ...int) (all []meeting) {
	job := rand.Text()
	for _, rank := range ranks {
		all = append(all, newMeeting(Identity{Rank: rank, Size: size, Job: job}, 0))
	}
	return all
}

// attend joins and leaves again.
func attend(t *testing.T, m meeting, timeout time.Duration) error {
	g, err := m.join(t.Context(), timeout)
	if err != nil {
		return err
	}
	return g.Close()
}

func attendInBackground(t *testing.T, m meeting, timeout time.Duration) <-chan error {
	result := make(chan error, 1)
	go func() { result <- attend(t, m, timeout) }()
	return result
}

func (m meeting) socket() *net.UnixAddr { return m.venue.(unixVenue).address }

// connect opens a bare link to the meeting's rank 0.
func connect(t *testing.T, m meeting) *unixLink {
	t.Helper()
	var conn *net.UnixConn
	require.Eventually(t, func() bool {
		conn, _ = net.DialUnix(network, nil, m.socket())
		return conn != nil
	}, long, time.Millisecond)
	require.NoError(t, conn.SetDeadline(time.Now().Add(long)))
	l, err := newUnixLink(conn, os.Geteuid())
	require.NoError(t, err)
	t.Cleanup(l.close)
	return l
}

func countOpenFiles(t *testing.T) int {
	entries, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	return len(entries)
}
