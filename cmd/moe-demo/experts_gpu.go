package main

import (
	"context"
	"embed"
	"errors"
	"sync"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/kernels"
	"github.com/moeshmem/moeshmem/shmem"
)

//go:embed objects
var compiled embed.FS

const expertThreads, expertWorkgroupsPerUnit = 256, 4

// expertArgs is ExpertArgs in src/experts.cpp.
type expertArgs struct {
	Rows, Scales, IDs, Weights, Results, Pool hip.Ptr
	Capacity, RowStride, ScaleStride, Slots   uint32
	Hidden, Width                             uint32
	Experts, FirstExpert, LocalExperts        uint32
	Quantized                                 uint32
	InScale, OutScale                         float32
}

// expertKernels loads the kernels once on each GPU of this process.
type expertKernels struct {
	mu      sync.Mutex
	modules map[*hip.Device]*hip.Module
}

// on waits for every kernel on the device, so no PE may be in a dispatch.
func (k *expertKernels) on(device *hip.Device, name string, threads int) (hip.Kernel, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.modules[device] == nil {
		image, err := kernels.ObjectIn(compiled, "experts", device.Arch)
		if err != nil {
			return hip.Kernel{}, err
		}
		module, err := device.Load(image)
		if err != nil {
			return hip.Kernel{}, err
		}
		if k.modules == nil {
			k.modules = map[*hip.Device]*hip.Module{}
		}
		k.modules[device] = module
	}
	return k.modules[device].Kernel("moe_demo_"+name, threads, 0)
}

func (k *expertKernels) close() (err error) {
	for _, module := range k.modules {
		err = errors.Join(err, module.Close())
	}
	return err
}

// loadExperts is collective, and comes before the first dispatch.
func (w *worker) loadExperts(kernels *expertKernels) error {
	if w.pe.Device() == nil {
		w.runExperts = w.runExpertsOnCPU
		return nil
	}
	if err := w.pe.Barrier(); err != nil {
		return err
	}
	kernel, err := kernels.on(w.pe.Device(), "experts", expertThreads)
	if err != nil {
		return err
	}
	weights := shmem.HostBuffer(w.experts.pool)
	pool, err := w.pe.Alloc(weights.Len())
	if err == nil {
		err = w.pe.Copy(pool, weights)
	}
	if err != nil {
		return err
	}
	call := hip.NewCall[expertArgs](kernel)
	w.runExperts = func(context.Context) error {
		*call.Args = w.expertArgs(pool)
		workgroups := min(w.received.Capacity, expertWorkgroupsPerUnit*w.pe.Device().Units)
		return call.Launch(w.pe.Stream(), workgroups)
	}
	return w.pe.Barrier()
}

func (w *worker) expertArgs(pool shmem.Buffer) expertArgs {
	in, e := &w.received, w.experts
	first, count := w.localExperts(w.pe.Rank())
	args := expertArgs{
		Rows: in.Rows.DevicePtr(), Scales: in.Scales.DevicePtr(), IDs: in.IDs.DevicePtr(),
		Results: in.Results.DevicePtr(), Pool: pool.DevicePtr(),
		Capacity: uint32(in.Capacity), RowStride: uint32(in.RowStride), ScaleStride: uint32(in.ScaleStride),
		Slots: uint32(w.idsPerRow()), Hidden: uint32(e.hidden), Width: uint32(e.width),
		Experts: uint32(e.count), FirstExpert: uint32(first), LocalExperts: uint32(count),
		InScale: e.inScale, OutScale: e.outScale,
	}
	if !w.byExpert() {
		args.Weights = in.Weights.DevicePtr()
	}
	if w.quantized() {
		args.Quantized = 1
	}
	return args
}
