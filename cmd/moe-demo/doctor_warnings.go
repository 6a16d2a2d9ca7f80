package main

import (
	"fmt"
	"time"

	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/rocm"
)

// warnOfSharedEngines returns a warning if some of an AMD GPU's xGMI links have one copy engine between them.
func warnOfSharedEngines(ordinal int, t rocm.Topology) []string {
	links, engines := 0, map[uint32]bool{}
	for _, link := range t.Links {
		if link.XGMI {
			links, engines[link.Engine] = links+1, true
		}
	}
	if len(engines) == links {
		return nil
	}
	return []string{fmt.Sprintf("GPU %d: %d xGMI links share %d copy engines, so compare with MOESHMEM_SDMA=off", ordinal, links, len(engines))}
}

// warnOfTimeSlices returns a warning if a proxy's short copy took as long as a time slice. A kernel spins while
// that copy is timed, so a copy that needs the multiprocessors waits about 2 ms for them.
func warnOfTimeSlices(pe, peer int, link endpoint.Link) []string {
	if link.Queue != endpoint.ProxyQueue || link.Latency < 500*time.Microsecond {
		return nil
	}
	return []string{fmt.Sprintf("But a packet from PE %d to PE %d takes %v, so the proxy waits for the GPU or for a core: "+
		"give each rank two cores, start MPS, or set MOESHMEM_SDMA=off.", pe, peer, link.Latency.Round(10*time.Microsecond))}
}
