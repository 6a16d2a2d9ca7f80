package main

import (
	"context"
	"embed"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/tools/oracle"
	"github.com/moeshmem/moeshmem/internal/tools/peutil"
	"github.com/moeshmem/moeshmem/shmem"
)

//go:embed objects
var compiled embed.FS

const expertThreads, expertWorkgroupsPerUnit = 256, 4

const expertKernel, clockKernel = "moe_demo_experts", "moe_demo_clock"

// expertArgs is ExpertArgs in src/experts.cpp.
type expertArgs struct {
	Rows, Scales, IDs, Weights, Results, Pool   hip.Ptr
	Capacity, RowStride, ScaleStride, IDsPerRow uint32
	Hidden, Width                               uint32
	Experts, FirstExpert, LocalExperts          uint32
	Group, ScaleBytes                           uint32
	InScale, OutScale                           float32
}

// loadExperts sets runExperts. It is collective, and must come before the first dispatch.
func (w *worker) loadExperts() (err error) {
	w.runExperts = w.runExpertsOnCPU
	block := peutil.Block{Threads: expertThreads}
	w.program, err = peutil.Load(w.pe, compiled, "experts", map[string]peutil.Block{expertKernel: block, clockKernel: block})
	if w.program == nil || err != nil {
		return err
	}
	pool, call := w.arena.Upload(shmem.HostBuffer(w.experts.pool)), hip.NewCall[expertArgs](w.program.Kernels[expertKernel])
	w.runExperts = func(context.Context) error {
		*call.Args = w.expertArgs(pool)
		workgroups := min(w.received.Capacity, expertWorkgroupsPerUnit*w.pe.Device().Units)
		return call.Launch(w.pe.Stream(), workgroups)
	}
	return w.arena.Err
}

func (w *worker) expertArgs(pool shmem.Buffer) expertArgs {
	in, e, format := &w.received, w.experts, oracle.FormatOf(w.Exchange.Rows)
	first, count := w.Exchange.LocalExperts(w.pe.Rank(), w.pes)
	args := expertArgs{
		Rows: in.Rows.DevicePtr(), Scales: in.Scales.DevicePtr(), IDs: in.IDs.DevicePtr(),
		Results: in.Results.DevicePtr(), Pool: pool.DevicePtr(),
		Capacity: uint32(in.Capacity), RowStride: uint32(in.RowStride), ScaleStride: uint32(in.ScaleStride),
		IDsPerRow: uint32(w.idsPerRow()), Hidden: uint32(e.hidden), Width: uint32(e.width),
		Experts: uint32(e.count), FirstExpert: uint32(first), LocalExperts: uint32(count),
		Group: uint32(format.Group), ScaleBytes: uint32(format.ScaleBytes), InScale: e.inScale, OutScale: e.outScale,
	}
	if !w.oracle.ByExpert {
		args.Weights = in.Weights.DevicePtr()
	}
	return args
}
