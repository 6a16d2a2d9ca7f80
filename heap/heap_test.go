package heap_test

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/moeshmem/moeshmem/heap"
	"github.com/moeshmem/moeshmem/internal/testing/proptest"
)

const gib = 1 << 30

func alloc(t testing.TB, a *heap.Allocator, size, align uint64) uint64 {
	t.Helper()
	offset, err := a.Alloc(size, align)
	require.NoError(t, err)
	return offset
}

// used returns the bytes that blocks occupy, which the error of a request that cannot fit shows.
func used(t require.TestingT, a *heap.Allocator) uint64 {
	var full *heap.FullError
	_, err := a.Alloc(math.MaxUint64, 0)
	require.ErrorAs(t, err, &full)
	return full.Capacity - full.Free
}

func TestBadCallsNameTheValue(t *testing.T) {
	a := heap.New(4096)
	kept, freed := alloc(t, a, 256, 0), alloc(t, a, 1, 0)
	require.NoError(t, a.Free(freed))

	_, err := a.Alloc(0, 0)
	require.ErrorContains(t, err, "0 bytes")
	for _, align := range []uint64{1, 4, 24, 384, math.MaxUint64} {
		_, err = a.Alloc(1, align)
		require.ErrorContains(t, err, fmt.Sprintf("alignment %d ", align))
	}
	require.ErrorContains(t, a.Free(freed), "offset 256")
	require.ErrorContains(t, a.Free(kept+128), "offset 128")
	require.False(t, a.Resize(freed, 1))
	require.False(t, a.Resize(kept, 0))
	require.EqualValues(t, 256, used(t, a))
}

func TestFullErrorShowsFragmentation(t *testing.T) {
	a := heap.New(1024 + 100)
	first := alloc(t, a, 256, 0)
	alloc(t, a, 384, 0)
	require.NoError(t, a.Free(first))
	_, err := a.Alloc(500, 0)
	require.EqualError(t, err, "heap: no room for 500 bytes: 640 of 1024 bytes are free, and the largest gap has 384")
}

func TestOffsetsPassFourGiB(t *testing.T) {
	a := heap.New(64 * gib)
	alloc(t, a, 5*gib+1, 0)
	require.EqualValues(t, 5*gib+128, alloc(t, a, 6*gib, 0))
	require.EqualValues(t, 16*gib, alloc(t, a, 1, 8*gib))
	require.EqualValues(t, 11*gib+256, used(t, a))
}

func TestHugeValuesDoNotWrap(t *testing.T) {
	var full *heap.FullError
	a := heap.New(math.MaxUint64)
	_, err := a.Alloc(math.MaxUint64-126, 0)
	require.ErrorAs(t, err, &full)

	low := alloc(t, a, 1<<63+1, 0)
	_, err = a.Alloc(1, 1<<63)
	require.ErrorAs(t, err, &full)
	_, err = a.Alloc(1<<63, 0)
	require.ErrorAs(t, err, &full)
	require.False(t, a.Resize(low, math.MaxUint64))

	require.True(t, a.Resize(low, math.MaxUint64-127))
	require.Equal(t, uint64(math.MaxUint64-127), used(t, a))
}

// BenchmarkAllocFree is first fit's worst case: every gap but the last is too small.
func BenchmarkAllocFree(b *testing.B) {
	for _, gaps := range []uint64{0, 100, 10000} {
		b.Run(fmt.Sprintf("gaps=%d", gaps), func(b *testing.B) {
			a := heap.New(64 * gib)
			for range gaps + 1 {
				alloc(b, a, heap.MinAlign, 2*heap.MinAlign)
			}
			b.ReportAllocs()
			for b.Loop() {
				offset, err := a.Alloc(1<<20, 0)
				if err == nil {
					err = a.Free(offset)
				}
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestAllocAtTakesExactlyItsRange(t *testing.T) {
	a := heap.New(1024)
	require.NoError(t, a.AllocAt(256, 129))
	for _, taken := range [][2]uint64{{128, 129}, {256, 1}, {384, 1}, {896, 129}, {1024, 1}, {64, 1}, {0, 0}, {512, math.MaxUint64}} {
		require.Error(t, a.AllocAt(taken[0], taken[1]), taken)
	}
	require.NoError(t, a.AllocAt(0, 256))
	require.False(t, a.Resize(0, 257))
	require.True(t, a.Resize(256, 768))
	require.EqualValues(t, 1024, used(t, a))
}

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
