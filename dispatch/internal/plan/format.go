package plan

import (
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/size"
	"github.com/moeshmem/moeshmem/kernels/cpu"
)

// ElementType is what an array holds.
type ElementType string

// E4M3 stands for the device's own kind of FP8, which is E4M3FNUZ on gfx942.
const (
	BF16     ElementType = "bf16"
	E4M3     ElementType = "fp8_e4m3"
	E4M3FNUZ ElementType = "fp8_e4m3fnuz"
	Uint8    ElementType = "uint8"
	Int32    ElementType = "int32"
	Int64    ElementType = "int64"
	Float32  ElementType = "float32"
)

var elementBytes = map[ElementType]int{BF16: 2, E4M3: 1, Uint8: 1, Int32: 4, Int64: 8, Float32: 4}

// Format is what a row's bytes are, from the caller's input to the receiver's arrays.
type Format struct {
	// Rows and Scales are the values of dispatch.Config that choose the format.
	Rows, Scales string
	// Opaque rows and scales are bytes that the caller has sized. All other input is BF16.
	Opaque bool

	Codec   uint32
	Element ElementType
	// Nibbles puts two channels of E2M1 in each element.
	Nibbles bool
	// Scale is what travels for each Group channels, if the codec makes scales.
	Scale ElementType
	Group int
	// PacksExponents has the receiver keep only their exponents, four to an int32.
	PacksExponents bool
	// RowScale ends the scales with a float32 for the whole row, which the receiver keeps apart.
	RowScale bool
}

// Formats lists every format. The first with a kind of rows has that kind's default scales.
var Formats = []Format{
	{Rows: "bf16", Scales: "fp32", Codec: abi.CodecCopy, Element: BF16},
	{Rows: "fp8", Scales: "fp32", Codec: abi.CodecFP8, Element: E4M3, Scale: Float32, Group: 128},
	{Rows: "fp8", Scales: "pow2", Codec: abi.CodecFP8PowerOfTwo, Element: E4M3, Scale: Float32, Group: 128},
	{Rows: "fp8", Scales: "ue8m0", Codec: abi.CodecFP8PowerOfTwo, Element: E4M3, Scale: Float32, Group: 128, PacksExponents: true},
	{Rows: "mxfp8", Scales: "ue8m0", Codec: abi.CodecMXFP8, Element: E4M3, Scale: Uint8, Group: 32},
	{Rows: "mxfp4", Scales: "ue8m0", Codec: abi.CodecMXFP4, Element: Uint8, Nibbles: true, Scale: Uint8, Group: 32},
	{Rows: "nvfp4", Scales: "e4m3", Codec: abi.CodecNVFP4, Element: Uint8, Nibbles: true, Scale: Uint8, Group: 16},
	{Rows: "nvfp4", Scales: "per_token", Codec: abi.CodecNVFP4PerToken, Element: Uint8, Nibbles: true, Scale: Uint8, Group: 16, RowScale: true},
	{Rows: "opaque", Scales: "fp32", Codec: abi.CodecCopy, Element: Uint8, Scale: Uint8, Opaque: true},
	{Rows: "opaque", Scales: "per_token", Codec: abi.CodecCopy, Element: Uint8, Scale: Uint8, Opaque: true, RowScale: true},
}

// Quantizes says whether the sender converts the caller's rows.
func (f *Format) Quantizes() bool { return f.Codec != abi.CodecCopy }

// GroupScaleBytes is the size of the scales for abi.ScaleGroup channels.
func (f *Format) GroupScaleBytes() int { return abi.ScaleGroup / f.Group * elementBytes[f.Scale] }

// sizeRows works out how many elements a row and its scales have, and their bytes on the wire.
func (p *Plan) sizeRows() {
	f := &p.Format
	p.InputBytes, p.rowElements = 2*p.Hidden, p.Hidden>>Bit(f.Nibbles)
	if f.Opaque {
		p.InputBytes, p.rowElements = p.OpaqueRowBytes, p.OpaqueRowBytes
		p.ScaleBytes, p.scaleElements = p.OpaqueScaleBytes, p.OpaqueScaleBytes-f.RowScaleBytes()
	} else if f.Quantizes() {
		p.scaleElements = CeilDiv(p.Hidden, f.Group)
		p.ScaleBytes = size.RoundUp(p.scaleElements*elementBytes[f.Scale], 4) + f.RowScaleBytes()
	}
	p.RowBytes = size.RoundUp(p.rowElements*elementBytes[f.Element], 16)

	p.OutputBytes, p.ResultBytes = 2*p.Hidden, 2*p.Hidden
	if p.FP8Results {
		p.ResultBytes = cpu.PackedBytes(p.Hidden)
	}
}

// RowFormat describes rows to the kernels. A segment's first chunk has at least chunkBytes.
func (p *Plan) RowFormat(chunkBytes int64) abi.Format {
	f := abi.Format{
		Codec: p.Format.Codec, InputBytes: uint32(p.InputBytes), RowBytes: uint32(p.RowBytes),
		ScaleBytes: uint32(p.ScaleBytes), ChunkRows: uint32(RowsToReach(chunkBytes, p.RowBytes)),
	}
	for p.InputBytes>>f.Shrink > p.rowElements*elementBytes[p.Format.Element] {
		f.Shrink++
	}
	return f
}

// ResultFormat does the same for results.
func (p *Plan) ResultFormat(chunkBytes int64) abi.ResultFormat {
	return abi.ResultFormat{
		Codec: uint32(OnlyIf(p.FP8Results, abi.CodecFP8)), OutputBytes: uint32(p.OutputBytes),
		RowBytes: uint32(p.ResultBytes), InboxBytes: uint32(p.InboxBytes),
		ChunkRows: uint32(RowsToReach(chunkBytes, p.ResultBytes)), StagedRows: uint32(p.StagedResultRows),
	}
}
