package main

import (
	"cmp"
	"context"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/internal/tools/oracle"
	"github.com/moeshmem/moeshmem/shmem"
)

// In this shape an expert has about 150 rows, so it has a full tile and one that is not.
const tiledShape = "-pes 2 -tokens 150 -experts 4 -topk 2 -hidden 136 -expert scale -workgroups 2 "

// packets makes the shape's segments long enough for packets, on every back end.
const packets = "-sdma always -sdma-threshold 4KiB "

func TestOverlapHasThePlainDigest(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend string) {
		const mlp = "-expert mlp -expert-width 4 -tokens 20"
		for layer, jobs := range map[string][]string{
			mlp:            {packets},
			"-dtype bf16":  {"-sdma off", "-sdma auto", packets + "-procs"},
			"-dtype fp8":   {"-sdma on", "-heap host -sdma-threshold 4KiB"},
			"-dtype mxfp8": {packets},
			"-dtype mxfp4": {packets},
			"-dtype nvfp4": {"-layout expert"},
		} {
			plain := "-backend cpu "
			if layer == mlp {
				plain = backend // an MLP's bits depend on the device
			}
			want := verified(t, plain+tiledShape+layer+" -layout expert")
			require.Nil(t, want.Overlap)
			for _, job := range jobs {
				got := verified(t, backend+tiledShape+layer+" -overlap "+job)
				require.Equal(t, want.Digest, got.Digest, "%s %s", layer, job)
				require.Positive(t, got.LayerUS)
			}
		}
	})
}

func TestOverlapTakesPaddingRepeatsAndIdlePEs(t *testing.T) {
	path := writeFile(t, `{"layers": [[2, 2, 0]]} {"layers": [[-1, -1, -1]]} {"layers": [[1, -1, 0]]}`)
	onEachBackend(t, func(t *testing.T, backend string) {
		const line = "-pes 5 -hidden 8 -dtype fp8 "
		want := verified(t, backend+line+"-layout expert -trace", path)
		for _, job := range []string{"-sdma off", "-sdma always -sdma-threshold 16"} {
			got := verified(t, backend+line+job+" -layout tiled -trace", path)
			require.Equal(t, want.Digest, got.Digest)
			require.Equal(t, 3, got.Overlap.Tiles)
		}
	})
}

func TestOverlapKeepsItsDigestWhileExpertsMove(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend string) {
		line := backend + tiledShape + packets + "-balance -steps 1 "
		digests := func(report string) string {
			return regexp.MustCompile(`Digest +\w{32} before, and \w{32} after`).FindString(report)
		}
		report := printed(t, line+"-overlap")
		require.NotEmpty(t, digests(report))
		require.Regexp(t, `\nOverlap   of \d+ row tiles, \d+ were begun before`, report)
		require.Equal(t, digests(printed(t, line+"-backend cpu -layout expert")), digests(report))
	})
}

func TestEachTileArrivesIsComputedAndIsSentInThatOrder(t *testing.T) {
	testenv.Label(t, testenv.Core)
	targets := []testenv.Target{testenv.CPU, testenv.GPU, testenv.CPUMultinode, testenv.GPUMultinode}
	testenv.Each(t, targets, func(t *testing.T, target testenv.Target) {
		line := "-backend " + target.Name[:3] + " -heap host " + tiledShape + packets
		want := verified(t, "-backend cpu "+tiledShape+"-layout expert")
		if target.Config.Split > 1 {
			t.Setenv("MOESHMEM_SPLIT", "2")
		}
		path := filepath.Join(t.TempDir(), "timeline.json")
		got := verified(t, line+"-overlap -timeline", path)
		require.Equal(t, want.Digest, got.Digest)
		if target.Config.Split > 1 {
			require.Zero(t, got.Overlap.BegunEarly, "across machines every row is in place when the dispatch returns")
		}

		type tile struct{ process, index int }
		events, _ := readTimeline(t, path)
		lives, calls := map[tile]map[string]event{}, map[int]map[string]event{}
		var bytes, rows float64
		for _, e := range events {
			switch e.Category {
			case kernelKind:
				addOnce(t, calls, e.Process, e.Name, e)
			case packetKind:
				bytes += e.Args["bytes"].(float64)
			default:
				addOnce(t, lives, tile{e.Process, int(e.Args["tile"].(float64))}, e.Category, e)
			}
		}
		require.EqualValues(t, got.SDMABytes, bytes)
		require.Len(t, lives, got.Overlap.Tiles)
		for at, life := range lives {
			dispatch, work, combine := calls[at.process]["dispatch"], life[computedKind], calls[at.process]["combine"]
			times := []float64{dispatch.Time + dispatch.Duration, life[arrivedKind].Time, work.Time, work.Time + work.Duration, combine.Time + combine.Duration}
			for i := 1; i < len(times); i++ {
				require.LessOrEqual(t, times[i-1], times[i]+rounding, "tile %+v: %v", at, times)
			}
			sent, drawn := life[sentKind]
			require.Equal(t, target.Config.Split <= 1, drawn, "across machines the results wait for the combine")
			if drawn {
				require.LessOrEqual(t, work.Time+work.Duration, sent.Time+rounding, "tile %+v", at)
			}
			rows += work.Args["rows"].(float64)
		}
		require.EqualValues(t, got.Tokens*got.TopK, rows)
	})
}

func addOnce[K comparable](t *testing.T, to map[K]map[string]event, key K, name string, e event) {
	if to[key] == nil {
		to[key] = map[string]event{}
	}
	require.NotContains(t, to[key], name)
	to[key][name] = e
}

// Every step has the same results, so only the poison at the return addresses shows that they were not written again.
func TestStaleResultsAtTheReturnAddressesFailTheBatch(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend string) {
		require.NoError(t, onWorkers(t, backend+tiledShape+"-overlap -sdma off -steps 1", func(w *worker) error {
			honest := w.runExperts
			w.runExperts = func(ctx context.Context) error {
				if w.stepsRun == 1 {
					return nil
				}
				return honest(ctx)
			}
			f, err := w.runBatch(t.Context(), w.batches[0])
			if err == nil {
				assert.Contains(t, f.Problem, "step 1 gave another output")
			}
			return err
		}))
	})
}

func TestExpertsThatOutlastTheTimeoutGetTheCure(t *testing.T) {
	var verdict error
	gaveUp := make(chan struct{})
	_ = onWorkers(t, "-backend cpu "+tiledShape+"-overlap -sdma off -timeout 1s", func(w *worker) error {
		calls := stages{w.dispatch, w.runExperts, w.combine}
		if w.pe.Rank() == 0 {
			calls[expertStage] = func(context.Context) error { <-gaveUp; return nil }
		} else {
			defer close(gaveUp)
		}
		err := cmp.Or(w.load(t.Context(), w.batches[0]), w.runOverlapped(t.Context(), false, &figures{}, calls))
		if w.pe.Rank() == 1 {
			verdict = err
		}
		return err
	})
	require.ErrorContains(t, verdict, "PE 0")
	require.ErrorContains(t, verdict, "raise -timeout")
}

func TestATileIsSentWithItsLastCopy(t *testing.T) {
	// Tokens 0 to 3 are PE 0's, and the rest PE 1's. A row has 16 bytes.
	w := &worker{plan: planOf(t, "-backend cpu -overlap -pes 2 -tokens 4 -hidden 8")}
	w.batch = w.batches[0]
	tile := func(missing, begun, computed int64, tokens ...int32) tileLife {
		return tileLife{Block: oracle.Block{Tokens: tokens}, missing: missing, begun: begun, computed: computed, sent: computed}
	}
	lives := []tileLife{tile(0, 10, 20, 0, 4, 5), tile(0, 20, 30, 1), tile(15, 30, 40, 2, 6), tile(0, 40, 50, 7)}
	unlogged := slices.Clone(lives)
	// PE 0's ring has only the dispatch's bytes.
	ofDispatch, ofStep := []shmem.Traffic{{PacketBytes: 64}, {PacketBytes: 48}}, []shmem.Traffic{{PacketBytes: 64}, {PacketBytes: 112}}
	w.addPackets(lives, []drain.Transfer{
		{Ring: 0, Bytes: 64, End: 25},
		{Ring: 1, Bytes: 48, End: 5}, {Ring: 1, Bytes: 16, End: 22}, {Ring: 1, Bytes: 16, End: 35}, {Ring: 1, Bytes: 32, End: 60},
	}, ofDispatch, ofStep)
	for i, want := range []int64{35, 30, 60, 60} {
		require.Equal(t, want, lives[i].sent, "tile %d", i)
	}
	require.Equal(t, overlapSummary{Tiles: 4, BegunEarly: 1, SentEarly: 2}, summarizeTiles(lives))

	w.addPackets(unlogged, nil, ofDispatch, ofStep)
	require.Equal(t, 1, summarizeTiles(unlogged).SentEarly, "only the tile that went by stores has a time")
}
