package netproxy

import (
	"slices"
	"strings"

	"github.com/moeshmem/moeshmem/internal/ucx"
)

// Report says how a PE's data crosses the network.
type Report struct {
	UCX string // the version
	// AddedTCP says that the user's UCX_TLS left no network on this host.
	AddedTCP bool
	Links    []LinkReport
}

// LinkReport describes the link to one remote PE.
type LinkReport struct {
	PE         int
	Transports string // with their devices, such as tcp/eth0
	// RMA says that long copies are UCX's puts and gets, and not message batches.
	RMA bool
	// GPUDirect is empty for a heap in host memory. Otherwise it is "no" or "unconfirmed", for the reason in Why.
	GPUDirect, Why string
}

// Report describes the links that are up.
func (n *Transport) Report() Report {
	r := Report{UCX: n.worker.Version(), AddedTCP: n.worker.AddedTCP}
	for _, c := range n.remote {
		if c.endpoint == nil {
			continue
		}
		link := LinkReport{PE: c.pe, Transports: strings.Join(slices.Compact(c.endpoint.Transports()), ","), RMA: c.rma}
		if ucxKind(n.heap) != ucx.Host {
			link.GPUDirect, link.Why = gpuDirect(n.heapRefused, c.endpoint.HasRDMA(), c.heap != 0)
		}
		r.Links = append(r.Links, link)
	}
	return r
}

// gpuDirect never says yes. UCX registers memory that no card can reach without an error, and then emulates its puts.
func gpuDirect(heapRefused error, hasRDMA, peerRegistered bool) (verdict, why string) {
	switch {
	case heapRefused != nil:
		return "no", heapRefused.Error()
	case !hasRDMA:
		return "no", "the link has no RDMA: use UCX 1.16 or later, and check UCX_TLS, UCX_NET_DEVICES and the cards"
	case !peerRegistered:
		return "no", "the peer's UCX has not registered its heap: see the peer's warning"
	}
	return "unconfirmed", "a card may be unable to reach memory that the proxy has imported: UCX_PROTO_INFO=y shows whether UCX emulates its puts"
}
