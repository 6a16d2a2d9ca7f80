package endpoint

import (
	"fmt"
	"os"
	"sync"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/netproxy"
	"github.com/moeshmem/moeshmem/internal/proxy"
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/internal/rocm"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/ucx"
	"github.com/moeshmem/moeshmem/kernels"
)

// On AMD the network proxy is a thread of the PE, because UCX takes memory that ROCr has imported for the host's, and
// gives no card a dma-buf of it. The thread never calls HIP, so the application's calls and streams cannot hold it up.

// NetworkThreads has the vendors whose network proxy is a thread, with the way to load its kernel. Tests add the stand-in driver.
var NetworkThreads = map[hip.Vendor]func(*hip.Device) (netproxy.AccessKernel, error){hip.AMD: loadBeneathHIP}

// MemoryKinds has what UCX calls each vendor's memory.
var MemoryKinds = map[hip.Vendor]ucx.Kind{hip.NVIDIA: ucx.CUDA, hip.AMD: ucx.ROCm}

// accessKernels last as long as the process. All jobs share a GPU's, since each takes one of its few hardware queues.
var accessKernels = struct {
	sync.Mutex
	byGPU map[*hip.Device]netproxy.AccessKernel
}{byGPU: map[*hip.Device]netproxy.AccessKernel{}}

func accessKernelOf(device *hip.Device) (kernel netproxy.AccessKernel, err error) {
	accessKernels.Lock()
	defer accessKernels.Unlock()
	if kernel = accessKernels.byGPU[device]; kernel == nil {
		if kernel, err = NetworkThreads[device.Vendor](device); err != nil {
			return nil, fmt.Errorf("loading the network proxy's kernel on GPU %d: %w", device.Ordinal, err)
		}
		accessKernels.byGPU[device] = kernel
	}
	return kernel, nil
}

func loadBeneathHIP(device *hip.Device) (netproxy.AccessKernel, error) {
	gpu, err := Hardware(device)
	if err != nil {
		return nil, err
	}
	image, err := kernels.NetworkObject(device.Arch)
	if err != nil {
		return nil, err
	}
	page, err := shm.Private(int64(os.Getpagesize()))
	if err != nil {
		return nil, err
	}
	at, err := device.Register(page)
	if err != nil {
		return nil, err
	}
	kernel, err := gpu.LoadKernel(image, "network_access", abi.NetworkThreads, rocm.Pinned{Host: page, Device: uint64(at)})
	if err != nil {
		return nil, err
	}
	return func(args abi.NetworkArgs) error { return kernel.Run(shm.BytesOf(&args)) }, nil
}

// region describes memory to a proxy in this process, which has the same addresses as the kernels.
func (s Span) region() drain.Region {
	return drain.Region{Base: s.Device, Bytes: uint64(s.Len), Host: s.Host, Device: s.Device}
}

// startNetworkThread has a thread of this process serve the PE's rings to remote PEs.
func (g *GPU) startNetworkThread(rings Span) error {
	kernel, err := accessKernelOf(g.Device)
	if err != nil {
		return err
	}
	return g.Process.mapNewFile("accesses", netproxy.KernelMemoryBytes, g.Device, func(pinned Span, _ *os.File) error {
		local := netproxy.NewKernelMemory(kernel, MemoryKinds[g.Device.Vendor], pinned.region())
		thread, err := netproxy.NewPolled(g.place(), local, g.Heaps[g.Me].region(), rings.region(), g.AbortUnlessExcluded)
		if err != nil {
			return err
		}
		stop := proxy.Poll(g.Device, thread)
		g.Process.OnClose(func() error { stop(); return nil })
		g.thread, g.Network = thread, thread
		return nil
	})
}
