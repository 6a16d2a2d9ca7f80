package bootstrap

import (
	"context"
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

func joinAll(t *testing.T, size int) []*Group { return joinJob(t, rand.Text(), size) }

func joinJob(t *testing.T, job string, size int) []*Group {
	t.Helper()
	groups := make([]*Group, size)
	require.NoError(t, errors.Join(inParallel(size, func(rank int) (err error) {
		groups[rank], err = Join(t.Context(), Identity{Rank: rank, Size: size, Job: job}, long)
		return err
	})...))
	for _, g := range groups {
		t.Cleanup(func() { require.NoError(t, g.Close()) })
	}
	return groups
}

// joiners returns one for each of ranks, in a new job.
func joiners(size int, ranks ...int) (all []joiner) {
	job := rand.Text()
	for _, rank := range ranks {
		all = append(all, newJoiner(Identity{Rank: rank, Size: size, Job: job}, 0))
	}
	return all
}

// joinAndClose joins, and closes the group at once.
func joinAndClose(t *testing.T, j joiner, timeout time.Duration) error {
	g, err := j.join(t.Context(), timeout)
	if err != nil {
		return err
	}
	return g.Close()
}

func joinInBackground(t *testing.T, j joiner, timeout time.Duration) <-chan error {
	result := make(chan error, 1)
	go func() { result <- joinAndClose(t, j, timeout) }()
	return result
}

func (j joiner) socket() *net.UnixAddr { return j.transport.(unixTransport).address }

// connect opens a bare link to the job's rank 0.
func connect(t *testing.T, j joiner) link {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), long)
	defer cancel()
	l, err := j.transport.reach(ctx)
	require.NoError(t, err)
	require.NoError(t, l.(*unixLink).conn.SetDeadline(time.Now().Add(long)))
	t.Cleanup(l.close)
	return l
}

func countOpenFiles(t *testing.T) int {
	entries, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	return len(entries)
}
