package probe

import (
	"errors"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/kernels"
	"github.com/moeshmem/moeshmem/shmem"
)

// Teams is the kernel of src/teams.cpp, loaded for one PE on a GPU.
type Teams struct {
	pe     *shmem.PE
	gpu    *endpoint.GPU
	module *hip.Module
	call   hip.Call[abi.TeamProbeArgs]
}

// LoadTeams loads the kernel. It is collective, as loading waits for other PEs' kernels.
func LoadTeams(pe *shmem.PE) (*Teams, error) {
	gpu, ok := endpoint.Of(pe).(*endpoint.GPU)
	if !ok {
		return nil, errors.New("probe: the PE has no GPU")
	}
	image, err := kernels.ObjectIn(compiled, "teams", gpu.Device.Arch)
	if err = errors.Join(err, pe.Barrier()); err != nil {
		return nil, err
	}
	module, err := gpu.Device.Load(image)
	if err != nil {
		return nil, err
	}
	const waves = 2
	kernel, err := module.Kernel("probe_teams", waves*int(gpu.Geometry.WaveSize), 0)
	if err != nil {
		return nil, err
	}
	return &Teams{pe, gpu, module, hip.NewCall[abi.TeamProbeArgs](kernel)}, pe.Barrier()
}

// Launch queues a workgroup for each of count programs on the PE's stream. The PE's Quiet returns what they report.
func (k *Teams) Launch(programs shmem.Buffer, count int) error {
	*k.call.Args = abi.TeamProbeArgs{Context: k.gpu.Context, Programs: At(programs)}
	return k.call.Launch(k.pe.Stream(), count)
}

// Close unloads the kernel. It is collective.
func (k *Teams) Close() error { return errors.Join(k.pe.Barrier(), k.module.Close(), k.pe.Barrier()) }
