package netproxy

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

// progressAlone lets a machine get as far as it can while its peers read nothing.
func (s *machine) progressAlone(calls int) {
	progressUntil([]*machine{s}, func() bool { calls--; return calls < 0 })
}

// Depending on the calls of Progress, the put is still in the ring, or is in tasks, in steps and in UCX.
func TestAWithdrawnPutDeliversWhatItsSourceHeld(t *testing.T) {
	// With short segments UCX sends no long message at once.
	for _, segment := range []string{"260k", "32k"} {
		t.Setenv("UCX_TCP_TX_SEG_SIZE", segment)
		t.Setenv("UCX_TCP_RX_SEG_SIZE", segment)
		for _, calls := range []int{0, 1, 50} {
			all := connected(t, 2)
			a, b := all[0], all[1]
			a.randomise(byte(calls))
			want := slices.Clone(a.heap.Host[8:])
			for at := uint64(8); at < heapBytes; at += 3 << 20 {
				a.put(1, at, at, min(3<<20, heapBytes-at))
			}
			a.submit(1, sdma.Set(abi.RemoteHeap, 1))
			a.progressAlone(calls)
			require.NoError(t, a.connections[1].withdraw(a.heap))
			clear(a.heap.Host)
			progressUntil(all, func() bool { return b.heap.Host[0] == 1 })
			require.True(t, bytes.Equal(want, b.heap.Host[8:]), "segments of %s, after %d calls", segment, calls)
			progressUntil(all, a.isDone(1))
			require.Equal(t, segment == "32k", a.connections[1].spare != nil, "whether the data was copied on its way")
		}
	}
}

// The gets are adjacent, so the proxy joins them.
func TestWithdrawnGetsLeaveTheirMemoryAloneAndOthersArrive(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 5))
	for round := range 6 {
		all := connected(t, 2)
		a, b := all[0], all[1]
		b.randomise(byte(round))
		want := make([]byte, heapBytes)
		var withdrawn []drain.Region
		for at := uint64(8); at < heapBytes-1<<20; {
			length := 1 + random.Uint64N([]uint64{100, 1 << 20}[random.IntN(2)])
			a.get(1, at, at, length)
			if random.IntN(2) == 0 {
				withdrawn = append(withdrawn, drain.HostRegion(a.heap.Host[at:][:length]))
			} else {
				copy(want[at:], b.heap.Host[at:][:length])
			}
			at += length
		}
		a.progressAlone(round % 3)
		for _, memory := range withdrawn {
			require.NoError(t, a.connections[1].withdraw(memory))
		}
		progressUntil(all, a.isDone(1))
		require.True(t, bytes.Equal(want, a.heap.Host), "round %d", round)
	}
}

func TestWithdrawingFromTheNICBreaksTheConnection(t *testing.T) {
	t.Setenv(rmaVariable, "always")
	a := connected(t, 2)[0]
	a.get(1, 8, 8, 1<<20)
	a.progressAlone(1)
	require.NoError(t, a.connections[1].withdraw(drain.HostRegion(a.heap.Host[2<<20:])))
	require.NoError(t, a.whyBroken(1), "other memory")
	require.NoError(t, a.connections[1].withdraw(a.heap))
	require.ErrorContains(t, a.whyBroken(1), "taken back")
}

func TestMemoryCanBeUnmappedWhileItsPutWaitsForASlowPeer(t *testing.T) {
	for _, dropped := range []bool{false, true} {
		all := connected(t, 2)
		a, b := all[0], all[1]
		memory, err := shm.Private(3 << 20)
		require.NoError(t, err)
		private := drain.HostRegion(memory)
		require.NoError(t, a.Register(private))
		memory[len(memory)-1] = 7
		for at := uint64(0); at < heapBytes; at += private.Bytes {
			a.submit(1, sdma.Slot{{Op: sdma.Copy, Dst: abi.RemoteHeap + at, Src: private.Base, Bytes: private.Bytes}})
		}
		a.progressAlone(50)
		if dropped {
			require.NoError(t, a.Drop(1))
		}
		require.NoError(t, a.Unregister(private.Base, a.Progress))
		require.NoError(t, shm.Unmap(memory))
		if dropped {
			progressUntil(all, func() bool { return b.connections[0].applied > 1 })
			b.stop()
			progressUntil(all[:1], func() bool { return a.connections[1].closing == nil })
		} else {
			progressUntil(all, a.isDone(1))
			require.EqualValues(t, 7, b.heap.Host[heapBytes-1])
		}
	}
}
