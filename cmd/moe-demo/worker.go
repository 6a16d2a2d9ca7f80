package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"runtime"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/tools/workload"
	"github.com/moeshmem/moeshmem/shmem"
)

// pieceBytes bounds the rows that one goroutine holds on the host.
const pieceBytes = 512 << 10

// worker is one PE's part of the demo.
type worker struct {
	*plan
	team
	exchange   *dispatch.Exchange
	runExperts func(context.Context) error
	progress   *progress
	recorder   *recorder // nil without -timeline
	timeline   timeline  // on PE 0
	// These have room for the largest batch.
	rows, ids, weights, output shmem.Buffer

	// The rest belongs to the batch in hand.
	batch        *batch
	first, count int // this PE's tokens
	expected     *expectation
	received     dispatch.Batch
}

func runPE(ctx context.Context, pe *shmem.PE, p *plan, kernels *expertKernels) error {
	w, err := newWorker(pe, p, kernels)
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
	return pe.Barrier() // fails if another PE's verdict is bad
}

func newWorker(pe *shmem.PE, p *plan, kernels *expertKernels) (w *worker, err error) {
	w = &worker{plan: p, progress: newProgress(pe, len(p.batches)*(p.flags.steps+1+phasesBesideSteps))}
	w.team = team{pe: pe, heartbeat: min(p.Config.Timeout/8, slowestHeartbeat), onBeat: w.progress.draw}
	if w.window, err = pe.Malloc(p.windowBytes); err != nil {
		return nil, err
	}
	alloc := func(bytes int64) (b shmem.Buffer) {
		if err == nil {
			b, err = pe.Alloc(bytes)
		}
		return b
	}
	rowBytes, choiceBytes := p.rowBytes(p.Exchange.MaxTokens), 4*int64(p.Exchange.MaxTokens*p.Model.TopK)
	w.rows, w.output, w.ids, w.weights = alloc(rowBytes), alloc(rowBytes), alloc(choiceBytes), alloc(choiceBytes)
	if err != nil {
		return nil, err
	}
	if w.exchange, err = dispatch.New(pe, p.Exchange); err != nil {
		return nil, err
	}
	if p.flags.timeline != "" {
		if w.recorder, err = newRecorder(pe, kernels); err != nil {
			return nil, err
		}
	}
	return w, w.loadExperts(kernels)
}

// load makes b the batch in hand, and puts this PE's tokens where dispatch reads them.
func (w *worker) load(ctx context.Context, b *batch) error {
	w.batch = b
	w.first, w.count = w.share(b, w.pe.Rank())
	w.expected = w.expect(b, w.pe.Rank())
	mine := b.sent.Slice(w.first, w.count)
	if err := cmp.Or(w.pe.Copy(w.ids, shmem.HostBuffer(mine.IDs)), w.pe.Copy(w.weights, shmem.HostBuffer(mine.Weights))); err != nil {
		return err
	}
	hidden := w.Model.Hidden
	return w.inPieces(ctx, w.count, func(first, count int) error {
		rows := make([]uint16, count*hidden)
		for i := range count {
			w.inputRow(rows[i*hidden:][:hidden], b, w.first+first+i)
		}
		return w.pe.Copy(rowsOf(w.rows, 2*hidden, first, count), shmem.HostBuffer(rows))
	})
}

// ownOutput is the part of the output buffer that the batch in hand fills.
func (w *worker) ownOutput() shmem.Buffer { return w.output.Slice(0, w.rowBytes(w.count)) }

// goroutines is twice a PE's share of the cores, as loads are uneven.
func (p *plan) goroutines() int {
	cores := runtime.GOMAXPROCS(0)
	return max(min(cores, 2*cores/p.pes), 1)
}

func (w *worker) inPieces(ctx context.Context, rows int, work func(first, count int) error) error {
	return workload.InPieces(ctx, rows, pieceBytes/(2*w.Model.Hidden), w.goroutines(), work)
}

func rowsOf(b shmem.Buffer, stride, first, count int) shmem.Buffer {
	return b.Slice(int64(first)*int64(stride), int64(count)*int64(stride))
}

// download copies a buffer of T to the host.
func download[T byte | uint16 | int32](pe *shmem.PE, b shmem.Buffer) ([]T, error) {
	values := make([]T, max(b.Len(), 0)/int64(binary.Size(T(0))))
	return values, pe.Copy(shmem.HostBuffer(values), b)
}
