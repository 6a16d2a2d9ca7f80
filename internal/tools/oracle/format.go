package oracle

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// Format says how a row of BF16 travels: as it is, or as E4M3 or E2M1 with a scale for each group of channels.
type Format struct {
	Kind dispatch.RowKind
	// Group is the number of channels that share a scale, and ScaleBytes is that scale's size. Both are 0 for BF16.
	Group, ScaleBytes int
	// FP4 says that the elements are E2M1, two to a byte.
	FP4 bool

	// storeScale writes the scale of a group whose largest magnitude is peak. It returns the factor that brings
	// the group's values within ±largest.
	storeScale func(stored []byte, peak, largest float32) (factor float32)
	loadScale  func(stored []byte) float32
}

// Formats has a row for each value of the flag -dtype.
var Formats = []Format{
	{Kind: dispatch.BF16},
	{dispatch.FP8, 128, 4, false, storeFloat32, loadFloat32},
	{dispatch.MXFP8, 32, 1, false, storeUE8M0, loadUE8M0},
	{dispatch.MXFP4, 32, 1, true, storeUE8M0, loadUE8M0},
	{dispatch.NVFP4, 16, 1, true, storeE4M3, loadE4M3},
}

// FormatOf returns the format of a kind of row. The opaque rows that the tools send are FP8.
func FormatOf(kind dispatch.RowKind) Format {
	if kind == dispatch.Opaque {
		kind = dispatch.FP8
	}
	return Formats[slices.IndexFunc(Formats, func(f Format) bool { return f.Kind == kind })]
}

func storeFloat32(stored []byte, peak, largest float32) float32 {
	peak = max(peak, 1e-4) // a group of zeros must not divide by zero
	binary.LittleEndian.PutUint32(stored, math.Float32bits(peak/largest))
	return largest / peak
}

func loadFloat32(stored []byte) float32 {
	return math.Float32frombits(binary.LittleEndian.Uint32(stored))
}

// storeUE8M0 rounds the scale up to a power of two, as FlashInfer and Transformer Engine do, so that no value clips.
func storeUE8M0(stored []byte, peak, largest float32) float32 {
	const mantissa = 1<<23 - 1
	if stored[0] = 0; peak*(1/largest) > 0x1p-127 {
		stored[0] = byte((math.Float32bits(peak*(1/largest)) + mantissa) >> 23)
	}
	return float32(math.Ldexp(1, 127-int(stored[0])))
}

func loadUE8M0(stored []byte) float32 { return float32(math.Ldexp(1, int(stored[0])-127)) }

// RowScaleBytes returns the size of a row's scales, which are padded with zeros to whole 32-bit words.
func (f Format) RowScaleBytes(hidden int) int {
	if f.Group == 0 {
		return 0
	}
	return ((hidden+f.Group-1)/f.Group*f.ScaleBytes + 3) / 4 * 4
}

// Codec converts rows of one length to and from a format. Each result lasts until the method's next call, so
// every goroutine needs a Codec of its own.
type Codec struct {
	Format
	element       *e4m3
	codes, scales []byte
	values        []float32
}

// NewCodec returns a codec for rows of hidden channels, on a device with the given kind of FP8.
func (f Format) NewCodec(hidden int, kind hip.FP8Format) *Codec {
	return &Codec{f, e4m3Kinds[kind], make([]byte, hidden), make([]byte, f.RowScaleBytes(hidden)), make([]float32, hidden)}
}

// Encode returns a row and its scales as they travel.
func (c *Codec) Encode(row []uint16) (wire, scales []byte) {
	const bf16Infinity = 0x7F80
	if c.Group == 0 {
		return shm.Bytes(row), nil
	} else if c.FP4 {
		return c.encodeFP4(row)
	}
	for first := 0; first < len(row); first += c.Group {
		group, codes := row[first:min(first+c.Group, len(row))], c.codes[first:]
		var peak uint16
		for _, bits := range group {
			if magnitude := bits & 0x7FFF; magnitude <= bf16Infinity { // NaNs do not count
				peak = max(peak, magnitude)
			}
		}
		factor := c.storeScale(c.scales[first/c.Group*c.ScaleBytes:], FromBF16(peak), c.element.largest)
		for i, bits := range group {
			codes[i] = c.element.encode(FromBF16(bits) * factor)
		}
	}
	return c.codes, c.scales
}

// Decode returns the values of a row that has travelled.
func (c *Codec) Decode(wire, scales []byte) []float32 {
	if c.Group == 0 {
		for i, bits := range shm.View[uint16](wire[:2*len(c.values)]) {
			c.values[i] = FromBF16(bits)
		}
		return c.values
	} else if c.FP4 {
		return c.decodeFP4(wire, scales)
	}
	for first := 0; first < len(c.values); first += c.Group {
		scale, values, table := c.loadScale(scales[first/c.Group*c.ScaleBytes:]), c.values[first:], &c.element.values
		for i, code := range wire[first:min(first+c.Group, len(c.values))] {
			values[i] = table[code] * scale
		}
	}
	return c.values
}

// FromBF16 widens a BF16 value, which is exact.
func FromBF16(bits uint16) float32 { return math.Float32frombits(uint32(bits) << 16) }

// ToBF16 rounds to nearest, with ties to even.
func ToBF16(x float32) uint16 {
	if x != x {
		return 0x7FFF
	}
	bits := math.Float32bits(x)
	return uint16((bits + 0x7FFF + bits>>16&1) >> 16)
}

// IntegerToF16 converts an integer of at most 11 bits to IEEE half precision, which is exact.
func IntegerToF16(x float32) uint16 {
	bits := math.Float32bits(x * 0x1p-112) // this changes the exponent's bias from 127 to 15
	return uint16(bits>>16&0x8000 | bits>>13&0x7FFF)
}

// FromF16 widens IEEE half precision. Infinities and NaNs become magnitudes of 65536 and more.
func FromF16(bits uint16) float32 {
	return math.Float32frombits(uint32(bits&0x8000)<<16|uint32(bits&0x7FFF)<<13) * 0x1p112
}

// Widen returns BF16 values as float32.
func Widen(row []uint16) []float32 {
	values := make([]float32, len(row))
	for i, bits := range row {
		values[i] = FromBF16(bits)
	}
	return values
}

// e4m3 is a kind of FP8 with a sign, 4 bits of exponent and 3 of mantissa.
type e4m3 struct {
	bias    uint32
	largest float32
	nan     byte // FNUZ has no negative zero, and uses its code for NaN
	values  [256]float32
}

var e4m3Kinds = map[hip.FP8Format]*e4m3{hip.OCP: newE4M3(7, 448, 0x7F), hip.FNUZ: newE4M3(8, 240, 0x80)}

func newE4M3(bias uint32, largest float32, nan byte) *e4m3 {
	f := &e4m3{bias: bias, largest: largest, nan: nan}
	for code := range 128 {
		exponent, mantissa := code>>3, code&7
		value := float32(math.Ldexp(float64(mantissa+8*min(exponent, 1)), max(exponent, 1)-int(bias)-3))
		f.values[code], f.values[code|0x80] = value, -value
	}
	f.values[nan], f.values[nan|0x80] = float32(math.NaN()), float32(math.NaN())
	return f
}

// encode rounds to nearest, with ties to even, and saturates.
func (f *e4m3) encode(x float32) byte {
	const signBit = 1 << 31
	if x != x {
		return f.nan
	}
	sign, magnitude := math.Float32bits(x)&signBit, min(math.Float32bits(x)&^signBit, math.Float32bits(f.largest))
	code := (magnitude+0x7FFFF+magnitude>>20&1)>>20 - (127-f.bias)<<3
	if subnormal := magnitude>>23 <= 127-f.bias; subnormal {
		code = uint32(math.RoundToEven(float64(math.Float32frombits(magnitude) / f.values[1])))
		if code == 0 && f.nan == 0x80 {
			sign = 0
		}
	}
	return byte(sign>>24 | code)
}
