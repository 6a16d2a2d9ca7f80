package balance

import (
	"cmp"
	"flag"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/testing/need"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/internal/tools/trace"
	"github.com/moeshmem/moeshmem/internal/tools/workload"
	"github.com/moeshmem/moeshmem/shmem"
)

var layerStep = flag.Int("layer-step", 11, "replay every nth layer of each trace")

// replay is a layer with a quarter more slots than experts, whose load a dispatch's counters measure.
type replay struct {
	*Balancer
	t         *testing.T
	exchange  *dispatch.Exchange
	rows, ids shmem.Buffer
}

const replayPEs, replayMostTokens = 8, 2048

func newReplay(t *testing.T, pe *shmem.PE, experts, topK int) *replay {
	c := Config{Experts: experts, Slots: experts + experts/4}
	return &replay{
		Must(New(pe, c, []Array{{Must(pe.Alloc(int64(c.Slots / replayPEs)))(t), 1}}))(t), t,
		Must(dispatch.New(pe, dispatch.Config{Hidden: hidden, Experts: c.Slots, TopK: topK, MaxTokens: replayMostTokens}))(t),
		Must(pe.Alloc(2 * hidden * replayMostTokens))(t), Must(pe.Alloc(int64(4 * topK * replayMostTokens)))(t),
	}
}

// busiest dispatches the tokens in steps of so many on each PE, and returns the most that a PE's experts got, over the mean.
func (r *replay) busiest(tokens workload.Routing, each int) float64 {
	t, pe := r.t, r.pe
	Must(r.Load())(t)
	for at := 0; at < tokens.Tokens; at += each * replayPEs {
		first, count := workload.Share(min(each*replayPEs, tokens.Tokens-at), pe.Rank(), replayPEs)
		Write(t, pe, r.ids, tokens.Slice(at+first, count).IDs)
		Must(r.exchange.Dispatch(pe.Stream(), dispatch.Tokens{Count: count, Rows: r.rows, IDs: r.ids, Placement: r.Table(), Load: r.Counters()}))(t)
	}
	var mine int64
	for _, count := range Read[int32](t, pe, r.Counters()) {
		mine += int64(count)
	}
	all := Must(control.GatherValues(&r.info.PE, mine))(t)
	return float64(slices.Max(all)*replayPEs) / float64(sum(all))
}

// requireBalanced starts each layer from experts in blocks. It measures the trace as one batch, and repeated in steps of 16 tokens a PE.
func requireBalanced(t *testing.T, layers []*trace.Routing) {
	CPUStores.Run(t, replayPEs, func(pe *shmem.PE) {
		r := newReplay(t, pe, layers[0].Experts, layers[0].TopK)
		var before, once, inSteps []float64
		for _, layer := range layers {
			whole := workload.Replayed(layer, layer.Tokens)
			require.NoError(t, r.Adopt(inBlocks(r.config, replayPEs)))
			before = append(before, r.busiest(whole, replayMostTokens))
			require.NoError(t, cmp.Or(r.Move(Must(r.Plan(Must(r.Load())(t)))(t)), r.Commit()))
			once = append(once, r.busiest(whole, replayMostTokens))
			inSteps = append(inSteps, r.busiest(workload.Replayed(layer, (4095/layer.Tokens+1)*layer.Tokens), 16))
		}
		if pe.Rank() == 0 {
			t.Logf("worst of %d layers: %.3f before, %.3f after as one batch, and %.3f in steps", len(layers), slices.Max(before), slices.Max(once), slices.Max(inSteps))
			assert.Greater(t, slices.Max(before), 1.1)
			assert.LessOrEqual(t, slices.Max(once), 1.1)
			assert.LessOrEqual(t, slices.Max(inSteps), 1.1)
		}
		require.NoError(t, r.Close())
	})
}

func TestTheBusiestPEEndsWithinATenthOfTheMean(t *testing.T) {
	t.Run("one expert has half the load", func(t *testing.T) {
		tokens := workload.Uniform(63, 2, 1, 5000)
		for token := range tokens.Tokens {
			tokens.IDs[2*token] = 63
		}
		requireBalanced(t, []*trace.Routing{{Tokens: tokens.Tokens, TopK: 2, IDs: tokens.IDs, Weights: tokens.Weights, Experts: 64}})
	})
	for file, layers := range map[string]int{"deepseek-v2-lite.npy": 1, "kimi-linear-48b.jsonl": 26, "qwen3-30b-a3b.csv": 48, "gpt-oss-120b.csv": 36} {
		t.Run(file, func(t *testing.T) {
			var all []*trace.Routing
			for layer := 0; layer < layers; layer += *layerStep {
				all = append(all, Must(trace.Read(need.SharedData(t, "traces", file), trace.Options{Layer: &layer}))(t))
			}
			requireBalanced(t, all)
		})
	}
}
