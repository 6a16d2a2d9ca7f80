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
	return p.blockScaled.load(p.Device, kernels.BlockScaledObject)
}

// TiledModule does the same for kernels/src/tiled.cpp.
func (p *Program) TiledModule() (*hip.Module, error) {
	return p.tiled.load(p.Device, kernels.TiledObject)
}

func (m *lateModule) load(device *hip.Device, object func(arch string) ([]byte, error)) (*hip.Module, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.module != nil {
		return m.module, nil
	}
	image, err := object(device.Arch)
	if err == nil {
		m.module, err = device.Load(image)
	}
	return m.module, err
}

func (m *lateModule) close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.module == nil {
		return nil
	}
	return m.module.Close()
}
