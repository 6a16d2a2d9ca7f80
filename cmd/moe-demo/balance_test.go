package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch/balance"
)

const smallBalance = "-balance -pes 4 -experts 16 -topk 2 -hidden 64 -tokens 96 -steps 1 "

func balanced(t *testing.T, line string) (before, after loadSummary) {
	lines := json.NewDecoder(strings.NewReader(printed(t, "-json "+line)))
	require.NoError(t, lines.Decode(&before))
	require.NoError(t, lines.Decode(&after))
	require.False(t, lines.More())
	require.True(t, before.Verified && after.Verified, line)
	return before, after
}

func TestBalanceEvensOutTheLoadAndKeepsTheOutput(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend string) {
		for _, flags := range []string{"-layout rank", "-layout expert -procs", "-layout expert -expert scale -timeline " + t.TempDir() + "/steps.json"} {
			before, after := balanced(t, backend+smallBalance+flags)
			assert.Greater(t, before.Imbalance, 1.3)
			assert.LessOrEqual(t, after.Imbalance, 1.1)
			assert.EqualValues(t, 4*96*2, after.Load[0]+after.Load[1]+after.Load[2]+after.Load[3])
			assert.Positive(t, after.Move.Experts*after.Move.Steps)
			if strings.Contains(flags, "-layout expert") {
				assert.Equal(t, before.Digest, after.Digest)
			}
		}
	})
}

func TestBalanceDrawsTheLoadAndTheSlots(t *testing.T) {
	stdout := printed(t, "-backend cpu "+smallBalance)
	assert.Regexp(t, `PE +before +after\n( +\d +\d+ [# ]*\|[# ]* +\d+ [# ]*\|#*\n){4}`, stdout)
	assert.Regexp(t, `empty\)\n( +\d  [=>+.]{5}\n){4}`, stdout)
	assert.Contains(t, stdout, "Verdict   verified")
	assert.Equal(t, "+=>+.", string(slotLetters([]int32{1, 0, -1, 2, -1}, []int32{0, 0, 1, 1, -1})))
}

func TestATableThatNamesTheWrongWeightsIsCaught(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend string) {
		require.NoError(t, onWorkers(t, backend+"-balance -pes 1 -experts 2 -topk 1 -hidden 8 -tokens 8 -spare 0", func(w *worker) error {
			ctx := t.Context()
			require.NoError(t, w.openSlots())
			require.NoError(t, w.loadSlots(ctx, w.inBlocks()))
			require.NoError(t, w.balancer.Adopt(balance.Placement{Experts: []int32{1, 0}}))
			_, mine, err := w.measureLoad(ctx, w.batches[0])
			require.NoError(t, err)
			assert.Contains(t, mine.Problem, "is off by")
			return w.balancer.Close()
		}))
	})
}

func TestBadSpareSlotsAreUsageErrors(t *testing.T) {
	for line, says := range map[string]string{"-spare 10": "add -balance", "-balance -spare -1": "-spare is -1", "-balance -experts 4096": "5120 slots"} {
		_, stderr, code := demo(t, "-backend cpu "+line)
		assert.Equal(t, 2, code, line)
		assert.Contains(t, stderr, says)
	}
}
