package heap_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/moeshmem/moeshmem/heap"
	"github.com/moeshmem/moeshmem/internal/testing/proptest"
)

// model keeps only the live blocks. It derives the gaps, so they are always fully coalesced.
type model struct {
	capacity uint64
	blocks   map[uint64]request
}

type request struct{ size, align uint64 }

func roundUp(n, unit uint64) uint64 { return (n + unit - 1) / unit * unit }

func (m *model) offsets() []uint64 { return slices.Sorted(maps.Keys(m.blocks)) }

// place returns the lowest offset that holds r, or the error that says there is none.
func (m *model) place(r request) (uint64, error) {
	full := &heap.FullError{Asked: r.size, Capacity: m.capacity}
	var start uint64
	for _, end := range append(m.offsets(), m.capacity) {
		if offset := roundUp(start, max(r.align, heap.MinAlign)); offset+r.size <= end {
			return offset, nil
		}
		full.Free += end - start
		full.Largest = max(full.Largest, end-start)
		start = end + roundUp(m.blocks[end].size, heap.MinAlign)
	}
	return 0, full
}

// room returns the distance from offset to the next block or the heap's end.
func (m *model) room(offset uint64) uint64 {
	bounds := append(m.offsets(), m.capacity)
	return bounds[slices.Index(bounds, offset)+1] - offset
}

func (m *model) drawOffset(t *rapid.T) uint64 {
	if len(m.blocks) == 0 {
		t.Skip("no blocks")
	}
	return rapid.SampledFrom(m.offsets()).Draw(t, "offset")
}

func (m *model) check(t *rapid.T, a *heap.Allocator) {
	var end, total uint64
	for _, offset := range m.offsets() {
		r := m.blocks[offset]
		require.GreaterOrEqual(t, offset, end, "blocks overlap")
		require.Zero(t, offset%max(r.align, heap.MinAlign), "misaligned")
		end = offset + r.size
		total += roundUp(r.size, heap.MinAlign)
	}
	require.LessOrEqual(t, end, m.capacity)
	require.Equal(t, total, used(t, a))
}

func TestAllocatorMatchesModel(t *testing.T) {
	proptest.Check(t, 300, func(t *rapid.T) {
		// Sizes near multiples of one unit make exact fits and near misses common.
		unit := rapid.SampledFrom([]uint64{heap.MinAlign, gib}).Draw(t, "unit")
		sizes := rapid.Custom(func(t *rapid.T) uint64 {
			return unit*rapid.Uint64Range(1, 9).Draw(t, "units") - rapid.SampledFrom([]uint64{0, 1, 127}).Draw(t, "less")
		})
		aligns := rapid.SampledFrom([]uint64{0, 8, unit, 2 * unit, 8 * unit})
		m := &model{unit * rapid.Uint64Range(1, 64).Draw(t, "capacity"), map[uint64]request{}}
		a := heap.New(m.capacity)

		allocate := func(t *rapid.T) {
			r := request{sizes.Draw(t, "size"), aligns.Draw(t, "align")}
			want, wantErr := m.place(r)
			got, err := a.Alloc(r.size, r.align)
			require.Equal(t, wantErr, err)
			if err == nil {
				require.Equal(t, want, got)
				m.blocks[got] = r
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"":           func(t *rapid.T) { m.check(t, a) },
			"alloc":      allocate,
			"allocTwice": func(t *rapid.T) { allocate(t); allocate(t) },
			"free": func(t *rapid.T) {
				offset := m.drawOffset(t)
				require.NoError(t, a.Free(offset))
				delete(m.blocks, offset)
			},
			"resize": func(t *rapid.T) {
				offset := m.drawOffset(t)
				r := request{sizes.Draw(t, "size"), m.blocks[offset].align}
				fits := r.size <= m.room(offset)
				require.Equal(t, fits, a.Resize(offset, r.size))
				if fits {
					m.blocks[offset] = r
				}
			},
		})

		for _, offset := range rapid.Permutation(m.offsets()).Draw(t, "order") {
			require.NoError(t, a.Free(offset))
		}
		_, err := a.Alloc(m.capacity, 0)
		require.NoError(t, err, "an emptied heap is one gap")
	})
}
