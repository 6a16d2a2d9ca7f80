package endpoint

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/testing/need"
)

func TestMeasuringLeavesNoTrace(t *testing.T) {
	for _, backend := range []string{"cpu", "gpu"} {
		t.Run(backend, func(t *testing.T) {
			if backend == "gpu" {
				needGPU(t, need.NVIDIA, hip.NVIDIA)
			}
			process := OpenJob(t, backend, "auto", 3, 2<<20, 128<<10)
			first := process.Endpoints[0].Info().Links[1]
			for _, rate := range []float64{first.PacketRate, first.StoreRate, first.PackRate} {
				require.True(t, rate > 0 && !math.IsInf(rate, 0), "%+v", first)
			}
			require.EqualValues(t, 128<<10, first.Threshold)
			for pe, e := range process.Endpoints {
				require.Equal(t, first, e.Info().Links[(pe+2)%3])
				require.EqualValues(t, Never, e.Info().LeastCrossover(), "a host heap's segments")
				traffic, waits, err := e.Counters()
				require.NoError(t, err)
				require.Equal(t, make([]abi.Traffic, 3), traffic)
				require.False(t, slices.ContainsFunc(waits, func(w abi.Waits) bool { return w.Queue.Ns+w.Peer.Ns+w.RingFull != 0 }))
				require.Zero(t, slices.Max(e.Info().Heaps[pe].Host))
				if g, ok := e.(*GPU); ok {
					require.Equal(t, g.Context, g.transfer.Args.Context)
					require.EqualValues(t, []any{uint64(128 << 10), uint32(abi.NoCrossover)}, []any{g.Context.Threshold, g.Context.Crossovers[1]})
				}
			}
		})
	}
}

// countingPuts records the bytes that each path had carried when the counters were cleared.
type countingPuts struct {
	*CPU
	seen []abi.Traffic
}

func (c *countingPuts) clearCounters() (err error) {
	c.seen, err = c.Traffic()
	return errors.Join(err, c.CPU.clearCounters())
}

func TestMeasuringTakesEachPathWhateverTheThreshold(t *testing.T) {
	for _, threshold := range []int64{1, 1 << 40} {
		pe := &countingPuts{CPU: OpenJob(t, "cpu", "on", 2, 2<<20, threshold).Endpoints[0].(*CPU)}
		_, err := Measure(pe, 1)
		require.NoError(t, err)
		require.Greater(t, min(pe.seen[1].PacketBytes, pe.seen[1].StoreBytes, pe.seen[0].StoreBytes), uint64(128<<10), "%+v", pe.seen)
		require.Equal(t, threshold, pe.Links[1].Threshold)
	}
}
