package dispatch_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/testing/need"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// How NVIDIA's proxy process lets an RDMA card reach a GPU.

var decodeShape = dispatch.Config{Hidden: 2048, Experts: 32, TopK: 8, MaxTokens: 16}

func (r *rig) decodeStep(seed int) {
	r.round(r.step(seed, nil, slices.Repeat([]int{r.config.MaxTokens}, r.pe.Size())...))
}

// eachWithAProxyProcess runs a test on a job of so many machines. withCard gives the proxy the stand-in RDMA card.
func eachWithAProxyProcess(t *testing.T, machines int, withCard bool, test func(t *testing.T, target Target)) {
	Each(t, []Target{GPU.Split(machines)}, func(t *testing.T, target Target) {
		need.That(t, need.NVIDIA, endpoint.NetworkThreads[NeedGPUs(t)[0].Vendor] == nil)
		if withCard {
			card := os.Getenv("MOESHMEM_TEST_CARD")
			need.That(t, need.Card, card != "")
			t.Setenv("MOESHMEM_UCX_LIBRARY", card)
		}
		test(t, target)
	})
}

func TestTheMemoryForUCXExportsAsDMABufs(t *testing.T) {
	Label(t, Core)
	eachWithAProxyProcess(t, 2, false, func(t *testing.T, target Target) {
		target.RunProcesses(t, 4, func(pe *shmem.PE) {
			r := newRig(t, target, pe, decodeShape)
			report := Must(endpoint.Of(pe).Info().Network.Report())(t)
			require.GreaterOrEqual(t, report.GPURegions, 3, "the heap, the exchange's memory and the rig's")
			require.Equal(t, report.GPURegions, report.DMABufs)
			r.decodeStep(1)
			r.close()
			require.Equal(t, report.GPURegions-2, Must(endpoint.Of(pe).Info().Network.Report())(t).GPURegions)
		})
	})
}

// proxyCalls returns the driver calls that the stand-in has logged for other processes than this.
func proxyCalls(t *testing.T, log string) (kinds []string) {
	for line := range strings.Lines(string(Must(os.ReadFile(log))(t))) {
		if process, kind, _ := strings.Cut(strings.TrimSpace(line), " "); process != fmt.Sprint(os.Getpid()) {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

func TestADecodeStepAcrossMachinesMakesNoDriverCallForAPeer(t *testing.T) {
	const machines, steps = 4, 3
	for _, c := range []struct {
		name, rma, ordering string
		pes                 int
		// flushes is the most that a PE needs in a step.
		flushes int
	}{
		{"one GPU a machine", "always", "100", machines, 0},
		{"writes in order for all GPUs", "auto", "200", 3 * machines, 0},
		{"writes in order for the owner", "always", "100", 3 * machines, machines - 1},
		{"writes in no order", "auto", "0", machines, 2 * (machines - 1)},
	} {
		t.Run(c.name, func(t *testing.T) {
			eachWithAProxyProcess(t, machines, true, func(t *testing.T, target Target) {
				log := filepath.Join(t.TempDir(), "calls")
				t.Setenv("MOESHMEM_HOSTGPU_CALLS", log)
				t.Setenv("MOESHMEM_HOSTGPU_CARD_ORDERING", c.ordering)
				t.Setenv("MOESHMEM_UCX_RMA", c.rma)
				target.Config.Devices = []int{0} // one proxy's calls are then in order
				var calls []string
				var meetings [2][4]sync.WaitGroup
				for i := range 8 {
					meetings[i/4][i%4].Add(c.pes)
				}
				target.Run(t, c.pes, func(pe *shmem.PE) {
					eachLayout(t, target, pe, decodeShape, func(r *rig) {
						meetings := meetings[slices.Index(layouts, r.config.Layout)][:]
						// A barrier would add flags of its own.
						meet := func() {
							r.ok(pe.Quiet())
							meetings[0].Done()
							meetings[0].Wait()
							meetings = meetings[1:]
						}
						meet()
						before := len(proxyCalls(t, log))
						meet()
						for seed := range steps {
							r.decodeStep(seed)
						}
						if meet(); r.me == 0 {
							calls = append(calls, proxyCalls(t, log)[before:]...)
						}
						meet()
					})
				})
				flushes := strings.Count(strings.Join(calls, " "), "flush")
				require.Equal(t, strings.Repeat("flush store sync ", flushes), strings.Join(append(calls, ""), " "))
				require.LessOrEqual(t, flushes, c.flushes*c.pes*steps*len(layouts))
				require.Equal(t, c.flushes != 0, flushes != 0)
			})
		})
	}
}

func TestWhereNoCardReachesTheGPUAJobWarnsAndUsesBatches(t *testing.T) {
	eachWithAProxyProcess(t, 2, true, func(t *testing.T, target Target) {
		t.Setenv("MOESHMEM_UCX_RMA", "auto")
		for dmaBufs, says := range []string{`WARN .* rma=false gpudirect=false put_flags=none why=".*open kernel module`, "rma=true gpudirect=true put_flags=all"} {
			var log strings.Builder
			t.Setenv("MOESHMEM_HOSTGPU_DMA_BUFS", fmt.Sprint(dmaBufs))
			target.Config.Logger = slog.New(slog.NewTextHandler(&log, nil))
			target.Run(t, 2, func(pe *shmem.PE) {
				eachLayout(t, target, pe, decodeShape, func(r *rig) { r.decodeStep(1) })
			})
			require.Regexp(t, says, log.String())
			require.Equal(t, dmaBufs == 0, strings.Contains(log.String(), "WARN"))
		}
	})
}
