package dispatch

import (
	"math"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/shmem"
)

// pass is a step before or after a dispatch or a combine. abi.PassArgs explains its fields.
type pass struct {
	op uint32
	form
	ids            idArray
	table, load    shmem.Buffer
	logical, width int
	flat           flat
	scales         abi.ScaleLayout
	refused        bool
}

// form is the size of a batch on the PE that sends it.
type form struct {
	tokens  int
	choices int // that route each token
}

func (f form) word() uint32 { return uint32(f.choices<<abi.FormBits | f.tokens) }

type idArray struct {
	words shmem.Buffer
	wide  bool
}

type flat struct {
	rows, scales, ids, weights, sources shmem.Buffer
	capacity                            int
	compact                             bool
}

// totals are the caller's buffers for the tokens of each local expert. Either may be empty.
type totals struct{ load, counts shmem.Buffer }

// outgoing is a dispatch as a mover sees it.
type outgoing struct {
	form
	totals
	rows, scales, weights shmem.Buffer
	// ids say where tokens go, and metadata is what receivers see in the rank layout.
	ids, metadata idArray
	// refused tells the peers that the batch has failed.
	refused bool
	tag     uint32
}

// returning is a combine as a mover sees it.
type returning struct {
	form
	// results are the caller's, and are empty if the lane holds them.
	results shmem.Buffer
	// weights are empty if the dispatch's apply.
	weights, out shmem.Buffer
	// ids, if any, say which choices were dropped. If indirect, they say no more.
	ids      idArray
	indirect bool
}

// route runs the pass, if any, that makes the ids which a dispatch follows.
func (l *lane) route(stream shmem.Stream, t *Tokens) (outgoing, error) {
	p := l.exchange.plan
	given := idArray{t.IDs, t.WideIDs}
	out := outgoing{form: p.formOf(t), rows: t.Rows, scales: t.Scales, weights: t.Weights, totals: totals{t.Load, t.Counts}, ids: given, metadata: given, tag: t.Tag}
	step := pass{form: out.form, ids: given}
	switch {
	case t.Count == 0:
		return out, nil
	case t.Mask.Len() != 0:
		step.op, step.table = abi.PassMask, t.Mask
	case t.Routing.Memory.Len() != 0:
		step.op, step.table = abi.PassRepeat, t.Routing.Memory
		if p.byExpert && t.Weights.Len() == 0 {
			out.weights = p.savedWeights(t.Routing)
		}
	case t.Placement.Replicas.Len() != 0:
		step.op, step.table, step.logical, step.width = abi.PassPlace, t.Placement.Replicas, t.Placement.Experts, t.Placement.Width
		out.metadata = idArray{words: l.routed}
	case p.Maskable:
		step.op, out.metadata = abi.PassFilter, idArray{words: l.routed}
	default:
		return out, nil
	}
	out.ids = idArray{words: l.routed}
	return out, l.pass(stream, step)
}

func (t *Tokens) byMask() bool { return t.Count > 0 && (t.Mask.Len() != 0 || t.Routing.ByMask) }

func (p *plan) formOf(t *Tokens) form {
	if t.byMask() {
		return form{t.Count, p.pes}
	}
	return form{t.Count, p.TopK}
}

// arrange lays a received batch out, if the dispatch itself has not done it all.
func (l *lane) arrange(stream shmem.Stream, b *Batch) error {
	p := l.exchange.plan
	step := pass{op: abi.PassArrange, form: b.form, flat: flat{capacity: math.MaxInt32}}
	if p.Layout == Compact {
		step.flat = flat{b.Rows, b.Scales, b.IDs, b.Weights, b.Sources, b.Capacity, true}
	}
	if p.copiesIDs() {
		step.flat.ids = l.batch.IDs
	}
	if p.arrangesScales() && !p.byExpert && b.Scales.Len() != 0 {
		step.flat.scales, step.scales = b.Scales, p.scaleLayout()
	}
	if !p.byExpert {
		step.load = b.load
	}
	if !step.flat.compact && !p.copiesIDs() && step.scales.BlockRows == 0 && step.load.Len() == 0 {
		return nil
	}
	return l.pass(stream, step)
}

// collect brings to the lane whatever of the caller's the combine cannot take from where it is.
// It returns the results, if they are still to be taken.
func (l *lane) collect(stream shmem.Stream, b *Batch) (results shmem.Buffer, err error) {
	p := l.exchange.plan
	step := pass{op: abi.PassCollect, form: b.form, flat: flat{capacity: p.capacity, compact: p.Layout == Compact}}
	take := func(from shmem.Buffer, rowBytes int) shmem.Buffer {
		step.flat.capacity = int(min(int64(step.flat.capacity), from.Len()/int64(rowBytes)))
		return from
	}
	needed := b.CombinesWeights
	switch {
	case p.Results == BF16 && !step.flat.compact && l.ownsResults(b):
	case p.Results == BF16 && !p.multinode() && b.Results.Len() != 0:
		results = b.Results
	default:
		step.flat.rows, needed = take(b.Results, p.outputBytes), true
	}
	if b.CombinesWeights {
		step.flat.weights = take(b.ResultWeights, 4*p.TopK)
	}
	if !needed {
		return results, nil
	}
	return results, l.pass(stream, step)
}

func (l *lane) ownsResults(b *Batch) bool {
	return l.exchange.sameStart(b.Results, l.batch.Results)
}
