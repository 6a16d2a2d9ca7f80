package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/internal/tools/oracle"
	"github.com/moeshmem/moeshmem/internal/tools/peutil"
	"github.com/moeshmem/moeshmem/internal/tools/workload"
	"github.com/moeshmem/moeshmem/shmem"
)

// onWorkers calls body on each PE of a job, in this process.
func onWorkers(t *testing.T, line string, body func(w *worker) error) error {
	p := planOf(t, line)
	return shmem.Run(t.Context(), p.Config.Config, func(pe *shmem.PE) error {
		w, err := newWorker(pe, p)
		if err != nil {
			return err
		}
		return errors.Join(body(w), w.program.Close())
	})
}

func flip(pe *shmem.PE, b shmem.Buffer, at int64, bits byte) error {
	one, err := peutil.Download[byte](pe, b.Slice(at, 1))
	return errors.Join(err, pe.Copy(b.Slice(at, 1), shmem.HostBuffer([]byte{one[0] ^ bits})))
}

func TestOneWrongBitInAReceivedBatchIsFound(t *testing.T) {
	testenv.Label(t, testenv.Core)
	onEachBackend(t, func(t *testing.T, backend string) {
		for _, layout := range []string{"rank", "expert"} {
			require.NoError(t, onWorkers(t, backend+"-pes 2 -tokens 9 -topk 2 -hidden 136 -dtype fp8 -layout "+layout, func(w *worker) error {
				if _, err := w.runBatch(t.Context(), w.batches[0]); err != nil {
					return err
				}
				in := w.received
				type place struct {
					shmem.Buffer
					at int64
				}
				places := map[string]place{
					"the channels in row 1 ": {in.Rows, int64(in.RowStride + 135)},
					"the scales in row 0 ":   {in.Scales, 4},
					"count 1 ":               {in.Counts, 4},
					"id in row 0 ":           {in.IDs, 0},
					fmt.Sprintf("id in row %d ", in.Capacity-1): {in.IDs, in.IDs.Len() - 1},
				}
				if w.oracle.ByExpert {
					places["offset 2 "] = place{in.Offsets, 8}
				} else {
					places["the weights in row 0 "] = place{in.Weights, 0}
				}
				for message, p := range places {
					assert.NoError(t, w.checkReceived(t.Context()))
					assert.NoError(t, flip(w.pe, p.Buffer, p.at, 1))
					assert.ErrorContains(t, w.checkReceived(t.Context()), "not verified: "+message)
					assert.NoError(t, flip(w.pe, p.Buffer, p.at, 1))
				}
				return nil
			}))
		}
	})
}

func TestWrongResultsFailTheBatch(t *testing.T) {
	testenv.Label(t, testenv.Core)
	onEachBackend(t, func(t *testing.T, backend string) {
		// Each of these takes the place of the experts, whose real work is honest.
		for problem, spoil := range map[string]func(w *worker, step int, honest func() error) error{
			"step 1 gave another output": func(_ *worker, step int, honest func() error) error {
				if step == 1 {
					return nil // the results are stale
				}
				return honest()
			},
			"the output of token 0 is off by": func(w *worker, _ int, honest func() error) error {
				return errors.Join(honest(), flip(w.pe, w.received.Results, 1, 0x80)) // every step has the same wrong sign
			},
			// The last dispatch sends a lowest bit that is wrong, too little for the output's check.
			"the channels in row 0 differ from those of token 0 at byte 0": func(w *worker, step int, honest func() error) error {
				if step != 1 {
					return honest()
				}
				return errors.Join(honest(), flip(w.pe, w.rows, 0, 1))
			},
		} {
			require.NoError(t, onWorkers(t, backend+"-pes 1 -tokens 4 -hidden 8 -steps 2", func(w *worker) error {
				honest, step := w.runExperts, -1
				w.runExperts = func(ctx context.Context) error {
					step++
					return spoil(w, step, func() error { return honest(ctx) })
				}
				f, err := w.runBatch(t.Context(), w.batches[0])
				if err == nil {
					assert.Contains(t, f.Problem, problem)
				}
				return err
			}))
		}
	})
}

func TestRelativeError(t *testing.T) {
	three, four, nan := oracle.ToBF16(3), oracle.ToBF16(4), oracle.ToBF16(float32(math.NaN()))
	require.InDelta(t, 0.6, relativeError([]uint16{0, four}, []float32{3, 4}), 1e-9)
	require.Zero(t, relativeError([]uint16{0}, []float32{0}))
	require.Equal(t, notFinite, relativeError([]uint16{three}, []float32{0}))
	require.Equal(t, notFinite, relativeError([]uint16{three, nan}, []float32{3, 4}))
}

func TestABusyPEOutlastsTheTimeout(t *testing.T) {
	require.NoError(t, onWorkers(t, "-backend cpu -pes 2 -tokens 1 -hidden 8 -timeout 500ms", func(w *worker) error {
		return w.withHeartbeat(t.Context(), func(context.Context) error {
			time.Sleep(time.Duration(w.pe.Rank()) * time.Second)
			return nil
		})
	}))
}

func TestGatherPassesLongBuffersInOrder(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend string) {
		sent, got := make([][]byte, 3), make([][]byte, 3)
		for i := range 3*leastWindowBytes + 5 {
			sent[i%2*2] = append(sent[i%2*2], byte(i%251))
		}
		require.NoError(t, onWorkers(t, backend+"-pes 3 -tokens 1 -hidden 8", func(w *worker) error {
			return w.gather(shmem.HostBuffer(sent[w.pe.Rank()]), func(from int, piece []byte) { got[from] = append(got[from], piece...) })
		}))
		require.Equal(t, sent, got)
	})
}

func TestTimesAreTheMedianOfTheSlowestPE(t *testing.T) {
	all := make([]figures, 2)
	for pe, times := range [][]time.Duration{{1, 90, 4, 2}, {3, 1, 1, 5}} {
		for _, each := range times {
			all[pe].Times = append(all[pe].Times, [stageCount]time.Duration{combineStage: each * time.Microsecond})
		}
	}
	require.Equal(t, 4.5, microseconds(all, combineStage))
}

func TestArgsMatchTheKernels(t *testing.T) {
	source, err := os.ReadFile("src/experts.cpp")
	require.NoError(t, err)
	goTypes := map[string]string{"u32": "uint32", "float": "float32", "ExpertArgs": "expertArgs"}
	constants := map[string]int{
		"kThreads ": expertThreads, "kMaxWidth ": maxWidth, "kTileParts ": tileParts, "sizeof(TileTimes) =": int(tileTimesBytes),
	}
	for name, args := range map[string]reflect.Type{"ExpertArgs": reflect.TypeFor[expertArgs](), "TileArgs": reflect.TypeFor[tileArgs]()} {
		_, body, _ := strings.Cut(regexp.MustCompile(`//.*|const |_`).ReplaceAllString(string(source), ""), "struct "+name+" {")
		body, _, _ = strings.Cut(body, "}")
		var inC, inGo []string
		for _, declaration := range regexp.MustCompile(`(\S+) (.*);`).FindAllStringSubmatch(body, -1) {
			for field := range strings.SplitSeq(declaration[2], ", ") {
				inC = append(inC, cmp.Or(goTypes[declaration[1]], "Ptr")+" "+field)
			}
		}
		for field := range args.Fields() {
			inGo = append(inGo, field.Type.Name()+" "+strings.ToLower(field.Name))
		}
		require.Equal(t, inC, inGo)
		constants["sizeof("+name+") ="] = int(args.Size())
	}
	for name, value := range constants {
		require.Regexp(t, fmt.Sprintf(`%s= %d\b`, regexp.QuoteMeta(name), value), string(source))
	}
}

func TestMLPIsSwiGLU(t *testing.T) {
	const hidden, width, expert, weight = 16, 8, 5, 0.5
	e := planOf(t, "-hidden 16 -tokens 1").experts
	x, got, want := oracle.Widen(workload.Rows(1, 1, hidden)), make([]float32, hidden), make([]float64, hidden)
	e.add(got, e.weightsOf(expert), weight, x)
	for unit := range width {
		vectors := e.pool[expert*mlpStride+3*unit*hidden:]
		var gate, up float64
		for i, value := range x {
			gate += float64(vectors[i]*value) / math.Sqrt(hidden)
			up += float64(vectors[hidden+i]*value) / math.Sqrt(hidden)
		}
		for i := range want {
			want[i] += weight * gate / (1 + math.Exp(-gate)) * up * float64(vectors[2*hidden+i]) / math.Sqrt(width)
		}
	}
	for i := range want {
		require.InEpsilon(t, want[i], got[i], 1e-3)
	}
}
