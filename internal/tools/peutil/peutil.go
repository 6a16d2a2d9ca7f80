// Package peutil has what moe-demo, bench and the soak each need of a PE: buffers, and their own kernels.
// Every function works on a CPU PE and on a GPU PE alike.
package peutil

import (
	"cmp"
	"encoding/binary"
	"io/fs"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/kernels"
	"github.com/moeshmem/moeshmem/shmem"
)

// Arena allocates several buffers and frees them together. After a failure it returns empty buffers, so a caller
// checks Err once.
type Arena struct {
	PE  *shmem.PE
	Err error

	frees []func() error
}

// Alloc returns private memory.
func (a *Arena) Alloc(bytes int64) shmem.Buffer { return a.take(bytes, a.PE.Alloc, a.PE.Release) }

// Malloc returns symmetric memory. It is collective, and makes Free collective too.
func (a *Arena) Malloc(bytes int64) shmem.Buffer { return a.take(bytes, a.PE.Malloc, a.PE.Free) }

func (a *Arena) take(bytes int64, allocate func(int64) (shmem.Buffer, error), free func(shmem.Buffer) error) (b shmem.Buffer) {
	if a.Err == nil {
		b, a.Err = allocate(bytes)
		a.frees = append(a.frees, func() error { return free(b) })
	}
	return b
}

// Upload returns a private copy of host memory.
func (a *Arena) Upload(host shmem.Buffer) shmem.Buffer {
	b := a.Alloc(host.Len())
	a.Err = cmp.Or(a.Err, a.PE.Copy(b, host))
	return b
}

// Free frees every buffer.
func (a *Arena) Free() (err error) {
	for _, free := range a.frees {
		err = cmp.Or(err, free())
	}
	return err
}

// Download copies a buffer of T to the host.
func Download[T byte | uint16 | int32 | int64](pe *shmem.PE, b shmem.Buffer) ([]T, error) {
	values := make([]T, max(b.Len(), 0)/int64(binary.Size(T(0))))
	return values, pe.Copy(shmem.HostBuffer(values), b)
}

// Rows returns count rows of a buffer from row first on, where a row has stride bytes.
func Rows(b shmem.Buffer, stride, first, count int) shmem.Buffer {
	return b.Slice(int64(first)*int64(stride), int64(count)*int64(stride))
}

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
