package main

import (
	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/tools/cli"
)

// checkMemory refuses a run that cannot fit, before its largest batch, of so many tokens, is routed.
func (p *plan) checkMemory(tokens int) error {
	host, config := cli.FindHost(p.Config), p.Exchange
	sample := p.route(host.SampleTokens(p.Setup, tokens))
	config.MaxTokens = (tokens + p.pes - 1) / p.pes
	usage := dispatch.Usage{Tokens: config.MaxTokens, Split: p.flags.timeline != "", Combines: true}
	n, err := host.Exchange(p.Setup, &config, &usage, sample)
	if err != nil {
		return err
	}
	n.Cure = "lower -tokens, -pes or -hidden"
	n.Malloc(p.windowFor(config.MaxTokens))
	n.Alloc(2*p.rowBytes(config.MaxTokens) + sample.BytesFor(config.MaxTokens))

	// Checking holds a piece of rows for each goroutine, a batch's ids as they are and as they should be, and each row's token.
	const idBytes, bytesPerStep = 4, 100
	ids := int64(config.Capacity)
	if !p.byExpert() {
		ids = int64(tokens * config.TopK)
	}
	n.EachPE = int64(p.goroutines())*min(pieceBytes, p.rowBytes(tokens)) + idBytes*(2*ids+int64(config.MaxTokens*config.TopK)) +
		bytesPerStep*int64(p.flags.steps)
	n.EachProcess = sample.BytesFor(tokens) + int64(len(shm.Bytes(p.experts.pool)))
	n.FirstPE = p.windowFor(config.MaxTokens)
	if p.flags.dump != "" {
		// The output is held in pieces and whole, and both it and the input as float32 too.
		n.FirstPE += 7 * p.rowBytes(tokens)
		n.Cure += ", or leave out -dump"
	}
	return host.Check(n)
}
