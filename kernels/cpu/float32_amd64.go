package cpu

// What one turn of each assembly loop handles, in channels.
const (
	float32Step = 32
	f16Step     = 8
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

// n is a positive multiple of float32Step, and there is at least one row.
//
//go:noescape
func sumFloat32AVX2(dst *float32, rows [][]float32, n int)

// n is a positive multiple of f16Step.
//
//go:noescape
func encodeF16AVX2(dst *uint16, src *float32, n int)

// n is a positive multiple of f16Step.
//
//go:noescape
func decodeF16AVX2(dst *float32, src *uint16, n int)
