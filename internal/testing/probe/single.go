package probe

import (
	"errors"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/kernels"
	"github.com/moeshmem/moeshmem/shmem"
)

// single is a program of one kernel, loaded for one PE on a GPU.
type single[Args any] struct {
	pe     *shmem.PE
	gpu    *endpoint.GPU
	module *hip.Module
	call   hip.Call[Args]
}

// load is collective, as loading waits for other PEs' kernels.
func (k *single[Args]) load(pe *shmem.PE, program string) error {
	gpu, ok := endpoint.Of(pe).(*endpoint.GPU)
	if !ok {
		return errors.New("probe: the PE has no GPU")
	}
	image, err := kernels.ObjectIn(compiled, program, gpu.Device.Arch)
	if err = errors.Join(err, pe.Barrier()); err != nil {
		return err
	}
	module, err := gpu.Device.Load(image)
	if err != nil {
		return err
	}
	const waves = 2
	kernel, err := module.Kernel("probe_"+program, waves*int(gpu.Geometry.WaveSize), 0)
	if err != nil {
		return err
	}
	*k = single[Args]{pe, gpu, module, hip.NewCall[Args](kernel)}
	return pe.Barrier()
}

// Close unloads the kernel. It is collective.
func (k *single[Args]) Close() error {
	return errors.Join(k.pe.Barrier(), k.module.Close(), k.pe.Barrier())
}
