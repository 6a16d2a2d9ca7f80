package oracle

import (
	"math"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/tools/peutil"
	"github.com/moeshmem/moeshmem/shmem"
)

// GlobalScale is the one that the tools give NVFP4 rows. It clips no magnitude up to 8.
const GlobalScale float32 = 448 * 6 / 8

// UploadGlobalScale returns Tokens.GlobalScale for a kind of row.
func UploadGlobalScale(arena *peutil.Arena, kind dispatch.RowKind) shmem.Buffer {
	if kind != dispatch.NVFP4 {
		return shmem.Buffer{}
	}
	return arena.Upload(shmem.HostBuffer([]float32{GlobalScale}))
}

// NVFP4's scales are OCP's E4M3 on every device.
func storeE4M3(stored []byte, peak, largest float32) float32 {
	stored[0] = e4m3Kinds[hip.OCP].encode(peak * (GlobalScale * (1 / largest)))
	return min(1/loadE4M3(stored), math.MaxFloat32)
}

func loadE4M3(stored []byte) float32 { return e4m3Kinds[hip.OCP].values[stored[0]] * (1 / GlobalScale) }

const largestE2M1 = 6

var e2m1Values = [16]float32{0, 0.5, 1, 1.5, 2, 3, 4, 6, float32(math.Copysign(0, -1)), -0.5, -1, -1.5, -2, -3, -4, -6}

// encodeE2M1 rounds to nearest, with ties to even, and saturates.
func encodeE2M1(x float32) (code byte) {
	for magnitude := max(x, -x); code < 7; code++ {
		if middle := (e2m1Values[code] + e2m1Values[code+1]) / 2; magnitude < middle || magnitude == middle && code%2 == 0 {
			break
		}
	}
	return code | byte(math.Float32bits(x)>>31<<3)
}

// encodeFP4 is Encode for finite rows of 4-bit elements.
func (c *Codec) encodeFP4(row []uint16) (wire, scales []byte) {
	for first := 0; first < len(row); first += c.Group {
		group, peak := row[first:min(first+c.Group, len(row))], uint16(0)
		for _, bits := range group {
			peak = max(peak, bits&0x7FFF)
		}
		factor := c.storeScale(c.scales[first/c.Group:], FromBF16(peak), largestE2M1)
		for i := 0; i < len(group); i += 2 {
			c.codes[(first+i)/2] = encodeE2M1(FromBF16(group[i])*factor) | encodeE2M1(FromBF16(group[i+1])*factor)<<4
		}
	}
	return c.codes[:len(row)/2], c.scales
}

func (c *Codec) decodeFP4(wire, scales []byte) []float32 {
	for first := 0; first < len(c.values); first += c.Group {
		scale := c.loadScale(scales[first/c.Group:])
		for i := first; i < min(first+c.Group, len(c.values)); i++ {
			c.values[i] = e2m1Values[wire[i/2]>>(i%2*4)&15] * scale
		}
	}
	return c.values
}
