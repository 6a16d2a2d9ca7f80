package plan

import (
	"math"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/size"
)

// Scales travel with their rows, and the receiver puts their 32-bit words where a GEMM wants them.

// RowScaleBytes is the size of the row's own scale, which travels last.
func (f *Format) RowScaleBytes() int { return OnlyIf(f.RowScale, 4) }

// ShownScaleBytes is the size of a row's scales as the caller receives them.
func (p *Plan) ShownScaleBytes() int {
	if p.Format.PacksExponents {
		return size.RoundUp(p.scaleElements, 4)
	}
	return p.ScaleBytes - p.Format.RowScaleBytes()
}

// LaysOutScales says whether the receiver must rearrange the scales that travel.
func (p *Plan) LaysOutScales() bool {
	return p.ColumnMajor || p.Swizzled || p.Format.PacksExponents || p.Format.RowScale
}

// BlockScaled says whether a GPU needs the kernels of kernels/src/block_scaled.cpp.
func (p *Plan) BlockScaled() bool { return p.Format.Nibbles || p.Format.RowScale || p.Swizzled }

// ScaleLayout returns how the receiver lays scales out. The executor adds its slot's RowScales.
func (p *Plan) ScaleLayout() abi.ScaleLayout {
	words := uint32(p.ShownScaleBytes() / 4)
	layout := abi.ScaleLayout{
		Enabled: Bit(p.LaysOutScales()), Packed: Bit(p.Format.PacksExponents), Swizzled: Bit(p.Swizzled),
		BlockRows: math.MaxUint32, RowWords: words, ColumnWords: 1,
	}
	if p.ColumnMajor {
		layout.RowWords, layout.ColumnWords = 1, uint32(p.blockRows())
	} else if p.Swizzled {
		layout.ColumnWords = abi.SwizzleRows
	}
	if (p.ColumnMajor || p.Swizzled) && p.ExpertRows > 0 {
		layout.BlockRows, layout.BlockWords = uint32(p.ExpertRows), words*uint32(p.blockRows())
	}
	return layout
}

// DispatchScaleLayout is the part of that which a dispatch does itself. By rank it is left to the epilogue.
func (p *Plan) DispatchScaleLayout() abi.ScaleLayout {
	if p.ByExpert {
		return p.ScaleLayout()
	}
	return abi.ScaleLayout{}
}

// blockRows is the rows whose scales are laid out together, with any padding: an expert's if
// those are fixed, and otherwise all. A column of all rows is padded to 16 bytes.
func (p *Plan) blockRows() int {
	rows, multiple := p.ExpertRows, 1
	if rows == 0 {
		rows, multiple = p.Capacity, 1+OnlyIf(p.ColumnMajor, 3)
	}
	if p.Swizzled {
		multiple = abi.SwizzleRows
	}
	return size.RoundUp(rows, multiple)
}

// scaleRows is the rows that the caller's scales have room for.
func (p *Plan) scaleRows() int {
	if p.ExpertRows > 0 {
		return p.mostLocal * p.blockRows()
	}
	return p.blockRows()
}
