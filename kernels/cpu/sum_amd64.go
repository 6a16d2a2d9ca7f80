package cpu

import "unsafe"

// streamSumVector does all of the sum or, returning false, none of it.
func streamSumVector(dst []uint16, rows [][]uint16, weights []float32) bool {
	const vectorBytes = 32
	if !useAVX2 || len(dst) == 0 || len(dst)%sumStep != 0 || len(rows) == 0 || uintptr(unsafe.Pointer(&dst[0]))%vectorBytes != 0 {
		return false
	}
	streamSumAVX2(&dst[0], rows, &weights[0], len(dst))
	return true
}

// dst is aligned to 32 bytes, n is a positive multiple of sumStep, and there is at least one row.
//
//go:noescape
func streamSumAVX2(dst *uint16, rows [][]uint16, weights *float32, n int)
