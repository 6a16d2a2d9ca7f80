package dispatch_test

import (
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// elasticRig plays the experts on whatever rows arrive, since a PE cannot know beforehand whose those will be.
// It requires each output to have the model's bits, less exactly the choices that were reported as lost.
type elasticRig struct {
	*rig
	// With replicas, the model's experts are half of the exchange's, and each has two.
	placement     dispatch.Placement
	routing       dispatch.Routing
	arranged      dispatch.Arrangement
	results, mask shmem.Buffer
	// before is called ahead of each of a step's calls.
	before func(call int)
	// graphs has a step's calls once they are captured.
	graphs [callsInStep]func() error
	batch  dispatch.Batch
}

const (
	callDispatchSend = iota
	callDispatchReceive
	callCombineSend
	callCombineReceive
	callsInStep
)

// A barrier must follow, and follow capture too, as the driver may make both wait for another PE's kernel.
func newElasticRig(r *rig, replicas bool) *elasticRig {
	e, c := &elasticRig{rig: r, mask: r.poisoned(4 * r.pe.Size()), before: func(int) {}}, r.config
	if replicas {
		var table []int32
		for expert := range int32(c.Experts / 2) {
			table = append(table, expert, expert+int32(c.Experts/2))
		}
		e.placement = dispatch.Placement{Replicas: place(r, table), Experts: c.Experts / 2, Width: 2}
	}
	if rows := r.pe.Size() * c.MaxTokens; c.Layout == dispatch.External {
		e.arranged = dispatch.Arrangement{
			Capacity: rows, Rows: r.poisoned(rows * 2 * c.Hidden), Map: r.poisoned(rows * 4 * (2 + c.TopK)),
			RankStride: c.MaxTokens, Totals: r.poisoned(4 * (r.pe.Size() + 3*c.Experts)), Routing: r.poisoned(int(r.RoutingBytes(c.MaxTokens))),
		}
		e.results = r.poisoned(rows * 2 * c.Hidden)
	}
	return e
}

func (e *elasticRig) logicalExperts() int {
	if e.placement.Experts != 0 {
		return e.placement.Experts
	}
	return e.config.Experts
}

// call makes one of a step's calls, or replays it. A whole call is made in the place of its receive.
func (e *elasticRig) call(call int, tokens dispatch.Tokens, split bool) (err error) {
	if e.graphs[call] != nil {
		return e.graphs[call]()
	}
	switch out := e.lanes[0].out; {
	case !split && (call == callDispatchSend || call == callCombineSend):
	case call == callDispatchSend:
		e.batch, err = e.DispatchSend(e.stream, tokens)
	case call == callCombineSend:
		err = e.CombineSend(e.stream, e.batch)
	case call == callCombineReceive:
		err = e.Combine(e.stream, e.batch, out)
	case split:
		err = e.DispatchReceive(e.stream, e.batch)
	default:
		e.batch, err = e.Dispatch(e.stream, tokens)
	}
	if err != nil || call != callDispatchReceive || e.config.Layout != dispatch.External {
		return err
	}
	routing, err := e.Arrange(e.stream, e.batch, e.arranged)
	if err == nil {
		e.batch, err = e.Resume(e.stream, routing, 0)
		e.batch.Results = e.results
	}
	return err
}

func (e *elasticRig) tokensOf(s *step) dispatch.Tokens {
	tokens := e.load(s, 0)
	tokens.Placement, tokens.Routing = e.placement, e.routing
	if e.routing.Memory.Len() != 0 && s.byExpert() {
		tokens.IDs = shmem.Buffer{}
	}
	return tokens
}

// capture has a GPU replay every later step from graphs, which suit batches of this step's size.
func (e *elasticRig) capture(s *step, split bool) {
	tokens := e.tokensOf(s)
	for call := 0; e.pe.Device() != nil && call < callsInStep; call++ {
		if split || call == callDispatchReceive || call == callCombineReceive {
			graph := Must(e.pe.Device().Capture(e.stream, func() error { return e.call(call, tokens, split) }))(e.t)
			e.graphs[call] = func() error { return graph.Launch(e.stream) }
		}
	}
}

// play takes a step through dispatch and combine, checks it, and returns its losses.
func (e *elasticRig) play(s *step, split bool) []dispatch.Loss {
	tokens := e.tokensOf(s)
	for call := range callsInStep {
		e.before(call)
		if e.ok(e.settle(e.call(call, tokens, split))); call == callDispatchReceive {
			e.runExperts(s)
		}
	}
	losses, lacking := Must(e.Losses(0))(e.t), *s
	lacking.inputs = slices.Clone(s.inputs)
	lacking.inputs[e.me].ids = slices.Clone(s.inputs[e.me].ids)
	for _, loss := range losses {
		for k, id := range s.idsOf(e.me, loss.Token) {
			if loss.Choices>>k&1 != 0 {
				require.GreaterOrEqual(e.t, id, int64(0), "padding is reported as lost")
				lacking.idsOf(e.me, loss.Token)[k] = -1
			}
		}
	}
	e.compareOutput(&lacking, 0)
	return losses
}

// arrived lists the batch's used rows, from what the caller is told of them.
func (e *elasticRig) arrived(s *step) (all []arrival) {
	b, read := e.batch, func(b shmem.Buffer) []int32 { return Read[int32](e.t, e.pe, b) }
	if e.config.Layout == dispatch.External {
		entries := read(e.arranged.Map)
		for row := range int(read(e.arranged.Totals)[e.pe.Size()-1]) {
			from := int(entries[row*(2+s.TopK)])
			all = append(all, arrival{row, from / s.MaxTokens, from % s.MaxTokens, e.me})
		}
		return all
	}
	counts, offsets, tokens := read(b.Counts), read(b.Offsets), read(b.Sources)
	add := func(row, count, source, maker int) {
		for i := range count {
			all = append(all, arrival{row + i, source, int(tokens[row+i]), maker})
		}
	}
	first, _ := s.LocalExperts(e.me, e.pe.Size())
	for group, count := range counts {
		switch s.Layout {
		case dispatch.ByRank:
			add(group*s.MaxTokens, int(count), group, e.me)
		case dispatch.Compact:
			add(int(offsets[group]), int(count), group, e.me)
		default:
			bySource, row := read(b.SourceCounts), int(offsets[group])
			for source := range e.pe.Size() {
				add(row, int(bySource[source*len(counts)+group]), source, (first+group)%e.logicalExperts())
				row += int(bySource[source*len(counts)+group])
			}
		}
	}
	return all
}

// runExperts gives NaN for a row that is not the one that was sent, which shows if any PE then uses the result.
func (e *elasticRig) runExperts(s *step) {
	from, stride := e.batch.Rows, e.batch.RowStride
	if e.config.Layout == dispatch.External {
		from, stride = e.arranged.Rows, 2*s.Hidden
	}
	rows, results := Read[byte](e.t, e.pe, from), slices.Repeat([]uint16{nanBF16}, int(e.batch.Results.Len()/2))
	for _, a := range e.arrived(s) {
		if a.token < 0 || a.token >= s.inputs[a.source].count {
			continue
		}
		if sent, _ := s.wire(a.source, a.token); slices.Equal(sent, rows[a.row*stride:][:len(sent)]) {
			copy(results[a.row*s.Hidden:], s.result(a.source, a.token, a.expert))
		}
	}
	Write(e.t, e.pe, e.batch.Results, results)
}

// lossesWithout returns what a step must report if just these PEs take no part in it.
func (e *elasticRig) lossesWithout(s *step, absent ...int) (losses []dispatch.Loss) {
	for token := range s.inputs[e.me].count {
		loss := dispatch.Loss{Token: token}
		for k, id := range s.idsOf(e.me, token) {
			replica := id
			if e.placement.Experts != 0 && id >= 0 {
				replica += int64(e.placement.Experts)
			}
			if slices.Contains(absent, s.owner(id)) && slices.Contains(absent, s.owner(replica)) {
				loss.Choices |= 1 << k
			}
		}
		if loss.Choices != 0 {
			losses = append(losses, loss)
		}
	}
	return losses
}
