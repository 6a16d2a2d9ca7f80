package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/testing/probe"
	"github.com/moeshmem/moeshmem/shmem"
)

// job is one PE's part in a benchmark.
type job struct {
	*options
	ctx     context.Context
	pe      *shmem.PE
	me      int
	kernels *probe.Kernels // nil on the CPU
	baselines
	ceiling ceiling
	gemm    *arithmetic // nil without -gemm
	// plainUS has the times that elastic exchanges are compared with.
	plainUS map[figure]float64
	report  *report
	wrong   int64
	// roundsRun counts the rounds of all measurements, timed or not.
	roundsRun int
	// computed stores the result of compute, or the compiler would remove the arithmetic.
	computed float32
}

func newJob(ctx context.Context, pe *shmem.PE, o *options, r *report) (j *job, err error) {
	j = &job{options: o, ctx: ctx, pe: pe, me: pe.Rank(), report: r}
	if gpu, onGPU := endpoint.Of(pe).(*endpoint.GPU); onGPU {
		j.ceiling.ofLink = o.Config.Heap == shmem.HostHeap
		if j.kernels, err = probe.Load(pe); err == nil {
			err = j.loadBaselines(gpu)
		}
	}
	if _, why := pe.Backend(); j.me == 0 {
		length := fmt.Sprintf("%d rounds", o.rounds)
		if o.budget > 0 {
			length = fmt.Sprintf("about %v", o.budget/samples)
		}
		r.title = fmt.Sprintf("%s on %d PEs; %s; median of %d samples of %s", o.name, pe.Size(), why, samples, length)
	}
	return j, err
}

func (j *job) finish() (err error) {
	if j.kernels != nil {
		err = cmp.Or(j.kernels.Close(), j.program.Close())
	}
	if j.me == 0 && j.wrong > 0 {
		err = errors.Join(err, fmt.Errorf("%d results were wrong, so the times mean nothing", j.wrong))
	}
	return err
}

// gather is a barrier that returns every PE's value.
func (j *job) gather(mine float64) ([]float64, error) {
	if err := j.pe.Quiet(); err != nil {
		return nil, err
	}
	return control.GatherValues(&endpoint.Of(j.pe).Info().PE, mine)
}

func (j *job) total(mine float64) (sum float64, err error) {
	all, err := j.gather(mine)
	for _, value := range all {
		sum += value
	}
	return sum, err
}

// onFirst makes PE 0 the only one to run.
func (j *job) onFirst(run func(rounds int) error) func(int) error {
	if j.me == 0 {
		return run
	}
	return func(int) error { return nil }
}

// counters is a snapshot of a PE's packets and rounds. Two of them bracket a measurement.
type counters struct {
	packets, packetBytes uint64
	rounds               int
}

func (j *job) counters() (counters, error) {
	links, err := j.pe.Traffic()
	m := counters{rounds: j.roundsRun}
	for _, link := range links {
		m.packets, m.packetBytes = m.packets+link.Packets, m.packetBytes+link.PacketBytes
	}
	return m, err
}

// complete fills in the parts of a result that are summed over all PEs: the wrong values, and the packets since
// before. It is collective, and every PE gets the same result.
func (j *job) complete(r *result, before counters) error {
	after, err := j.counters()
	if err != nil {
		return err
	}
	packets, err := j.total(float64(after.packets - before.packets))
	packetBytes, bytesErr := j.total(float64(after.packetBytes - before.packetBytes))
	allWrong, wrongErr := j.total(float64(r.Wrong))
	if r.Path = "store"; packets > 0 {
		r.Path = "sdma"
	}
	// Packets are given for each round, which means something only for an exchange, whose rounds are all alike.
	if rounds := float64(after.rounds - before.rounds); r.Calls != "" {
		r.Packets, r.PacketBytes = packets/rounds, int64(packetBytes/rounds)
	}
	r.Name, r.Wrong, r.GBPerS = cmp.Or(r.Name, j.name), int64(allWrong), float64(r.Bytes)/r.US/1e3
	j.wrong += r.Wrong
	return cmp.Or(err, bytesErr, wrongErr)
}

// record completes a result and prints it.
func (j *job) record(r result, before counters) error {
	if err := j.complete(&r, before); err != nil || j.me != 0 {
		return err
	}
	return j.report.add(r)
}

func repeat(rounds int, call func() error) (err error) {
	for round := 0; err == nil && round < rounds; round++ {
		err = call()
	}
	return err
}
