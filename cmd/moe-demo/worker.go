package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"sync/atomic"
	"time"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/dispatch/balance"
	"github.com/moeshmem/moeshmem/internal/shm"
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
	balancer   *balance.Balancer // nil unless the plan has slots
	held       held
	runExperts func(context.Context) error
	progress   *progress
	recorder   *recorder // nil without -timeline and -overlap
	timeline   timeline  // on PE 0
	// These are for -overlap. The experts write their times to tileClock, which is empty unless the step is recorded.
	signals       bool
	poisonReturns func() error
	tileClock     shmem.Buffer
	// These have room for the largest batch.
	rows, ids, weights, output shmem.Buffer
	globalScale                shmem.Buffer

	// The rest belongs to the current batch.
	batch    *batch
	oracle   *oracle.Oracle
	received dispatch.Batch
	stepsRun int // timed or not
}

func runPE(ctx context.Context, pe *shmem.PE, p *plan) error {
	w, err := newWorker(pe, p)
	if err != nil {
		return err
	}
	defer w.progress.clear()
	if p.flags.elastic {
		return w.runElastic(ctx)
	}
	if pe.Rank() == 0 && !p.flags.JSON {
		fmt.Print(w.describeJob())
	}
	run := w.runBatches
	if p.flags.balance {
		run = w.runBalance
	}
	if err := run(ctx); err != nil {
		return err
	}
	return cmp.Or(w.exchange.Close(), pe.Barrier(), w.program.Close()) // the barrier fails if another PE's verdict is bad
}

// runBatches reports every batch, even after one that is not verified.
func (w *worker) runBatches(ctx context.Context) (verdict error) {
	for _, b := range w.batches {
		mine, err := w.runBatch(ctx, b)
		if err == nil {
			err = w.report(ctx, mine, w.print)
		}
		if err != nil {
			return err
		}
		verdict = cmp.Or(verdict, mine.mismatch)
	}
	return verdict
}

func newWorker(pe *shmem.PE, p *plan) (w *worker, err error) {
	phases := len(p.batches) * (p.flags.steps + 1 + phasesBesideSteps)
	w = &worker{plan: p, arena: peutil.Arena{PE: pe}, progress: newProgress(pe, phases)}
	window := w.arena.Malloc(p.windowFor(p.Exchange.MaxTokens))
	w.sideChannel = sideChannel{pe, window, min(p.Config.Timeout/8, slowestHeartbeat), w.progress.draw, p.flags.elastic}
	rowBytes, idBytes := p.rowBytes(p.Exchange.MaxTokens), 4*int64(p.Exchange.MaxTokens*p.Model.TopK)
	w.rows, w.output = w.arena.Alloc(rowBytes), w.arena.Alloc(rowBytes)
	w.ids, w.weights = w.arena.Alloc(idBytes), w.arena.Alloc(idBytes)
	if p.slots == nil {
		w.holdPool()
	}
	w.globalScale = oracle.UploadGlobalScale(&w.arena, p.Exchange.Rows)
	if w.arena.Err != nil {
		return nil, w.arena.Err
	}
	if w.exchange, err = dispatch.New(pe, p.Exchange); err != nil {
		return nil, err
	}
	if err = w.loadExperts(); err == nil && (p.flags.timeline != "" || p.flags.overlap) {
		w.recorder = w.newRecorder()
	}
	return w, cmp.Or(err, w.arena.Err)
}

// load makes b the current batch, and puts this PE's tokens where dispatch reads them.
func (w *worker) load(ctx context.Context, b *batch) error {
	w.batch, w.stepsRun = b, 0
	w.oracle = oracle.New(w.pe, w.Exchange, b.sent, func(row []uint16, token int) { w.inputRow(row, b, token) })
	ids, weights := b.routed.Slice(w.oracle.First, w.oracle.Count).IDs, b.sent.Slice(w.oracle.First, w.oracle.Count).Weights
	return cmp.Or(w.pe.Copy(w.ids, shmem.HostBuffer(ids)), w.pe.Copy(w.weights, shmem.HostBuffer(weights)),
		w.oracle.WriteInputs(ctx, w.rows, shmem.Buffer{}))
}

// idsPerRow returns how many ids a received row has.
func (w *worker) idsPerRow() int { return int(w.received.IDs.Len()/4) / w.received.Capacity }

// ownOutput returns the part of the output buffer that the current batch fills.
func (w *worker) ownOutput() shmem.Buffer { return w.output.Slice(0, w.rowBytes(w.oracle.Count)) }

// These are the timed stages.
const (
	dispatchStage = iota
	expertStage
	combineStage
	layerStage // all three at once, under -overlap
	stageCount
)

// stages queue their work on the PE's stream, or on the CPU do it.
type stages [layerStage]func(context.Context) error

// phasesBesideSteps are the phases that the progress bar counts for loading, verifying and reporting.
const phasesBesideSteps = 3

// figures are what one PE measures of a batch.
type figures struct {
	Times [][stageCount]time.Duration // for each step after the warm-up
	// Traffic is what went to each PE in one step: in dispatch, and in all.
	DispatchTraffic, Traffic []shmem.Traffic
	Tokens, Rows, Choices    int
	WorstError               float64
	Problem                  string // the text of mismatch, which can reach other processes
	Spans                    []span
	Overlap                  overlapSummary

	mismatch error
	checksum uint64
}

// note keeps the first mismatch, so that the batch is still reported, and passes other errors on.
func (f *figures) note(err error) error {
	if !errors.Is(err, errNotVerified) {
		return err
	}
	f.mismatch = cmp.Or(f.mismatch, err)
	f.Problem = f.mismatch.Error()
	return nil
}

// runBatch runs a batch's steps, and verifies the last in full. Every other step must give the same output.
func (w *worker) runBatch(ctx context.Context, b *batch) (*figures, error) {
	w.progress.begin(b.name + ": inputs")
	if err := w.withHeartbeat(ctx, func(ctx context.Context) error { return w.load(ctx, b) }); err != nil {
		return nil, err
	}
	f := &figures{Tokens: w.oracle.Count, Rows: w.oracle.Rows, Choices: w.oracle.Choices}
	for step := range w.flags.steps + 1 {
		w.progress.begin(b.name + ": steps")
		if err := w.runStep(ctx, step, f, stages{w.dispatch, w.runExperts, w.combine}); err != nil {
			return nil, err
		}
	}
	f.Times = f.Times[1:]
	if w.recorder != nil {
		if err := w.recordStep(ctx, f); err != nil {
			return nil, err
		}
	}
	w.progress.begin(b.name + ": verifying")
	return f, w.withHeartbeat(ctx, func(ctx context.Context) (err error) {
		f.WorstError, err = w.checkOutput(ctx)
		return f.note(err)
	})
}

// runStep runs one step of a batch, and compares its output with the first step's. That one never overlaps its
// stages, so it also tells the dispatch's traffic from the combine's.
func (w *worker) runStep(ctx context.Context, step int, f *figures, calls stages) error {
	run := w.runStages
	if w.flags.overlap && step > 0 {
		run = w.runOverlapped
	}
	if err := run(ctx, step == w.flags.steps, f, calls); err != nil {
		return err
	}
	return w.withHeartbeat(ctx, func(ctx context.Context) error { return f.note(w.checkRepeat(ctx, step, &f.checksum)) })
}

// runStages runs a step, with barriers between its stages. PEs may share a GPU or cores, and without the barriers
// one PE's spinning would slow another's work.
func (w *worker) runStages(ctx context.Context, checksRows bool, f *figures, calls stages) (err error) {
	var times [stageCount]time.Duration
	timed := func(ctx context.Context, stage int) error {
		start := time.Now()
		defer func() { times[stage] = time.Since(start) }()
		if err := calls[stage](ctx); err != nil {
			return err
		}
		return w.exchange.Wait(w.pe.Stream())
	}
	before, err := w.pe.Traffic()
	if err := cmp.Or(err, w.withHeartbeat(ctx, w.poisonOutputs)); err != nil {
		return err
	}
	if err := timed(ctx, dispatchStage); err != nil {
		return err
	}
	if f.DispatchTraffic, err = w.trafficSince(before); err != nil {
		return err
	}
	if checksRows {
		if err := w.withHeartbeat(ctx, func(ctx context.Context) error { return f.note(w.checkReceived(ctx)) }); err != nil {
			return err
		}
	}
	if err := w.withHeartbeat(ctx, func(ctx context.Context) error { return timed(ctx, expertStage) }); err != nil {
		return err
	}
	if err := timed(ctx, combineStage); err != nil {
		return err
	}
	if f.Traffic, err = w.trafficSince(before); err != nil {
		return err
	}
	f.Times, w.stepsRun = append(f.Times, times), w.stepsRun+1
	return nil
}

func (w *worker) tokens() dispatch.Tokens {
	t := dispatch.Tokens{Count: w.oracle.Count, Rows: w.rows, GlobalScale: w.globalScale, IDs: w.ids, Weights: w.weights}
	if w.balancer != nil {
		t.Placement, t.Load = w.balancer.Table(), w.balancer.Counters()
	}
	return t
}

func (w *worker) dispatch(context.Context) (err error) {
	if w.received, err = w.exchange.Dispatch(w.pe.Stream(), w.tokens()); w.flags.overlap {
		w.expectTiles()
	}
	return err
}

func (w *worker) combine(context.Context) error {
	return w.exchange.Combine(w.pe.Stream(), w.received, w.ownOutput())
}

// poisonOutputs keeps the last step's data from passing for this one's. Every PE has
// finished its combine, so nobody reads or writes the lane.
func (w *worker) poisonOutputs(context.Context) error {
	if w.received.Capacity == 0 {
		return w.pe.Fill(w.ownOutput(), oracle.Poison) // there has been no dispatch yet
	}
	if w.flags.overlap {
		return cmp.Or(w.poisonReturns(), w.pe.Fill(w.ownOutput(), oracle.Poison), w.oracle.PoisonBatch(w.received))
	}
	return cmp.Or(w.pe.Fill(w.ownOutput(), oracle.Poison), w.oracle.PoisonBatch(w.received, w.received.Results))
}

// trafficSince returns what this PE has sent to each PE since an earlier count. It is collective.
func (w *worker) trafficSince(before []shmem.Traffic) ([]shmem.Traffic, error) {
	if err := w.barrier(); err != nil {
		return nil, err
	}
	links, err := w.pe.Traffic()
	for peer, now := range links {
		then := before[peer]
		links[peer] = shmem.Traffic{
			StorePuts: now.StorePuts - then.StorePuts, StoreBytes: now.StoreBytes - then.StoreBytes,
			Packets: now.Packets - then.Packets, PacketBytes: now.PacketBytes - then.PacketBytes,
		}
	}
	return links, err
}

// checkRepeat records the checksum of step 0's output, and compares later steps with it.
func (w *worker) checkRepeat(ctx context.Context, step int, first *uint64) error {
	var checksum atomic.Uint64
	err := w.oracle.EachOutput(ctx, w.output, func(token int, rows []uint16) {
		checksum.Add(uint64(crc32.Update(uint32(token), crc32.IEEETable, shm.Bytes(rows))))
	})
	if step == 0 {
		*first = checksum.Load()
	}
	if err == nil && checksum.Load() != *first {
		err = fmt.Errorf("%w: step %d gave another output than the warm-up step, from the same input", errNotVerified, step)
	}
	return err
}
