package dispatch

import "github.com/moeshmem/moeshmem/dispatch/internal/gpu"

// loadBlockScaledKernels loads the kernels for 4-bit rows and for swizzled or per-token scales, if any shape of
// the exchange can need them. It is called with every PE between collectives, so loading holds nobody up.
func (ex *Exchange) loadBlockScaledKernels() error {
	if ex.gpu == nil || !ex.plan.BlockScaled() && !ex.plan.Flexible {
		return nil
	}
	module, err := ex.gpu.BlockScaledModule()
	if err == nil {
		ex.blockScaled, err = gpu.LoadBlockScaled(ex.plan, module, ex.gpu.Geometry)
	}
	if err == nil {
		ex.useBlockScaledKernels()
	}
	return err
}

// useBlockScaledKernels gives them to the lanes, if this shape needs them.
func (ex *Exchange) useBlockScaledKernels() {
	for _, l := range ex.lanes {
		if executor, onGPU := l.executor.(gpu.BlockScaled); onGPU && ex.plan.BlockScaled() {
			executor.UseBlockScaled(ex.blockScaled, &l.slot)
		}
	}
}
