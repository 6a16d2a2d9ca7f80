package peutil

import (
	"cmp"
	"io/fs"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/kernels"
	"github.com/moeshmem/moeshmem/shmem"
)

// Block is the size of a kernel's workgroups.
type Block struct{ Threads, SharedBytes int }

// Program is a tool's own kernels on a PE's GPU. It is nil on the CPU.
type Program struct {
	Kernels map[string]hip.Kernel

	pe     *shmem.PE
	module *hip.Module
}

// Load loads the named kernels of a program in files. It is collective: the driver waits for every kernel on the GPU
// before it loads a module, so no other PE may be in a kernel that waits for this one.
func Load(pe *shmem.PE, files fs.FS, program string, blocks map[string]Block) (*Program, error) {
	if pe.Device() == nil {
		return nil, nil
	}
	p := &Program{Kernels: map[string]hip.Kernel{}, pe: pe}
	image, err := kernels.ObjectIn(files, program, pe.Device().Arch)
	if err = cmp.Or(err, pe.Barrier()); err == nil {
		p.module, err = pe.Device().Load(image)
	}
	for name, block := range blocks {
		if err == nil {
			p.Kernels[name], err = p.module.Kernel(name, block.Threads, block.SharedBytes)
		}
	}
	return p, cmp.Or(err, pe.Barrier())
}

// Close is collective, for the same reason as Load.
func (p *Program) Close() error {
	if p == nil {
		return nil
	}
	return cmp.Or(p.pe.Barrier(), p.module.Close(), p.pe.Barrier())
}
