package model

import (
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The references below are written from each model's definition, and share no code with Router.

func each(xs []float64, f func(i int, x float64) float64) (ys []float64) {
	for i, x := range xs {
		ys = append(ys, f(i, x))
	}
	return ys
}

func total(xs []float64) (sum float64) {
	for _, x := range xs {
		sum += x
	}
	return sum
}

func times(xs []float64, factor float64) []float64 {
	return each(xs, func(_ int, x float64) float64 { return x * factor })
}

func plus(xs, ys []float64) []float64 {
	return each(xs, func(i int, x float64) float64 { return x + ys[i] })
}

func sigmoid(xs []float64) []float64 {
	return each(xs, func(_ int, x float64) float64 { return 1 / (1 + math.Exp(-x)) })
}

func softmax(xs []float64) []float64 {
	powers := each(xs, func(_ int, x float64) float64 { return math.Exp(x) })
	return times(powers, 1/total(powers))
}

func descending(xs []float64) (ids []int32) {
	for i := range xs {
		ids = append(ids, int32(i))
	}
	slices.SortStableFunc(ids, func(a, b int32) int { return cmp.Compare(xs[b], xs[a]) })
	return ids
}

func gather(xs []float64, ids []int32) (ys []float64) {
	for _, id := range ids {
		ys = append(ys, xs[id])
	}
	return ys
}

func fromBestGroups(keys []float64, groups, topGroups, rankers, k int) []int32 {
	var ranks []float64
	for group := range slices.Chunk(keys, len(keys)/groups) {
		ranks = append(ranks, total(gather(group, descending(group)[:rankers])))
	}
	losers := descending(ranks)[topGroups:]
	return slices.DeleteFunc(descending(keys), func(id int32) bool { return slices.Contains(losers, id/int32(len(keys)/groups)) })[:k]
}

type reference func(logits, bias []float64) ([]int32, []float64)

func groupedSigmoid(groups, topGroups int, factor float64) reference {
	return func(logits, bias []float64) ([]int32, []float64) {
		ids := fromBestGroups(plus(sigmoid(logits), bias), groups, topGroups, 2, 8)
		weights := gather(sigmoid(logits), ids)
		return ids, times(weights, factor/(total(weights)+1e-20))
	}
}

func TestRulesMatchReferences(t *testing.T) {
	deepSeekV2 := Model{Name: "deepseek-v2", Hidden: 5120, Experts: 160, TopK: 6, Rule: Rule{Groups: 8, TopGroups: 3, GroupRankers: 1, Factor: 16}}
	family := func(name string) Model {
		m := mustLoad(t, saveConfig(t, config64(`"router_jitter_noise": 0.125, "model_type": "`+name+`"`)))
		m.Name = name
		return m
	}
	for m, want := range map[Model]reference{
		family("deepseek_v4"): func(logits, bias []float64) ([]int32, []float64) {
			scores := each(logits, func(_ int, x float64) float64 { return math.Sqrt(math.Log1p(math.Exp(x))) })
			ids := descending(plus(scores, bias))[:6]
			return ids, times(gather(scores, ids), 1.5/total(gather(scores, ids)))
		},
		family("kolibri1"): func(logits, bias []float64) ([]int32, []float64) {
			ids := descending(plus(logits, bias))[:6]
			return ids, sigmoid(gather(logits, ids))
		},
		family("longcat_flash"): func(logits, bias []float64) ([]int32, []float64) {
			ids := descending(plus(softmax(logits), bias))[:6]
			weights := times(gather(softmax(logits), ids), 6)
			for slot, id := range ids {
				if id >= 64 {
					ids[slot], weights[slot] = -1, 0
				}
			}
			return ids, weights
		},
		family("phimoe"): func(logits, _ []float64) (ids []int32, weights []float64) {
			order := descending(logits)
			for slot := range 6 {
				best := logits[order[slot]]
				near := slices.DeleteFunc(gather(logits, order[slot:]), func(x float64) bool { return (best-x)/max(math.Abs(x), best) > 0.25 })
				weights = append(weights, softmax(near)[0])
			}
			return order[:6], weights
		},
		mustLoad(t, "deepseek-v3"): groupedSigmoid(8, 4, 2.5),
		mustLoad(t, "kimi-k2"):     groupedSigmoid(1, 1, 2.827),
		mustLoad(t, "qwen3"): func(logits, _ []float64) ([]int32, []float64) {
			ids := descending(softmax(logits))[:8]
			weights := gather(softmax(logits), ids)
			return ids, times(weights, 1/total(weights))
		},
		mustLoad(t, "mixtral"): func(logits, _ []float64) ([]int32, []float64) {
			ids := descending(logits)[:2]
			return ids, softmax(gather(logits, ids))
		},
		mustLoad(t, "gpt-oss"): func(logits, bias []float64) ([]int32, []float64) {
			ids := descending(plus(logits, bias))[:4]
			return ids, softmax(gather(plus(logits, bias), ids))
		},
		mustLoad(t, "llama-4"): func(logits, _ []float64) ([]int32, []float64) {
			ids := descending(logits)[:1]
			return ids, sigmoid(gather(logits, ids))
		},
		deepSeekV2: func(logits, _ []float64) ([]int32, []float64) {
			ids := fromBestGroups(softmax(logits), 8, 3, 1, 6)
			return ids, times(gather(softmax(logits), ids), 16)
		},
	} {
		t.Run(m.Name, func(t *testing.T) {
			r, random := NewRouter(m, 1), rand.New(rand.NewPCG(2, 3))
			choices := m.Experts + m.ZeroExperts
			logits, ids, weights := make([]float32, choices), make([]int32, m.TopK), make([]float32, m.TopK)
			wide, bias := make([]float64, choices), make([]float64, choices)
			for round := range 300 {
				for e := range logits {
					// Rounds take turns: plain, with negative biased scores, and full of ties.
					x := random.NormFloat64()
					logits[e] = float32([]float64{x, x - 6, math.Round(x)}[round%3])
					r.bias[e] = float32([]float64{0.05, -0.5, 0}[round%3] * random.Float64())
					wide[e], bias[e] = float64(logits[e]), float64(r.bias[e])
				}
				r.choose(logits, ids, weights)
				wantIDs, wantWeights := want(wide, bias)
				require.Equal(t, wantIDs, ids)
				for slot, weight := range weights {
					require.InDelta(t, wantWeights[slot], weight, 1e-6*wantWeights[slot])
				}
			}
		})
	}
}

func TestExpAndSoftplus(t *testing.T) {
	for x := -700.0; x < 700; x += 0.37 {
		require.InEpsilon(t, math.Exp(x), exp(x), 1e-9)
		require.InEpsilon(t, math.Log1p(math.Exp(x)), softplus(x), 1e-9)
	}
}

func TestLogitsHaveUnitVariance(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 5))
	for _, hidden := range []int{8, 2048} {
		// Under this rule the weight is the sigmoid of the only logit.
		r := NewRouter(Model{Hidden: hidden, Experts: 1, TopK: 1, Rule: llama4Rule}, 1)
		token, weight, squares := make([]float32, hidden), make([]float32, 1), 0.0
		for range 2000 {
			for i := range token {
				token[i] = float32(random.NormFloat64())
			}
			r.Route(token, make([]int32, 1), weight)
			logit := math.Log(float64(weight[0] / (1 - weight[0])))
			squares += logit * logit
		}
		assert.InDelta(t, 1, squares/2000, 0.1)
	}
}

func digest(r *Router) uint32 {
	m, source, sum := r.model, rand.NewPCG(6, 7), crc32.NewIEEE()
	token, ids, weights := make([]float32, m.Hidden), make([]int32, m.TopK), make([]float32, m.TopK)
	for range 200 {
		for i := range token {
			token[i] = float32(int64(source.Uint64())>>48) / (1 << 14)
		}
		r.Route(token, ids, weights)
		_, _ = binary.Write(sum, binary.LittleEndian, ids), binary.Write(sum, binary.LittleEndian, weights)
	}
	return sum.Sum32()
}

func TestSameBitsOnEveryMachineAndGoroutine(t *testing.T) {
	for name, want := range map[string]uint32{"default": 0xa9a8c5d2, "deepseek-v3": 0xa8d07d2a} {
		m := mustLoad(t, name)
		r := NewRouter(m, 1)
		var group sync.WaitGroup
		for range 4 {
			group.Go(func() { assert.Equal(t, want, digest(r), name) })
		}
		group.Wait()
		assert.NotEqual(t, want, digest(NewRouter(m, 2)))
	}
}
