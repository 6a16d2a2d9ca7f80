package shmem_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/heap"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/shm"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

const threshold = 128 << 10

// member is one PE under test, in a ring of three or more.
type member struct {
	*shmem.PE
	t              *testing.T
	target         Target
	me, next, prev int
}

func newMember(t *testing.T, target Target, pe *shmem.PE) member {
	me, n := pe.Rank(), pe.Size()
	return member{pe, t, target, me, (me + 1) % n, (me + n - 1) % n}
}

// The suite that every back end passes, with PEs as goroutines and as processes.
var conformance = []struct {
	name string
	run  func(m member)
}{
	{"put and get", putAndGet},
	{"the 128 KiB rule", pathRule},
	{"one signal word through both paths", signalThroughBothPaths},
	{"fence", fenceOrdersThePaths},
	{"atomics", atomicsHandOutEachValueOnce},
	{"each atomic", eachAtomic},
	{"single values", singleValues},
	{"comparisons", comparisons},
	{"any, all and some", anyAllAndSome},
	{"teams", teamBarriers},
	{"contexts", contexts},
	{"calls on a stream", callsOnAStream},
	{"Ptr", ptr},
	{"heap", heapCalls},
	{"disagreement", disagreement},
	{"bad arguments", badArguments},
}

// eachJob runs body on the PEs of a job, on each target in turn.
func eachJob(t *testing.T, targets []Target, pes int, body func(t *testing.T, pe *shmem.PE)) {
	Each(t, targets, func(t *testing.T, target Target) { target.Run(t, pes, func(pe *shmem.PE) { body(t, pe) }) })
}

func runSuite(t *testing.T, target Target) func(*shmem.PE) {
	return func(pe *shmem.PE) {
		for _, c := range conformance {
			if pe.Rank() == 0 {
				t.Log(c.name)
			}
			c.run(newMember(t, target, pe))
			require.NoError(t, pe.Barrier())
		}
	}
}

func TestGoroutines(t *testing.T) {
	Label(t, Core)
	Each(t, slices.Concat(All, Multinode), func(t *testing.T, target Target) { target.Run(t, 3, runSuite(t, target)) })
}

func TestProcesses(t *testing.T) {
	Label(t, Slow)
	Each(t, slices.Concat(All, []Target{CPUMultinode, GPUMultinode}), func(t *testing.T, target Target) { target.RunProcesses(t, 3, runSuite(t, target)) })
}

func errorOf(_ any, err error) error { return err }

func (m member) ok(err error) { require.NoError(m.t, err) }

func (m member) isRemote(pe int) bool { return !endpoint.Of(m.PE).Info().Near(pe) }

// foreign returns memory that no proxy knows, as a caller's own is.
func (m member) foreign(bytes int64) shmem.Buffer {
	if m.Device() == nil {
		return shmem.HostBuffer(make([]byte, bytes))
	}
	p := Must(m.Device().Malloc(bytes))(m.t)
	m.t.Cleanup(func() { m.ok(m.Device().Free(p)) })
	return shmem.DeviceBuffer(p, bytes)
}

func putAndGet(m member) {
	const margin, poison = 32, 0xA5
	most := int64(5<<20 + 3)
	if m.target.Interpreted() {
		most = 3*threshold + 3
	}
	remote := Must(m.Malloc(most + 2*margin))(m.t)
	locals := []shmem.Buffer{Must(m.Malloc(most + 2*margin))(m.t), Must(m.Alloc(most + 2*margin))(m.t), m.foreign(most + 2*margin)}
	for kind, local := range locals {
		for i, c := range []struct{ bytes, to, from int64 }{
			{0, 0, 0}, {1, 3, 5}, {37, 1, 17}, {4100, 4, 8}, {70001, 16, 16},
			{threshold - 1, 0, 1}, {threshold, 0, 0}, {threshold + 9, 7, 3}, {most, 16, 0},
		} {
			framed := func(pe int, at int64) []byte {
				all := slices.Repeat([]byte{poison}, int(c.bytes)+2*margin)
				copy(all[at:], Random(int(c.bytes), pe, kind, i))
				return all
			}
			whole := func(b shmem.Buffer) shmem.Buffer { return b.Slice(0, c.bytes+2*margin) }
			put, get := m.Put, m.Get
			if i%2 == 1 {
				put, get = m.PutNBI, m.GetNBI
			}
			m.ok(m.Fill(whole(remote), poison))
			Write(m.t, m.PE, local, framed(m.me, c.from))
			m.ok(m.Barrier())
			m.ok(put(remote.Slice(c.to, c.bytes), local.Slice(c.from, c.bytes), m.next))
			if i%2 == 1 {
				m.ok(m.Quiet())
			}
			m.ok(m.Fill(whole(local), poison))
			m.ok(m.Barrier())
			Same(m.t, framed(m.prev, c.to), Read[byte](m.t, m.PE, whole(remote)), "put %v from memory %d", c, kind)

			m.ok(get(local.Slice(c.from, c.bytes), remote.Slice(c.to, c.bytes), m.next))
			if i%2 == 1 {
				m.ok(m.Quiet())
			}
			Same(m.t, framed(m.me, c.from), Read[byte](m.t, m.PE, whole(local)), "get %v into memory %d", c, kind)
			m.ok(m.Barrier())
		}
	}
	m.ok(m.Release(locals[1]))
	m.ok(m.Free(locals[0]))
	m.ok(m.Free(remote))
}

func pathRule(m member) {
	dst := Must(m.Malloc(threshold))(m.t)
	require.Equal(m.t, m.target.Packets || len(m.Machines()) > 1, m.UsesPackets())
	for _, src := range []shmem.Buffer{Must(m.Alloc(threshold))(m.t), m.foreign(threshold)} {
		for _, bytes := range []uint64{threshold - 1, threshold} {
			want := Must(m.Traffic())(m.t)
			m.ok(m.Put(dst, src.Slice(0, int64(bytes)), m.next))
			got := Must(m.Traffic())(m.t)
			switch link := &want[m.next]; {
			case m.isRemote(m.next): // staged in chunks, perhaps
				require.Greater(m.t, got[m.next].Packets, link.Packets)
				link.Packets, link.PacketBytes = got[m.next].Packets, link.PacketBytes+bytes
			case bytes == threshold && m.target.Packets:
				link.Packets, link.PacketBytes = link.Packets+1, link.PacketBytes+bytes
			default:
				link.StorePuts, link.StoreBytes = link.StorePuts+1, link.StoreBytes+bytes
			}
			require.Equal(m.t, want, got, "after a put of %d bytes", bytes)
		}
	}
	m.ok(m.Free(dst))
}

// Long and short puts alternate with no wait between them, so a short one's
// signal would overtake a long one's. Values cross 2^32, where a torn word would show.
func signalThroughBothPaths(m member) {
	const rounds, stride, base = 12, 2 * threshold, 1<<32 - 5
	length := func(round int) int64 { return []int64{stride, 64}[round%2] }
	dst, src := Must(m.Malloc(rounds*stride))(m.t), Must(m.Alloc(rounds*stride))(m.t)
	word := Must(m.Malloc(8))(m.t)
	for _, op := range []shmem.SignalOp{shmem.SignalSet, shmem.SignalAdd} {
		Write(m.t, m.PE, word, []uint64{base})
		Write(m.t, m.PE, src, Random(rounds*stride, m.me, int(op)))
		m.ok(m.Fill(dst, 0))
		m.ok(m.Barrier())
		for round := range rounds {
			signal := shmem.Signal{Word: word, Value: 1, Op: op}
			if op == shmem.SignalSet {
				signal.Value = uint64(base + round + 1)
			}
			at := int64(round) * stride
			m.ok(m.PutSignalNBI(dst.Slice(at, stride), src.Slice(at, length(round)), signal, m.next))
		}
		sent := Random(rounds*stride, m.prev, int(op))
		for round := range rounds {
			seen := Must(m.WaitUntil(word, shmem.Greater, uint64(base+round)))(m.t)
			require.LessOrEqual(m.t, seen, uint64(base+rounds))
			at := int64(round) * stride
			Same(m.t, sent[at:][:length(round)], Read[byte](m.t, m.PE, dst.Slice(at, length(round))), "round %d", round)
		}
		m.ok(m.Barrier())
		require.Equal(m.t, []uint64{base + rounds}, Read[uint64](m.t, m.PE, word))
	}
	m.ok(m.Free(dst))
}

func fenceOrdersThePaths(m member) {
	const long = 4 << 20
	dst, src := Must(m.Malloc(long))(m.t), Must(m.Alloc(long))(m.t)
	data := Random(long, 1)
	Write(m.t, m.PE, src, data)
	m.ok(m.PutNBI(dst, src, m.next))
	m.ok(m.Fence())
	m.ok(m.PutNBI(dst.Slice(long-64, 64), src.Slice(0, 64), m.next))
	m.ok(m.Barrier())
	copy(data[long-64:], data[:64])
	Same(m.t, data, Read[byte](m.t, m.PE, dst), "the later put")
	m.ok(m.Free(dst))
}

func atomicsHandOutEachValueOnce(m member) {
	const each, step = 20, 1<<32 + 1
	counter, claims := Must(m.Calloc(8))(m.t), Must(m.Calloc(int64(8*each*m.Size())))(m.t)
	for range each {
		ticket := Must(m.AtomicFetchAdd(counter, step, 0))(m.t) / step
		Must(m.AtomicFetchAdd(claims.Slice(8*int64(ticket), 8), 1, 1))(m.t)
	}
	m.ok(m.Barrier())
	if m.me == 1 {
		require.Equal(m.t, slices.Repeat([]uint64{1}, each*m.Size()), Read[uint64](m.t, m.PE, claims))
	}
}

// The word starts at a value that fails the comparison, so a wrong one returns early.
func comparisons(m member) {
	word := Must(m.Malloc(8))(m.t)
	for _, c := range []struct {
		comparison    shmem.Comparison
		before, after uint64
	}{
		{shmem.Equal, 6, 5}, {shmem.NotEqual, 5, 4}, {shmem.Greater, 5, 1 << 63},
		{shmem.GreaterEqual, 4, 5}, {shmem.Less, 5, 4}, {shmem.LessEqual, 6, 5},
	} {
		Write(m.t, m.PE, word, []uint64{c.before})
		m.ok(m.Barrier())
		switch m.me {
		case 0:
			time.Sleep(2 * time.Millisecond)
			m.ok(m.PutSignal(shmem.Buffer{}, shmem.Buffer{}, shmem.Signal{Word: word, Value: c.after}, 1))
		case 1:
			require.Equal(m.t, c.after, Must(m.WaitUntil(word, c.comparison, 5))(m.t))
		}
		m.ok(m.Barrier())
	}
}

func ptr(m member) {
	b := Must(m.Calloc(256))(m.t)
	if theirs := Must(m.Ptr(b.Slice(100, 50), m.next))(m.t); m.isRemote(m.next) {
		require.Zero(m.t, theirs)
		Write(m.t, m.PE, b.Slice(200, 50), Random(50, m.me))
		m.ok(m.Put(b.Slice(100, 50), b.Slice(200, 50), m.next))
		m.ok(m.Fill(b.Slice(200, 50), 0))
	} else {
		Write(m.t, m.PE, theirs, Random(50, m.me))
	}
	m.ok(m.Barrier())
	want := make([]byte, 256)
	copy(want[100:], Random(50, m.prev))
	require.Equal(m.t, want, Read[byte](m.t, m.PE, b))
}

func heapCalls(m member) {
	dirty := Must(m.Malloc(1 << 20))(m.t)
	m.ok(m.Fill(dirty, 0xFF))
	m.ok(m.Free(dirty))
	b := Must(m.Calloc(1 << 20))(m.t)
	Same(m.t, make([]byte, 1<<20), Read[byte](m.t, m.PE, b), "Calloc")

	aligned := Must(m.Align(4096, 1<<20))(m.t)
	require.Zero(m.t, aligned.DevicePtr()%4096)
	require.Zero(m.t, shm.Address(shmem.View[byte](aligned))%4096)

	data := Random(1<<20, m.me)
	Write(m.t, m.PE, b, data)
	b = Must(m.Realloc(b, 9<<20))(m.t)
	_, err := m.Realloc(b, 1<<40)
	var full *heap.FullError
	require.ErrorAs(m.t, err, &full)
	require.ErrorContains(m.t, err, "MOESHMEM_HEAP_SIZE")
	require.EqualValues(m.t, 1<<40, full.Asked)
	Same(m.t, data, Read[byte](m.t, m.PE, b.Slice(0, 1<<20)), "Realloc")

	m.ok(m.Free(b))
	require.Error(m.t, m.Free(b))
	m.ok(m.Free(aligned))
	require.Zero(m.t, Must(m.Malloc(0))(m.t).Len())
}

func disagreement(m member) {
	_, err := m.Malloc(int64(1000 + 24*(m.me/2)))
	var mismatch *shmem.MismatchError
	require.ErrorAs(m.t, err, &mismatch)
	require.Equal(m.t, [2]int{0, 2}, mismatch.PEs)
	require.Equal(m.t, [2]string{"Malloc(1000)", "Malloc(1024)"}, mismatch.Calls)
	ptr(m) // the heaps are still in step
}

func badArguments(m member) {
	b, private := Must(m.Malloc(64))(m.t), Must(m.Alloc(128))(m.t)
	wrongKind := shmem.DeviceBuffer(4096, 8)
	if m.Device() != nil {
		wrongKind = shmem.HostBuffer(make([]byte, 8))
	}
	for _, c := range []struct {
		err  error
		says string
	}{
		{m.Put(b, b, m.Size()), fmt.Sprint("no PE ", m.Size())},
		{m.Get(b, b, -1), "no PE -1"},
		{m.Put(b, private, 0), "128 bytes into 64"},
		{m.Put(private, b, 0), "not in the heap"},
		{m.Put(b.Slice(60, 8), b.Slice(0, 4), 0), "sliced past the end"},
		{m.Put(b, wrongKind, 0), "memory"},
		{m.PutSignal(b, b, shmem.Signal{Word: b.Slice(4, 8)}, 0), "multiple of 8"},
		{m.PutSignal(b, b, shmem.Signal{Word: b, Op: 7}, 0), "operation 7"},
		{errorOf(m.WaitUntil(b, 9, 0)), "comparison 9"},
		{shmem.Atomic(m, 6, b, int32(1), 0), "operation 6"},
		{shmem.Atomic(m, shmem.AtomicOr, b.Slice(2, 4), int32(1), 0), "multiple of 4"},
		{shmem.PutValue(m, private, 1.5, 0), "not in the heap"},
		{m.Put(shmem.Elements[float32](b, 1<<62, 1), b.Slice(0, 4), 0), "sliced past the end"},
		{shmem.WaitAll(m.PE, shmem.Condition[int64]{Words: b}), "0 values for 8 words"},
		{shmem.WaitAll(m.PE, shmem.Condition[int32]{Words: b, Values: []int32{0}, Skip: []bool{true}}), "1 entries for 16 words"},
		{m.TeamBarrier(shmem.Team{Start: m.next, Stride: 1, Size: 1}), "not in the team"},
		{m.BarrierOnStream(m.Stream(), shmem.Team{Stride: 2, Size: 3}), fmt.Sprint("ranks from 0 to ", m.Size()-1)},
		{m.PutOnStream(m.Stream(), private, b, 0), "not in the heap"},
		{errorOf(m.Malloc(-1)), "negative"},
		{errorOf(m.Align(24, 8)), "24"},
		{errorOf(m.Align(8192, 8)), "8192"},
		{m.Free(private), "not in the heap"},
		{m.Release(b), "from this PE's Alloc"},
	} {
		require.ErrorContains(m.t, c.err, c.says)
	}
}
