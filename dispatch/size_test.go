package dispatch_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/abi"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

func TestSizeIsExact(t *testing.T) {
	Each(t, []Target{CPU, CPUStores, GPU}, func(t *testing.T, target Target) {
		c := dispatch.Config{Hidden: 2880, Experts: 10, TopK: 4, MaxTokens: 9, Rows: dispatch.FP8, Lanes: 2}
		for _, c.Layout = range layouts {
			need := Must(dispatch.Size(c, 3, target.Packets))(t).Heap
			target.Config.HeapBytes = need
			target.Run(t, 3, func(pe *shmem.PE) {
				r := newRig(t, target, pe, c)
				_, err := pe.Malloc(1)
				require.Error(t, err, "the heap is exactly full")
				r.round(r.step(1, nil, 9, 9, 9))
				r.close()

				Must(pe.Malloc(1))(t)
				_, err = dispatch.New(pe, c)
				var refusal *dispatch.SizeError
				require.ErrorAs(t, err, &refusal)
				require.Equal(t, 8, refusal.MaxTokens)
			})
		}
	})
}

// The shape that took DeepEP past its 32 GiB limit.
func TestARefusalGivesTheLargestBatchThatFits(t *testing.T) {
	const pes, heapBytes = 16, 1 << 30
	c := dispatch.Config{Hidden: 5120, Experts: 448, TopK: 8, MaxTokens: 2048, Layout: dispatch.ByExpert}
	target := CPU
	target.Config.HeapBytes = heapBytes
	need := Must(dispatch.Size(c, pes, true))(t).Heap
	require.Greater(t, need, int64(1<<32))
	target.Run(t, pes, func(pe *shmem.PE) {
		_, err := dispatch.New(pe, c)
		var refusal *dispatch.SizeError
		require.ErrorAs(t, err, &refusal)
		require.EqualValues(t, need, refusal.Heap.Asked)
		require.ErrorContains(t, err, fmt.Sprint("lower MaxTokens to ", refusal.MaxTokens))

		fewer := c
		fewer.MaxTokens = refusal.MaxTokens + 1
		_, err = dispatch.New(pe, fewer)
		require.ErrorAs(t, err, &refusal)
		fewer.MaxTokens--
		require.NoError(t, Must(dispatch.New(pe, fewer))(t).Close())
	})
}

func TestDecodeBuffersStaySmall(t *testing.T) {
	const mib, stagingPool = 1 << 20, abi.StagingSlots * abi.StagingSlotBytes
	for _, c := range []struct {
		layout  dispatch.Layout
		packets bool
		most    int64
	}{{dispatch.ByRank, false, 64 * mib}, {dispatch.ByRank, true, 120 * mib}, {dispatch.ByExpert, true, 700 * mib}} {
		config := dispatch.Config{Hidden: 7168, Experts: 256, TopK: 8, MaxTokens: 128, Rows: dispatch.FP8, Lanes: 2, Layout: c.layout}
		f := Must(dispatch.Size(config, 8, c.packets))(t)
		total := f.Heap + f.Private
		if c.packets {
			total += stagingPool
		}
		t.Logf("%s, packets %t: %.1f MiB", c.layout, c.packets, float64(total)/mib)
		require.LessOrEqual(t, total, c.most)
	}
}

func TestLimitsAreNamed(t *testing.T) {
	for says, change := range map[string]func(*dispatch.Config){
		"Hidden is 100: pad":              func(c *dispatch.Config) { c.Hidden = 100 },
		"Hidden is 32776: use 8 to 32768": func(c *dispatch.Config) { c.Hidden = 32776 },
		"Experts is 4097: use 1 to 4096":  func(c *dispatch.Config) { c.Experts = 4097 },
		"TopK is 33: use 1 to 32":         func(c *dispatch.Config) { c.TopK = 33 },
		"MaxTokens is 0: use 1 to 65536":  func(c *dispatch.Config) { c.MaxTokens = 0 },
		"RowBytes is 0: use 1 to":         func(c *dispatch.Config) { c.Rows = dispatch.Opaque },
		"but bf16 rows size themselves":   func(c *dispatch.Config) { c.RowBytes = 8 },
		"but layout rank has neither":     func(c *dispatch.Config) { c.Capacity = 8 },
		`Layout is "flat"`:                func(c *dispatch.Config) { c.Layout = "flat" },
		`Results is "opaque"`:             func(c *dispatch.Config) { c.Results = dispatch.Opaque },
	} {
		c := small
		change(&c)
		_, err := dispatch.Size(c, 2, false)
		require.ErrorContains(t, err, says)
	}
}

func TestPEsThatDisagreeSeeBothShapes(t *testing.T) {
	CPU.Run(t, 2, func(pe *shmem.PE) {
		c := small
		c.Hidden += 3 * pe.Rank()
		_, err := dispatch.New(pe, c)
		require.ErrorContains(t, err, "Hidden:256")
		require.ErrorContains(t, err, "Hidden:259")
		r := newRig(t, CPU, pe, small)
		r.round(r.step(1, nil, 3, 3))
		r.close()
		require.ErrorIs(t, r.Err(), dispatch.ErrClosed)
	})
}

func TestWorkgroupsThatCannotAllBeResidentAreRefused(t *testing.T) {
	Each(t, []Target{GPUShared}, func(t *testing.T, target Target) {
		target.Run(t, 2, func(pe *shmem.PE) {
			c := small
			c.Workgroups = pe.Device().Units/2 + 1
			_, err := dispatch.New(pe, c)
			require.ErrorContains(t, err, fmt.Sprint("lower Config.Workgroups to ", c.Workgroups-1))
		})
	})
}
