package dispatch_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"sort"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// A plain model of dispatch and combine, which shares no code with them.

const nanBF16 = 0x7FFF

// input is one PE's tokens.
type input struct {
	count        int
	rows, scales []byte
	ids          []int64
	weights      []float32
	global       float32 // NVFP4's scale
	mask         []byte  // routes in place of the ids, if set
}

// routing gives a token's k-th id.
type routing func(r *rand.Rand, pe, token, k int) int64

// step is every PE's input to one batch.
type step struct {
	dispatch.Config
	seed   uint64
	fnuz   bool
	inputs []input
	// machines has the first PE of each, where they sum first.
	machines []int
}

// anyExpert draws with replacement and pads now and then.
func anyExpert(experts int) routing {
	return func(r *rand.Rand, _, _, _ int) int64 {
		if r.IntN(10) == 0 {
			return -1
		}
		return r.Int64N(int64(experts))
	}
}

func makeStep(c dispatch.Config, seed uint64, counts []int, route routing) *step {
	if route == nil {
		route = anyExpert(c.Experts)
	}
	s := &step{Config: c, seed: seed}
	for pe, count := range counts {
		r := rand.New(rand.NewPCG(seed, uint64(pe)))
		in := input{count: count, rows: make([]byte, count*s.inputBytes()), scales: make([]byte, count*c.ScaleBytes)}
		if c.Rows == dispatch.Opaque {
			for _, data := range [][]byte{in.rows, in.scales} {
				for i := range data {
					data[i] = byte(r.Uint32())
				}
			}
		} else {
			for i, values := 0, shm.View[uint16](in.rows); i < len(values); i++ {
				values[i] = someBF16(r.Uint64()) + uint16(i/128%5)<<7
			}
		}
		for i := range count * c.TopK {
			in.ids = append(in.ids, route(r, pe, i/c.TopK, i%c.TopK))
			in.weights = append(in.weights, r.Float32()-0.25)
		}
		in.global = float32(math.Exp2(12*r.Float64() - 2)) // some clip, and some make scales subnormal
		s.inputs = append(s.inputs, in)
	}
	return s
}

// someBF16 has either sign and one of 16 exponents, so FP8's subnormals occur.
func someBF16(random uint64) uint16 { return uint16(random&0x87FF) | 0x3800 }

func (s *step) inputBytes() int {
	if s.Rows == dispatch.Opaque {
		return s.RowBytes
	}
	return 2 * s.Hidden
}

func (s *step) idsOf(pe, token int) []int64 { return s.inputs[pe].ids[token*s.TopK:][:s.TopK] }

// owner deals experts in blocks, the larger blocks first.
func (s *step) owner(expert int64) int {
	for pe, end := 0, 0; expert >= 0; pe++ {
		if end += (s.Experts + len(s.inputs) - 1 - pe) / len(s.inputs); int(expert) < end {
			return pe
		}
	}
	return -1
}

func (s *step) byExpert() bool {
	return s.Layout == dispatch.ByExpert || s.Layout == dispatch.Tiled || s.fixedExperts()
}

func (s *step) fixedExperts() bool {
	return s.Layout == dispatch.Masked || s.Layout == dispatch.Flexible
}

func (s *step) goesTo(source, token, pe int) bool {
	if mask := s.inputs[source].mask; mask != nil {
		return mask[token*len(s.inputs)+pe] != 0
	}
	return slices.ContainsFunc(s.idsOf(source, token), func(id int64) bool { return s.owner(id) == pe })
}

// arrival is a used row of a batch. expert is -1 in the rank layout.
type arrival struct{ row, source, token, expert int }

func (s *step) arrivals(pe int) (all []arrival, counts, offsets []int32) {
	if !s.byExpert() {
		for source, in := range s.inputs {
			first, count := source*s.MaxTokens, 0
			if s.Layout == dispatch.Compact {
				first, offsets = len(all), append(offsets, int32(len(all)))
			}
			for token := range in.count {
				if s.goesTo(source, token, pe) {
					all = append(all, arrival{first + count, source, token, -1})
					count++
				}
			}
			counts = append(counts, int32(count))
		}
		return all, counts, offsets
	}
	byExpert := make([][]arrival, s.Experts)
	for source, in := range s.inputs {
		for token := range in.count {
			for _, id := range slices.Compact(slices.Sorted(slices.Values(s.idsOf(source, token)))) {
				if id >= 0 {
					byExpert[id] = append(byExpert[id], arrival{0, source, token, int(id)})
				}
			}
		}
	}
	row := 0
	for expert, arrivals := range byExpert {
		if s.owner(int64(expert)) != pe {
			continue
		}
		counts, offsets = append(counts, int32(len(arrivals))), append(offsets, int32(row))
		for _, a := range arrivals {
			a.row = row
			all = append(all, a)
			row++
		}
		if s.fixedExperts() {
			row += len(s.inputs)*s.MaxTokens - len(arrivals)
		}
		for row%max(s.Alignment, 1) != 0 {
			row++
		}
	}
	return all, counts, offsets
}

// wire returns a token's row and scales as they must arrive.
func (s *step) wire(pe, token int) (row, scales []byte) {
	in := s.inputs[pe]
	row = in.rows[token*s.inputBytes():][:s.inputBytes()]
	if s.Rows == dispatch.MXFP8 {
		return s.quantizeMX(shm.View[uint16](row))
	} else if s.Rows == dispatch.MXFP4 || s.Rows == dispatch.NVFP4 {
		return s.quantizeFP4(shm.View[uint16](row), in.global)
	} else if s.Rows != dispatch.FP8 {
		return row, in.scales[token*s.ScaleBytes:][:s.ScaleBytes]
	}
	return s.quantize(shm.View[uint16](row), s.Scales)
}

func (s *step) fp8Magnitudes() []float64 {
	if s.fnuz {
		return e4m3Halved
	}
	return e4m3[:0x7F]
}

func (s *step) quantize(row []uint16, format dispatch.ScaleFormat) (quantized, scales []byte) {
	var exponents []byte
	var factors []float32
	values := s.fp8Magnitudes()
	largest := float32(values[len(values)-1])
	for group := range slices.Chunk(row, 128) {
		peak := float32(1e-4)
		for _, x := range group {
			peak = max(peak, fromBF16(x&0x7FFF))
		}
		scale, factor := peak/largest, largest/peak
		if format == dispatch.PowerOfTwoScales || format == dispatch.UE8M0Scales {
			exponent := math.Ceil(math.Log2(float64(scale)))
			scale, factor = float32(math.Exp2(exponent)), float32(math.Exp2(-exponent))
			exponents = append(exponents, byte(exponent+127))
		}
		factors = append(factors, scale)
		for _, x := range group {
			quantized = append(quantized, s.nearestCode(fromBF16(x)*factor))
		}
	}
	if format == dispatch.UE8M0Scales {
		return quantized, append(exponents, make([]byte, -len(exponents)&3)...)
	}
	return quantized, shm.Bytes(factors)
}

func (s *step) quantizeMX(row []uint16) (quantized, scales []byte) {
	largest := float32(slices.Max(s.fp8Magnitudes()))
	for group := range slices.Chunk(row, 32) {
		exponent := mxExponent(largestOf(group), largest)
		scales = append(scales, byte(exponent+127))
		for _, x := range group {
			quantized = append(quantized, s.nearestCode(float32(math.Ldexp(float64(fromBF16(x)), -exponent))))
		}
	}
	return quantized, append(scales, make([]byte, -len(scales)&3)...)
}

// The magnitudes by code: OCP's, whose last is really NaN, and FNUZ's.
var e4m3, e4m3Halved = magnitudes(7), magnitudes(8)

func magnitudes(bias int) (values []float64) {
	for code := range 0x80 {
		if exponent, mantissa := code>>3, float64(code&7); exponent == 0 {
			values = append(values, math.Ldexp(mantissa, -2-bias))
		} else {
			values = append(values, math.Ldexp(8+mantissa, exponent-3-bias))
		}
	}
	return values
}

// nearest returns the index of the value that is nearest to x's magnitude, or of two the even one.
func nearest(values []float64, x float32) byte {
	magnitude := math.Abs(float64(x))
	code := min(sort.SearchFloat64s(values, magnitude), len(values)-1)
	if code > 0 {
		if above, below := values[code]-magnitude, magnitude-values[code-1]; below < above || (below == above && code%2 == 1) {
			code--
		}
	}
	return byte(code)
}

func (s *step) nearestCode(x float32) byte {
	code := nearest(s.fp8Magnitudes(), x)
	if s.fnuz && code == 0 {
		return 0
	}
	return code | byte(math.Float32bits(x)>>24&0x80)
}

func fromBF16(x uint16) float32 { return math.Float32frombits(uint32(x) << 16) }

func toBF16(x float32) uint16 {
	if math.IsNaN(float64(x)) {
		return nanBF16
	}
	high, low := uint16(math.Float32bits(x)>>16), uint16(math.Float32bits(x))
	if low > 0x8000 || (low == 0x8000 && high%2 == 1) {
		high++
	}
	return high
}

// result is what stands in for an expert's output. maker is the expert, or in the rank layout the PE.
func (s *step) result(source, token, maker int) []uint16 {
	r := rand.NewPCG(s.seed, uint64(source)<<48|uint64(token)<<16|uint64(maker))
	row := make([]uint16, s.Hidden)
	for i := range row {
		row[i] = someBF16(r.Uint64())
	}
	return row
}

func (s *step) output(pe int) (out []uint16) {
	for token := range s.inputs[pe].count {
		if s.machines == nil {
			out = append(out, s.sum(pe, token, 0, len(s.inputs))...)
			continue
		}
		totals := make([]float32, s.Hidden)
		for first, end := range s.eachMachine {
			for i, x := range s.sum(pe, token, first, end) {
				totals[i] += fromBF16(x)
			}
		}
		out = append(out, rounded(totals)...)
	}
	return out
}

// eachMachine yields the PEs [first, end) whose results are summed first. Where none are, that is all of them.
func (s *step) eachMachine(yield func(first, end int) bool) {
	first := 0
	for _, end := range append(slices.Clone(s.machines), len(s.inputs)) {
		if end > first && !yield(first, end) {
			return
		}
		first = end
	}
}

func rounded(sums []float32) (out []uint16) {
	for _, sum := range sums {
		out = append(out, toBF16(sum))
	}
	return out
}

// sum adds a token's results from the PEs [first, end).
func (s *step) sum(pe, token, first, end int) []uint16 {
	sums := make([]float32, s.Hidden)
	add := func(weight float32, maker int) {
		if s.Results == dispatch.FP8 {
			codes, scales := s.quantize(s.result(pe, token, maker), dispatch.Float32Scales)
			for i, code := range codes {
				value := math.Copysign(s.fp8Magnitudes()[code&0x7F], float64(int8(code)))
				sums[i] += float32(float32(value) * (weight * shm.View[float32](scales)[i/128]))
			}
			return
		}
		for i, x := range s.result(pe, token, maker) {
			sums[i] += float32(weight * fromBF16(x))
		}
	}
	if s.byExpert() {
		for k, id := range s.idsOf(pe, token) {
			if owner := s.owner(id); first <= owner && owner < end {
				add(s.inputs[pe].weights[token*s.TopK+k], int(id))
			}
		}
	} else {
		for maker := first; maker < end; maker++ {
			if s.goesTo(pe, token, maker) {
				add(1, maker)
			}
		}
	}
	return rounded(sums)
}
