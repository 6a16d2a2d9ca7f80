package gpu

import (
	"errors"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
)

// BlockScaledKernels are those of kernels/src/block_scaled.cpp, by the names of the kernels that they replace.
type BlockScaledKernels map[string]hip.Kernel

func dispatchKernels(p *plan.Plan) abi.Variants {
	if p.ByExpert {
		return abi.ByExpertKernels
	}
	return abi.ByRankKernels
}

// LoadBlockScaled loads all that any shape of the plan's layout can need, so that none does in a graph's capture.
func LoadBlockScaled(p *plan.Plan, module *hip.Module, geometry abi.Geometry) (_ BlockScaledKernels, err error) {
	names, kernels := dispatchKernels(p), BlockScaledKernels{}
	all := []string{names.Dispatch, names.PacketDispatch, names.SmallDispatch, names.LargeDispatch, "epilogue"}
	if p.Multinode() {
		all = append(all, "pack", "place")
	}
	for _, name := range all {
		kernel, missing := module.Kernel("moeshmem_block_scaled_"+name, int(geometry.Threads), int(geometry.SharedBytes))
		kernels[name], err = kernel, errors.Join(err, missing)
	}
	return kernels, err
}

// BlockScaled is an executor that can change its kernels for those.
type BlockScaled interface {
	UseBlockScaled(kernels BlockScaledKernels, slot *plan.Slot)
}

// UseBlockScaled implements BlockScaled.
func (e *Executor) UseBlockScaled(kernels BlockScaledKernels, slot *plan.Slot) {
	names, rowScales := dispatchKernels(e.Plan), slot.Shown[plan.RowScalesArray]
	e.dispatch.Args.ScaleLayout.RowScales, e.epilogue.Args.ScaleLayout.RowScales = rowScales, rowScales
	replace(&e.dispatch, kernels[names.Dispatch])
	replace(&e.packetDispatch, kernels[names.PacketDispatch])
	replace(&e.smallDispatch, kernels[names.SmallDispatch])
	replace(&e.largeDispatch, kernels[names.LargeDispatch])
	replace(&e.epilogue, kernels["epilogue"])
}

// UseBlockScaled implements BlockScaled.
func (e *Internode) UseBlockScaled(kernels BlockScaledKernels, slot *plan.Slot) {
	e.Executor.UseBlockScaled(kernels, slot)
	replace(&e.pack, kernels["pack"])
	replace(&e.place, kernels["place"])
}

// replace gives a call another kernel, and keeps its arguments.
func replace[Args any](call *hip.Call[Args], kernel hip.Kernel) {
	args := *call.Args
	*call = hip.NewCall[Args](kernel)
	*call.Args = args
}
