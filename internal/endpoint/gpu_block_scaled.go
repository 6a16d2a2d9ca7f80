package endpoint

import (
	"sync"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/kernels"
)

// lateModule is a module that few jobs need. NVIDIA's driver takes seconds to compile one, so the PEs
// of a Program share it, and it stays until the process closes.
type lateModule struct {
	mu     sync.Mutex
	module *hip.Module
}

// BlockScaledModule returns the kernels of kernels/src/block_scaled.cpp. The first call loads them,
// which waits for running kernels, so it must come while every PE is in a collective call.
func (p *Program) BlockScaledModule() (*hip.Module, error) {
	late := &p.blockScaled
	late.mu.Lock()
	defer late.mu.Unlock()
	if late.module != nil {
		return late.module, nil
	}
	image, err := kernels.BlockScaledObject(p.Device.Arch)
	if err == nil {
		late.module, err = p.Device.Load(image)
	}
	return late.module, err
}

func (m *lateModule) close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.module == nil {
		return nil
	}
	return m.module.Close()
}
