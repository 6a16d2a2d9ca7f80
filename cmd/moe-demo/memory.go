package main

import (
	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/tools/cli"
)

// checkMemory refuses a run whose largest batch, of so many tokens, cannot fit. It routes only a sample of them.
func (p *plan) checkMemory(tokens int) error {
	host, config := cli.FindHost(p.Config), p.Exchange
	sample := p.route(host.SampleTokens(p.Setup, tokens))
	config.MaxTokens = (tokens + p.pes - 1) / p.pes
	usage := dispatch.Usage{Tokens: config.MaxTokens, Split: p.flags.timeline != "", Combines: true}
	n, err := host.Exchange(p.Setup, &config, &usage, sample)
	if err != nil {
		return err
	}
	n.Advice = "lower -tokens, -pes or -hidden"
	n.Malloc(p.windowFor(config.MaxTokens))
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
