package main

import (
	"encoding/json"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/testing/testenv"
)

const smallLayer = "-pes 4 -experts 8 -topk 2 -hidden 64 -tokens 12 "

// history is what an elastic run printed.
type history struct {
	elasticSummary
	log map[string][]logEntry // by event
}

// survived runs -elastic, which must end verified, and gives react each entry of the log as it comes.
func survived(t *testing.T, line string, react func(e logEntry, launcher int)) history {
	var stderr strings.Builder
	command := demoCommand(t, "-elastic -json "+line)
	command.Stderr = &stderr
	lines := json.NewDecoder(testenv.Must(command.StdoutPipe())(t))
	require.NoError(t, command.Start())
	h := history{log: map[string][]logEntry{}}
	for text := (json.RawMessage{}); lines.Decode(&text) == nil; {
		var e logEntry
		if require.NoError(t, json.Unmarshal(text, &e)); e.Event == "" {
			require.NoError(t, json.Unmarshal(text, &h.elasticSummary))
		} else if h.log[e.Event] = append(h.log[e.Event], e); react != nil {
			react(e, command.Process.Pid)
		}
	}
	require.NoError(t, command.Wait(), "%s%+v", &stderr, h.log)
	require.True(t, h.Verified)
	homes := map[int32]map[int]bool{}
	for slot, expert := range h.Placement {
		if homes[expert] == nil {
			homes[expert] = map[int]bool{}
		}
		homes[expert][slot/(len(h.Placement)/h.PEs)] = true
	}
	for expert := range int32(h.Experts) {
		require.GreaterOrEqual(t, len(homes[expert]), 2, "expert %d in %v", expert, h.Placement)
	}
	return h
}

func TestKilledPEsAreReplacedAndTheDigestIsThePlainRuns(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend string) {
		h := survived(t, backend+smallLayer+"-steps 2 -kill 2@1,0@2", nil)
		assert.Equal(t, verified(t, backend+smallLayer+"-layout expert").Digest, h.Digest)
		assert.Equal(t, []int{2, 2, 0, 0}, []int{h.Repeated, h.Joined, h.Rejoined, h.Reloaded})
		for i, pe := range []int{2, 0} {
			assert.Equal(t, []int{pe}, h.log[lost][i].PEs)
			assert.Positive(t, h.log[repeated][i].Tokens)
			assert.Equal(t, []int{pe}, h.log[joined][i].PEs)
			assert.Positive(t, h.log[joined][i].JoinUS*h.log[joined][i].PauseUS)
			assert.GreaterOrEqual(t, h.log[moved][i].Move.Experts, 4)
		}
	})
}

func TestAWholeMachineIsReplacedWhileTheLoadIsBalanced(t *testing.T) {
	t.Setenv("MOESHMEM_SPLIT", "2")
	testenv.Each(t, []testenv.Target{testenv.CPUMultinode}, func(t *testing.T, _ testenv.Target) {
		h := survived(t, "-backend cpu "+smallLayer+"-balance -layout rank -dtype fp8 -tokens 256 -steps 1 -kill 0@1,1@1", nil)
		assert.Equal(t, []int{2, 0}, []int{h.Joined, h.Reloaded})
		for _, move := range h.log[moved] {
			assert.Less(t, move.After, min(move.Before, 1.1))
		}
	})
}

func TestTheLossOfEveryReplicaIsReported(t *testing.T) {
	stdout := printed(t, "-backend cpu -elastic "+smallLayer+"-steps 1 -kill 0@1,1@1,3@1")
	for _, line := range []string{
		`step 1 +NO REPLICA is left of experts \d, \d, \d, \d,`, `step 1 +\d+ tokens lacked an expert`,
		`PE 3 joined as process \d+, \S+ \S+ after it began to open; the others paused for`, `Reloaded  4 experts`,
		"Digest    " + verified(t, "-backend cpu -layout expert "+smallLayer).Digest + "\nVerdict   verified",
	} {
		assert.Regexp(t, line, stdout)
	}
}

// Only the first signal must come within the steps, as the job does not end while a PE is absent.
func TestAStoppedPERejoinsAndOneKilledFromOutsideIsReplaced(t *testing.T) {
	script := []struct {
		after  string
		pe     int
		signal syscall.Signal
	}{{started, 1, syscall.SIGSTOP}, {lost, 0, syscall.SIGKILL}, {joined, 1, syscall.SIGCONT}}
	h := survived(t, "-backend cpu "+smallLayer+"-steps 300 -timeout 2s", func(e logEntry, launcher int) {
		if len(script) > 0 && e.Event == script[0].after {
			process := processesOf(launcher)[strconv.Itoa(script[0].pe)]
			require.Positive(t, process) // or the signal would go to the whole group
			require.NoError(t, syscall.Kill(process, script[0].signal))
			script = script[1:]
		}
	})
	assert.Equal(t, verified(t, "-backend cpu -layout expert "+smallLayer).Digest, h.Digest)
	assert.Equal(t, 1, h.Joined)
	assert.Positive(t, h.Rejoined)
}

func TestAnOutputMustLackExactlyWhatIsReported(t *testing.T) {
	require.NoError(t, onWorkers(t, "-backend cpu -pes 1 -experts 2 -topk 2 -hidden 8 -tokens 3 -layout expert -expert scale", func(w *worker) error {
		ctx := t.Context()
		testenv.Must(w.runBatch(ctx, w.batches[0]))(t)
		require.NoError(t, w.pe.Fill(w.output.Slice(w.rowBytes(1), w.rowBytes(1)), 0))
		assert.NoError(t, w.checkLacking(ctx, []dispatch.Loss{{Token: 1, Choices: 3}}))
		for _, wrong := range [][]dispatch.Loss{nil, {{Token: 1, Choices: 2}}, {{Token: 1, Choices: 3}, {Token: 2, Choices: 1}}} {
			assert.ErrorIs(t, w.checkLacking(ctx, wrong), errNotVerified, wrong)
		}
		return nil
	}))
}

func TestBadElasticFlagsAreUsageErrors(t *testing.T) {
	for line, says := range map[string]string{
		"-kill 1@1": "add -elastic", "-elastic -kill 1": "PE@STEP", "-elastic -kill 8@1": "PE of -kill 8@1 is 8: use 0 to 7",
		"-elastic -steps 5 -kill 0@6": "is 6: use 1 to 5", "-elastic -pes 2 -kill 0@1,1@1": "spare one", "-elastic -pes 1": "raise -pes",
		"-elastic -sum-on-machine": "does not go with", "-elastic -procs=false": "one for each PE", "-elastic -experts 4096": "8192 slots",
	} {
		_, stderr, code := demo(t, "-backend cpu "+line)
		assert.Equal(t, 2, code, line)
		assert.Contains(t, stderr, says)
	}
}
