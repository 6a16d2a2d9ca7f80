package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/moeshmem/moeshmem/internal/backend"
	"github.com/moeshmem/moeshmem/internal/probe"
	"github.com/moeshmem/moeshmem/shmem"
)

// samples is how many times the rounds are timed. The median counts.
const samples = 5

// job is one PE's part in a benchmark.
type job struct {
	*options
	pe      *shmem.PE
	me      int
	kernels *probe.Kernels // nil on the CPU
	report  *report
	wrong   int64
}

func newJob(pe *shmem.PE, o *options, r *report) (j *job, err error) {
	j = &job{options: o, pe: pe, me: pe.Rank(), report: r}
	if pe.Device() != nil {
		j.kernels, err = probe.Load(pe)
	}
	if _, why := pe.Backend(); j.me == 0 {
		r.begin(fmt.Sprintf("%s on %d PEs; %s; median of %d samples of %d rounds", o.name, pe.Size(), why, samples, o.rounds))
	}
	return j, err
}

func (j *job) finish() (err error) {
	if j.kernels != nil {
		err = j.kernels.Close()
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
	return backend.GatherValues(backend.Of(j.pe).Info(), mine)
}

func (j *job) total(mine float64) (sum float64, err error) {
	all, err := j.gather(mine)
	for _, value := range all {
		sum += value
	}
	return sum, err
}

// time returns the microseconds of one round on the slowest PE. run finishes its work before it returns.
func (j *job) time(run func(rounds int) error) (float64, error) {
	if j.warmup > 0 {
		if err := run(j.warmup); err != nil {
			return 0, err
		}
	}
	return j.sample(j.rounds, run)
}

func (j *job) sample(rounds int, run func(rounds int) error) (float64, error) {
	var times []float64
	for range samples {
		if err := j.pe.Barrier(); err != nil {
			return 0, err
		}
		start := time.Now()
		if err := run(rounds); err != nil {
			return 0, err
		}
		elapsed := time.Since(start)
		// Nobody's bookkeeping may take time from a PE that is still running.
		err := j.pe.Barrier()
		all, gatherErr := j.gather(float64(elapsed.Nanoseconds()) / 1e3 / float64(rounds))
		if err = cmp.Or(err, gatherErr); err != nil {
			return 0, err
		}
		times = append(times, slices.Max(all))
	}
	slices.Sort(times)
	return times[samples/2], nil
}

// onFirst makes PE 0 the only one to run.
func (j *job) onFirst(run func(rounds int) error) func(int) error {
	if j.me == 0 {
		return run
	}
	return func(int) error { return nil }
}

// record reports a result, with the path that any PE's data has taken since before.
func (j *job) record(r result, before []shmem.Traffic) error {
	after, err := j.pe.Traffic()
	if err != nil {
		return err
	}
	var packets uint64
	for peer := range before {
		packets += after[peer].Packets - before[peer].Packets
	}
	allPackets, err := j.total(float64(packets))
	allWrong, wrongErr := j.total(float64(r.Wrong))
	if err = cmp.Or(err, wrongErr); err != nil || j.me != 0 {
		return err
	}
	if r.Path = "store"; allPackets > 0 {
		r.Path = "sdma"
	}
	r.Name, r.Wrong, r.GBPerS = cmp.Or(r.Name, j.name), int64(allWrong), float64(r.Bytes)/r.US/1e3
	j.wrong += r.Wrong
	return j.report.add(r)
}

func repeat(rounds int, call func() error) (err error) {
	for round := 0; err == nil && round < rounds; round++ {
		err = call()
	}
	return err
}

func randomBytes(count int64, seed uint64) []byte {
	data := make([]byte, count)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16), byte(seed >> 24)}).Read(data)
	return data
}

// differences counts the bytes of b that are not as wanted.
func (j *job) differences(b shmem.Buffer, want []byte) (wrong int64, err error) {
	got := make([]byte, len(want))
	if err = j.pe.Copy(shmem.HostBuffer(got), b.Slice(0, int64(len(want)))); bytes.Equal(got, want) {
		return 0, err
	}
	for i := range got {
		if got[i] != want[i] {
			wrong++
		}
	}
	return wrong, err
}
