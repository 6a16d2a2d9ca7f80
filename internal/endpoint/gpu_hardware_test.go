package endpoint

import (
	"bytes"
	"errors"
	"log/slog"
	"strings"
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
)

func needGPU(t *testing.T, what need.Thing, vendor hip.Vendor) {
	devices, err := hip.Devices()
	need.Loaded(t, need.GPU, err, hip.ErrNoDriver)
	need.That(t, what, devices[0].Vendor == vendor)
}

func TestWithoutAWorkingQueueTheJobUsesStores(t *testing.T) {
	needGPU(t, need.AMD, hip.AMD)
	const threshold = 4096
	makeQueue, timeout, logger := newQueue, trialTimeout, slog.Default()
	defer func() { newQueue, trialTimeout = makeQueue, timeout; slog.SetDefault(logger) }()
	for says, spoil := range map[string]func(*rocm.Queue) error{
		"PE 1 can make no queue to PE 0: none left": func(q *rocm.Queue) error { return errors.Join(errors.New("none left"), q.Close()) },
		"ran no packet": func(q *rocm.Queue) error {
			q.WritePtr += 8
			q.Doorbell, trialTimeout = q.WritePtr, 50*time.Microsecond
			return nil
		},
	} {
		made := 0
		trialTimeout = timeout
		newQueue = func(gpu *rocm.GPU, peer uint32) (*rocm.Queue, error) {
			q, err := makeQueue(gpu, peer)
			if made++; err == nil && made == 3 {
				err = spoil(q)
			}
			return q, err
		}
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
	}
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
