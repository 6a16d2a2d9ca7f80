package main

import (
	"slices"

	"github.com/moeshmem/moeshmem/internal/shm"
)

// The plain computation: what each PE should receive, and each token get back.

// expectation is what one PE should receive of a batch.
type expectation struct {
	// runs has one entry for each source PE in layout rank, and each local expert in layout expert.
	runs    []rowRun
	choices int // of this PE's experts, by all tokens
}

type rowRun struct {
	firstRow int
	tokens   []int32 // by global index
}

func (p *plan) expect(b *batch, pe int) *expectation {
	firstExpert, runs := p.localExperts(pe)
	if !p.byExpert() {
		runs = p.pes
	}
	e := &expectation{runs: make([]rowRun, runs)}
	for source := range p.pes {
		first, count := p.share(b, source)
		for token := first; token < first+count; token++ {
			ids, _ := b.sent.Token(token)
			for _, id := range ids {
				if !p.livesOn(id, pe) {
					continue
				}
				e.choices++
				run := source
				if p.byExpert() {
					run = int(id) - firstExpert
				}
				if r := &e.runs[run]; len(r.tokens) == 0 || r.tokens[len(r.tokens)-1] != int32(token) {
					r.tokens = append(r.tokens, int32(token))
				}
			}
		}
	}
	for i := 1; i < runs; i++ {
		e.runs[i].firstRow = i * p.Exchange.MaxTokens
		if before := e.runs[i-1]; p.byExpert() {
			e.runs[i].firstRow = before.firstRow + len(before.tokens)
		}
	}
	return e
}

func (e *expectation) rows() (total int) {
	for _, r := range e.runs {
		total += len(r.tokens)
	}
	return total
}

// reference computes one token at a time. What it returns lasts until its next call.
type reference struct {
	*plan
	batch  *batch
	format *fp8

	input                     []uint16
	codes                     []byte
	scales, values, part, sum []float32
}

func (w *worker) newReference() *reference {
	hidden := w.Model.Hidden
	return &reference{
		plan: w.plan, batch: w.batch, format: fp8Of(w.pe.Device()),
		input: make([]uint16, hidden), codes: make([]byte, hidden), scales: make([]float32, (hidden+scaleGroup-1)/scaleGroup),
		values: make([]float32, hidden), part: make([]float32, hidden), sum: make([]float32, hidden),
	}
}

// wire returns a token's row and scales as they travel.
func (r *reference) wire(token int) (row, scales []byte) {
	r.inputRow(r.input, r.batch, token)
	if !r.quantized() {
		return shm.Bytes(r.input), nil
	}
	r.format.quantize(r.codes, r.scales, r.input)
	return r.codes, shm.Bytes(r.scales)
}

// output returns the weighted sum of a token's experts. What travels back is rounded to BF16.
func (r *reference) output(token int) []float32 {
	if r.wire(token); r.quantized() {
		r.format.dequantize(r.values, r.codes, r.scales)
	} else {
		for i, bits := range r.input {
			r.values[i] = fromBF16(bits)
		}
	}
	clear(r.sum)
	ids, weights := r.batch.sent.Token(token)
	for slot, id := range ids {
		onSamePE := func(other int32) bool { return r.livesOn(other, r.owners[id]) }
		switch {
		case id < 0:
		case r.byExpert():
			r.experts.add(r.part, id, 1, r.values)
			r.bringBack(weights[slot])
		case !slices.ContainsFunc(ids[:slot], onSamePE):
			for otherSlot, other := range ids {
				if onSamePE(other) {
					r.experts.add(r.part, other, weights[otherSlot], r.values)
				}
			}
			r.bringBack(1)
		}
	}
	return r.sum
}

// bringBack moves part into sum.
func (r *reference) bringBack(weight float32) {
	for i, value := range r.part {
		r.sum[i] += weight * fromBF16(toBF16(value))
	}
	clear(r.part)
}
