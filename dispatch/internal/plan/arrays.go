package plan

import (
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/abi"
)

// These are the arrays that a batch shows its caller.
const (
	RowsArray = iota
	ScalesArray
	IDsArray
	WeightsArray
	CountsArray
	OffsetsArray
	SourcesArray
	SourceCountsArray
	ResultsArray
	RowScalesArray
	TilesArray
	ArrayCount
)

// Array describes one of them as a tensor. It is zero if the exchange has no such array.
type Array struct {
	Name           string
	Type           ElementType
	Shape, Strides []int64 // strides count elements
	Bytes          int64   // with any padding
}

// Arrays describes the arrays of a PE. Go, C and Python all take their shapes from here.
func (p *Plan) Arrays(pe int) (arrays [ArrayCount]Array) {
	_, local := p.LocalExperts(pe)
	// A row has width elements that lie step apart, or is one element if width is 0.
	perRow := func(name string, element ElementType, width, stride, step, bytes int) Array {
		a := Array{name, element, []int64{int64(p.Capacity)}, []int64{int64(stride)}, int64(bytes)}
		if p.ExpertRows > 0 {
			a.Shape = []int64{int64(local), int64(p.ExpertRows)}
			a.Strides = []int64{int64(max(p.ExpertRows*stride, width*step)), int64(stride)}
		}
		if width > 0 {
			a.Shape, a.Strides = append(a.Shape, int64(width)), append(a.Strides, int64(step))
		}
		return a
	}
	dense := func(name string, element ElementType, width, rowBytes int) Array {
		return perRow(name, element, width, rowBytes/elementBytes[element], 1, p.Capacity*rowBytes)
	}
	perGroup := func(name string) Array {
		groups := int64(p.Groups(pe))
		return Array{name, Int32, []int64{groups}, []int64{1}, 4 * groups}
	}

	if p.External {
		return [ArrayCount]Array{CountsArray: perGroup("counts")}
	}
	arrays[RowsArray] = dense("rows", p.Format.Element, p.rowElements, p.RowBytes)
	arrays[ResultsArray] = dense("results", BF16, p.Hidden, p.OutputBytes)
	arrays[CountsArray] = perGroup("counts")
	if bytes := p.ShownScaleBytes(); p.ColumnMajor || p.Format.PacksExponents {
		word, layout := Int32, p.ScaleLayout()
		if p.Format.Scale == Float32 && !p.Format.PacksExponents {
			word = Float32
		}
		arrays[ScalesArray] = perRow("scales", word, bytes/4, int(layout.RowWords), int(layout.ColumnWords), p.scaleRows()*bytes)
	} else if p.Swizzled {
		// Strides cannot describe the swizzle, so this is only the padded matrix that GEMMs are given.
		a := perRow("scales", Uint8, bytes, bytes, 1, p.scaleRows()*bytes)
		if a.Shape[len(a.Shape)-2] = int64(p.blockRows()); p.ExpertRows > 0 {
			a.Strides[0] = int64(p.blockRows() * bytes)
		}
		arrays[ScalesArray] = a
	} else if bytes > 0 {
		arrays[ScalesArray] = dense("scales", p.Format.Scale, p.scaleElements, bytes)
	}
	if p.Format.RowScale {
		arrays[RowScalesArray] = dense("row_scales", Float32, 0, 4)
	}
	if p.ByExpert && !p.Flexible {
		arrays[IDsArray] = dense("ids", Int32, 0, 4)
	} else if !p.ByExpert {
		arrays[IDsArray] = dense("ids", Int32, p.TopK, 4*p.TopK)
		arrays[WeightsArray] = dense("weights", Float32, p.TopK, 4*p.TopK)
	}
	if p.ByExpert || !p.FixedGroups {
		arrays[OffsetsArray] = perGroup("offsets")
	}
	if p.Sources {
		arrays[SourcesArray] = dense("sources", Int32, 0, 4)
	}
	if pes, local := int64(p.PEs), int64(local); p.Sources && p.ByExpert {
		arrays[SourceCountsArray] = Array{"source_counts", Int32, []int64{pes, local}, []int64{local, 1}, 4 * pes * local}
	}
	if bytes := int64(unsafe.Sizeof(abi.RowTiles{})); p.Tiled {
		arrays[TilesArray] = Array{"tiles", Int64, []int64{bytes / 8}, []int64{1}, bytes}
	}
	return arrays
}
