package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/moeshmem/moeshmem/dispatch/balance"
	"github.com/moeshmem/moeshmem/internal/tools/model"
	"github.com/moeshmem/moeshmem/internal/tools/oracle"
	"github.com/moeshmem/moeshmem/internal/tools/peutil"
	"github.com/moeshmem/moeshmem/internal/tools/workload"
)

// Under -balance, the same tokens run as these two batches.
const beforeBatch, afterBatch = "before", "after"

// loadSummary is a batch's line of JSON under -balance.
type loadSummary struct {
	summary
	// Load is each PE's tokens in one step, by the dispatch's counters.
	Load      []int64 `json:"load"`
	Imbalance float64 `json:"imbalance"`
	Placement []int32 `json:"placement"`
	// Move is in the second line.
	Move *moveSummary `json:"move,omitempty"`

	all []figures
}

type moveSummary struct {
	Experts int   `json:"experts"`
	Bytes   int64 `json:"bytes"`
	// Steps ran while the weights travelled.
	Steps    int     `json:"steps"`
	CommitUS float64 `json:"commit_us"`
}

func (p *plan) prepareBalance() error {
	if p.Trace == nil {
		p.Router += ", on tokens that share a topic"
	}
	return p.useSlots(p.Model.Experts + p.spareSlots())
}

func (p *plan) spareSlots() int {
	if !p.flags.balance {
		return 0
	}
	return (p.Model.Experts*p.flags.spare + 99) / 100
}

// routeOnOneTopic adds one vector to what the router reads of every token. Random tokens alone load all experts alike.
func (p *plan) routeOnOneTopic(tokens int) workload.Routing {
	const noToken, channels = -2, 64
	topK, router := p.Model.TopK, model.NewRouter(p.Model, p.flags.Seed)
	r := workload.Routing{Tokens: tokens, TopK: topK, IDs: make([]int32, tokens*topK), Weights: make([]float32, tokens*topK)}
	row, mixed := make([]uint16, min(p.Model.Hidden, channels)), make([]float32, min(p.Model.Hidden, channels))
	workload.Row(row, p.flags.Seed, noToken)
	topic := oracle.Widen(row)
	for token := range tokens {
		workload.Row(row, p.flags.Seed, token)
		for i, value := range row {
			mixed[i] = float32(0.8*oracle.FromBF16(value)) + float32(0.6*topic[i]) // the variance stays 1
		}
		ids, weights := r.Token(token)
		router.Route(mixed, ids, weights)
	}
	return r
}

// runBalance runs a batch with the experts in blocks, evens out the load that it showed, and runs it again.
func (w *worker) runBalance(ctx context.Context) (err error) {
	if err := w.openSlots(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.balancer.Close()) }()
	if err := w.loadSlots(ctx, w.inBlocks()); err != nil {
		return err
	}
	before, first, err := w.measureLoad(ctx, w.batches[0])
	if err != nil {
		return err
	}
	move, err := w.rebalance(ctx, first)
	if err != nil {
		return err
	}
	if err := w.report(ctx, first, before.keep); err != nil {
		return err
	}
	after, second, err := w.measureLoad(ctx, w.batches[1])
	if err != nil {
		return err
	}
	after.Move = move
	err = w.report(ctx, second, func(s summary, all []figures) error {
		return cmp.Or(after.keep(s, all), w.printEither(before, func() string { return "" }),
			w.printEither(after, func() string { return w.describeBalance(before, after) }))
	})
	return cmp.Or(err, first.mismatch, second.mismatch)
}

func (l *loadSummary) keep(s summary, all []figures) error {
	l.summary, l.all = s, all
	return nil
}

// measureLoad runs and verifies a batch under the present placement, and reads the counters that its steps leave.
func (w *worker) measureLoad(ctx context.Context, b *batch) (*loadSummary, *figures, error) {
	b, err := w.throughTable(b)
	if err != nil {
		return nil, nil, err
	}
	mine, err := w.runBatch(ctx, b)
	if err != nil {
		return nil, nil, err
	}
	counters, err := peutil.Download[int32](w.pe, w.balancer.Counters())
	if err != nil {
		return nil, nil, err
	}
	var tokens int64
	for _, count := range counters {
		tokens += int64(uint32(count))
	}
	l := &loadSummary{Placement: w.balancer.Placement().Experts}
	if l.Load, err = w.allGather(tokens / int64(w.stepsRun)); err != nil {
		return nil, nil, err
	}
	l.Imbalance = overMean(l.Load)
	return l, mine, nil
}

// overMean returns the most of the PEs' loads over their mean.
func overMean(load []int64) float64 {
	var total int64
	for _, each := range load {
		total += each
	}
	return float64(slices.Max(load)*int64(len(load))) / float64(max(total, 1))
}

// rebalance moves the experts. Meanwhile it runs steps, which must give the output of those that mine describes.
func (w *worker) rebalance(ctx context.Context, mine *figures) (*moveSummary, error) {
	load, err := w.balancer.Load()
	if err != nil {
		return nil, err
	}
	present := w.balancer.Placement()
	next, err := w.balancer.Plan(load)
	if err != nil {
		return nil, err
	}
	if err := w.balancer.Move(next); err != nil {
		return nil, err
	}
	move, during := &moveSummary{}, &figures{checksum: mine.checksum}
	for ready := false; !ready; move.Steps++ {
		if err := w.runStep(ctx, w.stepsRun, during, stages{w.dispatch, w.runExperts, w.combine}); err != nil {
			return nil, err
		}
		if ready, err = w.balancer.Ready(); err != nil {
			return nil, err
		}
	}
	start := time.Now()
	if err := cmp.Or(mine.note(during.mismatch), w.balancer.Commit()); err != nil {
		return nil, err
	}
	pauses, err := w.allGather(time.Since(start).Nanoseconds())
	if err != nil {
		return nil, err
	}
	move.Experts = countMoved(present, next)
	move.Bytes, move.CommitUS = int64(move.Experts)*w.slotBytes(), float64(slices.Max(pauses))/1e3
	return move, nil
}

// countMoved counts the slots that take new weights.
func countMoved(present, next balance.Placement) (slots int) {
	for slot, expert := range next.Experts {
		if expert != balance.Empty && expert != present.Experts[slot] {
			slots++
		}
	}
	return slots
}
