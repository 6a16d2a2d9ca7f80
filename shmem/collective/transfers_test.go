package collective

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/abi"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// message is a send and its receive. Every member draws the same list of them.
type message struct {
	from, to, bytes    int
	typ                Type
	fromHeap, intoHeap bool
	shift              int64
}

// drawMessages returns messages of up to so many bytes, of which some share a channel and some are empty.
func drawMessages(seed, members, count, most int) []message {
	random, all := rand.New(rand.NewPCG(uint64(seed), 7)), make([]message, count)
	for i := range all {
		m := message{from: random.IntN(members), to: random.IntN(members), typ: Type(random.IntN(4))}
		m.bytes = random.IntN(most>>random.IntN(3)>>(14*(random.IntN(8)/7))+1) / int(m.typ.bytes()) * int(m.typ.bytes())
		m.fromHeap, m.intoHeap, m.shift = random.IntN(2) == 0, random.IntN(2) == 0, int64(random.IntN(8)/6)*m.typ.bytes()
		all[i] = m
	}
	return all
}

// layOutMessages returns this member's ends of the messages, with their buffers amid poison, and a check of all that memory.
func (r *rig) layOutMessages(messages []message, seed int) (transfers []Transfer, check func()) {
	var before, want [2][]byte
	memories := [2]shmem.Buffer{r.private, r.heap}
	add := func(inHeap bool, m message, t Transfer, data []byte) {
		which := bit(inHeap)
		gap := slices.Repeat([]byte{poison}, guardBytes+-len(want[which])&15+int(m.shift))
		t.Buffer, t.Type = memories[which].Slice(int64(len(want[which])+len(gap)), int64(m.bytes)), m.typ
		if want[which] = slices.Concat(want[which], gap, data); t.Receive {
			data = slices.Repeat([]byte{poison}, m.bytes)
		}
		before[which], transfers = slices.Concat(before[which], gap, data), append(transfers, t)
	}
	for i, m := range messages {
		if m.from == r.Rank() {
			add(m.fromHeap, m, Transfer{Peer: m.to, Tag: uint32(i)}, Random(m.bytes, seed, i))
		}
		if m.to == r.Rank() {
			add(m.intoHeap, m, Transfer{Receive: true, Peer: m.from, Tag: uint32(i)}, Random(m.bytes, seed, i))
		}
	}
	guard := slices.Repeat([]byte{poison}, guardBytes)
	for which := range memories {
		memories[which] = memories[which].Slice(0, int64(len(want[which])+guardBytes))
		Write(r.t, r.pe, memories[which], slices.Concat(before[which], guard))
	}
	return transfers, func() {
		require.NoError(r.t, r.Wait(r.stream))
		for which, memory := range memories {
			Same(r.t, slices.Concat(want[which], guard), Read[byte](r.t, r.pe, memory), "the memory of rank %d, with seed %d", r.Rank(), seed)
		}
	}
}

func (r *rig) exchangeMessages(seed int, messages ...message) {
	transfers, check := r.layOutMessages(messages, seed)
	require.NoError(r.t, r.Group(r.stream, transfers...))
	check()
}

func runMessages(t *testing.T, seeds int) func(pe *shmem.PE) {
	return func(pe *shmem.PE) {
		const most = 40 << 10
		config := small
		config.Workgroups, config.ScratchBytes = 3, int64(pe.Size())*3*leastScratch
		r := newRig(t, pe, config, 24*most)
		for seed := range seeds {
			messages := drawMessages(seed, r.Size(), 2+3*r.Size(), most)
			r.exchangeMessages(seed, messages...)
			r.try(shortSum)

			// Alone and in the list's order they cannot deadlock either. Nothing waits between them.
			transfers, check := r.layOutMessages(messages, seeds+seed)
			for len(transfers) > 0 {
				count := 1 + int(bit(transfers[0].Peer == r.Rank()))
				require.NoError(t, r.Group(r.stream, transfers[:count]...))
				transfers = transfers[count:]
			}
			check()
		}
		require.NoError(t, pe.Barrier())
		require.NoError(t, r.Close())
	}
}

func TestTransfersDeliverTheirBytes(t *testing.T) {
	Label(t, Core)
	Each(t, slices.Concat(All, Multinode), func(t *testing.T, target Target) {
		target.Config.SDMAThreshold = 8 * shortestShare
		for _, pes := range []int{1, 2, 3, 8} {
			seeds := 4
			switch {
			case pes < target.Config.Split, target.Name == GPUAlways.Name && pes != 2:
				continue
			case target.Config.Backend == shmem.GPU && (pes == 8 || target.Packets || target.Config.Split > 1):
				seeds = 1
			}
			target.Run(t, pes, runMessages(t, seeds))
		}
	})
}

func TestTransfersBetweenProcesses(t *testing.T) {
	Label(t, Slow)
	Each(t, everywhere, func(t *testing.T, target Target) { target.RunProcesses(t, 2, runMessages(t, 1)) })
}

// The members list their transfers in different orders, and each has too many for one kernel.
func TestALongGroup(t *testing.T) {
	eachJob(t, everywhere, 3, func(t *testing.T, pe *shmem.PE) {
		r := newRig(t, pe, small, 256<<10)
		transfers, check := r.layOutMessages(drawMessages(1, 3, 2*abi.MaxLaunchTransfers, 5000), 1)
		require.Greater(t, len(transfers), abi.MaxLaunchTransfers)
		slices.SortStableFunc(transfers, func(a, b Transfer) int { return (a.Peer+r.Rank())%3 - (b.Peer+r.Rank())%3 })
		require.NoError(t, r.Group(r.stream, transfers...))
		check()
		require.NoError(t, pe.Barrier())
	})
}

// Ranks 0 and 2 make their transfers while rank 1 is already in the next collective. The team leaves out PE 0.
func TestTransfersNeedOnlyTheirTwoMembers(t *testing.T) {
	for _, elastic := range []bool{false, true} {
		eachJob(t, everywhere, 4, func(t *testing.T, pe *shmem.PE) {
			config := small
			config.Team, config.Elastic = Must(pe.World().Split(1, 1, 3))(t), elastic
			r := newRig(t, pe, config, 32<<10)
			ends, check := r.layOutMessages([]message{{from: 0, to: 2, bytes: 30000, typ: Float16, intoHeap: true}}, 0)
			switch r.Rank() {
			case -1:
				require.ErrorContains(t, r.Send(r.stream, shmem.Buffer{}, Byte, 0), "PE 0 is not in the team")
			case 0:
				require.NoError(t, r.Send(r.stream, ends[0].Buffer, Float16, 2))
			case 2:
				require.NoError(t, r.Recv(r.stream, ends[0].Buffer, Float16, 0))
			}
			if check(); r.Rank() >= 0 {
				r.try(shortSum)
			}
			require.NoError(t, pe.Barrier())
		})
	}
}

func TestASendFollowsThe128KiBRule(t *testing.T) {
	Each(t, []Target{CPU, CPUStores, GPUHost}, func(t *testing.T, target Target) {
		target.Run(t, 2, func(pe *shmem.PE) {
			r := newRig(t, pe, Config{Workgroups: 2}, 1<<20)
			for i, length := range []int{128<<10 - 1, 128 << 10, 128<<10 - 1, 128 << 10, 1<<20 + 3} {
				before := r.packets()
				r.exchangeMessages(i, message{from: 0, to: 1, bytes: length, typ: Byte, intoHeap: i < 2})
				require.Equal(t, target.Packets && r.Rank() == 0 && length >= 128<<10, r.packets() > before, "%d bytes", length)
			}
		})
	})
}

// Each replay passes what the last one received to the next member, so a stale or early step shows at the end.
func TestTransfersInAGraph(t *testing.T) {
	eachJob(t, []Target{GPU, GPUMultinode}, 3, func(t *testing.T, pe *shmem.PE) {
		const length, passes = 30000, 7
		r := newRig(t, pe, small, length)
		a, b, next, last := r.private.Slice(0, length), r.heap.Slice(0, length), (r.Rank()+1)%3, (r.Rank()+2)%3
		pass := func(dst, src shmem.Buffer) error {
			return r.Group(r.stream, Transfer{Peer: next, Buffer: src}, Transfer{Receive: true, Peer: last, Buffer: dst})
		}
		graph := Must(pe.Device().Capture(r.stream, func() error { return pass(b, a) }))(t)
		Write(t, pe, a, Random(length, r.Rank()))
		require.NoError(t, pe.Barrier())
		for range passes {
			require.NoError(t, graph.Launch(r.stream))
			require.NoError(t, pass(a, b))
		}
		require.NoError(t, r.Wait(r.stream))
		Same(t, Random(length, (r.Rank()+passes)%3), Read[byte](t, pe, a), "what went round the ring")
		require.NoError(t, pe.Barrier())
		require.NoError(t, graph.Close())
	})
}

func TestTransfersOfSeveralGoroutines(t *testing.T) {
	eachJob(t, []Target{CPU, CPUMultinode}, 2, func(t *testing.T, pe *shmem.PE) {
		r := newRig(t, pe, small, 64<<10)
		for seed := range 5 {
			transfers, check := r.layOutMessages([]message{{from: 0, to: 1, bytes: 50000}, {from: 1, to: 0, bytes: 40000}}, seed)
			var running sync.WaitGroup
			failures := make([]error, len(transfers))
			for i := range transfers {
				running.Go(func() { failures[i] = r.Group(0, transfers[i]) })
			}
			require.NoError(t, r.Barrier(0))
			running.Wait()
			require.Equal(t, []error{nil, nil}, failures)
			check()
		}
		require.NoError(t, pe.Barrier())
	})
}

func TestTransfersOnSeveralStreams(t *testing.T) {
	eachJob(t, []Target{GPU, GPUMultinode}, 2, func(t *testing.T, pe *shmem.PE) {
		r, device := newRig(t, pe, small, 64<<10), pe.Device()
		streams := []shmem.Stream{Must(device.NewStream())(t), Must(device.NewStream())(t)}
		run := func(transfers ...Transfer) {
			for i, stream := range streams {
				require.NoError(t, r.Group(stream, transfers[i]))
			}
			require.NoError(t, errors.Join(device.Sync(streams[0]), device.Sync(streams[1])))
		}
		// Both members queue their send first, which on one stream would never end.
		transfers, check := r.layOutMessages([]message{{from: 0, to: 1, bytes: 50000}, {from: 1, to: 0, bytes: 40000}}, 0)
		require.NoError(t, pe.Barrier())
		run(transfers[r.Rank()], transfers[1-r.Rank()])
		check()

		if require.NoError(t, pe.Barrier()); r.Rank() == 0 {
			run(transfers[0], transfers[0])
			require.ErrorContains(t, r.Err(), "two of PE 0's transfers with PE 1 ran at once")
		}
		require.NoError(t, errors.Join(pe.Barrier(), device.DestroyStream(streams[0]), device.DestroyStream(streams[1])))
	})
}

func (r *rig) requireFailed(b shmem.Buffer) {
	Same(r.t, bytes.Repeat([]byte{abi.FailedByte}, int(b.Len())), Read[byte](r.t, r.pe, b), "the buffer of a failed receive")
}

func TestASendAndAReceiveThatDiffer(t *testing.T) {
	eachJob(t, everywhere, 2, func(t *testing.T, pe *shmem.PE) {
		r := newRig(t, pe, small, 64<<10)
		for i, c := range []struct {
			receive Transfer
			want    string
		}{
			{Transfer{Buffer: r.private.Slice(0, 40)}, "Recv(10 Float32 from PE 0) as transfer 1"},
			{Transfer{Buffer: r.heap.Slice(0, 20000), Type: BFloat16}, "Recv(10000 BFloat16 from PE 0) as transfer 3"},
			{Transfer{Buffer: r.heap.Slice(0, 20000), Tag: 9}, "with tag 0 but PE 1 called Recv(5000 Float32 from PE 0) as transfer 5 with tag 9"},
		} {
			// The message behind the one that fails must still arrive.
			after, check := r.layOutMessages([]message{{from: 0, to: 1, bytes: 9000, intoHeap: i == 0}}, i)
			first := Transfer{Peer: 1, Buffer: r.private.Slice(64<<10, 20000)}
			if r.Rank() == 1 {
				first, first.Receive = c.receive, true
				first.Buffer = map[bool]shmem.Buffer{true: r.private, false: r.heap}[i == 0].Slice(64<<10, c.receive.Buffer.Len())
				Write(t, pe, first.Buffer, Random(int(first.Buffer.Len()), i))
			}
			err := r.outcome(r.Group(r.stream, first, after[0]))
			require.ErrorAs(t, err, new(*shmem.MismatchError))
			require.ErrorContains(t, err, "PE 0 called Send(5000 Float32 to PE 1)")
			require.ErrorContains(t, err, c.want)
			if check(); r.Rank() == 1 {
				r.requireFailed(first.Buffer)
			}
		}
		require.NoError(t, pe.Barrier())
	})
}

func TestARefusedTransferTakesItsTurn(t *testing.T) {
	eachJob(t, everywhere, 2, func(t *testing.T, pe *shmem.PE) {
		r := newRig(t, pe, small, 8<<10)
		b := r.private.Slice(8<<10, 400)
		require.ErrorContains(t, r.Send(r.stream, b, Byte, 2), "Send: the peer is 2: use a rank from 0 to 1")
		for i, c := range []struct {
			bad  []Transfer
			want string
		}{
			{[]Transfer{{Buffer: b, Type: 9}}, "Recv: the type is Type(9)"},
			{[]Transfer{{Buffer: b.Slice(0, 399)}}, "the buffer has 399 bytes: give a multiple of 4"},
			{[]Transfer{{Buffer: b.Slice(1, 400)}}, "sliced past the end"},
			{[]Transfer{{Buffer: r.shared.Slice(0, 400)}}, "overlaps the communicator's own memory"},
			{[]Transfer{{Buffer: b}, {Buffer: r.private.Slice(8<<10+396, 400)}}, "Recv, at index 1 of its group: its buffer overlaps"},
		} {
			for j := range c.bad {
				if c.bad[j].Receive = true; r.Rank() == 0 {
					c.bad[j], c.want = Transfer{Peer: 1, Buffer: b}, "PE 1 called Recv with bad arguments"
				}
			}
			require.ErrorContains(t, r.outcome(r.Group(r.stream, c.bad...)), c.want)
			r.exchangeMessages(i, message{from: 0, to: 1, bytes: 100})
		}
		require.NoError(t, pe.Barrier())
	})
}

func TestWhichTransfersOverlap(t *testing.T) {
	memory, random := shmem.HostBuffer(make([]byte, 64)), rand.New(rand.NewPCG(3, 4))
	for range 500 {
		var g group
		var given []transfer
		for index := range 4 {
			one := transfer{buffer: memory.Slice(random.Int64N(48), random.Int64N(16)), index: index}
			one.Description = random.Uint64N(2) << abi.TransferReceiveShift
			given = append(given, one)
		}
		conflicts := func(a transfer, among []transfer) bool {
			return slices.ContainsFunc(among, func(b transfer) bool { return a.receives() && a.index != b.index && a.buffer.Overlaps(b.buffer) })
		}
		g.transfers = slices.Clone(given)
		g.refuseOverlaps(func(index int, _ error) { require.True(t, conflicts(given[index], given)) })
		for _, left := range g.transfers {
			require.False(t, conflicts(left, g.transfers))
		}
	}
}

// PE 2 comes after PE 0 has given up on it. Only the transfers between those two are broken.
func TestATransferWithNoPartner(t *testing.T) {
	Label(t, Slow)
	Each(t, everywhere, func(t *testing.T, target Target) {
		var gaveUp sync.WaitGroup
		gaveUp.Add(1)
		target.Run(t, 3, func(pe *shmem.PE) {
			const timeout = 2 * time.Second
			SetTimeout(pe, timeout)
			r := newRig(t, pe, small, 8<<10)
			SetTimeout(pe, time.Minute)
			b, want := r.heap.Slice(0, 4000), "for PE 2 to do its part of Recv(1000 Float32 from PE 2)"
			Write(t, pe, b, Random(4000, 1))
			if pe.Rank() != 1 {
				var err error
				if pe.Rank() == 0 {
					SetTimeout(pe, timeout)
					err = r.outcome(r.Recv(r.stream, b, Float32, 2))
					SetTimeout(pe, time.Minute)
					gaveUp.Done()
				} else {
					gaveUp.Wait()
					require.Eventually(t, func() bool { return r.hasAbortFrom(0) }, time.Minute, time.Millisecond)
					err = r.outcome(r.Send(r.stream, b, Float32, 0))
				}
				late, _ := errors.AsType[*shmem.TimeoutError](err)
				require.ErrorIs(t, err, ErrBroken)
				require.ErrorContains(t, err, want)
				require.Equal(t, []int{0, 2}, []int{late.PE, late.Peer})
			}
			if require.NoError(t, pe.Barrier()); pe.Rank() == 0 {
				r.requireFailed(b)
			}
			r.exchangeMessages(1, message{from: 0, to: 1, bytes: 100}, message{from: 1, to: 2, bytes: 100})
			require.NoError(t, pe.Barrier())
			r.try(shortSum)
		})
	})
}

func (r *rig) hasAbortFrom(rank int64) bool {
	at := r.layout.pairs + rank*int64(unsafe.Sizeof(abi.PairMail{})) + int64(unsafe.Offsetof(abi.PairMail{}.Abort))
	return Read[uint64](r.t, r.pe, r.shared.Slice(at, 8))[0] != 0
}

func TestTransfersWithAMemberThatLeavesAndReturns(t *testing.T) {
	eachJob(t, everywhere, 3, func(t *testing.T, pe *shmem.PE) {
		r := newElasticRig(t, pe)
		ring := []message{{from: 0, to: 1, bytes: 5000}, {from: 1, to: 2, bytes: 5000}, {from: 2, to: 0, bytes: 5000}}
		r.exchangeMessages(0, ring...)
		if r.loses(2) {
			b := r.private.Slice(0, 64)
			require.Equal(t, &AbsentError{PE: 2, Partner: true}, r.outcome(r.Recv(r.stream, b, Byte, 2)))
			r.requireFailed(b)
			r.exchangeMessages(1, ring[0])
			require.Equal(t, []int{2}, Must(pe.Admit(2))(t))
		} else {
			require.Eventually(t, func() bool { return r.info.Excluded() != nil }, time.Minute, time.Millisecond)
			require.NoError(t, pe.Rejoin())
		}
		r.exchangeMessages(2, ring...)
		require.NoError(t, pe.Barrier())
	})
}
