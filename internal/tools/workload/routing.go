package workload

import (
	"slices"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/tools/model"
	"github.com/moeshmem/moeshmem/internal/tools/trace"
	"github.com/moeshmem/moeshmem/kernels/cpu"
)

// routedChannels is how many of a row's channels the router reads.
const routedChannels = 64

// Routing is the experts that consecutive tokens chose.
type Routing struct {
	Tokens, TopK int
	IDs          []int32   // Tokens×TopK; -1 is padding
	Weights      []float32 // Tokens×TopK
}

func newRouting(tokens, topK int) Routing {
	return Routing{Tokens: tokens, TopK: topK, IDs: make([]int32, tokens*topK), Weights: make([]float32, tokens*topK)}
}

// Routed applies a model's router to the rows of the first count tokens.
func Routed(m model.Model, seed uint64, count int) Routing {
	r, router, width := newRouting(count, m.TopK), model.NewRouter(m, seed), min(m.Hidden, routedChannels)
	onAllCores(count, func(i int) {
		var row [routedChannels]uint16
		var values [routedChannels]float32
		Row(row[:width], seed, i)
		cpu.DecodeBF16(values[:], row[:width])
		ids, weights := r.Token(i)
		router.Route(values[:width], ids, weights)
	})
	return r
}

// Replayed returns the first count tokens of a trace that repeats without end.
func Replayed(t *trace.Routing, count int) Routing {
	r := newRouting(count, t.TopK)
	for i := range count {
		ids, weights := r.Token(i)
		copy(ids, t.IDs[i%t.Tokens*t.TopK:])
		copy(weights, t.Weights[i%t.Tokens*t.TopK:])
	}
	return r
}

// Uniform gives count tokens distinct experts, all equally likely,
// with weights that sum to 1. It pads where topK exceeds experts.
func Uniform(experts, topK int, seed uint64, count int) Routing {
	r := newRouting(count, topK)
	onAllCores(count, func(i int) {
		random := newStream(^seed, i) // this differs from the stream of the token's row
		ids, weights := r.Token(i)
		var total float32
		for k := range ids {
			for ids[k] = -1; k < experts && (ids[k] < 0 || slices.Contains(ids[:k], ids[k])); {
				ids[k], weights[k] = int32(random.next()%uint64(experts)), float32(1+random.next()%256)
			}
			total += weights[k]
		}
		for k := range weights {
			weights[k] /= total
		}
	})
	return r
}

// Slice returns count of the tokens from first on, and copies nothing.
func (r Routing) Slice(first, count int) Routing {
	from, to := first*r.TopK, (first+count)*r.TopK
	return Routing{Tokens: count, TopK: r.TopK, IDs: r.IDs[from:to], Weights: r.Weights[from:to]}
}

// Token returns one token's choices.
func (r Routing) Token(i int) (ids []int32, weights []float32) {
	return r.IDs[i*r.TopK:][:r.TopK], r.Weights[i*r.TopK:][:r.TopK]
}

// Capacity returns the least config.Capacity that holds the routing, which covers
// the tokens of all PEs. It is 0 unless the layout is ByExpert or Tiled, as package dispatch requires.
func (r Routing) Capacity(config dispatch.Config, pes int) int {
	if config.Layout != dispatch.ByExpert && config.Layout != dispatch.Tiled {
		return 0
	}
	return max(1, slices.Max(r.rowsOfPEs(config, pes))) // 0 would ask for the worst case
}

// PerToken returns how many distinct PEs, and how many distinct experts, a token goes to on average.
func (r Routing) PerToken(experts, pes int) (meanPEs, meanExperts float64) {
	mean := func(layout dispatch.Layout) (total float64) {
		for _, rows := range r.rowsOfPEs(dispatch.Config{Experts: experts, Layout: layout}, pes) {
			total += float64(rows)
		}
		return total / float64(r.Tokens)
	}
	return mean(dispatch.ByRank), mean(dispatch.ByExpert)
}

// rowsOfPEs counts the rows that each PE receives, with the padding of config.Alignment. Entries of a token that have
// one producer share a row.
func (r Routing) rowsOfPEs(config dispatch.Config, pes int) []int {
	p, ofExperts, rows := Place(config, pes), make([]int, config.Experts), make([]int, pes)
	for token := range r.Tokens {
		ids, _ := r.Token(token)
		for k, id := range ids {
			sharesRow := func(other int32) bool { return other == id || !p.ByExpert && p.LivesOn(other, p.owners[id]) }
			if id >= 0 && !slices.ContainsFunc(ids[:k], sharesRow) {
				ofExperts[id]++
			}
		}
	}
	for expert, count := range ofExperts {
		rows[p.owners[expert]] += Aligned(count, config)
	}
	return rows
}

// Aligned rounds rows up to a multiple of config.Alignment, which the tools set wherever it is not 1.
func Aligned(rows int, config dispatch.Config) int {
	unit := max(config.Alignment, 1)
	return (rows + unit - 1) / unit * unit
}

// BytesFor returns the size of the ids and weights of so many tokens like these.
func (r Routing) BytesFor(tokens int) int64 { return 8 * int64(tokens) * int64(r.TopK) }

// Placement says which PE has each expert, and so who produces a token's results.
type Placement struct {
	// ByExpert says that the layout has a row for each token and expert. Otherwise it has one for each token and PE.
	ByExpert bool
	owners   []int
}

// Place deals an exchange's experts to the PEs in blocks.
func Place(c dispatch.Config, pes int) Placement {
	p := Placement{ByExpert: c.Layout == dispatch.ByExpert || c.Layout == dispatch.Masked || c.Layout == dispatch.Tiled}
	for pe := range pes {
		_, count := Share(c.Experts, pe, pes)
		p.owners = append(p.owners, slices.Repeat([]int{pe}, count)...)
	}
	return p
}

// LivesOn says whether an expert is on a PE. It is false for padding.
func (p Placement) LivesOn(expert int32, pe int) bool {
	return uint(expert) < uint(len(p.owners)) && p.owners[expert] == pe
}

// Term is one row of results in a token's sum. Its producer is an expert in a layout by expert, and otherwise the PE.
type Term struct {
	Producer, PE int
	Weight       float32
}

// Terms returns a token's terms in the order of the sum: by expert in top-k order, and otherwise in PE order.
func (p Placement) Terms(ids []int32, weights []float32) (terms []Term) {
	for k, id := range ids {
		if id >= 0 && p.ByExpert {
			terms = append(terms, Term{int(id), p.owners[id], weights[k]})
		} else if id >= 0 {
			terms = append(terms, Term{p.owners[id], p.owners[id], 1}) // the PE has applied the weights
		}
	}
	if !p.ByExpert {
		slices.SortFunc(terms, func(a, b Term) int { return a.PE - b.PE })
		terms = slices.Compact(terms)
	}
	return terms
}
