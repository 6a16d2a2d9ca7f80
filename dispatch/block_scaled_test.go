package dispatch_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/shm"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

var fp4Forms = []dispatch.Config{
	{Rows: dispatch.MXFP4}, {Rows: dispatch.NVFP4}, {Rows: dispatch.NVFP4, Scales: dispatch.PerTokenScales},
}

// poison overwrites the lane's rows and scales on every PE.
func (r *rig) poison() {
	b := r.round(r.step(0, nil, make([]int, r.pe.Size())...))
	for _, buffer := range []shmem.Buffer{b.Rows, b.Scales, b.RowScales} {
		r.ok(r.pe.Fill(buffer, 0xA5))
	}
	r.ok(r.pe.Barrier())
}

func TestFP4RowsOfEveryValue(t *testing.T) {
	Label(t, Tiny)
	// A row has several fragments, and its last group is short.
	const hidden, tokens, six, infinity = 8200, 14, 0x40C0, 0x7F80
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		target.Run(t, 1, func(pe *shmem.PE) {
			for _, c := range fp4Forms {
				c.Hidden, c.Experts, c.TopK, c.MaxTokens = hidden, 1, 1, tokens
				r := newRig(t, target, pe, c)
				s := r.step(1, always(0), tokens)
				s.inputs[0].global = 1
				values := shm.View[uint16](s.inputs[0].rows)
				row := func(token int) []uint16 { return values[token*hidden:][:hidden] }
				// Eight rows have every BF16 in order, so that each group's last is its peak.
				for i := range 1 << 16 {
					values[i] = uint16(i + 1)
				}
				// The next has a scale of 1 throughout, and so meets every tie of either sign.
				for i := range hidden {
					if row(8)[i] = six - uint16(i/2%1001) | uint16(i/2002%2)<<15; i%16 == 7 {
						row(8)[i] = six
					}
				}
				clear(row(9))
				row(9)[3] = 0x8000
				row(10)[17], row(11)[hidden-1], row(12)[hidden-2] = nanBF16, infinity|0x8000, infinity-1
				r.poison()
				r.receive(s, 0, false)

				// Rows that are not aligned are read in another way.
				shifted := r.load(s, 0)
				shifted.Rows = place(r, append([]uint16{0}, values...)).Slice(2, int64(2*len(values)))
				r.dispatchAndCheck(s, shifted)
				r.close()
			}
		})
	})
}

// These rows fill their last fragment, so that a row's own scale needs room behind it.
func TestFP4RowsOfAModelsSize(t *testing.T) {
	Label(t, Core)
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		target.Run(t, 2, func(pe *shmem.PE) {
			for _, c := range fp4Forms {
				c.Hidden, c.Experts, c.TopK, c.MaxTokens = 7168, 4, 3, 9
				eachLayout(t, target, pe, c, func(r *rig) {
					r.poison()
					r.receive(r.step(1, nil, 9, 1), 0, false)
				})
			}
		})
	})
}

// The batches are long enough for each kernel, and for several tiles of swizzled scales.
func TestBlockScaledBatchesOfEachLength(t *testing.T) {
	Each(t, []Target{CPU, GPU, GPUAlways, GPUMultinode}, func(t *testing.T, target Target) {
		lowThreshold(target).Run(t, 2, func(pe *shmem.PE) {
			c := dispatch.Config{Hidden: 72, Experts: 3, TopK: 4, MaxTokens: 1030, Rows: dispatch.NVFP4, Scales: dispatch.PerTokenScales, Swizzled: true}
			layouts := []dispatch.Layout{dispatch.Compact, dispatch.Masked}
			eachOf(layouts, t, target, pe, c, func(r *rig) {
				r.poison()
				r.receive(r.step(1, nil, 5, 270), 0, true)
				if target.Name == CPU.Name || target.Name == GPU.Name {
					r.receive(r.step(2, nil, 1030, 0), 0, false)
				}
			})
		})
	})
}

func TestGlobalScaleChangesUnderAGraph(t *testing.T) {
	Label(t, Tiny)
	c := dispatch.Config{Hidden: 72, Experts: 4, TopK: 2, MaxTokens: 3, Rows: dispatch.NVFP4, Layout: dispatch.Masked}
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		target.Run(t, 2, func(pe *shmem.PE) {
			r := newRig(t, target, pe, c)
			defer r.close()
			s := r.step(1, nil, 3, 3)
			tokens := r.load(s, 0)
			var b dispatch.Batch
			call := func() (err error) {
				b, err = r.Dispatch(r.stream, tokens)
				return err
			}
			if device := pe.Device(); device != nil {
				graph := Must(device.Capture(r.stream, call))(t)
				defer func() { r.ok(graph.Close()) }()
				call = func() error { return graph.Launch(r.stream) }
			}
			for _, global := range []float64{700, 0.01, 0x1p-126, math.MaxFloat32, 0, -1, 0x1p-127, math.Inf(1), math.NaN()} {
				s.inputs[1].global = float32(global)
				Write(t, pe, tokens.GlobalScale, []float32{s.inputs[r.me].global})
				r.ok(call())
				r.checkReceived(s, b)
			}
		})
	})
}

func TestGlobalScaleIsGivenOnlyWhereItIsUsed(t *testing.T) {
	Each(t, []Target{CPU}, func(t *testing.T, target Target) {
		target.Run(t, 1, func(pe *shmem.PE) {
			for words, bad := range map[string]struct{ form, bytes int }{
				"Tokens.GlobalScale is missing":              {1, 0},
				"Tokens.GlobalScale has 2 bytes and needs 4": {1, 2},
				`"mxfp4" rows with "ue8m0" scales take none`: {0, 4},
				`with "per_token" scales take none`:          {2, 4},
			} {
				c := fp4Forms[bad.form]
				c.Hidden, c.Experts, c.TopK, c.MaxTokens = 8, 1, 1, 1
				r := newRig(t, target, pe, c)
				s := r.step(1, nil, 1)
				tokens := r.load(s, 0)
				tokens.GlobalScale = r.poisoned(4).Slice(0, int64(bad.bytes))
				_, err := r.Dispatch(r.stream, tokens)
				require.ErrorContains(t, err, words)
				r.round(s)
				r.close()
			}
		})
	})
}

func TestScalesThatCannotBeLaidOutAreRefused(t *testing.T) {
	for words, c := range map[string]dispatch.Config{
		"both Swizzled and ColumnMajor":      {Rows: dispatch.NVFP4, Swizzled: true, ColumnMajor: true},
		"Swizzled is set, but fp8 rows":      {Rows: dispatch.FP8, Swizzled: true},
		"Swizzled is set, but opaque rows":   {Rows: dispatch.Opaque, RowBytes: 8, ScaleBytes: 6, Swizzled: true},
		`"per_token" and ScaleBytes is 4`:    {Rows: dispatch.Opaque, RowBytes: 8, ScaleBytes: 4, Scales: dispatch.PerTokenScales},
		`Scales is "per_token" for mxfp4 ro`: {Rows: dispatch.MXFP4, Scales: dispatch.PerTokenScales},
	} {
		c.Hidden, c.Experts, c.TopK, c.MaxTokens = 8, 1, 1, 1
		_, err := dispatch.Size(c, 1, false)
		require.ErrorContains(t, err, words)
	}
}
