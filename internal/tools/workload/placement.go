package workload

import (
	"slices"

	"github.com/moeshmem/moeshmem/dispatch"
)

// Placement says which PE has each expert, and so who produces a token's results.
type Placement struct {
	// ByExpert says that the layout has a row for each token and expert. Otherwise it has one for each token and PE.
	ByExpert bool
	owners   []int
}

// Place deals an exchange's experts to the PEs in blocks.
func Place(c dispatch.Config, pes int) Placement {
	p := Placement{ByExpert: c.Layout == dispatch.ByExpert || c.Layout == dispatch.Masked}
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
