package heap_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/heap"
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
