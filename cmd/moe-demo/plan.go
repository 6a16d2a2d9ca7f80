package main

import (
	"cmp"
	"slices"
	"time"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/dispatch/balance"
	"github.com/moeshmem/moeshmem/heap"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/size"
	"github.com/moeshmem/moeshmem/internal/tools/cli"
	"github.com/moeshmem/moeshmem/internal/tools/oracle"
	"github.com/moeshmem/moeshmem/internal/tools/workload"
)

// In the default shape, a decode batch's segments are shorter than the SDMA threshold, and a prefill batch's longer.
const decodeTokens, prefillTokens = 16, 512

// plan is everything that is known before a PE starts. PEs only read it.
type plan struct {
	*cli.Setup
	flags   *options
	pes     int
	batches []*batch
	experts *experts
	// slots is nil unless experts can move. The exchange's experts are then slots.
	slots *balance.Config
	// made is when the plan was complete, just before this process opened its PEs.
	made time.Time
}

// batch is the tokens of all PEs, in global order.
type batch struct {
	name   string
	routed workload.Routing
	// sent is what dispatch delivers: routed, but with weights of 1 if the rows carry them, and with slots for ids if a table maps them.
	sent workload.Routing
}

func newPlan(o *options) (*plan, error) {
	setup, err := o.Resolve()
	if err != nil {
		return nil, err
	}
	p := &plan{Setup: setup, flags: o, pes: setup.Config.PEs}
	if o.tokens == 0 && p.Trace != nil && p.Trace.Tokens > p.pes*cli.MaxTokens {
		return nil, cli.Usagef("%s has %d tokens, and %d PEs take %d: raise -pes, or use its first tokens with -tokens",
			o.Trace, p.Trace.Tokens, p.pes, p.pes*cli.MaxTokens)
	}
	if o.overlap {
		p.Exchange.Layout, p.Exchange.Alignment = dispatch.Tiled, tileRows
	}
	if o.balance {
		err = p.prepareBalance()
	}
	if o.elastic && err == nil {
		err = p.prepareElastic()
	}
	if err != nil {
		return nil, err
	}
	if err := prepareOutputs(o); err != nil {
		return nil, err
	}
	if p.Config.OnlyLaunches() {
		return p, nil
	}
	name, tokens := "prefill", p.pes*prefillTokens
	if o.tokens > 0 {
		name, tokens = "batch", p.pes*o.tokens
	} else if p.Trace != nil {
		name, tokens = "trace", p.Trace.Tokens
	} else if o.elastic {
		tokens = p.pes * decodeTokens
	}
	p.experts = newExperts(o, p.Model)
	if err := p.checkMemory(tokens); err != nil {
		return nil, err
	}
	switch {
	case o.elastic:
		name = elasticBatch
	case o.balance:
		p.addBatch(beforeBatch, tokens)
		name = afterBatch
	case name == "prefill":
		p.addBatch("decode", p.pes*decodeTokens)
	}
	p.addBatch(name, tokens)
	exchangeBytes, err := p.HeapFor(p.Exchange)
	if err != nil {
		return nil, &cli.UsageError{Err: err}
	}
	p.Config.HeapBytes = cmp.Or(p.Config.HeapBytes, exchangeBytes+p.windowFor(p.Exchange.MaxTokens)+p.slotsHeapBytes())
	p.made = time.Now()
	return p, nil
}

// route returns the choices of a batch's first tokens.
func (p *plan) route(tokens int) workload.Routing {
	if p.Trace != nil {
		return workload.Replayed(p.Trace, tokens)
	}
	if p.flags.balance {
		return p.routeOnOneTopic(tokens)
	}
	return workload.Routed(p.Model, p.flags.Seed, tokens)
}

// addBatch routes a batch, and grows the one exchange that serves every batch.
func (p *plan) addBatch(name string, tokens int) {
	b := &batch{name: name, routed: p.route(tokens)}
	if b.sent = b.routed; p.Model.WeightOnInput {
		b.sent.Weights = slices.Repeat([]float32{1}, len(b.routed.Weights))
	}
	p.batches = append(p.batches, b)
	_, most := workload.Share(tokens, 0, p.pes)
	p.Exchange.MaxTokens = max(p.Exchange.MaxTokens, most)
	if p.slots == nil { // or else it stays the worst case, as the rows depend on the placement
		p.Exchange.Capacity = max(p.Exchange.Capacity, b.routed.Capacity(p.Exchange, p.pes))
	}
}

func (p *plan) windowFor(maxTokens int) int64 {
	return size.RoundUp(min(max(p.rowBytes(maxTokens), leastWindowBytes), mostWindowBytes), heap.MinAlign)
}

// rowBytes returns the size of so many rows of BF16.
func (p *plan) rowBytes(rows int) int64 { return 2 * int64(p.Model.Hidden) * int64(rows) }

// inputRow fills row with what a token gives to dispatch.
func (p *plan) inputRow(row []uint16, b *batch, token int) {
	workload.Row(row, p.flags.Seed, token)
	if p.Model.WeightOnInput {
		_, weights := b.routed.Token(token)
		for i, value := range row {
			row[i] = oracle.ToBF16(oracle.FromBF16(value) * weights[0])
		}
	}
}

// checkMemory refuses a run whose largest batch, of so many tokens, cannot fit. It routes only a sample of them.
func (p *plan) checkMemory(tokens int) error {
	host, config := cli.FindHost(p.Config), p.Exchange
	sample := p.route(host.SampleTokens(p.Setup, tokens))
	config.MaxTokens = (tokens + p.pes - 1) / p.pes
	usage := dispatch.Usage{Tokens: config.MaxTokens, Split: p.flags.timeline != "" && !p.flags.overlap, Combines: true}
	n, err := host.Exchange(p.Setup, &config, &usage, sample)
	if err != nil {
		return err
	}
	n.Advice = "lower -tokens, -pes or -hidden"
	if p.slots != nil {
		config.Capacity, n.Advice = 0, "lower -tokens, -pes, -hidden, -spare or -expert-width"
		if n.Reserved.Heap, err = p.HeapFor(config); err != nil {
			return &cli.UsageError{Err: err}
		}
	}
	n.Malloc(p.windowFor(config.MaxTokens) + p.slotsHeapBytes())
	n.Alloc(2*p.rowBytes(config.MaxTokens) + sample.BytesFor(config.MaxTokens))
	const bytesPerStep = 100 // for its times
	n.EachPE += bytesPerStep * int64(p.flags.steps)
	n.EachProcess = sample.BytesFor(tokens) + int64(len(shm.Bytes(p.experts.pool)))
	n.FirstPE = p.windowFor(config.MaxTokens)
	if p.flags.dump != "" {
		// The output is held in chunks and whole, and both it and the input as float32 too.
		n.FirstPE += 7 * p.rowBytes(tokens)
		n.Advice += ", or leave out -dump"
	}
	return host.Check(n)
}
