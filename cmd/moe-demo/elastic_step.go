package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/tools/oracle"
)

// outcome is what each PE says after a step.
type outcome struct {
	Lacking int // tokens
	Took    time.Duration
}

// step runs the batch once, and checks its output. It returns nil if any token lacked an expert, so that the step is
// done again. If dies is set, this process is killed between the dispatch and the combine.
func (s *server) step(ctx context.Context, checksRows, dies bool) (*figures, error) {
	if err := s.followTable(ctx); err != nil {
		return nil, err
	}
	calls := stages{s.dispatch, s.runExperts, s.combine}
	if dies {
		calls[expertStage] = func(context.Context) error { return syscall.Kill(os.Getpid(), syscall.SIGKILL) }
	}
	start, f := time.Now(), &figures{Tokens: s.oracle.Count, Rows: s.oracle.Rows, Choices: s.oracle.Choices}
	err := s.runStages(ctx, checksRows, f, calls)
	took := time.Since(start)
	// Even after a failure the losses must be taken, or they would pass for the next step's.
	losses, lossErr := s.exchange.Losses(0)
	if err = cmp.Or(err, lossErr); err != nil {
		return nil, err
	}
	var output figures
	if err := s.withHeartbeat(ctx, func(ctx context.Context) error { return output.note(s.checkStep(ctx, losses, checksRows, f)) }); err != nil {
		return nil, err
	}
	// Only a PE that passes this gather took part in all of the step, so nothing is judged before it.
	all, err := gatherAll(&s.sideChannel, outcome{len(losses), took})
	if err != nil {
		return nil, err
	}
	if s.membership() != *s.mapped {
		f.mismatch = nil // the oracle does not know which rows a PE sent before it was lost
	}
	if err := cmp.Or(f.mismatch, output.mismatch); err != nil {
		return nil, fmt.Errorf("step %d: %w", s.Step, err)
	}
	var total outcome
	for _, each := range all {
		total = outcome{total.Lacking + each.Lacking, max(total.Took, each.Took)}
	}
	if err := s.showLosses(total.Took); err != nil || total.Lacking == 0 {
		return f, err
	}
	return nil, s.show(logEntry{Event: repeated, Tokens: total.Lacking})
}

// followTable keeps the oracle in step with the placement and the membership.
func (s *server) followTable(ctx context.Context) error {
	members := s.membership()
	if s.mapped != nil && *s.mapped == members {
		return nil
	}
	b, err := s.throughTable(s.batches[0])
	if err == nil {
		err = s.withHeartbeat(ctx, func(ctx context.Context) error { return s.load(ctx, b) })
	}
	if err == nil {
		s.mapped = &members
	}
	return err
}

// checkStep compares an output with the plain computation, unless it has the bits of one that has passed. By expert, all
// whole outputs must have those.
func (s *server) checkStep(ctx context.Context, losses []dispatch.Loss, inFull bool, f *figures) (err error) {
	if len(losses) > 0 {
		return s.checkLacking(ctx, losses)
	}
	if err := s.checkRepeat(ctx, 0, &f.checksum); err != nil {
		return err
	}
	if s.proven == f.checksum && !inFull {
		return nil
	}
	if f.WorstError, err = s.checkOutput(ctx); err != nil {
		return err
	}
	if s.proven != 0 && s.proven != f.checksum && s.oracle.ByExpert {
		return fmt.Errorf("%w: the output has other bits than an earlier step's, from the same input", errNotVerified)
	}
	s.proven = f.checksum
	return nil
}

// checkLacking checks that an output lacks the experts that the exchange has reported, and no others.
func (w *worker) checkLacking(ctx context.Context, losses []dispatch.Loss) error {
	lacking, b := *w, *w.batch
	b.sent.Weights = slices.Clone(b.sent.Weights)
	for _, loss := range losses {
		_, weights := b.sent.Token(w.oracle.First + loss.Token)
		for k := range weights {
			if loss.Choices>>k&1 != 0 {
				weights[k] = 0
			}
		}
	}
	lacking.batch, lacking.oracle = &b, oracle.New(w.pe, w.Exchange, b.sent, nil)
	_, err := lacking.checkOutput(ctx)
	return err
}

// imbalance returns the busiest PE's tokens over the mean, under the present placement. It is 0 if an expert is missing.
func (s *server) imbalance() float64 {
	b, err := s.throughTable(s.batches[0])
	if err != nil {
		return 0
	}
	load := make([]int64, s.pes)
	for _, slot := range b.sent.IDs {
		if slot >= 0 {
			load[int(slot)/s.slotsPerPE()]++
		}
	}
	return overMean(load)
}
