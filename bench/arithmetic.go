package main

import (
	"cmp"
	"math"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/testing/probe"
	"github.com/moeshmem/moeshmem/shmem"
)

// compute takes steps of arithmetic on the CPU.
func (j *job) compute(steps int) {
	value := j.computed
	for range steps {
		value = value*0.5 + 1
	}
	j.computed = value
}

// arithmetic stands for a GEMM. It is a fixed amount of work, so it takes longer when it
// has to share. On a GPU it fills the PE's share of the multiprocessors.
type arithmetic struct {
	*job
	out   shmem.Buffer
	steps int
	// us is the time that the steps took when they were last measured.
	us float64
}

// newArithmetic is collective. Its buffer lasts until the PE closes.
func (j *job) newArithmetic() (*arithmetic, error) {
	out, err := j.pe.Alloc(int64(4 * abi.BaselineThreads * j.units))
	return &arithmetic{job: j, out: out, steps: 64}, cmp.Or(err, j.pe.Barrier())
}

func (a *arithmetic) run() error {
	if a.program == nil {
		a.compute(a.steps)
		return nil
	}
	return a.launch("baseline_arithmetic", a.units, abi.BaselineArgs{Dst: probe.At(a.out), Count: uint64(a.steps)})
}

// calibrate sets the steps so that they take about wantUS, while all PEs compute. It is collective.
func (a *arithmetic) calibrate(wantUS float64) (err error) {
	const tries, tolerance = 6, 0.03
	for try := 0; err == nil && try < tries && math.Abs(a.us-wantUS) > tolerance*wantUS; try++ {
		if a.us > 0 {
			a.steps = int(max(1, float64(a.steps)*wantUS/a.us))
		}
		a.us, err = a.timeQueued(a.run, a.pe.Quiet)
	}
	return err
}
