//go:build !amd64

package cpu

func streamSumVector([]uint16, [][]uint16, []float32) bool { return false }
