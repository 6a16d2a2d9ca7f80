//go:build !amd64

package cpu

func sumFloat32Vector([]float32, [][]float32) int { return 0 }
func encodeF16Vector([]uint16, []float32) int     { return 0 }
func decodeF16Vector([]float32, []uint16) int     { return 0 }
