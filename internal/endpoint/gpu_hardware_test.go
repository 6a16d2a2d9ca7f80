package endpoint

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/rocm"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/testing/need"
	"github.com/moeshmem/moeshmem/internal/ucx"
)

func needGPU(t *testing.T, what need.Thing, vendor hip.Vendor) {
	devices, err := hip.Devices()
	need.Loaded(t, need.GPU, err, hip.ErrNoDriver)
	need.That(t, what, devices[0].Vendor == vendor)
}

// spoilQueues calls spoil with each queue that is made until the test ends, and its number from 1 on.
func spoilQueues(t *testing.T, spoil func(number int, q *rocm.Queue) error) {
	makeQueue, timeouts, made := newQueue, slices.Clone(trialTimeouts), 0
	t.Cleanup(func() { newQueue, trialTimeouts = makeQueue, timeouts })
	newQueue = func(gpu *rocm.GPU, peer uint32, first rocm.Route) (*rocm.Queue, error) {
		q, err := makeQueue(gpu, peer, first)
		if made++; err == nil {
			err = spoil(made, q)
		}
		return q, err
	}
}

// The emulator's clock counts its own readings, so a trial that is meant to fail must be short.
const shortTrial = 50 * time.Microsecond

// silence has a kernel ring a word beside the write pointer, and not the doorbell.
func silence(q *rocm.Queue) {
	q.WritePtr += 8
	q.Doorbell, trialTimeouts[0] = q.WritePtr, shortTrial
}

// runOnce silences a queue, but rings its doorbell for the first copy and its receipt, as the driver might.
func runOnce(t *testing.T, q *rocm.Queue) {
	devices, err := hip.Devices()
	require.NoError(t, err)
	var owner Process
	t.Cleanup(func() { require.NoError(t, owner.Close()) })
	require.NoError(t, owner.mapNewFile("doorbell", 4096, devices[0], func(decoy Span, _ *os.File) error {
		doorbell := *(**atomic.Uint64)(unsafe.Pointer(&q.Doorbell))
		q.Doorbell, trialTimeouts[1] = decoy.Device, shortTrial
		var ringer sync.WaitGroup
		t.Cleanup(ringer.Wait)
		ringer.Go(func() {
			for ; t.Context().Err() == nil; time.Sleep(time.Millisecond) {
				if cursor := shm.At[atomic.Uint64](decoy.Host).Load(); cursor >= 2*abi.SlotBytes {
					doorbell.Store(cursor)
					return
				}
			}
		})
		return nil
	}))
}

func TestAQueueFromROCrThatRunsNoPacketIsMadeAgainByKFD(t *testing.T) {
	needGPU(t, need.AMD, hip.AMD)
	timeout := trialTimeouts[0]
	spoilQueues(t, func(number int, q *rocm.Queue) error {
		if trialTimeouts[0] = timeout; number == 1 {
			q.Route = rocm.ByROCr
			silence(q)
		}
		return nil
	})
	process := OpenJob(t, "gpu", "always", 1, 4096, 64)
	require.Empty(t, process.WhyNoQueues)
	require.Equal(t, rocm.ByKFD, process.Endpoints[0].(*GPU).Queues()[0].Route)
}

func TestWithoutAWorkingQueueTheJobUsesStores(t *testing.T) {
	needGPU(t, need.AMD, hip.AMD)
	defer slog.SetDefault(slog.Default())
	for name, c := range map[string]struct {
		says  string
		spoil func(*testing.T, *rocm.Queue) error
	}{
		"none": {"PE 1 can make no queue to PE 0: none left", func(_ *testing.T, q *rocm.Queue) error {
			return errors.Join(errors.New("none left"), q.Close())
		}},
		"silent":    {"ran no packet", func(_ *testing.T, q *rocm.Queue) error { silence(q); return nil }},
		"runs once": {"ran no packet", func(t *testing.T, q *rocm.Queue) error { runOnce(t, q); return nil }},
	} {
		t.Run(name, func(t *testing.T) {
			const threshold = 4096
			says := c.says
			spoilQueues(t, func(number int, q *rocm.Queue) error {
				if number != 3 {
					return nil
				}
				q.Route = rocm.ByKFD // it gets no second chance
				return c.spoil(t, q)
			})
			var log strings.Builder
			slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
			process := OpenJob(t, "gpu", "always", 2, threshold, threshold)
			require.False(t, process.UsesPackets)
			require.Equal(t, 1, strings.Count(log.String(), "\n"), log.String())
			require.Contains(t, log.String(), says)

			// PE 0's own queues were sound.
			g, sent, got := process.Endpoints[0].(*GPU), bytes.Repeat([]byte(says), threshold)[:threshold], make([]byte, threshold)
			src := g.Heaps[0].Slice(abi.HeapReserve, threshold)
			require.NoError(t, errors.Join(g.Copy(src, Span{Host: sent, Len: threshold}), g.Put(abi.HeapReserve, src, 1), g.Quiet(),
				g.Copy(Span{Host: got, Len: threshold}, g.Heaps[1].Slice(abi.HeapReserve, threshold))))
			require.Equal(t, sent, got)
			traffic, err := g.Traffic()
			require.NoError(t, err)
			require.Equal(t, []abi.Traffic{{}, {StorePuts: 1, StoreBytes: threshold}}, traffic)
			require.NoError(t, process.Close())
		})
	}
}

func TestWithoutAWorkingQueueRemoteLinksKeepTheirRings(t *testing.T) {
	needGPU(t, need.AMD, hip.AMD)
	_, err := ucx.Version()
	need.Loaded(t, need.UCX, err, ucx.ErrNotInstalled)
	defer func() { JobMachines = 1 }()
	JobMachines = 2
	spoilQueues(t, func(number int, q *rocm.Queue) error {
		if number == 2 {
			return errors.Join(errors.New("none left"), q.Close())
		}
		return nil
	})
	const length = 64
	process := OpenJob(t, "gpu", "always", 2, 4096, length)
	require.Contains(t, process.WhyNoQueues, "none left")
	require.True(t, process.UsesPackets)
	from, to := process.Endpoints[0].(*GPU), process.Endpoints[1].(*GPU)
	require.Equal(t, []Path{Stores, Network}, []Path{from.Links[0].Path, from.Links[1].Path})
	sent, got, src := bytes.Repeat([]byte("sent"), length/4), make([]byte, length), from.Heaps[0].Slice(abi.HeapReserve, length)
	require.NoError(t, errors.Join(from.Copy(src, Span{Host: sent, Len: length}), from.Put(abi.HeapReserve, src, 1), from.Quiet(),
		to.Copy(Span{Host: got, Len: length}, to.Heaps[1].Slice(abi.HeapReserve, length))))
	require.Equal(t, sent, got)
}

func TestAJobHasOneVendorsGPUs(t *testing.T) {
	peers := []Peer{{PeerID: PeerID{Vendor: hip.AMD}}, {}, {PeerID: PeerID{Vendor: hip.NVIDIA}}}
	_, err := new(Process).loadProgram(&hip.Device{Vendor: hip.AMD}, peers, false)
	require.ErrorContains(t, err, "the GPU of PE 2 is nvidia's, and this process's is amd's")
}

func TestAQuietAsksEveryQueueForOneReceiptBeforeItWaits(t *testing.T) {
	needGPU(t, need.AMD, hip.AMD)
	const pes, bytes = 3, 64
	g, queues := OpenJob(t, "gpu", "always", pes, 4096, bytes).Endpoints[0].(*GPU), make([]abi.Queue, pes)
	table := g.local(unsafe.Offsetof(abi.Local{}.Queues))
	// newSlots returns how many each queue has been given since the last call.
	newSlots := func() (slots [pes]uint64) {
		now := make([]abi.Queue, pes)
		require.NoError(t, g.Device.Download(g.current, shm.Bytes(now), table))
		for pe := range now {
			slots[pe] = (now[pe].Committed - queues[pe].Committed) / abi.SlotBytes
		}
		queues = now
		return slots
	}
	putToAll := func() {
		for pe := range pes {
			require.NoError(t, g.Put(abi.HeapReserve+bytes, g.Heaps[0].Slice(abi.HeapReserve, bytes), pe))
		}
	}
	newSlots()

	putToAll()
	require.NoError(t, errors.Join(g.Quiet(), g.Quiet()))
	require.Equal(t, [pes]uint64{2, 2, 2}, newSlots(), "a copy and a receipt")

	// The first queue's doorbell now misses its copy engine, and a quiet gives up on it soon.
	queues[0].WritePtr += 8
	queues[0].Doorbell = queues[0].WritePtr
	require.NoError(t, g.Device.Upload(g.current, table, shm.Bytes(queues[:1])))
	g.SetTimeout(50 * time.Microsecond)
	putToAll()
	for _, want := range [][pes]uint64{{2, 2, 2}, {0, 0, 0}} {
		timeout, ok := errors.AsType[*control.TimeoutError](g.Quiet())
		require.True(t, ok)
		require.Zero(t, timeout.Peer)
		require.Equal(t, want, newSlots(), "each queue gets a receipt, and no second one while that is on its way")
	}
}
