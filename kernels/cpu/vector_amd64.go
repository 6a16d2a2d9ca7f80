package cpu

import (
	"unsafe"

	"github.com/klauspost/cpuid/v2"
)

// A function named ...Vector handles a prefix of its slices, perhaps an empty
// one, and returns its length; the portable code takes over from there. The
// caller has checked that every slice has room for len(dst) channels.

var useAVX2 = cpuid.CPU.Supports(cpuid.AVX2, cpuid.F16C)

var fastStrings = cpuid.CPU.Supports(cpuid.ERMS, cpuid.FSRM)

// These are what one iteration of each assembly loop handles.
const (
	convertStep = 16  // channels
	sumStep     = 64  // channels
	float32Step = 32  // channels
	f16Step     = 8   // channels
	scatterStep = 128 // bytes
	cacheLine   = 64  // bytes
)

// vectorLength returns how many of n channels the vector code takes.
func vectorLength(n, step int) int {
	if !useAVX2 {
		return 0
	}
	return n &^ (step - 1)
}

func sumFloat32Vector(dst []float32, rows [][]float32) int {
	n := vectorLength(len(dst), float32Step)
	if n == 0 || len(rows) == 0 {
		return 0
	}
	sumFloat32AVX2(&dst[0], rows, n)
	return n
}

func encodeF16Vector(dst []uint16, src []float32) int {
	n := vectorLength(len(dst), f16Step)
	if n > 0 {
		encodeF16AVX2(&dst[0], &src[0], n)
	}
	return n
}

func decodeF16Vector(dst []float32, src []uint16) int {
	n := vectorLength(len(dst), f16Step)
	if n > 0 {
		decodeF16AVX2(&dst[0], &src[0], n)
	}
	return n
}

func encodeBF16Vector(dst []uint16, src []float32) int {
	n := vectorLength(len(dst), convertStep)
	if n > 0 {
		encodeBF16AVX2(&dst[0], &src[0], n)
	}
	return n
}

func decodeBF16Vector(dst []float32, src []uint16) int {
	n := vectorLength(len(dst), convertStep)
	if n > 0 {
		decodeBF16AVX2(&dst[0], &src[0], n)
	}
	return n
}

func quantizeVector(dst []byte, scales []float32, src []uint16) int {
	if !useAVX2 {
		return 0
	}
	if groups := len(dst) / ScaleGroup; groups > 0 {
		return quantizeAVX2(&dst[0], &scales[0], &src[0], groups) * ScaleGroup
	}
	// Zeros leave the peak alone, so a short group can be padded.
	var padded [ScaleGroup]uint16
	var codes [ScaleGroup]byte
	copy(padded[:len(dst)], src)
	if quantizeAVX2(&codes[0], &scales[0], &padded[0], 1) == 0 {
		return 0
	}
	return copy(dst, codes[:])
}

func dequantizeVector(dst []float32, src []byte, scales []float32) int {
	groups := len(dst) / ScaleGroup
	if !useAVX2 || groups == 0 {
		return 0
	}
	return dequantizeAVX2(&dst[0], &src[0], &scales[0], groups) * ScaleGroup
}

func weightedSumVector(dst []uint16, rows [][]uint16, weights []float32) int {
	n := vectorLength(len(dst), sumStep)
	if n == 0 || len(rows) == 0 {
		return 0
	}
	weightedSumAVX2(&dst[0], rows, &weights[0], n)
	return n
}

func sumVector(dst []uint16, rows [][]uint16) int {
	n := vectorLength(len(dst), sumStep)
	if n == 0 || len(rows) == 0 {
		return 0
	}
	sumAVX2(&dst[0], rows, n)
	return n
}

// streamSumVector does all of the sum or, returning false, none of it.
func streamSumVector(dst []uint16, rows [][]uint16, weights []float32) bool {
	const vectorBytes = 32
	if !useAVX2 || len(dst) == 0 || len(dst)%sumStep != 0 || len(rows) == 0 || uintptr(unsafe.Pointer(&dst[0]))%vectorBytes != 0 {
		return false
	}
	streamSumAVX2(&dst[0], rows, &weights[0], len(dst))
	return true
}

// suitsString says whether REP MOVSB is the quickest copy within the cache. It does not read the lines that it
// overwrites, but it is slow to start, and on AMD's processors it is slow unless aligned.
func suitsString(dst, src []byte) bool {
	const shortest, alignment = 2048, 32
	return useAVX2 && fastStrings && len(src) >= shortest &&
		(uintptr(unsafe.Pointer(&dst[0]))|uintptr(unsafe.Pointer(&src[0])))%alignment == 0
}

// copyCached is copy for slices of one length that do not overlap, and are likely in the cache.
func copyCached(dst, src []byte) {
	if suitsString(dst, src) {
		moveString(&dst[0], &src[0], len(src))
	} else {
		copy(dst, src)
	}
}

// scatterVector copies from start towards end, and returns where it stopped.
// Taking the destinations in turns keeps more cache misses in flight, which
// gains nothing when there is only one.
func scatterVector(dsts [][]byte, src []byte, start, end int) int {
	end = start + (end-start)&^(scatterStep-1)
	if !useAVX2 || start == end || len(dsts) < 2 || suitsString(dsts[0][start:], src[start:end]) {
		return start
	}
	scatterAVX2(dsts, &src[0], start, end)
	return end
}

// copyStreaming needs a fenceStreams after it. A goroutine may change threads
// in between, but the scheduler's locked instructions then drain the stores.
func copyStreaming(dst, src []byte) {
	if !useAVX2 || len(dst) < 2*cacheLine {
		copy(dst, src)
		return
	}
	// Streaming part of a line is slow, so the ragged ends take plain stores.
	start := int(-uintptr(unsafe.Pointer(&dst[0])) % cacheLine)
	end := start + (len(dst)-start)&^(cacheLine-1)
	streamAVX2(&dst[start], &src[start], end-start)
	copy(dst[:start], src)
	copy(dst[end:], src[end:])
}

// In the assembly routines, n is a positive multiple of the routine's step, and a sum has at least one row.

//go:noescape
func encodeBF16AVX2(dst *uint16, src *float32, n int)

//go:noescape
func decodeBF16AVX2(dst *float32, src *uint16, n int)

// quantizeAVX2 stops before the first group that holds an infinity or a NaN.
//
//go:noescape
func quantizeAVX2(dst *byte, scales *float32, src *uint16, groups int) (done int)

// dequantizeAVX2 stops before the first group that holds a NaN, or whose scale is NaN or at least 2^120 in magnitude.
//
//go:noescape
func dequantizeAVX2(dst *float32, src *byte, scales *float32, groups int) (done int)

//go:noescape
func weightedSumAVX2(dst *uint16, rows [][]uint16, weights *float32, n int)

//go:noescape
func sumAVX2(dst *uint16, rows [][]uint16, n int)

// dst is aligned to 32 bytes.
//
//go:noescape
func streamSumAVX2(dst *uint16, rows [][]uint16, weights *float32, n int)

//go:noescape
func sumFloat32AVX2(dst *float32, rows [][]float32, n int)

//go:noescape
func encodeF16AVX2(dst *uint16, src *float32, n int)

//go:noescape
func decodeF16AVX2(dst *float32, src *uint16, n int)

// end-start is a positive multiple of scatterStep, and dsts is not empty.
//
//go:noescape
func scatterAVX2(dsts [][]byte, src *byte, start, end int)

// dst is aligned to a cache line, and n is a positive multiple of one.
//
//go:noescape
func streamAVX2(dst, src *byte, n int)

//go:noescape
func moveString(dst, src *byte, n int)

func fenceStreams()
