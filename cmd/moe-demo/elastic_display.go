package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/size"
)

// These are the kinds of event.
const (
	started  = "started"
	lost     = "lost"
	repeated = "repeated"
	missed   = "missing"
	joined   = "joined"
	rejoined = "rejoined"
	reloaded = "reloaded"
	moved    = "moved"
)

// logEntry is a line of -elastic's log.
type logEntry struct {
	Event     string  `json:"event"`
	Step      int     `json:"step"`
	PEs       []int   `json:"ranks,omitempty"`
	Processes []int64 `json:"processes,omitempty"`
	Tokens    int     `json:"lacking,omitempty"`
	Experts   []int   `json:"expert_ids,omitempty"`
	StepUS    float64 `json:"step_us,omitempty"`
	JoinUS    float64 `json:"join_us,omitempty"`
	PauseUS   float64 `json:"pause_us,omitempty"`

	Move   *moveSummary `json:"move,omitempty"`
	Before float64      `json:"imbalance_before,omitempty"`
	After  float64      `json:"imbalance_after,omitempty"`
}

// totals sum up the events.
type totals struct {
	Repeated int `json:"repeated"`
	Joined   int `json:"joined"`
	Rejoined int `json:"rejoined"`
	Reloaded int `json:"reloaded"`
	// These are the longest of a new process, and of any admission.
	JoinUS  float64 `json:"join_us"`
	PauseUS float64 `json:"pause_us"`
}

// elasticSummary is the last line of JSON.
type elasticSummary struct {
	summary
	totals
	Steps     int     `json:"steps"`
	Placement []int32 `json:"placement"`
}

func inMicroseconds(d time.Duration) float64 { return float64(d.Nanoseconds()) / 1e3 }

// show counts an event on every PE, and has the first of those present print it.
func (s *server) show(e logEntry) error {
	t := &s.Totals
	switch t.PauseUS = max(t.PauseUS, e.PauseUS); e.Event {
	case repeated:
		t.Repeated++
	case joined:
		t.Joined, t.JoinUS = t.Joined+1, max(t.JoinUS, e.JoinUS)
	case rejoined:
		t.Rejoined++
	case reloaded:
		t.Reloaded += len(e.Experts)
	}
	for pe := range s.pe.Rank() {
		if !slices.Contains(s.absent(), pe) {
			return nil
		}
	}
	e.Step = s.Step
	return s.printEither(e, func() string { return s.describeEvent(e) })
}

// showLosses shows the PEs that are newly absent, and the experts that went with them. took is the time of the step in
// which that happened, or 0 between steps.
func (s *server) showLosses(took time.Duration) error {
	now := s.membership().Excluded
	pes := control.Members(control.Without(now, s.Reported))
	if s.Reported = now; len(pes) == 0 {
		return nil
	}
	err := s.show(logEntry{Event: lost, PEs: pes, StepUS: inMicroseconds(took)})
	if missing := s.missingExperts(); len(missing) > 0 {
		err = cmp.Or(err, s.show(logEntry{Event: missed, Experts: missing}))
	}
	return err
}

func (s *server) describeEvent(e logEntry) string {
	var text string
	switch e.Event {
	case started:
		return fmt.Sprintf("%sReplicas  every expert is on two PEs or more, in %d slots\nProcesses %s, from PE 0 on: try kill -9 on one\n\n",
			s.describeJob(), s.slots.Slots, listOf(e.Processes))
	case lost:
		if text = fmt.Sprintf("lost PE %s", listOf(e.PEs)); e.StepUS > 0 {
			text += "; the others finished the step in " + duration(e.StepUS)
		}
	case repeated:
		text = fmt.Sprintf("%d tokens lacked an expert, so the step is done again", e.Tokens)
	case missed:
		text = fmt.Sprintf("NO REPLICA is left of experts %s, so no step runs until they are back", listOf(e.Experts))
	case joined:
		text = fmt.Sprintf("PE %d joined as process %d, %s after it began to open; the others paused for %s",
			e.PEs[0], e.Processes[0], duration(e.JoinUS), duration(e.PauseUS))
	case rejoined:
		text = fmt.Sprintf("PE %d was only late, and rejoined %s after it asked; the others paused for %s", e.PEs[0], duration(e.JoinUS), duration(e.PauseUS))
	case reloaded:
		text = fmt.Sprintf("no PE had experts %s, so they were loaded again, as from a checkpoint", listOf(e.Experts))
	case moved:
		text = fmt.Sprintf("moved %d experts (%s) and paused for %s; the busiest PE had %.2f times the mean load, and has %.2f",
			e.Move.Experts, size.Format(e.Move.Bytes), duration(e.Move.CommitUS), e.Before, e.After)
	}
	return fmt.Sprintf("step %-4d %s\n", e.Step, text)
}

func listOf[T int | int64](values []T) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(values), "[]"), " ", ", ")
}

// printReport shows the last step, in which all PEs took part.
func (s *server) printReport(last summary, all []figures) error {
	t := s.Totals
	return s.printEither(elasticSummary{last, t, s.Step, s.balancer.Placement().Experts}, func() string {
		text := fmt.Sprintf("Elastic   %d steps, %d done again; %d new processes joined, and %d late ones rejoined\n", s.Step, t.Repeated, t.Joined, t.Rejoined)
		if t.Reloaded > 0 {
			text += fmt.Sprintf("Reloaded  %d experts that had lost every replica\n", t.Reloaded)
		}
		return s.describeBatch(last, all) + text
	})
}
