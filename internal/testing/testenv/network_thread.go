package testenv

import (
	"cmp"
	"os"
	"sync"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/netproxy"
	"github.com/moeshmem/moeshmem/kernels"
)

// With MOESHMEM_TEST_NETWORK_THREAD set, the stand-in driver's PEs have AMD's network proxy.
func init() {
	if os.Getenv("MOESHMEM_TEST_NETWORK_THREAD") != "" {
		endpoint.NetworkThreads[hip.NVIDIA] = loadOnAStream
	}
}

// loadOnAStream stands in for a queue from ROCr. A real NVIDIA driver could hold the stream up.
func loadOnAStream(device *hip.Device) (netproxy.AccessKernel, error) {
	image, err := kernels.NetworkObject(device.Arch)
	if err != nil {
		return nil, err
	}
	module, err := device.Load(image)
	if err != nil {
		return nil, err
	}
	kernel, kernelErr := module.Kernel("network_access", abi.NetworkThreads, 0)
	stream, streamErr := device.NewStream()
	call, mu := hip.NewCall[abi.NetworkArgs](kernel), new(sync.Mutex)
	return func(args abi.NetworkArgs) error {
		mu.Lock()
		defer mu.Unlock()
		*call.Args = args
		return cmp.Or(call.Launch(stream, 1), device.Sync(stream))
	}, cmp.Or(kernelErr, streamErr)
}
