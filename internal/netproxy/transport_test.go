package netproxy

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/testing/need"
	"github.com/moeshmem/moeshmem/internal/ucx"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

const heapBytes = 12 << 20

// machine has one PE, whose proxy runs only when the test calls Progress.
type machine struct {
	*Transport
	t    testing.TB
	stop func() // is Close, but may be repeated
}

func mapped(t testing.TB, bytes int) drain.Region {
	memory, err := shm.Private(int64(bytes))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, shm.Unmap(memory)) })
	return drain.HostRegion(memory)
}

// connected returns machines that have connected to each other over loopback.
func connected(t testing.TB, count int) (all []*machine) {
	for me := range count {
		n, err := New(drain.Place{Me: me, PEs: count, FirstNear: me, Near: 1, Loopback: true},
			hostMemory{}, mapped(t, heapBytes), mapped(t, count*RingBytes(count)))
		need.Loaded(t, need.UCX, err, ucx.ErrNotInstalled)
		s := &machine{Transport: n, t: t, stop: sync.OnceFunc(n.Close)}
		t.Cleanup(s.stop)
		all = append(all, s)
	}
	for _, s := range all {
		for _, c := range s.remote {
			address, err := all[c.pe].Address()
			require.NoError(t, errors.Join(err, s.Allow(c.pe, address), s.Connect(c.pe, address)))
		}
	}
	progressUntil(all, func() bool {
		return !slices.ContainsFunc(all, func(s *machine) bool {
			return slices.ContainsFunc(s.remote, func(c *connection) bool { return c.ring.state.Load() != stateConnected })
		})
	})
	return all
}

// progressUntil calls each machine's Progress in turn, and checks ready after every call.
func progressUntil(running []*machine, ready func() bool) {
	for start, turn := time.Now(), 0; !ready(); turn++ {
		s := running[turn%len(running)]
		if worked, err := s.Progress(); err != nil || time.Since(start) > time.Minute {
			s.t.Fatalf("no end after %v: %v", time.Since(start), err)
		} else if !worked {
			yield()
		}
	}
}

func (s *machine) submit(pe int, slot sdma.Slot) uint64 {
	cursor, ok := s.connections[pe].ring.Submit(slot, func(*atomic.Uint64, uint64) bool { return false })
	require.True(s.t, ok, "the ring is full")
	return cursor
}

func (s *machine) put(pe int, to, from, bytes uint64) uint64 {
	return s.submit(pe, sdma.Slot{{Op: sdma.Copy, Dst: abi.RemoteHeap + to, Src: s.heap.Base + from, Bytes: bytes}})
}

func (s *machine) get(pe int, to, from, bytes uint64) uint64 {
	return s.submit(pe, sdma.Slot{{Op: sdma.Copy, Dst: s.heap.Base + to, Src: abi.RemoteHeap + from, Bytes: bytes}})
}

func (s *machine) isDone(pe int) func() bool {
	return func() bool { return s.connections[pe].ring.Done() == s.connections[pe].ring.Rung() }
}

func (s *machine) whyBroken(pe int) error {
	_, err := s.connections[pe].ring.State()
	return err
}

func (s *machine) randomise(seed byte) { _, _ = rand.NewChaCha8([32]byte{seed}).Read(s.heap.Host[8:]) }

func TestNoSignalOvertakesItsDataAndTheReadPointerMeansArrival(t *testing.T) {
	for _, rma := range []string{"always", "auto"} {
		t.Setenv(rmaVariable, rma)
		all := connected(t, 2)
		a, b := all[0], all[1]
		require.Equal(t, rma == "always", a.connections[1].rma)
		a.randomise(1)
		var ends, cursors []uint64
		random, at := rand.New(rand.NewPCG(1, 2)), uint64(8)
		for round := uint64(1); at < heapBytes-3<<20; round++ {
			length := 1 + random.Uint64N([]uint64{100, longBytes, 100, 2 * longBytes, 3 << 20}[round%5])
			a.put(1, at, at, length)
			at += length
			// Both halves of the word change each time.
			ends, cursors = append(ends, at), append(cursors, a.submit(1, sdma.Set(abi.RemoteHeap, round<<32|round)))
		}
		checked := uint64(8)
		progressUntil(all, func() bool {
			word := *shm.At[uint64](b.heap.Host)
			seen, done := word>>32, a.connections[1].ring.Done()
			require.Equal(t, seen, word&0xFFFFFFFF)
			if seen > 0 {
				require.True(t, bytes.Equal(a.heap.Host[checked:ends[seen-1]], b.heap.Host[checked:ends[seen-1]]), "signal %d came first", seen)
				checked = ends[seen-1]
			}
			require.True(t, seen == uint64(len(cursors)) || done < cursors[seen], "the read pointer passed signal %d", seen+1)
			return a.isDone(1)()
		})

		clear(a.heap.Host)
		a.get(1, 8, 8, 3<<20)
		a.get(1, 3<<20+8, 3<<20+8, 100)
		progressUntil(all, a.isDone(1))
		require.True(t, bytes.Equal(a.heap.Host[8:3<<20+108], b.heap.Host[8:3<<20+108]), "what was got back")
	}
}

// A flag leaves behind all that the card has been given, so a long queue there would hold back the first piece's.
func TestUCXIsGivenOnlyAWindowOfPuts(t *testing.T) {
	const piece = windowBytes / 4
	t.Setenv(rmaVariable, "always")
	all := connected(t, 2)
	a, c := all[0], all[0].connections[1]
	for i := range uint64(10) {
		a.put(1, 8+i*piece, 8+i*piece, piece)
		a.submit(1, sdma.Set(abi.RemoteHeap, i+1))
	}
	progressUntil(all[:1], func() bool { return len(c.steps) > 0 })
	require.EqualValues(t, windowBytes, c.transferringBytes())
	progressUntil(all, a.isDone(1))
	require.EqualValues(t, 10, all[1].heap.Host[0])
}

func TestShortPutsAndTheirSignalAreOneMessage(t *testing.T) {
	all := connected(t, 2)
	a, b := all[0], all[1]
	a.randomise(1)
	before := b.connections[0].applied
	for i := range uint64(100) {
		a.put(1, 8+200*i, 8+100*i, 100)
	}
	a.submit(1, sdma.Set(abi.RemoteHeap, 1))
	a.progressAlone(1)
	// The sender does nothing more, so no round trip can have been needed.
	progressUntil([]*machine{b}, func() bool { return b.heap.Host[0] == 1 })
	require.Equal(t, before+1, b.connections[0].applied)
	require.Equal(t, a.heap.Host[8+100*99:][:100], b.heap.Host[8+200*99:][:100])
}

func TestALostPeerStallsOnlyItsOwnRing(t *testing.T) {
	for _, silent := range []bool{true, false} {
		all := connected(t, 3)
		a, lost := all[0], all[0].connections[2].ring
		a.randomise(1)
		for range 8 {
			a.put(2, 8, 8, 3<<20)
			a.get(2, 4<<20, 8, 1<<20)
			a.submit(2, sdma.Set(abi.RemoteHeap, 1))
		}
		if !silent {
			a.progressAlone(1)
			all[2].stop()
			progressUntil(all[:2], func() bool { return a.whyBroken(2) != nil })
		}
		a.put(1, 8, 8, 3<<20)
		progressUntil(all[:2], a.isDone(1))
		require.True(t, bytes.Equal(a.heap.Host[8:3<<20], all[1].heap.Host[8:3<<20]))
		require.Zero(t, lost.Done())

		require.NoError(t, a.Drop(2))
		a.put(2, 8, 8, 1<<20)
		progressUntil(all[:2], a.isDone(2))
		a.get(2, 8, 8, 8)
		progressUntil(all[:2], a.isDone(2))
		require.NotZero(t, a.connections[2].ring.dropped.Load())
		require.Zero(t, a.connections[1].ring.dropped.Load())
	}
}

// PEs 0 and 1 exchange data until one of them closes. The other has a put to PE 2 under way meanwhile.
func TestAPeerThatLeavesInMidTransferBreaksOnlyItsConnection(t *testing.T) {
	const at, length = 6 << 20, 3 << 20
	for rounds := range 12 {
		all := connected(t, 3)
		gone, survivor := rounds%2, all[1-rounds%2]
		survivor.randomise(1)
		survivor.put(2, at, at, length)
		for me, s := range all[:2] {
			for range 4 {
				s.put(1-me, 8, 8, 200<<10)
				s.get(1-me, 4<<20, 8, 1<<20)
				s.put(1-me, 8, 8, 3<<20)
				s.submit(1-me, sdma.Slot{{Op: sdma.Word, Dst: abi.RemoteHeap, Bytes: 8, Answer: 1}})
			}
		}
		turn := 0
		progressUntil(all[:2], func() bool { turn++; return turn > 2*rounds+1 })
		all[gone].stop()
		progressUntil([]*machine{survivor}, func() bool { return survivor.whyBroken(gone) != nil })
		require.NoError(t, survivor.whyBroken(2))
		survivor.get(2, at+length, at, length)
		progressUntil([]*machine{survivor, all[2]}, survivor.isDone(2))
		require.True(t, bytes.Equal(survivor.heap.Host[at:][:length], survivor.heap.Host[at+length:]), "what PE 2 gave back")
	}
}

func TestClosingWaitsForNoPeer(t *testing.T) {
	a := connected(t, 2)[0]
	for range 8 {
		a.put(1, 8, 8, 3<<20)
	}
	progressUntil([]*machine{a}, func() bool { return len(a.connections[1].steps) > 0 })
	a.stop()
	require.ErrorContains(t, a.whyBroken(1), "closed")
}

func TestTheNetworkProxyRefusesBadPackets(t *testing.T) {
	a := connected(t, 2)[0]
	reader := &a.connections[1].reader
	for says, p := range map[string]sdma.Packet{
		"outside the memory":     {Op: sdma.Copy, Dst: abi.RemoteHeap + heapBytes - 1, Src: a.heap.Base, Bytes: 2},
		"must be in its heap":    {Op: sdma.Copy, Dst: a.heap.Base + 8, Src: a.heap.Base, Bytes: 8},
		"not that connection's":  {Op: sdma.Add, Dst: a.heap.Base},
		"buffer 33":              {Op: sdma.Word, Dst: abi.RemoteHeap, Bytes: 8, Answer: abi.StagingSlots + 1},
		"operation 0 on 2 bytes": {Op: sdma.Word, Dst: abi.RemoteHeap, Bytes: 2},
		"operation 9 on 8 bytes": {Op: sdma.Word, Dst: abi.RemoteHeap, Bytes: 8, Mode: 9},
		"on 8 bytes at offset 4": {Op: sdma.Word, Dst: abi.RemoteHeap + 4, Bytes: 8},
	} {
		a.submit(1, sdma.Slot{p})
		require.ErrorContains(t, reader.Drain(a.memory), says)
		reader.Cursor = reader.Ring.Rung()
	}
}

func TestBatchesAreAppliedInTheirOwnOrder(t *testing.T) {
	a := connected(t, 2)[0]
	before := a.connections[1].applied
	for _, c := range []struct{ number, then byte }{{3, 0}, {2, 0}, {1, 3}, {4, 4}} {
		header, e := batchHeader{from: 1, number: before + uint64(c.number)}, entry{kind: entryWrite, bytes: 1}
		a.receive(slices.Concat(shm.BytesOf(&header), shm.BytesOf(&e)), []byte{c.number})
		require.Equal(t, c.then, a.heap.Host[0])
	}
}

// No batch may write outside the heap, or do worse than break its connection.
func FuzzBatches(f *testing.F) {
	const heapBytes = 64
	for _, e := range []entry{
		{kind: entryWrite, bytes: 4, offset: heapBytes - 3}, {kind: entryWrite, bytes: 5}, {kind: entryRead, bytes: 8, offset: 1 << 63},
		{kind: entryWord, bytes: 8, op: abi.AtomicXor, fetches: true}, {kind: entryWord, op: 200}, {kind: entryAnswer, bytes: 4}, {kind: 9},
	} {
		f.Add(shm.BytesOf(&batchHeader{number: 1}), append(shm.BytesOf(&e), 1, 2, 3, 4))
	}
	f.Fuzz(func(t *testing.T, head, body []byte) {
		memory := shm.Bytes(make([]uint64, 2*heapBytes/8))
		n := &Transport{local: hostMemory{}, heap: drain.HostRegion(memory[:heapBytes])}
		n.connections = []*connection{{transport: n, outOfOrder: map[uint64][]byte{}}}
		n.receive(head, body)
		require.Equal(t, make([]byte, heapBytes), memory[heapBytes:])
	})
}
