package main

import (
	"cmp"
	"embed"
	"math"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/testing/probe"
	"github.com/moeshmem/moeshmem/internal/tools/peutil"
	"github.com/moeshmem/moeshmem/kernels/cpu"
	"github.com/moeshmem/moeshmem/shmem"
)

//go:embed objects/*.ptx objects/*.co
var compiled embed.FS

// baselines has the kernels of src/baseline.cpp. It is empty on the CPU.
type baselines struct {
	program  *peutil.Program
	launches map[string]*hip.Call[abi.BaselineArgs]
	// units is this PE's share of its GPU's multiprocessors.
	units int
}

// loadBaselines is collective.
func (j *job) loadBaselines(gpu *endpoint.GPU) (err error) {
	j.launches, j.units = map[string]*hip.Call[abi.BaselineArgs]{}, max(1, gpu.Device.Units/gpu.Sharers)
	j.program, err = peutil.Load(j.pe, compiled, "baseline", map[string]peutil.Block{
		"baseline_ring":      {Threads: j.kernels.Threads},
		"baseline_transpose": {Threads: abi.BaselineThreads},
		"baseline_place":     {Threads: abi.BaselineThreads},
		// Like a GEMM, it takes so much shared memory that each workgroup has a multiprocessor to itself.
		"baseline_arithmetic": {Threads: abi.BaselineThreads, SharedBytes: int(gpu.Geometry.SharedBytes)},
	})
	for name, kernel := range j.program.Kernels {
		call := hip.NewCall[abi.BaselineArgs](kernel)
		call.Args.Context, j.launches[name] = gpu.Context, &call
	}
	return err
}

func (j *job) launch(name string, workgroups int, args abi.BaselineArgs) error {
	call := j.launches[name]
	args.Context = call.Args.Context
	*call.Args = args
	return call.Launch(j.pe.Stream(), workgroups)
}

// ring is an all-reduce of FP32 in 2(PEs - 1) steps, each a put to the next PE and a signal.
type ring struct {
	*job
	inbox, flags shmem.Buffer
	steps        uint64 // counts the CPU's steps so far
}

func (j *job) newRing(mostBytes int64) (r *ring, err error) {
	r = &ring{job: j}
	if r.inbox, err = j.pe.Malloc(mostBytes); err == nil {
		r.flags, err = j.pe.Calloc(16 * abi.MaxCollectiveWorkgroups)
	}
	return r, err
}

// allReduce needs a symmetric dst that has a multiple of 16 bytes for each PE.
func (r *ring) allReduce(dst, src shmem.Buffer) error {
	pes := r.pe.Size()
	each := src.Len() / int64(pes)
	if r.program != nil {
		workgroups := min(cmp.Or(r.Exchange.Workgroups, 32), r.units, int(each/16)/r.kernels.Threads+1)
		return r.launch("baseline_ring", workgroups, abi.BaselineArgs{
			Dst: probe.At(dst), Src: probe.At(src), Inbox: probe.At(r.inbox), Flags: probe.At(r.flags), Count: uint64(each / 4),
		})
	}
	for step := range 2*pes - 1 {
		slice := func(b shmem.Buffer) shmem.Buffer { return b.Slice(int64((r.me+2*pes-step)%pes)*each, each) }
		if step > 0 {
			if _, err := r.pe.WaitUntil(r.flags, shmem.GreaterEqual, r.steps); err != nil {
				return err
			}
		}
		from, to := slice(dst), slice(dst)
		if step+1 < pes {
			to = slice(r.inbox)
		}
		if terms := [][]float32{shmem.View[float32](slice(src)), shmem.View[float32](slice(r.inbox))}; step == 0 && pes > 1 {
			from = slice(src)
		} else if step < pes {
			cpu.SumFloat32(shmem.View[float32](from), terms[:min(step+1, 2)])
		}
		if step == 2*pes-2 {
			break
		}
		r.steps++
		if err := r.pe.PutSignal(to, from, shmem.Signal{Word: r.flags, Value: r.steps}, (r.me+1)%pes); err != nil {
			return err
		}
	}
	return nil
}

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
