//go:build !amd64

package cpu

// With no vector code, every element is left to the portable loops.

func encodeBF16Vector([]uint16, []float32) int              { return 0 }
func decodeBF16Vector([]float32, []uint16) int              { return 0 }
func quantizeVector([]byte, []float32, []uint16) int        { return 0 }
func dequantizeVector([]float32, []byte, []float32) int     { return 0 }
func weightedSumVector([]uint16, [][]uint16, []float32) int { return 0 }
func sumVector([]uint16, [][]uint16) int                    { return 0 }
func sumFloat32Vector([]float32, [][]float32) int           { return 0 }
func encodeF16Vector([]uint16, []float32) int               { return 0 }
func decodeF16Vector([]float32, []uint16) int               { return 0 }
func scatterVector(_ [][]byte, _ []byte, start, _ int) int  { return start }

func streamSumVector([]uint16, [][]uint16, []float32) bool { return false }

func copyStreaming(dst, src []byte) { copy(dst, src) }
func fenceStreams()                 {}

func copyCached(dst, src []byte) { copy(dst, src) }
