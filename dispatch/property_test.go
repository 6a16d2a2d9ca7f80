package dispatch_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/testing/proptest"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// scenario is an exchange and the calls made on it.
type scenario struct {
	config dispatch.Config
	calls  []call
}

type call struct {
	seed, lane      int
	counts          []int
	skewed, wideIDs bool
	split           []bool // by PE: they need not agree
	combines        int
}

func scenarios(pes int) *rapid.Generator[scenario] {
	return rapid.Custom(func(t *rapid.T) (s scenario) {
		c := &s.config
		c.Hidden = 8 * rapid.OneOf(rapid.IntRange(1, 40), rapid.IntRange(500, 1100)).Draw(t, "hidden/8")
		c.Experts = rapid.OneOf(rapid.IntRange(1, 20), rapid.IntRange(60, 300)).Draw(t, "experts")
		c.TopK = rapid.IntRange(1, 32).Draw(t, "top-k")
		c.MaxTokens = max(1, min(rapid.IntRange(1, 150).Draw(t, "max tokens"), 400000/(pes*c.Hidden*c.TopK)))
		c.Layout = rapid.SampledFrom(withTiled).Draw(t, "layout")
		c.Rows = rapid.SampledFrom([]dispatch.RowKind{dispatch.BF16, dispatch.FP8, dispatch.Opaque, dispatch.MXFP8, dispatch.MXFP4, dispatch.NVFP4}).Draw(t, "rows")
		c.Lanes = rapid.IntRange(1, 2).Draw(t, "lanes")
		c.Workgroups = rapid.IntRange(0, 3).Draw(t, "workgroups")
		if c.Rows == dispatch.Opaque {
			unit := rapid.SampledFrom([]int{1, 4, 16}).Draw(t, "unit")
			c.RowBytes = unit * rapid.IntRange(1, 2*c.Hidden/unit).Draw(t, "row units")
			c.ScaleBytes = unit * rapid.IntRange(0, 40).Draw(t, "scale units")
		}
		if c.Rows == dispatch.FP8 {
			c.Scales = rapid.SampledFrom([]dispatch.ScaleFormat{"", dispatch.PowerOfTwoScales, dispatch.UE8M0Scales}).Draw(t, "scales")
		}
		inWords := c.Rows != dispatch.BF16 && (c.Rows != dispatch.Opaque || (c.ScaleBytes > 0 && c.ScaleBytes%4 == 0))
		if rapid.Bool().Draw(t, "per token") && (c.Rows == dispatch.NVFP4 || (inWords && c.ScaleBytes > 4)) {
			c.Scales = dispatch.PerTokenScales
		}
		c.ColumnMajor = rapid.Bool().Draw(t, "column-major") && inWords
		c.Swizzled = rapid.Bool().Draw(t, "swizzled") && inWords && !c.ColumnMajor && c.Rows != dispatch.FP8
		c.Sources = rapid.Bool().Draw(t, "sources")
		c.Results = rapid.SampledFrom([]dispatch.RowKind{"", dispatch.BF16, dispatch.FP8}).Draw(t, "results")
		c.Elastic = rapid.IntRange(0, 3).Draw(t, "elastic") == 3
		if c.Layout == dispatch.Masked {
			c.MaxTokens = max(1, min(c.MaxTokens, 1000000/((c.Experts+pes)*c.Hidden)))
		}
		if c.Layout == dispatch.ByExpert || c.Layout == dispatch.Masked {
			c.Alignment = rapid.SampledFrom([]int{0, 2, 3}).Draw(t, "alignment")
		}
		if c.Layout == dispatch.Tiled {
			c.Alignment = rapid.IntRange(1, 4).Draw(t, "row tile")
		}
		for range 3 {
			s.calls = append(s.calls, call{
				seed: rapid.Int().Draw(t, "seed"), lane: rapid.IntRange(0, c.Lanes-1).Draw(t, "lane"),
				counts:   rapid.SliceOfN(rapid.OneOf(rapid.Just(c.MaxTokens), rapid.IntRange(0, c.MaxTokens)), pes, pes).Draw(t, "tokens"),
				skewed:   rapid.Bool().Draw(t, "skewed"),
				wideIDs:  rapid.Bool().Draw(t, "wide ids"),
				split:    rapid.SliceOfN(rapid.Bool(), pes, pes).Draw(t, "split"),
				combines: rapid.SampledFrom([]int{1, 1, 0, 2}).Draw(t, "combines"),
			})
		}
		return s
	})
}

func (s scenario) play(t *testing.T, target Target, pe *shmem.PE) {
	r := newRig(t, target, pe, s.config)
	for _, c := range s.calls {
		route := anyExpert(s.config.Experts)
		if c.skewed {
			route = func(r *rand.Rand, _, _, _ int) int64 { return r.Int64N(1 + r.Int64N(int64(s.config.Experts))) }
		}
		st := r.step(c.seed, route, c.counts...)
		r.wideIDs = c.wideIDs
		b := r.receive(st, c.lane, c.split[r.me])
		for round := range c.combines {
			// Copying results in again, or pushing them again, races with their readers, if only with the same bytes.
			if round > 0 && (s.config.Layout == dispatch.Compact || s.config.Results == dispatch.FP8 || s.config.Elastic) {
				r.ok(r.Reopen(r.stream, b))
			}
			r.ok(pe.Fill(r.lanes[c.lane].out, 0xFF))
			r.combine(st, b, c.lane, !c.split[r.me])
		}
	}
	r.close()
}

// A low threshold gives small batches runs on both sides of it.
func lowThreshold(target Target) Target {
	target.Config.SDMAThreshold = 4096
	return target
}

func TestRandomShapesMatchTheModel(t *testing.T) {
	Label(t, Core)
	Each(t, []Target{CPU, CPUStores}, func(t *testing.T, target Target) {
		proptest.Check(t, 60, func(rt *rapid.T) {
			pes := rapid.IntRange(1, 9).Draw(rt, "PEs")
			s := scenarios(pes).Draw(rt, "scenario")
			lowThreshold(target).Run(t, pes, func(pe *shmem.PE) { s.play(t, target, pe) })
		})
	})
	// A GPU job takes a second to start, so many scenarios share one.
	Each(t, GPUs, func(t *testing.T, target Target) {
		count := 16
		if target.Emulated() || target.Name == GPUAlways.Name {
			count = 5
		}
		for _, pes := range []int{1, 3, 8} {
			var drawn []scenario
			for seed := range count {
				drawn = append(drawn, scenarios(pes).Example(100*pes+seed))
			}
			lowThreshold(target).Run(t, pes, func(pe *shmem.PE) {
				for _, s := range drawn {
					s.play(t, target, pe)
				}
			})
		}
	})
}

func TestProcessesMatchTheModel(t *testing.T) {
	Label(t, Slow)
	Each(t, optionTargets, func(t *testing.T, target Target) {
		lowThreshold(target).RunProcesses(t, 3, func(pe *shmem.PE) {
			for seed := range 4 {
				scenarios(3).Example(seed).play(t, target, pe)
			}
		})
	})
}

func TestEachLimit(t *testing.T) {
	Label(t, Large)
	Each(t, optionTargets, func(t *testing.T, target Target) {
		most := 65536
		if target.Emulated() {
			most = 17000 // still more than one span of the kernel's scan
		}
		target.Run(t, 2, func(pe *shmem.PE) {
			for _, c := range []dispatch.Config{
				{Hidden: 32768, Experts: 4, TopK: 2, MaxTokens: 5},
				{Hidden: 32768, Experts: 4, TopK: 2, MaxTokens: 5, Rows: dispatch.FP8, Results: dispatch.FP8},
				{Hidden: 8, Experts: 4, TopK: 2, MaxTokens: 5, Rows: dispatch.Opaque, RowBytes: 65536, ScaleBytes: 4096},
				{Hidden: 8, Experts: 4, TopK: 2, MaxTokens: 5, Rows: dispatch.Opaque, RowBytes: 1, ScaleBytes: 4096},
				{Hidden: 8, Experts: 4096, TopK: 32, MaxTokens: 600},
				{Hidden: 8, Experts: 1, TopK: 1, MaxTokens: most},
			} {
				eachLayout(t, target, pe, c, func(r *rig) {
					var route routing
					if c.Experts == 1 {
						route = func(*rand.Rand, int, int, int) int64 { return 0 }
					}
					r.round(r.step(1, route, c.MaxTokens, c.MaxTokens-1))
				})
			}
		})
	})
}

func TestManyPEs(t *testing.T) {
	for target, pes := range map[*Target]int{&CPU: 64, &GPU: 32} {
		Each(t, []Target{*target}, func(t *testing.T, target Target) {
			if target.Emulated() {
				pes = 12
			} else if target.Config.Backend == shmem.GPU {
				queues, _ := Must(hip.Devices())(t)[0].Queues()
				pes = min(pes, queues*len(target.Config.Devices))
			}
			target.Config.HeapBytes = 4 << 20
			lowThreshold(target).Run(t, pes, func(pe *shmem.PE) {
				eachLayout(t, target, pe, dispatch.Config{Hidden: 64, Experts: 100, TopK: 4, MaxTokens: 5}, func(r *rig) {
					r.round(r.step(1, nil, slices.Repeat([]int{5}, pes)...))
				})
			})
		})
	}
}

// Rows of 4 KiB: 32 of them reach the threshold.
func TestRunsOf128KiBBecomePackets(t *testing.T) {
	Label(t, Core)
	const rowBytes = 4096
	toPeer := func(_ *rand.Rand, pe, _, k int) int64 { return int64(2*(1-pe) + k) }
	Each(t, All, func(t *testing.T, target Target) {
		target.Run(t, 2, func(pe *shmem.PE) {
			eachLayout(t, target, pe, dispatch.Config{Hidden: rowBytes / 2, Experts: 4, TopK: 2, MaxTokens: 100}, func(r *rig) {
				moved := func(rows int, call func()) (packets uint64) {
					before := Must(pe.Traffic())(t)[1-r.me]
					call()
					after := Must(pe.Traffic())(t)[1-r.me]
					want := [2]uint64{uint64(rows * rowBytes), 0}
					if target.Packets && rows >= 32 {
						want[0], want[1] = 0, want[0]
					}
					require.Equal(t, want, [2]uint64{after.StoreBytes - before.StoreBytes, after.PacketBytes - before.PacketBytes},
						"bytes by stores and by packets, for %d rows by %s", rows, r.config.Layout)
					return after.Packets - before.Packets
				}
				for _, c := range [][2]int{{15, 0}, {16, 0}, {31, 0}, {32, 1}, {63, 1}, {64, 2}, {100, 3}} {
					tokens, packets := c[0], uint64(c[1])
					s := r.step(tokens, toPeer, tokens, tokens)
					var b dispatch.Batch
					// A token has two experts on the peer, and still crosses once.
					sent := moved(tokens, func() { b = r.receive(s, 0, false) })
					if pe.Device() != nil {
						packets = min(packets, 1) // a GPU's first chunk is longer
					}
					if target.Packets {
						require.Equal(t, packets, sent, "packets for %d rows", tokens)
					}
					results := tokens
					if r.config.Layout == dispatch.ByExpert {
						results *= 2
					}
					moved(results, func() { r.combine(s, b, 0, false) })
				}
			})
		})
	})
}

func TestSteadyCallsAllocateNothing(t *testing.T) {
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		if target.Packets {
			target.Config.SDMA = shmem.SDMAAlways
		}
		lowThreshold(target).Run(t, 1, func(pe *shmem.PE) {
			check := func(r *rig) {
				tokens := r.load(r.step(1, nil, 32), 0)
				var failure error
				// The mean is rounded down, which forgives a pool that the race detector or the collector empties.
				require.Zero(t, testing.AllocsPerRun(50, func() {
					b, err := r.Dispatch(r.stream, tokens)
					failure = cmp.Or(failure, err, r.Combine(r.stream, b, r.lanes[0].out), r.Wait(r.stream))
				}))
				r.ok(failure)
			}
			c := dispatch.Config{Hidden: 512, Experts: 4, TopK: 2, MaxTokens: 32, Rows: dispatch.FP8}
			for _, c.Results = range []dispatch.RowKind{dispatch.BF16, dispatch.FP8} {
				eachLayout(t, target, pe, c, check)
			}
		})
	})
}
