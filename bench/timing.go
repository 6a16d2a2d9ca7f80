package main

import (
	"cmp"
	"slices"
	"time"
)

const (
	// samples is how many times the rounds are timed. The median counts.
	samples = 5
	// callsPerGraph is as in bench/peers, so that launch gaps weigh the same on both sides.
	callsPerGraph = 20
	maxRounds     = 1 << 20
)

// time returns the microseconds of one round on the slowest PE. run finishes its work before it returns.
func (j *job) time(run func(rounds int) error) (float64, error) { return j.timeInGroups(1, run) }

// timeInGroups is time for rounds that are quickest in groups of a given size.
func (j *job) timeInGroups(group int, run func(rounds int) error) (us float64, err error) {
	rounds := j.rounds
	if j.budget > 0 {
		rounds, err = j.roundsInBudget(group, maxRounds, run)
	} else if j.warmup > 0 {
		j.roundsRun += j.warmup
		err = run(j.warmup)
	}
	if err != nil {
		return 0, err
	}
	return j.sample(rounds, run)
}

// roundsInBudget warms up, and returns the rounds that fill a sample's share of -budget: at least a group,
// and at most most. Every PE gets the same answer.
func (j *job) roundsInBudget(group, most int, run func(rounds int) error) (rounds int, err error) {
	share := float64(j.budget.Nanoseconds()) / 1e3 / samples
	rounds = group
	// The first try is cold and, being short, mostly times launches. The second corrects its estimate.
	for range 2 {
		us, err := j.timeOnce(rounds, run)
		if err != nil {
			return 0, err
		}
		rounds = max(1, int(min(share/us, float64(most)))/group) * group
	}
	return rounds, nil
}

func (j *job) sample(rounds int, run func(rounds int) error) (_ float64, err error) {
	var times [samples]float64
	for i := range times {
		if times[i], err = j.timeOnce(rounds, run); err != nil {
			return 0, err
		}
	}
	slices.Sort(times[:])
	return times[samples/2], nil
}

func (j *job) timeOnce(rounds int, run func(rounds int) error) (float64, error) {
	if err := j.pe.Barrier(); err != nil {
		return 0, err
	}
	start := time.Now()
	if err := run(rounds); err != nil {
		return 0, err
	}
	elapsed := time.Since(start)
	j.roundsRun += rounds
	// PEs may share cores, so gathering must not start while another PE is still being timed.
	err := j.pe.Barrier()
	all, gatherErr := j.gather(float64(elapsed.Nanoseconds()) / 1e3 / float64(rounds))
	if err = cmp.Or(err, gatherErr); err != nil {
		return 0, err
	}
	return slices.Max(all), nil
}

// timeQueued times one kind of call back to back: on a GPU, by replaying a graph.
func (j *job) timeQueued(call, wait func() error) (us float64, err error) {
	stream := j.pe.Stream()
	if j.pe.Device() == nil {
		return j.time(func(rounds int) error { return repeat(rounds, call) })
	}
	eagerly := func(rounds int) error { return cmp.Or(repeat(rounds, call), wait()) }
	group := min(callsPerGraph, j.rounds)
	if j.budget > 0 {
		if group, err = j.roundsInBudget(1, callsPerGraph, eagerly); err != nil {
			return 0, err
		}
	}
	graph, err := j.pe.Device().Capture(stream, func() error { return repeat(group, call) })
	if err = cmp.Or(err, j.pe.Barrier()); err != nil {
		return 0, err
	}
	us, err = j.timeInGroups(group, func(rounds int) error {
		return cmp.Or(repeat(rounds/group, func() error { return graph.Launch(stream) }), eagerly(rounds%group))
	})
	return us, cmp.Or(err, graph.Close(), j.pe.Barrier())
}
