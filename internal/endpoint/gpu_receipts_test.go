package endpoint

import (
	"errors"
	"log/slog"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/testing/need"
)

func TestAQuietAsksEveryQueueForOneReceiptBeforeItWaits(t *testing.T) {
	needGPU(t, need.AMD, hip.AMD)
	const pes, bytes = 3, 64
	n, err := Open(t.Context(), Settings{
		Backend: "gpu", PEs: pes, HeapBytes: 4096, SDMA: "always", Threshold: bytes, Timeout: time.Minute,
		Log: slog.New(slog.DiscardHandler),
	}, nil)
	require.NoError(t, err)
	defer func() { require.NoError(t, n.Close()) }()
	g, queues := n.Endpoints[0].(*GPU), make([]abi.Queue, pes)
	table := g.local(unsafe.Offsetof(abi.Local{}.Queues))
	// newSlots returns how many each queue has been given since the last call.
	newSlots := func() (slots [pes]uint64) {
		now := make([]abi.Queue, pes)
		require.NoError(t, g.Device.Download(g.stream, shm.Bytes(now), table))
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

	// The first queue's engine now hears nothing, and a quiet gives up on it soon.
	queues[0].WritePtr += 8
	queues[0].Doorbell = queues[0].WritePtr
	require.NoError(t, g.Device.Upload(g.stream, table, shm.Bytes(queues[:1])))
	impatient := g.Context
	impatient.TimeoutNs = 50_000
	g.setContext(impatient)
	putToAll()
	for _, want := range [][pes]uint64{{2, 2, 2}, {0, 0, 0}} {
		timeout, ok := errors.AsType[*TimeoutError](g.Quiet())
		require.True(t, ok)
		require.Zero(t, timeout.Peer)
		require.Equal(t, want, newSlots(), "each queue gets a receipt, and no second one while that is on its way")
	}
}
