package bootstrap

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// onLoopback returns the identities of a job that joins by TCP, at a port that rank 0 already holds.
func onLoopback(t *testing.T, size int) []Identity {
	listener, err := net.Listen("tcp", loopback+":0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	ids, job := make([]Identity, size), rand.Text()
	for rank := range ids {
		ids[rank] = Identity{Rank: rank, Size: size, Job: job, Address: listener.Addr().String()}
	}
	ids[0].listener = listener
	return ids
}

func inGroup(t *testing.T, ids []Identity, body func(g *Group) error) {
	t.Helper()
	require.NoError(t, errors.Join(inParallel(len(ids), func(rank int) error {
		g, err := Join(t.Context(), ids[rank], 4*long)
		if err != nil {
			return err
		}
		defer func() { _ = g.Close() }()
		return body(g)
	})...))
}

func gatherRanks(ctx context.Context, g *Group) error {
	all, err := GatherJSON(ctx, g, g.rank)
	for rank := 0; err == nil && rank < g.size; rank++ {
		if all[rank] != rank {
			err = fmt.Errorf("rank %d gathered %v", g.rank, all)
		}
	}
	return err
}

func TestTheLargestJobJoinsByTCP(t *testing.T) {
	inGroup(t, onLoopback(t, maxRanks), func(g *Group) error { return gatherRanks(t.Context(), g) })
}

func TestStraysDoNotDisturbAJoinByTCP(t *testing.T) {
	ids := onLoopback(t, 2)
	root := joinInBackground(t, newJoiner(ids[0], 0), long)
	proper := frame(newHello(ids[1]).packet())
	dropped := func(conn net.Conn, says []byte) {
		require.NoError(t, conn.SetDeadline(time.Now().Add(long)))
		_, _ = conn.Write(says)
		_, err := io.ReadAll(conn)
		require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
	}
	dial := func() net.Conn {
		conn, err := net.Dial("tcp", ids[1].Address)
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	silent := dial()
	dropped(dial(), []byte("GET / HTTP/1.1\r\n\r\n"))
	dropped(dial(), proper)
	// The right hello is no use without the token's key.
	trusting := newTCPTransport("another token").config
	trusting.VerifyConnection = nil
	dropped(tls.Client(dial(), trusting), proper)
	dropped(tls.Client(dial(), newTCPTransport(ids[1].Job).config), []byte{0xFF, 0xFF, 0xFF, 0xFF, kindHello})

	require.NoError(t, joinAndClose(t, newJoiner(ids[1], 0), long))
	require.NoError(t, <-root)
	dropped(silent, nil)
}

func TestNothingCrossesInTheClear(t *testing.T) {
	const message = "the key to a heap"
	ids, relay := onLoopback(t, 2), onLoopback(t, 1)[0]
	var wire [2]bytes.Buffer // by direction
	var relaying sync.WaitGroup
	relaying.Go(func() {
		client, err := relay.listener.Accept()
		require.NoError(t, err)
		server, err := net.Dial("tcp", ids[0].Address)
		require.NoError(t, err)
		for i, ends := range [][2]net.Conn{{client, server}, {server, client}} {
			relaying.Go(func() {
				_, _ = io.Copy(io.MultiWriter(&wire[i], ends[1]), ends[0])
				_ = ends[1].Close()
			})
		}
	})
	ids[1].Address = relay.Address
	inGroup(t, ids, func(g *Group) error { return g.Agree(t.Context(), message, "") })
	relaying.Wait()
	seen := slices.Concat(wire[0].Bytes(), wire[1].Bytes())
	require.NotEmpty(t, seen)
	digest := sha256.Sum256([]byte(ids[0].Job))
	for _, secret := range [][]byte{[]byte(ids[0].Job), digest[:], []byte(message)} {
		require.False(t, bytes.Contains(seen, secret), "%q", secret)
	}
}

func TestFailuresByTCPSayWhatToDo(t *testing.T) {
	t.Parallel()
	join := func(timeout time.Duration, ids ...Identity) []error {
		return inParallel(len(ids), func(i int) error { return joinAndClose(t, newJoiner(ids[i], 0), timeout) })
	}
	ids := onLoopback(t, 5)
	ids[1].Job = "another"
	errs := join(2*short, ids[:2]...)
	requireMatch(t, "waiting for ranks 1 to 4 to join.*1 came with another token", errs[0])
	requireMatch(t, "another token.*MOESHMEM_JOB", errs[1])

	// Rank 0 has left, and closed its port.
	requireMatch(t, `nobody answers at 127\.0\.0\.1:\d+.*MOESHMEM_ADDRESS.*refused`, join(short, ids[2])...)

	ids = onLoopback(t, 2)
	ids[1].Size = 3
	requireMatch(t, "rank 1 expects 3 ranks but rank 0 expects 2", join(long, ids...)...)

	ids = onLoopback(t, 2)
	ids[0].listener = nil
	requireMatch(t, "rank 0 cannot listen.*in use.*MOESHMEM_ADDRESS", join(long, ids[0])...)
}

func TestAnyOfRankZerosAddressesWillDo(t *testing.T) {
	ids, mute := onLoopback(t, 2), onLoopback(t, 1)[0]
	ids[1].Address = mute.Address + "," + ids[1].Address
	inGroup(t, ids, func(g *Group) error { return gatherRanks(t.Context(), g) })
}

func TestAMeshLinksRemoteRanksInOrderAndLeavesNothing(t *testing.T) {
	const size, messages = 6, 50
	ids := onLoopback(t, size)
	before := countOpenFiles(t) - 1
	inGroup(t, ids, func(g *Group) error {
		if _, err := g.Locate(t.Context(), ""); err != nil {
			return err
		}
		mesh, err := g.Connect(t.Context(), func(rank int) bool { return rank/2 != g.rank/2 })
		if err != nil {
			return err
		}
		defer func() { _ = mesh.Close() }()
		received, next := make(chan bool, size*messages), make([]byte, size)
		mesh.Listen(func(from int, message []byte) bool {
			received <- from/2 != g.rank/2 && bytes.Equal(message, []byte{byte(from), next[from]})
			next[from]++
			return true
		})
		for i := range messages {
			mesh.Send([]byte{byte(g.rank), byte(i)}, func(int) bool { return true })
		}
		for range (size - 2) * messages {
			select {
			case right := <-received:
				if !right {
					return fmt.Errorf("rank %d received a wrong message", g.rank)
				}
			case <-time.After(long):
				return fmt.Errorf("rank %d misses messages", g.rank)
			}
		}
		return nil
	})
	require.LessOrEqual(t, countOpenFiles(t), before)
}
