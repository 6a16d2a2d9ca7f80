package job

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/endpoint"
)

func figures(latency time.Duration, packetGBs, storeGBs, packGBs float64) endpoint.Figures {
	return endpoint.Figures{Latency: latency, PacketRate: packetGBs * 1e9, StoreRate: storeGBs * 1e9, PackRate: packGBs * 1e9}
}

// For the first case, stores may take 1.05/320 = 3.281 ps a byte and packets take 1/400 + 0.5/2000 = 2.75.
// So 6 µs are made up after 11.3 MB. Seven copies have 2.5 times the latency, which makes 4.03 MB each.
func TestCrossoversFollowTheFigures(t *testing.T) {
	const us, never, threshold = time.Microsecond, float64(endpoint.Never), 128 << 10
	for name, c := range map[string]struct {
		endpoint.Figures
		peers          int
		medium         medium
		segment, share float64
	}{
		"NVLink":                         {figures(6*us, 400, 320, 2000), 7, deviceHeap, 4.034e6, 2.743e6},
		"NVLink to one peer":             {figures(6*us, 400, 320, 2000), 1, deviceHeap, 11.29e6, 7.68e6},
		"NVLink that stores fill":        {figures(6*us, 400, 400, 2000), 7, deviceHeap, never, 17.14e6},
		"packing slower than the engine": {figures(6*us, 400, 320, 380), 7, deviceHeap, never, 2.743e6},
		"no latency to speak of":         {figures(1, 400, 320, 2000), 7, deviceHeap, threshold, threshold},
		"PCIe between GPUs":              {figures(6*us, 55, 50, 2000), 3, deviceHeap, 1.168e6, 1.0645e6},
		"an engine slower than stores":   {figures(6*us, 45, 50, 2000), 3, deviceHeap, never, never},
		"PCIe to a host heap":            {figures(6*us, 55, 50, 45), 3, hostHeap, never, 1.0645e6},
		"the same, with a lucky packing": {figures(6*us, 55, 20, 500), 3, hostHeap, never, threshold},
		"CPU":                            {figures(us, 20, 20, 20), 7, cpuHeap, never, never},
		"CPU, with unlucky stores":       {figures(1, 24, 12, 24), 7, cpuHeap, never, never},
	} {
		link := calibrated(endpoint.Link{Path: endpoint.CopyEngine, Queue: endpoint.ProxyQueue, Threshold: threshold}, c.Figures, c.peers, c.medium)
		require.InEpsilon(t, c.segment, float64(link.Crossover), 0.001, name)
		require.InEpsilon(t, c.share, float64(link.LeastShare(c.peers)), 0.001, name)
		require.True(t, link.UsesPackets(threshold) && !link.UsesPackets(threshold-1), "%s: puts keep the threshold", name)
		require.False(t, link.PacksSegment(link.Crossover-1), name)
		require.Equal(t, c.segment != never, link.PacksSegment(1<<46), name)
	}
}
