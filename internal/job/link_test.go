package job

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/bootstrap"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/testing/need"
)

// A and B have NVLink, both reach C over PCIe, and nothing reaches D.
func madeUpMachine(from, to string) (access, error) {
	switch pair := from + to; {
	case strings.Contains(pair, "D"):
		return noAccess, nil
	case strings.Contains(pair, "C"):
		return accessWithoutAtomics, nil
	}
	return fullAccess, nil
}

func TestEachLinkTakesItsPath(t *testing.T) {
	const threshold = 4096
	type links = []endpoint.Link
	stores := func(a endpoint.Atomics) endpoint.Link {
		return endpoint.Link{Atomics: a, Threshold: endpoint.Never, Crossover: endpoint.Never}
	}
	packets := func(a endpoint.Atomics) endpoint.Link {
		return endpoint.Link{Path: endpoint.CopyEngine, Queue: endpoint.ProxyQueue, Atomics: a, Threshold: threshold, Crossover: threshold}
	}
	const yes, no = endpoint.NativeAtomics, endpoint.NoAtomics
	gpus := []string{"A", "A", "B", "C"}
	for name, c := range map[string]struct {
		settings Settings
		gpus     []string
		me       int
		want     links
	}{
		"packets serve other GPUs alone": {Settings{SDMA: "auto"}, gpus, 0, links{stores(yes), stores(yes), packets(yes), packets(no)}},
		"the other end agrees":           {Settings{SDMA: "auto"}, gpus, 3, links{packets(no), packets(no), packets(no), stores(yes)}},
		"on":                             {Settings{SDMA: "on"}, gpus, 0, links{stores(yes), stores(yes), packets(yes), packets(no)}},
		"always":                         {Settings{SDMA: "always"}, gpus, 2, links{packets(yes), packets(yes), packets(yes), packets(no)}},
		"off":                            {Settings{SDMA: "off"}, gpus, 2, links{stores(yes), stores(yes), stores(yes), stores(no)}},
		"a host heap needs no peers":     {Settings{SDMA: "auto", HostHeap: true}, []string{"A", "D"}, 0, links{packets(no), packets(no)}},
		"a host heap with one GPU":       {Settings{SDMA: "auto", HostHeap: true}, []string{"A"}, 0, links{packets(endpoint.UnprovenAtomics)}},
		"CPU":                            {Settings{SDMA: "auto", HostHeap: true}, make([]string, 3), 1, links{packets(yes), stores(yes), packets(yes)}},
	} {
		c.settings.Threshold = threshold
		got, err := chooseLinks(c.settings, c.me, control.Machine{First: 0, Count: len(c.gpus)}, c.gpus, endpoint.ProxyQueue, madeUpMachine)
		require.NoError(t, err, name)
		require.Equal(t, c.want, got, name)
	}
	auto := Settings{SDMA: "auto", Threshold: threshold}
	_, err := chooseLinks(auto, 0, control.Machine{First: 0, Count: 3}, []string{"A", "B", "D"}, endpoint.ProxyQueue, madeUpMachine)
	require.ErrorContains(t, err, "PE 0 has no peer access to that of PE 2")
	got, err := chooseLinks(auto, 1, control.Machine{First: 1, Count: 2}, []string{"D", "A", "B"}, endpoint.ProxyQueue, madeUpMachine)
	require.NoError(t, err, "another machine's GPU needs no peer access")
	require.Equal(t, links{{Path: endpoint.Network, Queue: endpoint.ProxyQueue}, stores(yes), packets(yes)}, got)
}

func settings(backend, mode string, pes int) Settings {
	return Settings{
		Backend: backend, PEs: pes, Split: 1, HeapBytes: 2 << 20, HostHeap: true, SDMA: mode, Threshold: 128 << 10,
		Timeout: time.Minute, Log: slog.New(slog.DiscardHandler), Devices: []int{0},
	}
}

// started is Open, but returns the starter so that a test can run a step again.
func started(t testing.TB, settings Settings, launch *Launch) *starter {
	s := &starter{Settings: settings, process: new(endpoint.Process), launch: launch}
	require.NoError(t, s.start(t.Context()))
	t.Cleanup(func() { require.NoError(t, s.process.Close()) })
	return s
}

func replaceMeasure(t *testing.T, with func(endpoint.Endpoint, int) (endpoint.Figures, error)) {
	measure = with
	t.Cleanup(func() { measure = endpoint.Measure })
}

func TestAJobMeasuresOnlyWhatItsModeNeeds(t *testing.T) {
	var calls int
	replaceMeasure(t, func(endpoint.Endpoint, int) (endpoint.Figures, error) {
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
		{settings("cpu", "auto", abi.MaxNearPEs), 1, endpoint.Never},
		{settings("cpu", "auto", 1), 0, endpoint.Never},
		{tinyHeap, 0, 128 << 10},
		{settings("cpu", "on", 2), 0, 128 << 10},
		{settings("cpu", "always", 2), 0, 128 << 10},
		{settings("cpu", "off", 2), 0, endpoint.Never},
	} {
		calls = 0
		least := started(t, c.Settings, nil).pes[0].LeastCrossover()
		require.Equal(t, []any{c.calls, c.least}, []any{calls, least}, "%d PEs under %s", c.PEs, c.SDMA)
	}
}

// madeUpJob gives CPU endpoints the links of GPUs in madeUpMachine.
func madeUpJob(t *testing.T, queue endpoint.QueueKind, gpus ...string) *starter {
	s := started(t, settings("cpu", "on", len(gpus)), nil)
	s.Backend, s.SDMA, s.HostHeap = "gpu", "auto", false
	for _, p := range s.pes {
		links, err := chooseLinks(s.Settings, p.Me, p.Home, gpus, queue, madeUpMachine)
		require.NoError(t, err)
		p.Links = links
	}
	return s
}

func TestEachKindOfLinkIsMeasuredOnceForAll(t *testing.T) {
	nvlink, pcie := figures(15*time.Microsecond, 400, 320, 2000), figures(12*time.Microsecond, 55, 50, 2000)
	var measured [][2]int
	replaceMeasure(t, func(e endpoint.Endpoint, peer int) (endpoint.Figures, error) {
		measured = append(measured, [2]int{e.Info().Me, peer})
		return map[endpoint.Atomics]endpoint.Figures{endpoint.NativeAtomics: nvlink, endpoint.NoAtomics: pcie}[e.Info().Links[peer].Atomics], nil
	})
	s := madeUpJob(t, endpoint.ProxyQueue, "C", "A", "B")
	require.NoError(t, s.calibrate(t.Context()))
	require.Equal(t, [][2]int{{0, 1}, {1, 2}}, measured)
	slow, _ := crossovers(pcie, deviceHeap)
	slow = endpoint.CrossoverOfSeveral(slow, 2)
	fast, _ := crossovers(nvlink, deviceHeap)
	for pe, want := range [][]int64{{abi.NoCrossover, slow, slow}, {slow, abi.NoCrossover, fast}, {slow, fast, abi.NoCrossover}} {
		var told abi.Context
		s.pes[pe].DescribeLinks(&told)
		require.Equal(t, want, []int64{int64(told.Crossovers[0]), int64(told.Crossovers[1]), int64(told.Crossovers[2])}, "PE %d", pe)
		require.Equal(t, slow, s.pes[pe].LeastCrossover())
	}

	s = madeUpJob(t, endpoint.HardwareQueue, "A", "B")
	require.NoError(t, s.calibrate(t.Context()))
	require.Len(t, measured, 2, "hardware queues keep the threshold")
	require.Equal(t, s.Threshold, s.pes[0].LeastCrossover())
}

func TestCancellingEndsAMeasurementThatWaits(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cause := errors.New("enough")
	replaceMeasure(t, func(e endpoint.Endpoint, peer int) (endpoint.Figures, error) {
		cancel(cause)
		require.False(t, e.Info().Await(func() bool { return false }))
		require.ErrorIs(t, e.Info().Aborted(), cause, "the wait ran to its deadline")
		return endpoint.Figures{}, e.Info().StalledOnQueue(peer)
	})
	_, err := Open(ctx, settings("cpu", "auto", 2), nil)
	require.ErrorIs(t, err, cause)
	require.ErrorContains(t, err, "measuring the link from PE 0 to PE 1")
}

// In each job one PE is killed: the one that measures, or the one whose heap it writes to.
func TestProcessesAgreeOnFiguresOrLearnOfADeath(t *testing.T) {
	const pes, nobody, victimVariable = 3, -1, "MOESHMEM_TEST_VICTIM"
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
	s := started(t, settings("cpu", "on", identity.Size), &Launch{identity, group})
	if dies && identity.Rank == 0 {
		replaceMeasure(t, func(endpoint.Endpoint, int) (endpoint.Figures, error) { panic("killed") })
	} else if dies {
		_, err := gather(t.Context(), s.launch, []linkKinds{kindsToMeasure(s.pes[0])})
		panic(fmt.Sprint("killed ", err))
	}
	s.SDMA = "auto"
	if err := s.calibrate(t.Context()); err != nil {
		fmt.Println(err)
	} else {
		fmt.Printf("figures %+v\n", s.pes[0].Links[(identity.Rank+1)%identity.Size].Figures)
	}
	require.NoError(t, errors.Join(s.process.Close(), group.Close()))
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
			unmeasured := settings(backend, "on", pes)
			unmeasured.HeapBytes = endpoint.MeasuredBytes
			var spent time.Duration
			for b.Loop() {
				s := started(b, unmeasured, nil)
				start := time.Now()
				s.SDMA = "auto"
				require.NoError(b, s.calibrate(b.Context()))
				spent += time.Since(start)
				require.NoError(b, s.process.Close())
			}
			b.ReportMetric(spent.Seconds()*1e3/float64(b.N), "ms-measuring/op")
		})
	}
}

func figures(latency time.Duration, packetGBs, storeGBs, packGBs float64) endpoint.Figures {
	return endpoint.Figures{Latency: latency, PacketRate: packetGBs * 1e9, StoreRate: storeGBs * 1e9, PackRate: packGBs * 1e9}
}

// For the first case, stores may take 1.05/320 = 3.281 ps a byte and packets take 1/400 + 0.5/2000 = 2.75.
// So 6 µs are made up after 11.3 MB. Seven copies have 2.5 times the latency, which makes 4.03 MB each.
func TestCrossoversFollowTheFigures(t *testing.T) {
	const us, never, threshold = time.Microsecond, float64(endpoint.Never), 128 << 10
	for name, c := range map[string]struct {
		endpoint.Figures
		peers          int
		medium         medium
		segment, share float64
	}{
		"NVLink":                         {figures(6*us, 400, 320, 2000), 7, deviceHeap, 4.034e6, 2.743e6},
		"NVLink to one peer":             {figures(6*us, 400, 320, 2000), 1, deviceHeap, 11.29e6, 7.68e6},
		"NVLink that stores fill":        {figures(6*us, 400, 400, 2000), 7, deviceHeap, never, 17.14e6},
		"packing slower than packets":    {figures(6*us, 400, 320, 380), 7, deviceHeap, never, 2.743e6},
		"no latency to speak of":         {figures(1, 400, 320, 2000), 7, deviceHeap, threshold, threshold},
		"PCIe between GPUs":              {figures(6*us, 55, 50, 2000), 3, deviceHeap, 1.168e6, 1.0645e6},
		"packets slower than stores":     {figures(6*us, 45, 50, 2000), 3, deviceHeap, never, never},
		"PCIe to a host heap":            {figures(6*us, 55, 50, 45), 3, hostHeap, never, 1.0645e6},
		"the same, with a lucky packing": {figures(6*us, 55, 20, 500), 3, hostHeap, never, threshold},
		"CPU":                            {figures(us, 20, 20, 20), 7, cpuHeap, never, never},
		"CPU, with unlucky stores":       {figures(1, 24, 12, 24), 7, cpuHeap, never, never},
	} {
		link := calibrated(endpoint.Link{Path: endpoint.CopyEngine, Queue: endpoint.ProxyQueue, Threshold: threshold}, c.Figures, c.peers, c.medium)
		require.InEpsilon(t, c.segment, float64(link.Crossover), 0.001, name)
		require.InEpsilon(t, c.share, float64(link.LeastShare(c.peers)), 0.001, name)
		require.True(t, link.UsesPackets(threshold) && !link.UsesPackets(threshold-1), "%s: puts keep the threshold", name)
		require.False(t, link.PacksSegment(link.Crossover-1), name)
		require.Equal(t, c.segment != never, link.PacksSegment(1<<46), name)
	}
}
