package dispatch

import (
	"math"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/shmem"
)

// Options that few calls need are done by a prologue or an epilogue, so that the dispatch and the
// combine themselves stay short. This file decides when those run.

// prologue translates the tokens. If their ids do not name live experts directly, it first makes ids that do.
func (l *lane) prologue(stream shmem.Stream, t *Tokens) (plan.Dispatch, error) {
	p := l.exchange.plan
	given, routed := plan.IDs{Buffer: t.IDs, Wide: t.WideIDs}, plan.IDs{Buffer: l.routedIDs}
	call := plan.Dispatch{
		BatchShape: l.shapeOf(t), Totals: plan.Totals{Load: t.Load, Counts: t.Counts},
		Rows: t.Rows, Scales: t.Scales, Weights: t.Weights, IDs: given, ShownIDs: given, Tag: t.Tag,
	}
	if t.GlobalScale.Len() != 0 {
		call.Scales = t.GlobalScale
	}
	step := plan.Prologue{BatchShape: call.BatchShape, IDs: given}
	switch {
	case t.Count == 0:
		return call, l.beginEmptyBatch(stream)
	case t.Mask.Len() != 0:
		step.Op, step.Table = abi.PrologueMask, t.Mask
	case t.Routing.Memory.Len() != 0:
		step.Op, step.Table = abi.PrologueRepeat, t.Routing.Memory
		if _, weights, end := p.HandleParts(call.BatchShape); p.ByExpert && t.Weights.Len() == 0 {
			call.Weights = t.Routing.Memory.Slice(weights, end-weights)
		}
	case t.Placement.Replicas.Len() != 0:
		step.Op, step.Table, call.ShownIDs = abi.ProloguePlace, t.Placement.Replicas, routed
		step.Logical, step.Width = t.Placement.Experts, t.Placement.Width
	case p.Maskable:
		step.Op, call.ShownIDs = abi.PrologueFilter, routed
	default:
		return call, nil
	}
	call.IDs = routed
	return call, l.exchange.explainIfFault(l.executor.Prologue(stream, step))
}

func (t *Tokens) byMask() bool { return t.Count > 0 && (t.Mask.Len() != 0 || t.Routing.ByMask) }

func (l *lane) shapeOf(t *Tokens) plan.BatchShape {
	if t.byMask() {
		return plan.BatchShape{Tokens: t.Count, Choices: l.exchange.plan.PEs}
	}
	return plan.BatchShape{Tokens: t.Count, Choices: l.exchange.plan.TopK}
}

// permuteOut gives the caller whatever of a batch by rank is not already in place. By expert, all is.
func (l *lane) permuteOut(stream shmem.Stream, b *Batch) error {
	p := l.exchange.plan
	if p.Tiled {
		return l.executor.OpenTiles(stream)
	}
	copies := p.Compacts && !p.External || p.CopiesIDs() || p.LaysOutScales()
	if p.ByExpert || (!copies && b.totals.Load.Len() == 0) {
		return nil
	}
	step := plan.Epilogue{Op: abi.PermuteOut, BatchShape: b.shape, Load: b.totals.Load, Capacity: math.MaxInt32}
	if p.Compacts && !p.External {
		step.Rows, step.Weights, step.Sources, step.Capacity = b.Rows, b.Weights, b.Sources, b.Capacity
	}
	if p.Compacts || p.CopiesIDs() {
		step.IDs = b.IDs
	}
	if p.Compacts || p.LaysOutScales() {
		step.Scales = b.Scales
	}
	return l.exchange.explainIfFault(l.executor.Epilogue(stream, step))
}

// permuteIn brings into the slot whatever of the caller's the combine cannot take from where it is.
// It returns the results, if the combine is to take them.
func (l *lane) permuteIn(stream shmem.Stream, b *Batch) (results shmem.Buffer, err error) {
	p := l.exchange.plan
	step := plan.Epilogue{Op: abi.PermuteIn, BatchShape: b.shape, Capacity: p.Capacity, Weighted: b.CombinesWeights && !p.SumsFirst()}
	take := func(from shmem.Buffer, rowBytes int) shmem.Buffer {
		step.Capacity = int(min(int64(step.Capacity), from.Len()/int64(rowBytes)))
		return from
	}
	needed := b.CombinesWeights
	switch {
	case b.Map.Len() != 0:
		sum := plan.Epilogue{Op: abi.SumIn, Rows: b.Results, IDs: b.Map, Capacity: l.exchange.mapTokens(b.Map)}
		if err := l.executor.Epilogue(stream, sum); err != nil {
			return results, err
		}
	case !p.FP8Results && !p.Compacts && l.ownsResults(b):
	case !p.FP8Results && !p.Multinode() && b.Results.Len() != 0:
		results = b.Results
	default:
		step.Rows, needed = take(b.Results, p.OutputBytes), true
	}
	if b.CombinesWeights {
		step.Weights = take(b.ResultWeights, 4*p.TopK)
	}
	if !needed {
		return results, nil
	}
	return results, l.executor.Epilogue(stream, step)
}

func (l *lane) ownsResults(b *Batch) bool { return sameStart(b.Results, l.batch.Results) }

// takesResults says whether a combine sends other results than those that the slot holds when it is called.
func (l *lane) takesResults(b *Batch) bool {
	return !l.ownsResults(b) || b.Scattered || b.Done.Threshold != 0
}
