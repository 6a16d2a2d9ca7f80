package main

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/internal/tools/workload"
	"github.com/moeshmem/moeshmem/shmem"
)

const smallExchange = " -pes 2 -workgroups 2 -hidden 256 -experts 5 -topk 2"

func TestExchangesRunInEveryLayoutWholeAndSplit(t *testing.T) {
	Each(t, []Target{CPU, GPUHost}, func(t *testing.T, target Target) {
		moved := map[string]int64{}
		for _, name := range []string{"dispatch", "combine", "step"} {
			var lines []string
			for _, r := range bench(t, name+" -engine -layout rank,expert,compact,masked -calls whole,split -tokens 5 -max-tokens 7"+smallExchange+flagsOf(target)) {
				require.Equal(t, []any{name, 5}, []any{r.Name, r.Tokens})
				lines = append(lines, fmt.Sprint(r.Layout, " ", r.Calls))
				moved[name] += r.Bytes
			}
			require.Equal(t, "rank whole, rank split, expert whole, expert split, compact whole, compact split, masked whole, masked split", strings.Join(lines, ", "))
		}
		require.Equal(t, moved["dispatch"]+moved["combine"], moved["step"])
		require.Len(t, bench(t, "dispatch -engine -dtype mxfp8 -layout rank,expert,compact,masked -tokens 5"+smallExchange+flagsOf(target)), 4)
		require.Len(t, bench(t, "dispatch -dtype nvfp4 -layout rank,expert -tokens 5"+smallExchange+flagsOf(target)), 2)
		require.Len(t, bench(t, "dispatch -engine -dtype mxfp4 -tokens 5"+smallExchange+flagsOf(target)), 1)
	})
}

func TestEngineStandsForItsFlagsAndYieldsToGivenOnes(t *testing.T) {
	o := Must(parse(strings.Fields("step -engine -lanes 3")))(t)
	c := o.exchanges()[0]
	require.Equal(t, []any{dispatch.Masked, dispatch.FP8, true, true, 3, true}, []any{c.Layout, c.Rows, c.ColumnMajor, c.Sources, c.Lanes, o.ownResults})
	require.Equal(t, []calls{whole, split}, o.calls)
}

func TestAStepSaysWhichPathItTook(t *testing.T) {
	Each(t, []Target{CPU, GPUHost}, func(t *testing.T, target Target) {
		// Every token goes to both PEs, so the packets of a round hold at least the rows that cross, there and back.
		const line, crossing = "step -pes 2 -workgroups 2 -hidden 256 -experts 2 -topk 2 -tokens 16 -sdma-threshold 1KiB", 2 * 2 * 16 * 512
		for _, r := range bench(t, line+" -sdma always"+flagsOf(target)) {
			require.Equal(t, "sdma", r.Path)
			require.GreaterOrEqual(t, r.Packets, 4.0)
			require.GreaterOrEqual(t, r.PacketBytes, int64(crossing))
			require.LessOrEqual(t, r.PacketBytes, r.Bytes)
		}
		for _, r := range bench(t, line+" -sdma off"+flagsOf(target)) {
			require.Equal(t, []any{"store", 0.0}, []any{r.Path, r.Packets})
		}
	})
}

func TestArithmeticIsReportedBesideTheExchange(t *testing.T) {
	Each(t, []Target{CPU, GPUHost}, func(t *testing.T, target Target) {
		for _, line := range []string{"dispatch -gemm match", "step -calls split -gemm 50"} {
			results := bench(t, line+" -tokens 3"+smallExchange+flagsOf(target))
			require.Len(t, results, 2)
			alone, both := results[0], results[1]
			require.Equal(t, []any{split, overlapped, alone.US}, []any{alone.Calls, both.Calls, both.ExchangeUS})
			require.Positive(t, both.GEMMUS)
			require.Equal(t, both.US/max(both.GEMMUS, alone.US), both.OverLonger)
		}
	})
}

func TestAnElasticExchangeIsTimedBesideThePlainOne(t *testing.T) {
	Each(t, []Target{CPU, GPUHost}, func(t *testing.T, target Target) {
		results := bench(t, "step -engine -elastic -calls split -layout rank,masked -tokens 2,5 -max-tokens 7"+smallExchange+flagsOf(target))
		require.Len(t, results, 8)
		for _, i := range []int{0, 1, 4, 5} {
			plain, elastic := results[i], results[i+2]
			require.Equal(t, []any{plain.Layout, plain.Tokens, plain.Calls}, []any{elastic.Layout, elastic.Tokens, elastic.Calls})
			require.Equal(t, []float64{0, elastic.US / plain.US}, []float64{plain.OverPlain, elastic.OverPlain})
		}
	})
	_, err := parse(strings.Fields("put -elastic"))
	require.ErrorContains(t, err, "use it with dispatch, combine or step")
}

func TestArithmeticRunsOnlyBetweenSplitCalls(t *testing.T) {
	CPU.Run(t, 1, func(pe *shmem.PE) {
		tr := openTrial(t, pe, dispatch.ByRank)
		tr.gemm = Must(tr.newArithmetic())(t)
		tr.gemm.steps = 1
		// Each step halves the distance to 2.
		for how, want := range map[calls]float32{whole: 0, split: 0, overlapped: 1.5} {
			tr.computed = 0
			require.NoError(t, tr.round(step, how))
			require.Equal(t, want, tr.computed, how)
		}
	})
}

func TestABudgetTakesThePlaceOfRounds(t *testing.T) {
	Each(t, []Target{CPU, GPUHost}, func(t *testing.T, target Target) {
		out := output(t, "step -tokens 3 -lanes 2 -budget 5ms"+smallExchange+flagsOf(target))
		require.Regexp(t, `5 samples of about 1ms\n.*\nstep +store +3 .* 0  rank, whole\nstep +store +3 .* 0  rank, split\n$`, out)
	})
}

func TestASpentBudgetLeavesOneGroupOfRounds(t *testing.T) {
	CPU.Run(t, 2, func(pe *shmem.PE) {
		j := &job{pe: pe, options: &options{budget: 1, rounds: 100, warmup: 10}}
		Must(j.timeInGroups(3, func(rounds int) error {
			require.Equal(t, 3, rounds)
			return pe.Barrier()
		}))(t)
		require.Equal(t, 3*(2+samples), j.roundsRun)
	})
}

func openTrial(t *testing.T, pe *shmem.PE, layout dispatch.Layout) *trial {
	c := dispatch.Config{Hidden: 256, Experts: 4, TopK: 2, MaxTokens: 8, Rows: dispatch.FP8, Layout: layout, ColumnMajor: true, Sources: true, Lanes: 2}
	tr := &trial{job: &job{ctx: t.Context(), pe: pe, options: &options{}}}
	require.NoError(t, tr.open(c, workload.Uniform(4, 2, 1, 6)))
	require.NoError(t, tr.writeResults())
	return tr
}

func TestTheChecksCatchOneWrongByte(t *testing.T) {
	CPU.Run(t, 1, func(pe *shmem.PE) {
		for _, layout := range []dispatch.Layout{dispatch.ByRank, dispatch.ByExpert, dispatch.Compact, dispatch.Masked} {
			tr := openTrial(t, pe, layout)
			require.NoError(t, repeat(2, func() error { return tr.round(step, split) }))
			for _, l := range tr.lanes {
				secondColumn := l.batch.Scales.Slice(int64(l.batch.ScaleColumnStride), 4)
				for _, b := range []shmem.Buffer{l.batch.Rows, secondColumn, l.batch.Sources, l.out} {
					for _, want := range []int64{1, 0} {
						shmem.View[byte](b)[1] ^= 1
						require.Equal(t, want, Must(tr.countWrong(step))(t), layout)
					}
				}
			}
			// After the poison, a round that did nothing has every row and output wrong.
			require.NoError(t, tr.poisonOutputs(step))
			tr.turn = 1
			require.Equal(t, int64(tr.oracle.Rows+tr.oracle.Count), Must(tr.countWrong(step))(t), layout)
			require.NoError(t, cmp.Or(tr.arena.Free(), tr.ex.Close()))
		}
	})
}
