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
	*baselines
	out   shmem.Buffer
	steps int
	// us is the time that the steps took when they were last measured.
	us float64
}

// newArithmetic is collective.
func (j *job) newArithmetic() (a *arithmetic, err error) {
	a = &arithmetic{steps: 64}
	if a.baselines, err = j.loadBaselines(); err == nil {
		a.out, err = j.pe.Alloc(int64(4 * abi.BaselineThreads * a.units))
	}
	return a, cmp.Or(err, j.pe.Barrier())
}

func (a *arithmetic) close() error { return cmp.Or(a.program.Close(), a.pe.Release(a.out)) }

func (a *arithmetic) run() error {
	if a.program == nil {
		a.compute(a.steps)
		return nil
	}
	return a.launch("arithmetic", a.units, abi.BaselineArgs{Dst: probe.At(a.out), Count: uint64(a.steps)})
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
