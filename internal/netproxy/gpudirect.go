package netproxy

import (
	"errors"
	"fmt"

	"github.com/moeshmem/moeshmem/internal/ucx"
)

// FlagPuts says which flags are puts on a link. The others go through the target's proxy, which can flush the card's
// writes before it stores them.
type FlagPuts uint8

// The choices, each of which includes those before it.
const (
	NoFlags     FlagPuts = iota
	OwnersFlags          // those that are marked abi.WordForOwner
	AllFlags
)

func (f FlagPuts) String() string { return [...]string{"none", "owner", "all"}[f] }

// startGPUDirect finds out how a card reaches a heap on a GPU, given the outcome of its registration. Without
// GPUDirect the heap still works, through batches.
func (n *Transport) startGPUDirect(refused error) {
	if n.noGPUDirect = refused; refused == nil {
		n.noGPUDirect = n.worker.CheckCardReaches(n.registered[0], ucxAddress(n.heap))
	}
	if n.noGPUDirect != nil && n.local.kind() == ucx.ROCm && n.worker.Supports(ucx.ROCm) == nil {
		n.noGPUDirect = fmt.Errorf("%w: use AMD's own amdgpu driver, or with the Linux kernel's set UCX_ROCM_COPY_DMABUF=yes", n.noGPUDirect)
	}
	if refused != nil {
		return
	}
	nvidia, isNVIDIA := n.local.(*GPUMemory)
	if isNVIDIA && n.noGPUDirect == nil && nvidia.needsFlush(n.Place.Near > 1) {
		if err := nvidia.device.FlushCard(); err != nil {
			n.noGPUDirect = fmt.Errorf("kernels could see a card's writes out of order: %w", err)
		}
	}
	if isNVIDIA && errors.Is(n.noGPUDirect, ucx.ErrEmulated) {
		if err := nvidia.checkDMABuf(n.heap); err != nil {
			n.noGPUDirect = fmt.Errorf("%w, as %w: use NVIDIA's open kernel module, and Linux 5.12 or later", n.noGPUDirect, err)
		}
	}
	gpu, knowsCards := n.local.(cardMemory)
	if !knowsCards || n.noGPUDirect != nil && !n.alwaysRMA {
		return
	}
	switch {
	case !gpu.needsFlush(n.Place.Near > 1): // near PEs read a gateway's heap
		n.putFlags = AllFlags
	case !gpu.needsFlush(false):
		n.putFlags, n.flushed = OwnersFlags, gpu
	default:
		n.flushed = gpu
	}
}

// whyNoGPUDirect says why a link's data for a heap on a GPU passes through host memory, or is empty.
func (c *connection) whyNoGPUDirect() string {
	switch own := c.transport.noGPUDirect; {
	case !c.emulated:
		return ""
	case own != nil && c.transport.registered[0] == nil:
		return own.Error()
	case !c.endpoint.HasRDMA():
		return "the link has no RDMA: use UCX 1.19 or later, and check UCX_TLS, UCX_NET_DEVICES and the cards"
	case own != nil:
		return own.Error()
	}
	return "no card reaches the peer's heap: see the peer's warning"
}

// countDMABufs returns how many regions of a GPU's memory are for UCX, and how many of those export as dma-bufs here.
func (n *Transport) countDMABufs() (regions, exported int) {
	gpu, isNVIDIAs := n.local.(*GPUMemory)
	for _, r := range n.memory {
		if isNVIDIAs && n.heap.Host == nil && r.Host == nil && !isRemote(r) {
			if regions++; gpu.checkDMABuf(r) == nil {
				exported++
			}
		}
	}
	return regions, exported
}
