package gpu

import (
	"errors"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
)

// BlockScaled is an executor that can change its kernels for those of kernels/src/block_scaled.cpp.
type BlockScaled interface {
	UseBlockScaled(module *hip.Module, slot *plan.Slot) error
}

// UseBlockScaled implements BlockScaled.
func (e *Executor) UseBlockScaled(module *hip.Module, slot *plan.Slot) error {
	names := abi.ByRankKernels
	if e.ByExpert {
		names = abi.ByExpertKernels
	}
	rowScales := slot.Shown[plan.RowScalesArray]
	e.dispatch.Args.ScaleLayout.RowScales, e.epilogue.Args.ScaleLayout.RowScales = rowScales, rowScales
	return errors.Join(
		replace(e, module, &e.dispatch, names.Dispatch), replace(e, module, &e.packetDispatch, names.PacketDispatch),
		replace(e, module, &e.smallDispatch, names.SmallDispatch), replace(e, module, &e.largeDispatch, names.LargeDispatch),
		replace(e, module, &e.epilogue, "epilogue"))
}

// UseBlockScaled implements BlockScaled.
func (e *Internode) UseBlockScaled(module *hip.Module, slot *plan.Slot) error {
	return errors.Join(e.Executor.UseBlockScaled(module, slot),
		replace(e.Executor, module, &e.pack, "pack"), replace(e.Executor, module, &e.place, "place"))
}

// replace gives a call the module's kernel, and keeps its arguments.
func replace[Args any](e *Executor, module *hip.Module, call *hip.Call[Args], name string) error {
	kernel, err := module.Kernel("moeshmem_block_scaled_"+name, e.threads(), int(e.geometry.SharedBytes))
	if err == nil {
		args := *call.Args
		*call = hip.NewCall[Args](kernel)
		*call.Args = args
	}
	return err
}
