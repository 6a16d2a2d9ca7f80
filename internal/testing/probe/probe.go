// Package probe runs the kernels that test and time the device API.
package probe

import (
	"embed"
	"errors"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/kernels"
	"github.com/moeshmem/moeshmem/shmem"
)

//go:embed objects
var compiled embed.FS

// Object returns the kernels' code object for an architecture.
func Object(arch string) ([]byte, error) { return kernels.ObjectIn(compiled, "probe", arch) }

// Kernels are the kernels of src/probe.cpp, loaded for one PE on a GPU.
type Kernels struct {
	// Threads and Waves are those of one workgroup.
	Threads, Waves int

	pe     *shmem.PE
	gpu    *endpoint.GPU
	module *hip.Module
	calls  map[string]*hip.Call[abi.ProbeArgs]
}

// Load loads the kernels. It is collective, as loading waits for other PEs' kernels.
func Load(pe *shmem.PE) (k *Kernels, err error) {
	gpu, ok := endpoint.Of(pe).(*endpoint.GPU)
	if !ok {
		return nil, errors.New("probe: the PE has no GPU")
	}
	shape := gpu.Geometry
	k = &Kernels{
		Threads: int(shape.Threads), Waves: int(shape.Threads / shape.WaveSize),
		pe: pe, gpu: gpu, calls: map[string]*hip.Call[abi.ProbeArgs]{},
	}
	image, err := Object(gpu.Device.Arch)
	if err = errors.Join(err, pe.Barrier()); err != nil {
		return nil, err
	}
	if k.module, err = gpu.Device.Load(image); err != nil {
		return nil, err
	}
	for name, sharedBytes := range map[string]uint32{
		"transfer": shape.SharedBytes, "ping_pong": 0, "barrier": 0, "overlap": 0, "packets": 0, "delay": 0,
		"atomics": 0, "values": 0, "watch": 0, "contexts": 0, "scatter": 0,
	} {
		kernel, err := k.module.Kernel("probe_"+name, k.Threads, int(sharedBytes))
		if err != nil {
			return nil, err
		}
		call := hip.NewCall[abi.ProbeArgs](kernel)
		k.calls[name] = &call
	}
	return k, pe.Barrier()
}

// Launch queues a kernel on the PE's stream. The PE's Quiet returns what it reports.
func (k *Kernels) Launch(name string, workgroups int, args abi.ProbeArgs) error {
	call := k.calls[name]
	*call.Args = args
	call.Args.Context = k.gpu.Context
	return call.Launch(k.pe.Stream(), workgroups)
}

// Close unloads the kernels. It is collective.
func (k *Kernels) Close() error { return errors.Join(k.pe.Barrier(), k.module.Close(), k.pe.Barrier()) }

// At returns where kernels find a buffer.
func At(b shmem.Buffer) uint64 { return uint64(b.DevicePtr()) }
