package model

import (
	"math"
	"math/rand/v2"
	"slices"
)

const (
	// gateWidth is how many channels the gate reads. A gate over all of them
	// would take longer on the host than the layer that it feeds.
	gateWidth = 64
	maxBias   = 0.05
	// stackExperts is the most experts that Route serves without allocating.
	stackExperts = 512
)

// Router chooses experts by a model's rule, with seeded parameters. It is safe
// for concurrent use, and gives the same bits on every machine: each product
// is converted before it is added, which forbids the compiler to fuse the two.
type Router struct {
	model Model
	gate  [][gateWidth]float32 // a unit vector for each expert
	bias  []float32
}

// NewRouter returns a router for a model from Default, Load or WithShape.
func NewRouter(m Model, seed uint64) *Router {
	choices := m.Experts + m.ZeroExperts
	r := &Router{model: m, gate: make([][gateWidth]float32, choices), bias: make([]float32, choices)}
	source := rand.NewPCG(seed, 0x6d6f652d67617465) // "moe-gate": apart from other users of the seed
	// Each parameter is an odd integer over 2^23, so it is exact, never 0, and between -1 and 1.
	uniform := func() float32 { return float32(int64(source.Uint64())>>40|1) / (1 << 23) }
	for e := range r.gate {
		row := r.gate[e][:min(m.Hidden, gateWidth)]
		for i := range row {
			row[i] = uniform()
		}
		length := float32(math.Sqrt(float64(dot(&r.gate[e], &r.gate[e]))))
		for i := range row {
			row[i] /= length
		}
		r.bias[e] = maxBias * uniform()
	}
	return r
}

// Route fills ids and weights, of TopK values each, for a token of Hidden
// values with about unit variance. The best expert comes first, and ties go to
// the lower id. An entry that goes to a zero expert has the id -1 and the weight 0.
func (r *Router) Route(token []float32, ids []int32, weights []float32) {
	var channels [gateWidth]float32
	copy(channels[:], token)
	logits := make([]float32, 0, stackExperts)
	for e := range r.gate {
		logits = append(logits, dot(&r.gate[e], &channels))
	}
	r.choose(logits, ids, weights)
}

// dot keeps four sums, so that an addition need not wait for the one before.
func dot(a, b *[gateWidth]float32) float32 {
	var s0, s1, s2, s3 float32
	for i := 0; i <= gateWidth-4; i += 4 {
		s0 += float32(a[i] * b[i])
		s1 += float32(a[i+1] * b[i+1])
		s2 += float32(a[i+2] * b[i+2])
		s3 += float32(a[i+3] * b[i+3])
	}
	return (s0 + s1) + (s2 + s3)
}

// choose applies the rule to logits, which it may change.
func (r *Router) choose(logits []float32, ids []int32, weights []float32) {
	rule := r.model.Rule
	if rule.Bias == LogitBias {
		for e := range logits {
			logits[e] += r.bias[e]
		}
	}
	scores := appendScores(make([]float64, 0, stackExperts), logits, rule.Score)
	keys := make([]float64, 0, stackExperts)
	for e, key := range scores {
		switch {
		case rule.Bias == SelectionBias:
			key += float64(r.bias[e])
		case rule.Bias == LogitSelectionBias:
			key = float64(logits[e]) + float64(r.bias[e])
		case rule.Groups == 0:
			key = float64(logits[e]) // the same order, but scores can saturate
		}
		keys = append(keys, key)
	}
	if rule.Groups > 0 {
		excludeLosingGroups(keys, rule)
	}
	chosen := appendBest(make([]int32, 0, maxTopK), keys, r.model.TopK)
	if rule.Score == SparseMixer {
		mixScores(scores, logits, chosen, rule.Jitter)
	}

	divisor := 1.0
	if rule.Rescale || rule.Score == SoftmaxOfTopK {
		divisor = 1e-20
		for _, e := range chosen {
			divisor += scores[e]
		}
	}
	for slot, e := range chosen {
		if ids[slot], weights[slot] = e, float32(scores[e]/divisor*rule.Factor); int(e) >= r.model.Experts {
			ids[slot], weights[slot] = -1, 0
		}
	}
}

// mixScores gives each chosen expert its share of a softmax over the experts
// whose logits are near its own, leaving out those chosen before it.
func mixScores(scores []float64, logits []float32, chosen []int32, jitter float64) {
	for slot, e := range chosen {
		best, sum := float64(logits[e]), 0.0
		for other, logit := range logits {
			x := float64(logit)
			if best-x <= 2*jitter*max(math.Abs(x), best) && !slices.Contains(chosen[:slot], int32(other)) {
				sum += exp(x - best)
			}
		}
		scores[e] = 1 / sum
	}
}

// appendScores gives SoftmaxOfTopK a softmax over all, to be rescaled once the
// experts are known. The slice scores must be empty.
func appendScores(scores []float64, logits []float32, score Score) []float64 {
	largest, sum := float64(slices.Max(logits)), 0.0
	for e, logit := range logits {
		switch x := float64(logit); score {
		case Sigmoid:
			scores = append(scores, 1/(1+exp(-x)))
		case SqrtSoftplus:
			scores = append(scores, math.Sqrt(softplus(x)))
		default:
			scores = append(scores, exp(x-largest))
			sum += scores[e]
		}
	}
	for e := 0; sum != 0 && e < len(scores); e++ { // only a softmax has a sum
		scores[e] /= sum
	}
	return scores
}

// excludeLosingGroups gives their experts a key of minus infinity. Transformers uses 0, and so can take
// an expert from a losing group when biased scores are negative.
func excludeLosingGroups(keys []float64, rule Rule) {
	size := len(keys) / rule.Groups
	ranks, best := make([]float64, 0, maxTopK), make([]int32, 0, maxTopK)
	for g := range rule.Groups {
		group, rank := keys[g*size:][:size], 0.0
		for _, e := range appendBest(best, group, rule.GroupRankers) {
			rank += group[e]
		}
		ranks = append(ranks, rank)
	}
	winners := appendBest(best, ranks, rule.TopGroups)
	for g := range rule.Groups {
		if !slices.Contains(winners, int32(g)) {
			for e := range size {
				keys[g*size+e] = math.Inf(-1)
			}
		}
	}
}

// appendBest fills the empty slice best with the indices of the k largest keys,
// largest first. Of equal keys the earlier wins.
func appendBest(best []int32, keys []float64, k int) []int32 {
	for i, key := range keys {
		place := len(best)
		for place > 0 && key > keys[best[place-1]] {
			place--
		}
		if place < k {
			best = slices.Insert(best[:min(len(best), k-1)], place, int32(i))
		}
	}
	return best
}

// exp stands in for math.Exp, whose last bit depends on the processor. Its
// relative error is under 1e-9, far below a float32's, and it clamps x to ±700.
func exp(x float64) float64 {
	if math.IsNaN(x) {
		return x
	}
	x = min(max(x, -700), 700)
	n := math.Floor(float64(x*math.Log2E) + 0.5)
	r := x - float64(n*math.Ln2)
	// This is the Taylor series to r^8, in pairs of terms that the processor can compute in parallel.
	r2 := float64(r * r)
	r4 := float64(r2 * r2)
	low := (1 + r) + float64(r2*(1.0/2+float64(r*(1.0/6))))
	high := (1.0/24 + float64(r*(1.0/120))) + float64(r2*(1.0/720+float64(r*(1.0/5040))))
	series := low + float64(r4*(high+float64(r4*(1.0/40320))))
	return float64(series * math.Float64frombits(uint64(n+1023)<<52))
}

// softplus is log(1 + e^x), to within 1e-9 of its value, and the same on every processor.
func softplus(x float64) float64 {
	// log(1+t) is 2 atanh(z), whose series converges fast, as z is at most 1/3.
	t := exp(-math.Abs(x))
	z := t / (2 + t)
	square, series := float64(z*z), 0.0
	for power := 21.0; power > 0; power -= 2 {
		series = 1/power + float64(square*series)
	}
	return max(x, 0) + float64(2*z*series)
}
