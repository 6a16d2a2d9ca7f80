package dispatch_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// What only SumOnMachine has. The tests of the options that it takes run with it too.

var summingTargets = []Target{CPUMultinode, GPUMultinode}

// shortChunks makes a chunk of sums 4 KiB, so that small batches have several.
func shortChunks(target Target) Target {
	target.Config.SDMAThreshold = 256
	return target
}

// eachOptionTargetAndSums runs body on each of optionTargets, and again where gateways are to sum.
func eachOptionTargetAndSums(t *testing.T, body func(t *testing.T, target Target, sums bool)) {
	Each(t, optionTargets, func(t *testing.T, target Target) { body(t, lowThreshold(target), false) })
	t.Run("summed", func(t *testing.T) {
		Each(t, summingTargets, func(t *testing.T, target Target) { body(t, shortChunks(target), true) })
	})
}

// withAndWithoutSums is withOptionShape for what SumOnMachine takes too.
func withAndWithoutSums(t *testing.T, layouts []dispatch.Layout, body func(r *rig)) {
	eachOptionTargetAndSums(t, func(t *testing.T, target Target, sums bool) {
		c := optionShape
		c.SumOnMachine = sums
		target.Run(t, 3, func(pe *shmem.PE) { eachOf(layouts, t, target, pe, c, body) })
	})
}

// A unit of a gateway's flag is three rows here. PEs with few tokens are the gateways of PEs with many.
func TestManySumsLeaveInChunks(t *testing.T) {
	Label(t, Core)
	const most, rowBytes = 600, 128
	c := dispatch.Config{Hidden: rowBytes / 2, Experts: 8, TopK: 3, MaxTokens: most, SumOnMachine: true}
	toAllMachines := func(r *rand.Rand, _, _, k int) int64 { return int64(k%2*4) + r.Int64N(4) }
	Each(t, summingTargets, func(t *testing.T, target Target) {
		shortChunks(target).Run(t, 4, func(pe *shmem.PE) {
			eachLayout(t, target, pe, c, func(r *rig) {
				for _, each := range [][2]int{{63, 1}, {64, 2}, {200, 6}} {
					tokens, chunks := each[0], each[1]
					s := r.step(tokens, toAllMachines, tokens, tokens, tokens, tokens)
					b := r.receive(s, 0, false)
					packets, bytes := r.remoteTraffic(func() { r.combine(s, b, 0, false) })
					require.Equal(t, []int{chunks}, packets, "for %d tokens", tokens)
					require.InDelta(t, rowBytes+8, bytes[0]/tokens, 8, "a row for each token, and by rank its weights")
				}
				for seed, counts := range [][]int{{most, 1, 70, most - 1}, {0, most, most, 333}} {
					s := r.step(seed, nil, counts...)
					r.combine(s, r.receive(s, 0, false), 0, r.me%2 == seed)
				}
			})
		})
	})
}

// PE 1 is one gateway, and the other waits for its results. The PEs of the other machine wait for their first chunks.
func TestAPELostBeforeItsResultsAreSummedIsNamed(t *testing.T) {
	Label(t, Slow)
	counts := []int{30, 30, 30, 30}
	Each(t, summingTargets, func(t *testing.T, target Target) {
		shortChunks(impatient(target)).Run(t, len(counts), func(pe *shmem.PE) {
			c := maskableShape
			c.SumOnMachine = true
			r := newRig(t, target, pe, c)
			s := r.step(1, nil, counts...)
			b := r.receive(s, 0, false)
			if r.ok(pe.Barrier()); r.me == 1 {
				return
			}
			r.requireLost(r.settle(r.Combine(r.stream, b, r.lanes[0].out)), 1)
			r.requireNaN(s)
			r.survive(1, counts)

			// PE 0 is now the gateway of both remote PEs.
			whole := r.step(2, nil, counts...)
			s, _ = without(whole, 1)
			routing := r.save(s, r.dispatchAndCheck(s, r.load(whole, 0)))
			Must(r.Dispatch(r.stream, dispatch.Tokens{}))(t)
			r.resumeAndCombine(s, routing)
		})
	})
}

func TestWhatAGatewayCannotSumIsRefused(t *testing.T) {
	c := optionShape
	c.SumOnMachine, c.Results = true, dispatch.FP8
	_, err := dispatch.Size(c, 2, false)
	require.ErrorContains(t, err, "SumOnMachine")
	c.Results, c.Layout = "", dispatch.ByExpert
	CPU.Run(t, 1, func(pe *shmem.PE) {
		r := newRig(t, CPU, pe, c)
		s := r.step(1, nil, 4)
		b := r.receive(s, 0, false)
		b.TokenWeights = r.lanes[0].weights
		require.ErrorContains(t, r.Combine(r.stream, b, r.lanes[0].out), "TokenWeights cannot be used with Config.SumOnMachine")
		r.round(s)

		c.Layout = dispatch.External
		ex := Must(dispatch.New(pe, c))(t)
		c.SumOnMachine = false
		require.ErrorContains(t, second(ex.Reshape(c)), "Config.SumOnMachine: keep the exchange's")
	})
}

// Its gateways would have no routes to follow.
func TestARoutingWithoutRelaysIsRefusedWhereGatewaysSum(t *testing.T) {
	Each(t, summingTargets, func(t *testing.T, target Target) {
		target.Run(t, 3, func(pe *shmem.PE) {
			c := optionShape
			plain := newRig(t, target, pe, c)
			c.SumOnMachine = true
			r := newRig(t, target, pe, c)
			b := plain.receive(plain.step(1, nil, 9, 9, 9), 0, false)
			routing := Must(plain.SaveRouting(r.stream, b, r.poisoned(int(r.RoutingBytes(9)))))(t)
			require.ErrorIs(t, r.settle(second(r.Resume(r.stream, routing, 0))), dispatch.ErrRouting)
			r.round(r.step(2, nil, 9, 40, 0))
		})
	})
}
