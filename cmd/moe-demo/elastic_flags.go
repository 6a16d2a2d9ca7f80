package main

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/tools/cli"
)

const (
	elasticBatch = "elastic"
	// elasticSteps leave a user the time to kill a process.
	elasticSteps = 200
)

// kill is an entry of -kill.
type kill struct{ pe, step int }

// kills is a flag.Value.
type kills []kill

func (k *kills) String() string { return "" }

func (k *kills) Set(text string) error {
	for field := range strings.SplitSeq(text, ",") {
		peText, stepText, _ := strings.Cut(strings.TrimSpace(field), "@")
		pe, peErr := strconv.Atoi(peText)
		step, stepErr := strconv.Atoi(stepText)
		if peErr != nil || stepErr != nil {
			return errors.New("write PE@STEP, such as 3@10, with commas between several")
		}
		*k = append(*k, kill{pe, step})
	}
	return nil
}

// after returns the first step with a kill after the given one, and its PEs. Both are zero if there is none.
func (k kills) after(done int) (step int, pes []int) {
	for _, each := range k {
		if each.step > done && (pes == nil || each.step < step) {
			step, pes = each.step, nil
		}
		if each.step == step {
			pes = append(pes, each.pe)
		}
	}
	return step, pes
}

// resolveElastic applies the defaults of -elastic, and refuses the flags that do not go with it.
func (o *options) resolveElastic() error {
	switch {
	case !o.elastic && len(o.kills) > 0:
		return cli.Usagef("-kill needs a job that survives it: add -elastic, or leave it out")
	case !o.elastic:
		return nil
	case o.doctor || o.timeline != "" || o.SumOnMachine:
		return cli.Usagef("-elastic does not go with -doctor, -timeline or -sum-on-machine: leave out one or the other")
	case o.Given("procs") && !o.Procs:
		return cli.Usagef("-elastic restarts processes, so it needs one for each PE: leave out -procs=false")
	}
	if o.Procs = true; !o.Given("steps") {
		o.steps = elasticSteps
	}
	if !o.Given("layout") {
		o.Layout = string(dispatch.ByExpert) // in which the output's bits do not depend on the placement
	}
	return nil
}

// prepareElastic gives every expert two slots.
func (p *plan) prepareElastic() error {
	if p.pes < 2 {
		return cli.Usagef("-elastic keeps each expert on two PEs, and there is %d: raise -pes", p.pes)
	}
	killed := map[int]map[int]bool{}
	for _, k := range p.flags.kills {
		source := fmt.Sprintf(" of -kill %d@%d", k.pe, k.step)
		if err := cmp.Or(cli.InRange("the PE"+source, k.pe, 0, p.pes-1), cli.InRange("the step"+source, k.step, 1, p.flags.steps)); err != nil {
			return err
		}
		if killed[k.step] == nil {
			killed[k.step] = map[int]bool{}
		}
		if killed[k.step][k.pe] = true; len(killed[k.step]) == p.pes {
			return cli.Usagef("-kill names all %d PEs at step %d, which leaves no job to join: spare one", p.pes, k.step)
		}
	}
	if err := p.useSlots(2*p.Model.Experts + p.spareSlots()); err != nil {
		return err
	}
	p.slots.Redundant, p.slots.Elastic, p.Exchange.Elastic, p.Config.Restarts = true, true, true, true
	return nil
}
