package netproxy

import (
	"slices"
	"strings"
)

// Report says how a PE's data crosses the network.
type Report struct {
	UCX string // the version
	// AddedTCP says that the user's UCX_TLS left no network on this host.
	AddedTCP bool
	// OnGPU says that the heap is on a GPU.
	OnGPU bool
	// GPURegions counts the regions of an NVIDIA GPU's memory that are for UCX, and DMABufs those that a card could reach.
	GPURegions, DMABufs int
	Links               []LinkReport
}

// LinkReport describes the link to one remote PE.
type LinkReport struct {
	PE         int
	Transports string // with their devices, such as tcp/eth0
	// RMA says that copies are UCX's puts and gets, and not message batches. In host memory only long ones are.
	RMA      bool
	PutFlags FlagPuts
	// WhyNoGPUDirect is empty if a card moves the data between the GPUs, or the heap is in host memory.
	WhyNoGPUDirect string
}

// Report describes the links that are up.
func (n *Transport) Report() Report {
	r := Report{UCX: n.worker.Version(), AddedTCP: n.worker.AddedTCP, OnGPU: n.heap.Host == nil}
	r.GPURegions, r.DMABufs = n.countDMABufs()
	for _, c := range n.remote {
		if c.endpoint == nil {
			continue
		}
		link := LinkReport{PE: c.pe, Transports: strings.Join(slices.Compact(c.endpoint.Transports()), ","), RMA: c.rma, PutFlags: c.putFlags}
		if r.OnGPU {
			link.WhyNoGPUDirect = c.whyNoGPUDirect()
		}
		r.Links = append(r.Links, link)
	}
	return r
}
