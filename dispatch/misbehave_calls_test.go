package dispatch_test

import (
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/moeshmem/moeshmem/dispatch"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
	"github.com/moeshmem/moeshmem/shmem/collective"
)

// The calls of TestOnePEMisbehaves: their arguments, good and bad, and what they must give.

// arguments are those of any call.
type arguments struct {
	tokens   dispatch.Tokens
	batch    dispatch.Batch
	routing  dispatch.Routing
	lane     int
	dst, src shmem.Buffer
	typ      collective.Type
	op       collective.Op
	root     int
	bytes    int64
	// refused has the caller call Refuse in the call's place.
	refused bool
}

// mistake is a way to spoil a call's arguments.
type mistake struct {
	name  string
	verbs []verb
	spoil func(a *arguments)
	// retried says that the peers still need the call, so the caller makes it again.
	retried bool
	// hidesLane says that the call cannot take its turn if there are several lanes.
	hidesLane bool
}

var (
	dispatches = []verb{doDispatch, doDispatchSend}
	combines   = []verb{doCombine, doCombineSend}
	// turns has the calls that Refuse stands in for, and that the peers wait for.
	turns = map[verb]dispatch.Call{
		doDispatch: dispatch.CallDispatch, doDispatchSend: dispatch.CallDispatchSend, doCombine: dispatch.CallCombine,
		doCombineSend: dispatch.CallCombineSend, doReopen: dispatch.CallReopen, doResume: dispatch.CallResume,
	}
	errRefused = errors.New("the caller refused the call")
)

var mistakes = []*mistake{
	{name: "refused above", verbs: slices.Concat(dispatches, combines, collectiveVerbs, []verb{doReopen, doResume, doMalloc}), spoil: func(a *arguments) { a.refused = true }},
	{name: "too many tokens", verbs: dispatches, spoil: func(a *arguments) { a.tokens.Count = 1000 }},
	{name: "no rows", verbs: dispatches, spoil: func(a *arguments) { a.tokens.Count, a.tokens.Rows = 1, shmem.Buffer{} }},
	{name: "bad ids", verbs: dispatches, spoil: func(a *arguments) { a.tokens.IDs = a.tokens.Rows }},
	{name: "another tag", verbs: dispatches, spoil: func(a *arguments) { a.tokens.Tag = 1000 }},
	{name: "unknown lane", verbs: append(dispatches, doResume), spoil: func(a *arguments) { a.tokens.Lane, a.lane = 2, 2 }, hidesLane: true},
	{name: "negative capacity", verbs: []verb{doDispatchReceive}, spoil: func(a *arguments) { a.batch.Capacity = -1 }, retried: true},
	{name: "unaligned results", verbs: combines, spoil: func(a *arguments) { a.batch.Results = a.src.Slice(1, a.src.Len()-1) }},
	{name: "results of one row", verbs: combines, spoil: func(a *arguments) { a.batch.Results = a.src.Slice(0, a.src.Len()/int64(max(a.batch.Capacity, 1))) }},
	{name: "no output", verbs: []verb{doCombine, doCombineReceive}, spoil: func(a *arguments) { a.dst = shmem.Buffer{} }, retried: true},
	{name: "short routing", verbs: []verb{doSaveRouting, doResume}, spoil: func(a *arguments) { a.routing.Memory = a.routing.Memory.Slice(0, 16) }},
	{name: "routing of other tokens", verbs: []verb{doResume}, spoil: func(a *arguments) { a.routing.Count ^= 1 }},
	{name: "short destination", verbs: collectiveVerbs, spoil: func(a *arguments) { a.dst = a.dst.Slice(0, a.dst.Len()-4) }},
	{name: "another type", verbs: collectiveVerbs, spoil: func(a *arguments) { a.typ = collective.BFloat16 }},
	{name: "another reduction", verbs: []verb{doAllReduce, doReduceScatter}, spoil: func(a *arguments) { a.op = collective.Max }},
	{name: "another root", verbs: []verb{doBroadcast}, spoil: func(a *arguments) { a.root = 1 - a.root }},
	{name: "negative size", verbs: []verb{doMalloc}, spoil: func(a *arguments) { a.bytes = -1 }},
}

// progress is what one PE has of a layer.
type progress struct {
	batch   dispatch.Batch
	routing dispatch.Routing
	failed  bool
}

// player is one PE of a script.
type player struct {
	*rig
	*script
	communicator  *collective.Communicator
	heap, private shmem.Buffer // each holds a collective's source and destination
	layers        map[*layer]*progress
	masked        []int
}

// chunkBytes holds a collective's longest buffer.
const chunkBytes = 4 * 4 * 1000

func (p *player) progress(l *layer) *progress {
	if p.layers[l] == nil {
		p.layers[l] = new(progress)
	}
	return p.layers[l]
}

// model returns a layer's tokens, and what is left of them without a masked PE.
func (p *player) model(l *layer) (whole, left *step) {
	first := l
	for first.parent != nil {
		first = first.parent
	}
	whole = p.step(first.seed, nil, first.counts...)
	whole.seed = uint64(l.seed) // each layer has results of its own
	if left = whole; p.masked != nil {
		left, _ = without(whole, p.masked[0])
	}
	return whole, left
}

// prepare fills a call's inputs and poisons its output. The call reads its arguments when it is
// made, and check follows if it has given no error.
func (p *player) prepare(a action) (args *arguments, call func() error, check func()) {
	args = &arguments{lane: a.lane}
	refuse := func() error { return p.Refuse(p.stream, turns[a.verb], a.lane) }
	var proper func() error
	switch {
	case a.verb == doMalloc:
		args.bytes, refuse, check = 128*int64(a.number), p.pe.Refuse, func() {}
		proper = func() error {
			_, err := p.pe.Malloc(args.bytes)
			return err
		}
	case slices.Contains(collectiveVerbs, a.verb):
		refuse = func() error { return p.communicator.Refuse(p.stream) }
		proper, check = p.prepareCollective(a, args)
	default:
		proper, check = p.prepareExchange(a, args)
	}
	return args, func() error {
		if args.refused {
			return errors.Join(errRefused, refuse())
		}
		return proper()
	}, check
}

func (p *player) tag(l *layer) uint32 {
	if p.tagged {
		return uint32(l.number)
	}
	return 0
}

func (p *player) prepareExchange(a action, args *arguments) (call func() error, check func()) {
	whole, s := p.model(a.layer)
	own := p.progress(a.layer)
	args.batch, check = own.batch, func() {}
	keep := func(b dispatch.Batch, err error) error {
		own.batch = b
		return err
	}
	playExperts := func() {
		if a.inHeap {
			p.writeResults(s, own.batch)
		}
	}
	received := func() {
		p.compareReceived(s, own.batch)
		playExperts()
	}
	switch a.verb {
	case doDispatch, doDispatchSend:
		args.tokens = p.load(whole, a.lane)
		args.tokens.Tag = p.tag(a.layer)
		if a.verb == doDispatchSend {
			return func() error { return keep(p.DispatchSend(p.stream, args.tokens)) }, check
		}
		return func() error { return keep(p.Dispatch(p.stream, args.tokens)) }, received
	case doDispatchReceive:
		return func() error { return p.DispatchReceive(p.stream, args.batch) }, received
	case doSaveRouting:
		args.routing.Memory = p.poisoned(int(p.RoutingBytes(p.MaxTokens)))
		return func() (err error) {
			own.routing, err = p.SaveRouting(p.stream, args.batch, args.routing.Memory)
			return err
		}, check
	case doResume:
		args.routing = p.progress(a.parent).routing
		return func() error { return keep(p.Resume(p.stream, args.routing, args.lane)) }, playExperts
	case doReopen:
		parent := p.progress(a.parent)
		args.batch, args.refused = parent.batch, parent.failed
		if own.batch.Capacity != 0 {
			args.batch = own.batch
		}
		return func() error { return p.Reopen(p.stream, args.batch) }, func() {
			own.batch, parent.batch = args.batch, dispatch.Batch{}
			playExperts()
		}
	}
	args.src, args.dst = place(p.rig, p.results(s, p.pes*p.MaxTokens*p.Experts)[:max(own.batch.Capacity, 2)*p.Hidden]), p.lanes[a.lane].out
	if !a.inHeap {
		args.batch.Results = args.src
	}
	if a.verb == doCombineSend {
		return func() error { return p.CombineSend(p.stream, args.batch) }, check
	}
	p.ok(p.pe.Fill(args.dst, 0xFF))
	combine := map[verb]func(shmem.Stream, dispatch.Batch, shmem.Buffer) error{doCombine: p.Combine, doCombineReceive: p.CombineReceive}[a.verb]
	return func() error { return combine(p.stream, args.batch, args.dst) }, func() { p.compareOutput(s, a.lane) }
}

// chunk is what one member has for another in a collective: whole numbers, whose sums are exact.
func (l *layer) chunk(from, to int) []float32 {
	r, values := rand.New(rand.NewPCG(uint64(l.seed), uint64(from<<8|to))), make([]float32, l.elements)
	for i := range values {
		values[i] = float32(r.IntN(1 << 20))
	}
	return values
}

func (p *player) prepareCollective(a action, args *arguments) (call func() error, check func()) {
	c, memory := p.communicator, p.private
	if a.inHeap {
		memory = p.heap
	}
	me, src := 0, a.chunk(c.Rank(), 0)
	if a.verb == doReduceScatter || a.verb == doAllToAll {
		for me = c.Rank(); len(src) < c.Size()*a.elements; {
			src = append(src, a.chunk(c.Rank(), len(src)/a.elements)...)
		}
	}
	want := a.chunk(0, me)
	for from := 1; from < c.Size() && a.verb != doBroadcast; from++ {
		if a.verb == doAllGather || a.verb == doAllToAll {
			want = append(want, a.chunk(from, me)...)
			continue
		}
		for i, value := range a.chunk(from, me) {
			want[i] += value
		}
	}
	dst := memory.Slice(chunkBytes, 4*int64(len(want)))
	args.src, args.dst = memory.Slice(0, 4*int64(len(src))), dst
	p.ok(p.pe.Fill(dst, 0xFF))
	Write(p.t, p.pe, args.src, src)
	if a.verb == doBroadcast {
		Write(p.t, p.pe, dst, src)
	}
	c.SetTag(p.tag(a.layer))
	return map[verb]func() error{
		doAllReduce:     func() error { return c.AllReduce(p.stream, args.dst, args.src, args.typ, args.op) },
		doReduceScatter: func() error { return c.ReduceScatter(p.stream, args.dst, args.src, args.typ, args.op) },
		doAllGather:     func() error { return c.AllGather(p.stream, args.dst, args.src, args.typ) },
		doAllToAll:      func() error { return c.AllToAll(p.stream, args.dst, args.src, args.typ) },
		doBroadcast:     func() error { return c.Broadcast(p.stream, args.dst, args.typ, args.root) },
	}[a.verb], func() { Same(p.t, want, Read[float32](p.t, p.pe, dst), "%v on PE %d", a, p.me) }
}
