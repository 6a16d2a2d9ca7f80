package dispatch

import (
	"errors"

	"github.com/moeshmem/moeshmem/dispatch/internal/gpu"
)

// loadBlockScaledKernels gives the lanes the kernels for 4-bit rows and for swizzled or per-token scales,
// if they need them. It is called with every PE between collectives, so loading holds nobody up.
func (ex *Exchange) loadBlockScaledKernels() error {
	if ex.gpu == nil || !ex.plan.BlockScaled() {
		return nil
	}
	module, err := ex.gpu.BlockScaledModule()
	if err != nil {
		return err
	}
	for _, l := range ex.lanes {
		err = errors.Join(err, l.executor.(gpu.BlockScaled).UseBlockScaled(module, &l.slot))
	}
	return err
}
