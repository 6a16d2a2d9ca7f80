// Package model holds the shapes and router rules of MoE models, and a seeded
// router that follows them.
package model

import (
	"cmp"
	"fmt"
)

const (
	hiddenMultiple = 8
	maxHidden      = 32768
	maxExperts     = 4096
	maxTopK        = 32
)

// Model is the shape of an MoE layer and the rule of its router.
type Model struct {
	Name                  string
	Hidden, Experts, TopK int
	// WeightOnInput means that a weight scales the expert's input, not its output.
	WeightOnInput bool
	Rule          Rule
}

// Rule says how a router turns logits into experts and weights.
type Rule struct {
	Score Score
	Bias  Bias
	// Experts form Groups equal runs, and are taken from the best TopGroups of
	// them. A group ranks by the sum of its GroupRankers best scores, 1 or 2.
	// All three are 0 where there is one group.
	Groups, TopGroups, GroupRankers int
	// Rescale makes the chosen scores sum to 1.
	Rescale bool
	// Factor multiplies every weight, last.
	Factor float64
}

// Score is the function from logits to scores.
type Score int

// The score functions.
const (
	Softmax       Score = iota // over all experts
	SoftmaxOfTopK              // over the chosen experts
	Sigmoid
)

// Bias is where a router adds its per-expert bias.
type Bias int

// The places for a bias.
const (
	NoBias        Bias = iota
	LogitBias          // changes the choice and the weights
	SelectionBias      // added to the scores, for the choice alone
)

// WithShape returns the model with other sizes; 0 keeps a size. Groups that no
// longer suit the shape become one group.
func (m Model) WithShape(hidden, experts, topK int) (Model, error) {
	m.Hidden, m.Experts, m.TopK = cmp.Or(hidden, m.Hidden), cmp.Or(experts, m.Experts), cmp.Or(topK, m.TopK)
	if err := m.checkShape("-hidden", "-experts", "-topk"); err != nil {
		return Model{}, err
	}
	return m.withUsableGroups(), nil
}

// checkShape takes the names under which the user can change each size.
func (m Model) checkShape(hidden, experts, topK string) error {
	switch {
	case m.Hidden < 1 || m.Hidden > maxHidden || m.Hidden%hiddenMultiple != 0:
		return fmt.Errorf("hidden size %d is not supported; set %s to a multiple of %d up to %d", m.Hidden, hidden, hiddenMultiple, maxHidden)
	case m.Experts < 1 || m.Experts > maxExperts:
		return fmt.Errorf("%d experts are not supported; set %s from 1 to %d", m.Experts, experts, maxExperts)
	case m.TopK < 1 || m.TopK > maxTopK:
		return fmt.Errorf("top-k %d is not supported; set %s from 1 to %d", m.TopK, topK, maxTopK)
	case m.TopK > m.Experts:
		return fmt.Errorf("top-k %d is more than the %d experts; lower %s or raise %s", m.TopK, m.Experts, topK, experts)
	}
	return nil
}

func (m Model) withUsableGroups() Model {
	r := &m.Rule
	usable := 0 < r.TopGroups && r.TopGroups < r.Groups && m.Experts%r.Groups == 0 &&
		m.Experts/r.Groups >= r.GroupRankers && m.Experts/r.Groups*r.TopGroups >= m.TopK
	if !usable {
		r.Groups, r.TopGroups, r.GroupRankers = 0, 0, 0
	}
	return m
}

// RuleName describes the rule in a few words.
func (m Model) RuleName() string {
	r := m.Rule
	name := map[Score]string{Softmax: "softmax then top-k", SoftmaxOfTopK: "top-k then softmax", Sigmoid: "sigmoid then top-k"}[r.Score]
	if r.Groups > 0 {
		name += fmt.Sprintf(" in %d of %d groups", r.TopGroups, r.Groups)
	}
	if r.Bias != NoBias {
		name += ", biased"
	}
	if r.Rescale {
		name += ", rescaled"
	}
	if r.Factor != 1 {
		name += fmt.Sprintf(", times %g", r.Factor)
	}
	if m.WeightOnInput {
		name += ", weight on the input"
	}
	return name
}
