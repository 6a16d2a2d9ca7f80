package dispatch_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// A row of 4232 channels takes several tiles, and ends in a short group and half a vector.
func TestFP8ResultsMatchTheModelPulledAndPushed(t *testing.T) {
	Label(t, Core)
	const hidden, wireBytes = 4232, 4240 + 144
	toPeer := func(_ *rand.Rand, pe, _, _ int) int64 { return int64(1 - pe) }
	Each(t, All, func(t *testing.T, target Target) {
		target.Run(t, 2, func(pe *shmem.PE) {
			c := dispatch.Config{Hidden: hidden, Experts: 2, TopK: 2, MaxTokens: 30, Results: dispatch.FP8}
			eachOf(allLayouts, t, target, pe, c, func(r *rig) {
				r.round(r.step(1, nil, 5, 3))
				// 30 packed rows reach the threshold.
				for _, tokens := range []int{29, 30} {
					s := r.step(tokens, toPeer, tokens, tokens)
					b := r.receive(s, 0, false)
					before := Must(pe.Traffic())(t)[1-r.me]
					r.combine(s, b, 0, r.me == 0)
					after := Must(pe.Traffic())(t)[1-r.me]
					moved := after.StoreBytes - before.StoreBytes
					if target.Packets && tokens == 30 {
						moved = after.PacketBytes - before.PacketBytes
					}
					require.EqualValues(t, tokens*wireBytes, moved, "by %s", r.config.Layout)
				}
			})
		})
	})
}

// Each group has a magnitude of its own, from 2^-30 to 2^120, and a wide range within it.
func TestFP8ResultsKeepTheirErrorBound(t *testing.T) {
	const groups, tokens, pes = 16, 4, 3
	const hidden, withNaN, withInfinity = 128 * groups, 5, 128 + 5
	result := func(source, token, maker int) (row []uint16) {
		r := rand.New(rand.NewPCG(uint64(source*tokens+token), uint64(maker)))
		for i := range hidden {
			row = append(row, toBF16(float32(math.Ldexp(r.NormFloat64(), 10*(i/128)-30-r.IntN(20)))))
		}
		if maker == 1 && token == 0 {
			row[withNaN], row[withInfinity] = nanBF16, toBF16(float32(math.Inf(1)))
		}
		return row
	}
	toAll := func(_ *rand.Rand, _, _, k int) int64 { return int64(k) }
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		target.Run(t, pes, func(pe *shmem.PE) {
			c := dispatch.Config{Hidden: hidden, Experts: pes, TopK: pes, MaxTokens: tokens, Results: dispatch.FP8}
			eachLayout(t, target, pe, c, func(r *rig) {
				s := r.step(1, toAll, tokens, tokens, tokens)
				b := r.receive(s, 0, false)
				// The caller's own memory, aligned to only 2 bytes.
				results := []uint16{0}
				for row := range pes * tokens {
					results = append(results, result(row/tokens, row%tokens, r.me)...)
				}
				b.Results = place(r, results).Slice(2, 2*pes*tokens*hidden)
				r.ok(r.settle(r.Combine(r.stream, b, r.lanes[0].out)))
				out := Read[uint16](t, pe, r.lanes[0].out)
				for token := range tokens {
					var exact, bound [hidden]float64
					for maker := range pes {
						weight, i := 1.0, 0
						if s.byExpert() {
							weight = float64(s.inputs[r.me].weights[token*pes+maker])
						}
						for group := range slices.Chunk(result(r.me, token, maker), 128) {
							peak := 1e-4
							for _, x := range group {
								if x != nanBF16 {
									peak = max(peak, float64(fromBF16(x&0x7FFF)))
								}
							}
							for _, x := range group {
								exact[i] += weight * float64(fromBF16(x))
								bound[i] += math.Abs(weight) * (float64(fromBF16(x&0x7FFF))/16 + peak/(1<<18))
								i++
							}
						}
					}
					for i, x := range out[token*hidden:][:hidden] {
						if got := float64(fromBF16(x)); token == 0 && (i == withNaN || i/128 == withInfinity/128) {
							require.EqualValues(t, nanBF16, x, "channel %d", i)
						} else {
							require.InDelta(t, exact[i], got, bound[i]+math.Abs(got)/256, "token %d, channel %d", token, i)
						}
					}
				}
			})
		})
	})
}
