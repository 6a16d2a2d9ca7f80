package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/tools/oracle"
	"github.com/moeshmem/moeshmem/internal/tools/peutil"
	"github.com/moeshmem/moeshmem/shmem"
)

// worker is one PE's part of the demo.
type worker struct {
	*plan
	sideChannel
	arena      peutil.Arena
	program    *peutil.Program
	exchange   *dispatch.Exchange
	runExperts func(context.Context) error
	progress   *progress
	recorder   *recorder // nil without -timeline
	timeline   timeline  // on PE 0
	// These have room for the largest batch.
	rows, ids, weights, output shmem.Buffer

	// The rest belongs to the current batch.
	batch    *batch
	oracle   *oracle.Oracle
	received dispatch.Batch
}

func runPE(ctx context.Context, pe *shmem.PE, p *plan) error {
	w, err := newWorker(pe, p)
	if err != nil {
		return err
	}
	defer w.progress.clear()
	if pe.Rank() == 0 && !p.flags.JSON {
		fmt.Print(w.describeJob())
	}
	var verdict error
	for _, b := range p.batches {
		mine, err := w.runBatch(ctx, b)
		if err == nil {
			err = w.report(ctx, mine)
		}
		if err != nil {
			return err
		}
		verdict = cmp.Or(verdict, mine.mismatch)
	}
	if err := cmp.Or(verdict, w.exchange.Close()); err != nil {
		return err
	}
	return cmp.Or(pe.Barrier(), w.program.Close()) // the barrier fails if another PE's verdict is bad
}

func newWorker(pe *shmem.PE, p *plan) (w *worker, err error) {
	phases := len(p.batches) * (p.flags.steps + 1 + phasesBesideSteps)
	w = &worker{plan: p, arena: peutil.Arena{PE: pe}, progress: newProgress(pe, phases)}
	window := w.arena.Malloc(p.windowFor(p.Exchange.MaxTokens))
	w.sideChannel = sideChannel{pe, window, min(p.Config.Timeout/8, slowestHeartbeat), w.progress.draw}
	rowBytes, idBytes := p.rowBytes(p.Exchange.MaxTokens), 4*int64(p.Exchange.MaxTokens*p.Model.TopK)
	w.rows, w.output = w.arena.Alloc(rowBytes), w.arena.Alloc(rowBytes)
	w.ids, w.weights = w.arena.Alloc(idBytes), w.arena.Alloc(idBytes)
	if w.arena.Err != nil {
		return nil, w.arena.Err
	}
	if w.exchange, err = dispatch.New(pe, p.Exchange); err != nil {
		return nil, err
	}
	if err = w.loadExperts(); err == nil && p.flags.timeline != "" {
		w.recorder = &recorder{clock: w.newClock()}
	}
	return w, cmp.Or(err, w.arena.Err)
}

// load makes b the current batch, and puts this PE's tokens where dispatch reads them.
func (w *worker) load(ctx context.Context, b *batch) error {
	w.batch = b
	w.oracle = oracle.New(w.pe, w.Exchange, b.sent, func(row []uint16, token int) { w.inputRow(row, b, token) })
	mine := b.sent.Slice(w.oracle.First, w.oracle.Count)
	return cmp.Or(w.pe.Copy(w.ids, shmem.HostBuffer(mine.IDs)), w.pe.Copy(w.weights, shmem.HostBuffer(mine.Weights)),
		w.oracle.WriteInputs(ctx, w.rows, shmem.Buffer{}))
}

// idsPerRow returns how many ids a received row has.
func (w *worker) idsPerRow() int { return int(w.received.IDs.Len()/4) / w.received.Capacity }

// ownOutput returns the part of the output buffer that the current batch fills.
func (w *worker) ownOutput() shmem.Buffer { return w.output.Slice(0, w.rowBytes(w.oracle.Count)) }
