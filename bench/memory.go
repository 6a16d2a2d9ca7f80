package main

import (
	"slices"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/heap"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/tools/cli"
	"github.com/moeshmem/moeshmem/internal/tools/soak"
	"github.com/moeshmem/moeshmem/internal/tools/workload"
	"github.com/moeshmem/moeshmem/shmem"
)

// This file estimates each benchmark's peak memory. Each function must follow its benchmark's allocations.

const (
	// bookkeeping is the heap that a benchmark takes beside its buffers.
	bookkeeping = 1 << 20
	sizesAdvice = "lower -sizes or -pes"
)

func barrierNeeds(*options, *cli.Host) ([]cli.Need, error) {
	return []cli.Need{{Reserved: dispatch.Footprint{Heap: bookkeeping}, Advice: "lower -pes"}}, nil
}

func soakNeeds(o *options, _ *cli.Host) ([]cli.Need, error) {
	n := cli.Need{Advice: "lower -pes"}
	n.Malloc(soak.HeapBytes(o.Config.PEs) + bookkeeping)
	n.Alloc(bookkeeping)
	return []cli.Need{n}, nil
}

func pairNeeds(o *options, _ *cli.Host) ([]cli.Need, error) {
	most := slices.Max(o.sizes)
	n := cli.Need{EachPE: 2 * min(most, chunkBytes), Advice: sizesAdvice}
	n.Malloc(most + bookkeeping)
	n.Alloc(most)
	return []cli.Need{n}, nil
}

func moveNeeds(o *options, _ *cli.Host) ([]cli.Need, error) {
	most := slices.Max(o.sizes)
	n := cli.Need{EachPE: 2 * min(most, chunkBytes), Advice: sizesAdvice}
	n.Malloc(2*(most+moveSlots*heap.MinAlign) + bookkeeping)
	n.Alloc(most)
	return []cli.Need{n}, nil
}

// comparisonNeeds adds what the collectives and the transpose both hold.
func (o *options) comparisonNeeds(h *cli.Host, n cli.Need) []cli.Need {
	n.Reserved.Heap, n.EachPE, n.Advice = o.collectiveHeapBytes(), 3*min(slices.Max(o.sizes), chunkBytes), sizesAdvice
	return o.withCeiling(h, n)
}

func collectiveNeeds(o *options, h *cli.Host) ([]cli.Need, error) {
	most, pes := slices.Max(o.sizes), int64(o.Config.PEs)
	src, dst := patterns[o.name].lengths(most, pes)
	symmetric, dstInHeap := o.buffersInHeap(o.heapAcrossLink(h))
	n := cli.Need{EachProcess: 4 * period * pes}
	for _, buffer := range []struct {
		inHeap bool
		used   int64
	}{{symmetric, src}, {dstInHeap, dst}} {
		if used := min(buffer.used+shm.PageBytes(false, false), most); buffer.inHeap {
			n.Touched.Heap += used
		} else {
			n.Reserved.Private, n.Touched.Private = n.Reserved.Private+most, n.Touched.Private+used
		}
	}
	if symmetric && o.hasRing() {
		n.Touched.Heap += most
	}
	// Only buffers outside the heap, FP8 and the network go through scratch.
	if !symmetric || h.Multinode() {
		n.Touched.Heap += scratchBytes(pes)
	}
	if o.lowPrecision {
		n.Touched.Heap += scratchBytes(pes)
	}
	n.Touched.Heap += 2 * bookkeeping
	return o.comparisonNeeds(h, n), nil
}

func transposeNeeds(o *options, h *cli.Host) ([]cli.Need, error) {
	var n cli.Need
	rows, pes := int64(o.matrixRows(slices.Max(o.sizes))), int64(o.Config.PEs)
	bytes := 4 * rows * rows * pes
	n.Malloc(2*bytes + scratchBytes(pes))
	n.Alloc(2 * bytes)
	return o.comparisonNeeds(h, n), nil
}

func exchangeNeeds(o *options, h *cli.Host) ([]cli.Need, error) {
	all := cli.Need{Reserved: dispatch.Footprint{Heap: linkCopyBytes}, Advice: "lower -tokens, -pes or -hidden"}
	if o.lanes > 1 || o.maxTokens > 0 {
		all.Advice = "lower -tokens, -max-tokens, -lanes, -pes or -hidden"
	}
	for _, tokens := range o.tokens {
		sample := o.route(h.SampleTokens(o.Setup, tokens*o.Config.PEs))
		all.EachProcess += sample.BytesFor(tokens * o.Config.PEs)
		for _, config := range o.exchanges() {
			config.MaxTokens = max(tokens, o.maxTokens)
			usage := dispatch.Usage{Tokens: tokens, Split: slices.Contains(o.calls, split), Combines: o.name != "dispatch", OwnResults: o.ownResults}
			n, err := h.Exchange(o.Setup, &config, &usage, sample)
			if err != nil {
				return nil, err
			}
			o.addTrial(&n, config, usage)
			if h.Multinode() {
				n.Touched.Heap += all.Touched.Heap // see discardHeap
			}
			if n.Touched.Heap+n.Touched.Private > all.Touched.Heap+all.Touched.Private {
				all.Touched = n.Touched
			}
			all.EachPE = max(all.EachPE, n.EachPE)
			all.Reserved.Heap, all.Reserved.Private = max(all.Reserved.Heap, n.Reserved.Heap), max(all.Reserved.Private, n.Reserved.Private)
		}
	}
	all.Reserved.Heap += bookkeeping
	return o.withCeiling(h, all), nil
}

// addTrial adds what a trial holds beside its exchange.
func (o *options) addTrial(n *cli.Need, c dispatch.Config, usage dispatch.Usage) {
	tokens, rowBytes, perToken := int64(usage.Tokens), 2*int64(c.Hidden), usage.PEsPerToken
	if workload.Place(c, 1).ByExpert {
		perToken = usage.ExpertsPerToken
	}
	n.Alloc(tokens * (rowBytes*int64(1+c.Lanes) + 8*int64(c.TopK)))
	results := ownResults(c, o.Config.PEs, int64(float64(tokens)*perToken))
	if o.ownResults {
		n.Reserved.Private += results.Count * results.Bytes
	}
	if o.ownResults && usage.Combines {
		n.Touched.Private += results.Resident(shm.PageBytes(false, results.Sparse()))
	}
	n.EachPE += 2 * poolStarts
}

// ownResults returns how so many rows of results lie in a batch, if every source or expert has as many.
func ownResults(c dispatch.Config, pes int, rows int64) shm.Segments {
	segments, each := int64(1), rows
	switch _, experts := c.LocalExperts(0, pes); c.Layout {
	case dispatch.ByRank:
		segments, each = int64(pes), int64(c.MaxTokens)
	case dispatch.Masked:
		segments, each = int64(experts), int64(pes*c.MaxTokens)
	}
	rowBytes := 2 * int64(c.Hidden)
	return shm.Segments{Count: segments, Bytes: each * rowBytes, Used: (rows + segments - 1) / segments * rowBytes}
}

func (o *options) heapAcrossLink(h *cli.Host) bool {
	return h.OnGPU() && o.Config.Heap == shmem.HostHeap
}

// withCeiling adds the need of measureCeiling, which is over before the rest begins.
func (o *options) withCeiling(h *cli.Host, rest cli.Need) []cli.Need {
	n := cli.Need{
		Reserved: dispatch.Footprint{Heap: rest.Reserved.Heap}, EachProcess: rest.EachProcess,
		Advice: "most of that is for the copy that measures the floor, so free some",
	}
	switch {
	case !o.hasFloor(h.Multinode()):
		return []cli.Need{rest}
	case o.heapAcrossLink(h):
		n.Alloc(linkCopyBytes)
	default:
		n.Alloc(2 * int64(memoryCopyBytes/o.Config.PEs))
	}
	if h.OnGPU() {
		n.Advice = rest.Advice // there the whole heap counts from the start
	}
	return []cli.Need{rest, n}
}
