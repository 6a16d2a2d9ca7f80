package cpu

import (
	"os"
	"runtime/debug"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// beforeHole returns n zeros that end where an unreadable page begins.
func beforeHole[T element](t *testing.T, n int) []T {
	page, size := os.Getpagesize(), n*int(unsafe.Sizeof(T(0)))
	hole := (size/page + 1) * page
	memory, err := unix.Mmap(-1, 0, hole+page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, unix.Munmap(memory)) })
	require.NoError(t, unix.Mprotect(memory[hole:], unix.PROT_NONE))
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[hole-size])), n)
}

func TestNothingReadsPastItsSlices(t *testing.T) {
	eachVersion(t, func(t *testing.T) {
		defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
		for _, n := range lengths {
			row, wide := beforeHole[uint16](t, n), beforeHole[float32](t, n)
			codes, copied, second := beforeHole[byte](t, n), beforeHole[byte](t, n), beforeHole[byte](t, n)
			scales, weights := beforeHole[float32](t, groupsIn(n)), beforeHole[float32](t, 2)
			require.NotPanics(t, func() {
				EncodeBF16(row, wide)
				DecodeBF16(wide, row)
				QuantizeFP8(codes, scales, row)
				DequantizeFP8(wide, codes, scales)
				WeightedSum(row, [][]uint16{row, row}, weights)
				Sum(row, [][]uint16{row, row})
				Copy(copied, codes)
				Stream(copied, codes)
				Scatter([][]byte{copied, second}, codes, false)
				Scatter([][]byte{copied, second}, codes, true)
			}, "%d channels", n)
		}
	})
}
