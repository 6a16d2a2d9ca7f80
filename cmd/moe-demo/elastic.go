package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/moeshmem/moeshmem/dispatch/balance"
	"github.com/moeshmem/moeshmem/heap"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/shmem"
)

// This file has the loop of -elastic. Any PE may be lost at any moment, so none leads: each survivor takes every
// decision from the same ledger and membership.

// leastAbsence is the least time that the job waits for an absent PE once its steps are over, and that PE for the job.
const leastAbsence = 30 * time.Second

// ledger is what all survivors know alike, and tell a PE that they admit.
type ledger struct {
	// Turns only grows, so the ledger with the most is the newest.
	Turns int
	// Step is the next one, where 0 warms up. Killed is the last step of -kill that has been carried out.
	Step, Killed int
	// Unplanned says that the placement is due for a plan.
	Unplanned bool
	// Reported has the absent PEs whose loss has been shown.
	Reported abi.PESet
	Totals   totals
}

// server is a worker under -elastic.
type server struct {
	*worker
	ledger
	isNew  bool                // until a process that replaces another has caught up
	moving *logEntry           // the move under way, or nil
	mapped *control.Membership // what the oracle was made for, or nil if the placement has changed
	proven uint64              // the checksum of an output that has been verified in full, or 0
	since  time.Time           // when the job began to wait for absent PEs
}

func (w *worker) runElastic(ctx context.Context) (err error) {
	if err := w.openSlots(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.balancer.Close()) }()
	s := &server{worker: w, isNew: slices.Contains(w.pe.Masked(), w.pe.Rank())}
	if err = shmem.ErrMasked; !s.isNew {
		err = s.begin(ctx)
	}
	for done := false; !done; {
		switch {
		case errors.Is(err, shmem.ErrMasked):
			err = s.rejoin()
		case err != nil:
			return err
		default:
			done, err = s.turn(ctx)
		}
	}
	return s.end()
}

// begin loads a placement for equal loads.
func (s *server) begin(ctx context.Context) error {
	first, err := s.balancer.Plan(nil)
	if err != nil {
		return err
	}
	if err := s.loadSlots(ctx, first); err != nil {
		return err
	}
	processes, err := s.allGather(int64(os.Getpid()))
	if s.Unplanned = s.flags.balance; err != nil {
		return err
	}
	return s.show(logEntry{Event: started, Processes: processes})
}

// end closes the PE. The report is out, so it does not matter any more who is lost.
func (s *server) end() error {
	err := s.collectively(func() error { return cmp.Or(s.exchange.Close(), s.balancer.Close(), s.program.Close(), s.pe.Close()) })
	if errors.Is(err, shmem.ErrMasked) {
		return nil
	}
	return err
}

// turn takes in whoever is waiting, runs a step, and looks after the placement. It says whether the report is out.
func (s *server) turn(ctx context.Context) (done bool, err error) {
	s.Turns++
	// A new process lacks a move's spare memory, so it must wait for the move's end.
	if len(s.absent()) > 0 && s.moving == nil {
		if admitted, err := s.admit(); admitted || err != nil {
			return false, err // joiners begin with a turn, so the survivors must too
		}
	}
	if err := cmp.Or(s.showLosses(0), s.checkAbsence()); err != nil {
		return false, err
	}
	if missing := s.missingExperts(); len(missing) > 0 {
		return false, s.restore(ctx, missing)
	}
	settled := len(s.absent()) == 0 && !s.Unplanned && s.moving == nil
	killStep, victims := s.flags.kills.after(s.Killed)
	isLast, dies := settled && victims == nil && s.Step >= s.flags.steps, false
	if settled && victims != nil && s.Step >= killStep {
		s.Killed, dies = killStep, slices.Contains(victims, s.pe.Rank())
	}
	f, err := s.step(ctx, isLast, dies)
	switch {
	case err != nil || f == nil:
		return false, err
	case isLast && len(s.absent()) == 0:
		return s.finish(ctx, f)
	}
	s.Step++
	return false, s.tend()
}

// finish has PE 0 report. If a PE is lost before that, the job goes on until it is back.
func (s *server) finish(ctx context.Context, f *figures) (done bool, err error) {
	err = s.report(ctx, f, s.printReport)
	if errors.Is(err, errRegrouped) {
		return false, nil
	}
	return err == nil && !slices.Contains(s.absent(), 0), err
}

func (s *server) longestAbsence() time.Duration { return max(leastAbsence, s.Config.Timeout) }

// checkAbsence fails a job that cannot go on, or cannot end, without PEs that do not come back.
func (s *server) checkAbsence() error {
	killStep, _ := s.flags.kills.after(s.Killed)
	waits := s.Step >= cmp.Or(killStep, s.flags.steps) || len(s.missingExperts()) > 0
	switch {
	case len(s.absent()) == 0 || !waits:
		s.since = time.Time{}
	case s.since.IsZero():
		s.since = time.Now()
	case time.Since(s.since) > s.longestAbsence():
		return fmt.Errorf("the job has waited %v for PEs %v to come back: resume or kill a process that is stopped", s.longestAbsence(), s.absent())
	}
	return nil
}

// admit takes in the PEs that are waiting, if there are any.
func (s *server) admit() (admitted bool, err error) {
	start, before := time.Now(), s.membership().Generation
	// If a joiner is lost on the way, Admit returns nobody and may still have cleared the balancer's table.
	if _, err := s.pe.Admit(); err != nil || s.membership().Generation == before {
		return false, err
	}
	s.Turns++ // a late PE may have reached this turn too
	return true, s.catchUp(arrival{Survivor: true}, start)
}

// rejoin is the other side of admit, for a PE that was late and for a new process.
func (s *server) rejoin() error {
	for start := time.Now(); ; {
		err := s.pe.Rejoin()
		if _, late := errors.AsType[*shmem.TimeoutError](err); late && time.Since(start) < s.longestAbsence() {
			continue
		}
		if err != nil {
			return err
		}
		if s.isNew {
			return s.catchUp(arrival{Process: os.Getpid()}, s.made)
		}
		return s.catchUp(arrival{}, start)
	}
}

// arrival is what each PE says after an admission.
type arrival struct {
	ledger
	Survivor bool
	Process  int // of a new process
	// Took is a survivor's pause, or a joiner's time since it began to ask.
	Took time.Duration
}

// catchUp makes survivors and joiners agree on the placement and the ledger.
func (s *server) catchUp(mine arrival, start time.Time) error {
	if err := s.recoverPlacement(); err != nil {
		return err
	}
	// A dead process took its counters with it, so what the others have counted would mislead the next plan.
	if _, err := s.balancer.Load(); err != nil {
		return err
	}
	mine.ledger, mine.Took = s.ledger, time.Since(start)
	all, err := gatherAll(&s.sideChannel, mine)
	if err != nil {
		return err
	}
	s.ledger, s.isNew = slices.MaxFunc(all, func(a, b arrival) int { return a.Turns - b.Turns }).ledger, false
	var pause time.Duration
	for _, a := range all {
		if a.Survivor {
			pause = max(pause, a.Took)
		}
	}
	s.Unplanned, s.Reported = true, control.Common(s.Reported, s.membership().Excluded)
	for pe, a := range all {
		if a.Survivor || slices.Contains(s.absent(), pe) {
			continue
		}
		e := logEntry{Event: rejoined, PEs: []int{pe}, JoinUS: inMicroseconds(a.Took), PauseUS: inMicroseconds(pause)}
		if a.Process != 0 {
			e.Event, e.Processes = joined, []int64{int64(a.Process)}
		}
		err = cmp.Or(err, s.show(e))
	}
	return err
}

// recoverPlacement ends any move.
func (s *server) recoverPlacement() error {
	s.moving, s.mapped = nil, nil
	return s.balancer.Recover()
}

// missingExperts returns those that no present PE has.
func (s *server) missingExperts() (missing []int) {
	held, absent := make([]bool, s.Model.Experts), s.absent()
	for slot, expert := range s.balancer.Placement().Experts {
		if expert != balance.Empty && !slices.Contains(absent, slot/s.slotsPerPE()) {
			held[expert] = true
		}
	}
	for expert := range held {
		if !held[expert] {
			missing = append(missing, expert)
		}
	}
	return missing
}

// restore takes the place of a step while experts are missing. A PE that was only late may bring them back. Once all
// are present, the rest are loaded into the new processes' empty slots, as from a checkpoint.
func (s *server) restore(ctx context.Context, missing []int) error {
	const pollPeriod = 2 * time.Millisecond
	if s.moving != nil {
		return s.recoverPlacement()
	}
	if len(s.absent()) > 0 {
		time.Sleep(pollPeriod)
		return nil
	}
	next := balance.Placement{Experts: s.balancer.Placement().Experts}
	for _, expert := range missing {
		slot := slices.Index(next.Experts, balance.Empty)
		if slot < 0 {
			return fmt.Errorf("no PE has experts %v, and no slot is empty", missing)
		}
		next.Experts[slot] = int32(expert)
	}
	if err := s.loadSlots(ctx, next); err != nil {
		return err
	}
	s.mapped = nil
	return s.show(logEntry{Event: reloaded, Experts: missing})
}

// tend follows each step. It begins a move if one is due and all PEs are present, and commits one that is ready.
func (s *server) tend() (err error) {
	switch {
	case s.moving != nil:
		err = s.commitIfReady()
	case s.Unplanned && len(s.absent()) == 0:
		err = s.beginMove()
	}
	// A PE that was lost just now may have had the only source, and keeps the last move's spare memory from being
	// reused. Its return brings another plan.
	_, noSource := errors.AsType[*balance.NoSourceError](err)
	_, full := errors.AsType[*heap.FullError](err)
	if errors.Is(err, balance.ErrInterrupted) || noSource || full && len(s.absent()) > 0 {
		return s.recoverPlacement()
	}
	return err
}

func (s *server) beginMove() (err error) {
	var load []int64
	if s.flags.balance {
		if load, err = s.balancer.Load(); err != nil || len(s.absent()) > 0 {
			return err
		}
	}
	next, err := s.balancer.Plan(load)
	if err != nil {
		return err
	}
	slots := countMoved(s.balancer.Placement(), next)
	if slots == 0 && !s.flags.balance {
		s.Unplanned = false
		return nil
	}
	if err := s.balancer.Move(next); err != nil {
		return err
	}
	s.moving = &logEntry{Event: moved, Move: &moveSummary{Experts: slots, Bytes: int64(slots) * s.slotBytes()}, Before: s.imbalance()}
	return nil
}

func (s *server) commitIfReady() error {
	e := s.moving
	e.Move.Steps++
	if ready, err := s.balancer.Ready(); err != nil || !ready {
		return err
	}
	start := time.Now()
	if err := s.balancer.Commit(); err != nil {
		return err
	}
	s.moving, s.mapped, s.Unplanned = nil, nil, false
	pauses, err := s.allGather(time.Since(start).Nanoseconds())
	if err != nil {
		return err
	}
	e.Move.CommitUS, e.After = inMicroseconds(time.Duration(slices.Max(pauses))), s.imbalance()
	return s.show(*e)
}
