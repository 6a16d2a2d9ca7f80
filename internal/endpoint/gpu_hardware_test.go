package endpoint

import (
	"bytes"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/rocm"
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
	makeQueue, timeLimit, logger := newQueue, trialTimeout, slog.Default()
	defer func() { newQueue, trialTimeout = makeQueue, timeLimit; slog.SetDefault(logger) }()
	for says, spoil := range map[string]func(*rocm.Queue) error{
		"PE 1 can make no queue to PE 0: none left": func(q *rocm.Queue) error { return errors.Join(errors.New("none left"), q.Close()) },
		"ran no packet": func(q *rocm.Queue) error {
			q.WritePtr += 8
			q.Doorbell, trialTimeout = q.WritePtr, 50*time.Microsecond
			return nil
		},
	} {
		made := 0
		trialTimeout = timeLimit
		newQueue = func(gpu *rocm.GPU, peer uint32) (*rocm.Queue, error) {
			q, err := makeQueue(gpu, peer)
			if made++; err == nil && made == 3 {
				err = spoil(q)
			}
			return q, err
		}
		var log strings.Builder
		slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
		n, err := Open(t.Context(), Settings{
			Backend: "gpu", PEs: 2, HeapBytes: threshold, SDMA: "always", Threshold: threshold, Timeout: time.Minute,
			Log: slog.New(slog.DiscardHandler),
		}, nil)
		require.NoError(t, err)
		require.False(t, n.UsesPackets)
		require.Equal(t, 1, strings.Count(log.String(), "\n"), log.String())
		require.Contains(t, log.String(), says)

		// PE 0's own queues were sound.
		g, sent, got := n.Endpoints[0].(*GPU), bytes.Repeat([]byte(says), threshold)[:threshold], make([]byte, threshold)
		src := g.Heaps[0].Slice(abi.HeapReserve, threshold)
		require.NoError(t, errors.Join(g.Copy(src, Span{Host: sent, Len: threshold}), g.Put(abi.HeapReserve, src, 1), g.Quiet(),
			g.Copy(Span{Host: got, Len: threshold}, g.Heaps[1].Slice(abi.HeapReserve, threshold))))
		require.Equal(t, sent, got)
		traffic, err := g.Traffic()
		require.NoError(t, err)
		require.Equal(t, []abi.Traffic{{}, {StorePuts: 1, StoreBytes: threshold}}, traffic)
		require.NoError(t, n.Close())
	}
}
