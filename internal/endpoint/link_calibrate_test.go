package endpoint

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/bootstrap"
	"github.com/moeshmem/moeshmem/internal/testing/need"
)

func settings(backend, mode string, pes int) Settings {
	return Settings{
		Backend: backend, PEs: pes, Split: 1, HeapBytes: 2 << 20, HostHeap: true, SDMA: mode, Threshold: 128 << 10,
		Timeout: time.Minute, Log: slog.New(slog.DiscardHandler), Devices: []int{0},
	}
}

func open(t testing.TB, s Settings) *Node {
	n, err := Open(t.Context(), s, nil)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, n.Close()) })
	return n
}

func replaceMeasure(t *testing.T, with func(Endpoint, int) (Figures, error)) {
	measure = with
	t.Cleanup(func() { measure = Measure })
}

func TestMeasuringLeavesNoTrace(t *testing.T) {
	for _, backend := range []string{"cpu", "gpu"} {
		t.Run(backend, func(t *testing.T) {
			if backend == "gpu" {
				needGPU(t, need.NVIDIA, hip.NVIDIA)
			}
			n := open(t, settings(backend, "auto", 3))
			first := n.Endpoints[0].Info().Links[1]
			for _, rate := range []float64{first.PacketRate, first.StoreRate, first.PackRate} {
				require.True(t, rate > 0 && !math.IsInf(rate, 0), "%+v", first)
			}
			require.EqualValues(t, 128<<10, first.Threshold)
			for pe, e := range n.Endpoints {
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

// countingPuts notes the bytes that each path had carried when the counters were cleared.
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
		s := settings("cpu", "on", 2)
		s.Threshold = threshold
		pe := &countingPuts{CPU: open(t, s).Endpoints[0].(*CPU)}
		_, err := Measure(pe, 1)
		require.NoError(t, err)
		require.Greater(t, min(pe.seen[1].PacketBytes, pe.seen[1].StoreBytes, pe.seen[0].StoreBytes), uint64(128<<10), "%+v", pe.seen)
		require.Equal(t, threshold, pe.Links[1].Threshold)
	}
}

func TestAJobMeasuresOnlyWhatItsModeNeeds(t *testing.T) {
	var calls int
	replaceMeasure(t, func(Endpoint, int) (Figures, error) {
		calls++
		return figures(time.Microsecond, 1, 1, 1), nil
	})
	tinyHeap := settings("cpu", "auto", 2)
	tinyHeap.HeapBytes = 4096
	for _, c := range []struct {
		Settings
		calls int
		least int64
	}{
		{settings("cpu", "auto", abi.MaxNearPEs), 1, Never},
		{settings("cpu", "auto", 1), 0, Never},
		{tinyHeap, 0, 128 << 10},
		{settings("cpu", "on", 2), 0, 128 << 10},
		{settings("cpu", "always", 2), 0, 128 << 10},
		{settings("cpu", "off", 2), 0, Never},
	} {
		calls = 0
		least := open(t, c.Settings).Endpoints[0].Info().LeastCrossover()
		require.Equal(t, []any{c.calls, c.least}, []any{calls, least}, "%d PEs under %s", c.PEs, c.SDMA)
	}
}

// madeUpJob gives CPU endpoints the links of GPUs in madeUpMachine.
func madeUpJob(t *testing.T, queue QueueKind, gpus ...string) (*Node, Settings) {
	s := settings("cpu", "on", len(gpus))
	n := open(t, s)
	s.Backend, s.SDMA, s.HostHeap = "gpu", "auto", false
	for _, e := range n.Endpoints {
		p := e.Info()
		links, err := chooseLinks(s, p.Me, p.Home, gpus, queue, madeUpMachine)
		require.NoError(t, err)
		p.Settings, p.Links = s, links
	}
	return n, s
}

func TestEachKindOfLinkIsMeasuredOnceForAll(t *testing.T) {
	nvlink, pcie := figures(15*time.Microsecond, 400, 320, 2000), figures(12*time.Microsecond, 55, 50, 2000)
	var measured [][2]int
	replaceMeasure(t, func(e Endpoint, peer int) (Figures, error) {
		measured = append(measured, [2]int{e.Info().Me, peer})
		return map[Atomics]Figures{NativeAtomics: nvlink, NoAtomics: pcie}[e.Info().Links[peer].Atomics], nil
	})
	n, s := madeUpJob(t, ProxyQueue, "C", "A", "B")
	require.NoError(t, n.calibrate(t.Context(), s))
	require.Equal(t, [][2]int{{0, 1}, {1, 2}}, measured)
	slow, _ := pcie.crossovers(deviceHeap)
	slow = together(slow, 2)
	fast, _ := nvlink.crossovers(deviceHeap)
	for pe, want := range [][]int64{{abi.NoCrossover, slow, slow}, {slow, abi.NoCrossover, fast}, {slow, fast, abi.NoCrossover}} {
		var told abi.Context
		n.Endpoints[pe].Info().describeLinks(&told)
		require.Equal(t, want, []int64{int64(told.Crossovers[0]), int64(told.Crossovers[1]), int64(told.Crossovers[2])}, "PE %d", pe)
		require.Equal(t, slow, n.Endpoints[pe].Info().LeastCrossover())
	}

	n, s = madeUpJob(t, HardwareQueue, "A", "B")
	require.NoError(t, n.calibrate(t.Context(), s))
	require.Len(t, measured, 2, "hardware queues keep the threshold")
	require.Equal(t, s.Threshold, n.Endpoints[0].Info().LeastCrossover())
}

func TestCancellingEndsAMeasurementThatWaits(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cause := errors.New("enough")
	replaceMeasure(t, func(e Endpoint, peer int) (Figures, error) {
		cancel(cause)
		require.False(t, e.Info().Await(func() bool { return false }))
		require.ErrorIs(t, e.Info().Node.Aborted(), cause, "the wait ran to its deadline")
		return Figures{}, e.Info().Stalled(peer, AwaitedQueue)
	})
	_, err := Open(ctx, settings("cpu", "auto", 2), nil)
	require.ErrorIs(t, err, cause)
	require.ErrorContains(t, err, "measuring the link from PE 0 to PE 1")
}

// In each job one PE is killed: the one that measures, or the one whose heap it writes to.
func TestProcessesAgreeOnFiguresOrHearOfADeath(t *testing.T) {
	const pes, victimVariable = 3, "MOESHMEM_TEST_VICTIM"
	if victim, launched := os.LookupEnv(victimVariable); launched {
		joinAndReport(t, victim == os.Getenv("MOESHMEM_RANK"))
		return
	}
	for _, victim := range []int{nobody, 0, 1} {
		reports := make([]string, pes)
		var running sync.WaitGroup
		for rank := range pes {
			command := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
			command.Env = append(os.Environ(), fmt.Sprint(victimVariable, "=", victim), fmt.Sprint("MOESHMEM_RANK=", rank),
				fmt.Sprint("MOESHMEM_PES=", pes), fmt.Sprint("MOESHMEM_JOB=calibrate", os.Getpid(), "-", victim+1))
			running.Go(func() {
				output, _ := command.Output() // a victim's status says nothing
				reports[rank] = string(output)
			})
		}
		running.Wait()
		for rank, report := range reports {
			if victim == nobody {
				require.Regexp(t, `^figures {Latency:\S+ PacketRate:[1-9]`, report)
				require.Equal(t, reports[0], report)
			} else if rank != victim {
				require.Contains(t, report, fmt.Sprintf("rank %d exited", victim))
			}
		}
	}
}

func joinAndReport(t *testing.T, dies bool) {
	identity, _, err := bootstrap.FromEnvironment(os.Getenv)
	require.NoError(t, err)
	group, err := bootstrap.Join(t.Context(), identity, time.Minute)
	require.NoError(t, err)
	s := settings("cpu", "on", identity.Size)
	n, err := Open(t.Context(), s, &Process{Identity: identity, Group: group})
	require.NoError(t, err)
	if dies && identity.Rank == 0 {
		replaceMeasure(t, func(Endpoint, int) (Figures, error) { panic("killed") })
	} else if dies {
		_, err := n.gatherKinds(t.Context(), [][]linkKind{n.Endpoints[0].Info().kindsToMeasure()})
		panic(fmt.Sprint("killed ", err))
	}
	s.SDMA = "auto"
	if err := n.calibrate(t.Context(), s); err != nil {
		fmt.Println(err)
	} else {
		fmt.Printf("figures %+v\n", n.Endpoints[0].Info().Links[(identity.Rank+1)%identity.Size].Figures)
	}
	require.NoError(t, errors.Join(n.Close(), group.Close()))
}

// BenchmarkStart shows what measuring adds to the start of a job.
func BenchmarkStart(b *testing.B) {
	for _, backend := range []string{"cpu", "gpu"} {
		b.Run(backend, func(b *testing.B) {
			pes := abi.MaxNearPEs
			if _, err := hip.Devices(); backend == "gpu" {
				need.Loaded(b, need.GPU, err, hip.ErrNoDriver)
				pes = 2
			}
			s := settings(backend, "on", pes)
			s.HeapBytes = MeasuredBytes
			var spent time.Duration
			for b.Loop() {
				s.SDMA = "on"
				n, err := Open(b.Context(), s, nil)
				require.NoError(b, err)
				start := time.Now()
				s.SDMA = "auto"
				require.NoError(b, n.calibrate(b.Context(), s))
				spent += time.Since(start)
				require.NoError(b, n.Close())
			}
			b.ReportMetric(spent.Seconds()*1e3/float64(b.N), "ms-measuring/op")
		})
	}
}
