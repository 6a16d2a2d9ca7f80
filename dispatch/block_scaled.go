package dispatch

import (
	"errors"

	"github.com/moeshmem/moeshmem/dispatch/internal/gpu"
	"github.com/moeshmem/moeshmem/kernels"
)

// loadBlockScaledKernels gives the lanes the kernels for 4-bit rows and for swizzled or per-token scales,
// if they need them. It is called with every PE between collectives, so loading holds nobody up.
func (ex *Exchange) loadBlockScaledKernels() error {
	if ex.gpu == nil || !ex.plan.BlockScaled() {
		return nil
	}
	image, err := kernels.BlockScaledObject(ex.gpu.Device.Arch)
	if err != nil {
		return err
	}
	module, err := ex.life.Load(image)
	if err != nil {
		return err
	}
	for _, l := range ex.lanes {
		err = errors.Join(err, l.executor.(gpu.BlockScaled).UseBlockScaled(module, &l.slot))
	}
	return err
}
