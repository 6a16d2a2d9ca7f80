package sdma

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// passAlone lets a station get as far as it can while its peers read nothing.
func (s *station) passAlone(passes int) {
	passUntil([]*station{s}, func() bool { passes--; return passes < 0 })
}

// The passes leave the put in the ring, in tasks, in steps and in UCX.
func TestAWithdrawnPutDeliversWhatItsSourceHeld(t *testing.T) {
	// With short segments UCX sends no long message at once.
	for _, segment := range []string{"260k", "32k"} {
		t.Setenv("UCX_TCP_TX_SEG_SIZE", segment)
		t.Setenv("UCX_TCP_RX_SEG_SIZE", segment)
		for _, passes := range []int{0, 1, 50} {
			all := connected(t, 2)
			a, b := all[0], all[1]
			a.randomise(byte(passes))
			want := slices.Clone(a.heap.host[8:])
			for at := uint64(8); at < stationBytes; at += 3 << 20 {
				a.put(1, at, at, min(3<<20, stationBytes-at))
			}
			a.submit(1, Set(abi.RemoteHeap, 1))
			a.passAlone(passes)
			require.NoError(t, a.links[1].withdraw(a.heap))
			clear(a.heap.host)
			passUntil(all, func() bool { return b.heap.host[0] == 1 })
			require.True(t, bytes.Equal(want, b.heap.host[8:]), "segments of %s, after %d passes", segment, passes)
			passUntil(all, a.isDone(1))
			require.Equal(t, segment == "32k", a.links[1].spare != nil, "whether the data was copied on its way")
		}
	}
}

// The gets are adjacent, so the engine joins them.
func TestWithdrawnGetsLeaveTheirMemoryAloneAndOthersArrive(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 5))
	for round := range 6 {
		all := connected(t, 2)
		a, b := all[0], all[1]
		b.randomise(byte(round))
		want := make([]byte, stationBytes)
		var withdrawn []region
		for at := uint64(8); at < stationBytes-1<<20; {
			length := 1 + random.Uint64N([]uint64{100, 1 << 20}[random.IntN(2)])
			a.get(1, at, at, length)
			if random.IntN(2) == 0 {
				withdrawn = append(withdrawn, hostRegion(a.heap.host[at:][:length]))
			} else {
				copy(want[at:], b.heap.host[at:][:length])
			}
			at += length
		}
		a.passAlone(round % 3)
		for _, memory := range withdrawn {
			require.NoError(t, a.links[1].withdraw(memory))
		}
		passUntil(all, a.isDone(1))
		require.True(t, bytes.Equal(want, a.heap.host), "round %d", round)
	}
}

func TestWithdrawingFromTheNetworkCardBreaksTheLink(t *testing.T) {
	t.Setenv(rmaVariable, "always")
	a := connected(t, 2)[0]
	a.get(1, 8, 8, 1<<20)
	a.passAlone(1)
	require.NoError(t, a.links[1].withdraw(hostRegion(a.heap.host[2<<20:])))
	_, broken := a.links[1].ring.Link()
	require.NoError(t, broken, "other memory")
	require.NoError(t, a.links[1].withdraw(a.heap))
	_, broken = a.links[1].ring.Link()
	require.ErrorContains(t, broken, "taken back")
}

func TestMemoryCanBeUnmappedWhileItsPutWaitsForASlowPeer(t *testing.T) {
	for _, dropped := range []bool{false, true} {
		all := connected(t, 2)
		a, b := all[0], all[1]
		memory, err := shm.Private(3 << 20)
		require.NoError(t, err)
		private := hostRegion(memory)
		require.NoError(t, a.register(private))
		memory[len(memory)-1] = 7
		for at := uint64(0); at < stationBytes; at += private.bytes {
			a.submit(1, Slot{{Op: Copy, Dst: abi.RemoteHeap + at, Src: private.base, Bytes: private.bytes}})
		}
		a.passAlone(50)
		if dropped {
			require.NoError(t, a.drop(1))
		}
		require.NoError(t, a.unregister(private.base, a.pass))
		require.NoError(t, shm.Unmap(memory))
		if dropped {
			passUntil(all, func() bool { return b.links[0].applied > 1 })
			b.stop()
			passUntil(all[:1], func() bool { return a.links[1].parting == nil })
		} else {
			passUntil(all, a.isDone(1))
			require.EqualValues(t, 7, b.heap.host[stationBytes-1])
		}
	}
}
