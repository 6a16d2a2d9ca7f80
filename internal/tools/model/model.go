// Package model holds the shapes and router rules of MoE models, and a seeded
// router that follows them.
package model

import (
	"cmp"
	"fmt"
	"strings"
)

const (
	hiddenMultiple = 8
	maxHidden      = 32768
	maxExperts     = 4096
	maxTopK        = 32
	maxFactor      = 1_000_000
)

// Model is the shape of an MoE layer and the rule of its router.
type Model struct {
	Name string
	// Hidden is the width of the rows that travel, which for latent experts is not the model's.
	Hidden, Experts, TopK int
	// ZeroExperts can be chosen as others are, but compute nothing, so no row travels to them.
	ZeroExperts int
	// Layers counts dense layers too, and is 0 if unknown.
	Layers int
	// WeightOnInput means that a weight scales the expert's input, not its output.
	WeightOnInput bool
	Rule          Rule
	// Assumed says why Rule may not be the model's own, and is empty if it is.
	Assumed string
}

// Rule says how a router turns logits into experts and weights.
type Rule struct {
	Score Score
	Bias  Bias
	// Experts form Groups equal ranges, and are taken from the best TopGroups of
	// them. A group ranks by the sum of its GroupRankers best scores, 1 or 2.
	// All three are 0 where there is one group.
	Groups, TopGroups, GroupRankers int
	// Rescale makes the chosen scores sum to 1.
	Rescale bool
	// Factor multiplies every weight, last.
	Factor float64
	// Jitter sets how near to the best a logit must be to count in SparseMixer.
	Jitter float64
}

// Score is the function from logits to scores.
type Score int

// These are the score functions.
const (
	Softmax       Score = iota // over all experts
	SoftmaxOfTopK              // over the chosen experts
	Sigmoid
	SqrtSoftplus
	SparseMixer // for each top-k entry, a softmax over the best expert that is left and those near it
)

// Bias is where a router adds its per-expert bias.
type Bias int

// These are the places for a bias.
const (
	NoBias             Bias = iota
	LogitBias               // changes the choice and the weights
	SelectionBias           // added to the scores, for the choice alone
	LogitSelectionBias      // added to the logits, for the choice alone
)

// WithShape returns the model with other sizes; 0 keeps a size. Groups that no
// longer suit the shape become one group, and Assumed says so.
func (m Model) WithShape(hidden, experts, topK int) (Model, error) {
	before := m.Experts
	m.Hidden, m.Experts, m.TopK = cmp.Or(hidden, m.Hidden), cmp.Or(experts, m.Experts), cmp.Or(topK, m.TopK)
	if err := m.checkShape("-hidden", "-experts", "-topk"); err != nil {
		return Model{}, err
	}
	m.ZeroExperts = m.ZeroExperts * m.Experts / before
	if misfit := m.groupMisfit(); misfit != "" {
		m.Rule, m.Assumed = m.Rule.withoutGroups(), strings.TrimPrefix(m.Assumed+"; no groups, as "+misfit, "; ")
	}
	return m, nil
}

// checkShape checks the sizes. Its errors use the given names, under which the user can change each size.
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

// groupMisfit says why the rule's groups do not suit the shape; "" if they do.
func (m Model) groupMisfit() string {
	r, choices := m.Rule, m.Experts+m.ZeroExperts
	switch {
	case r.Groups == 0 && r.TopGroups == 0:
	case r.TopGroups < 1 || r.TopGroups > r.Groups:
		return fmt.Sprintf("%d of %d groups cannot be chosen", r.TopGroups, r.Groups)
	case choices%r.Groups != 0:
		return fmt.Sprintf("%d experts do not form %d equal groups", choices, r.Groups)
	case choices/r.Groups < r.GroupRankers:
		return fmt.Sprintf("a group ranks by its %d best experts, and each of %d groups has 1", r.GroupRankers, r.Groups)
	case choices/r.Groups*r.TopGroups < m.TopK:
		return fmt.Sprintf("%d groups of %d experts are too few for top-%d", r.TopGroups, choices/r.Groups, m.TopK)
	}
	return ""
}

func (r Rule) withoutGroups() Rule {
	r.Groups, r.TopGroups, r.GroupRankers = 0, 0, 0
	return r
}

var scoreNames = map[Score]string{
	Softmax: "softmax then top-k", SoftmaxOfTopK: "top-k then softmax", Sigmoid: "sigmoid then top-k",
	SqrtSoftplus: "sqrtsoftplus then top-k", SparseMixer: "sparsemixer",
}

// RuleName describes the rule in a few words, and says if it is assumed.
func (m Model) RuleName() string {
	r := m.Rule
	name := scoreNames[r.Score]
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
		name += fmt.Sprintf(", times %.6g", r.Factor)
	}
	if m.WeightOnInput {
		name += ", weight on the input"
	}
	if m.Assumed != "" {
		name += " (assumed: " + m.Assumed + ")"
	}
	return name
}
