package backend

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func figures(latency time.Duration, packetGBs, storeGBs, packGBs float64) Figures {
	return Figures{Latency: latency, PacketRate: packetGBs * 1e9, StoreRate: storeGBs * 1e9, PackRate: packGBs * 1e9}
}

// The expected lengths are worked by hand. For the first: stores may take 1.05/320 = 3.281 ps a byte and
// packets take 1/400 + 0.5/2000 = 2.75, so 15 µs are made up after 28.2 MB, which is 4.03 MB for each of 7.
func TestCrossoversFollowTheFigures(t *testing.T) {
	const us, never, threshold = time.Microsecond, float64(Never), 128 << 10
	for name, c := range map[string]struct {
		Figures
		peers          int
		hostHeap       bool
		segment, share float64
	}{
		"NVLink":                         {figures(15*us, 400, 320, 2000), 7, false, 4.034e6, 2.743e6},
		"NVLink to one peer":             {figures(15*us, 400, 320, 2000), 1, false, 28.24e6, 19.2e6},
		"NVLink that stores fill":        {figures(15*us, 400, 400, 2000), 7, false, never, 17.14e6},
		"packing slower than the engine": {figures(15*us, 400, 320, 380), 7, false, never, 2.743e6},
		"PCIe between GPUs":              {figures(12*us, 55, 50, 2000), 3, false, 1.558e6, 1.419e6},
		"an engine slower than stores":   {figures(12*us, 45, 50, 2000), 3, false, never, never},
		"PCIe to a host heap":            {figures(12*us, 55, 50, 50), 8, true, never, 0.5323e6},
		"the same, with a lucky packing": {figures(12*us, 55, 20, 500), 8, true, never, threshold},
		"CPU":                            {figures(2*us, 20, 20, 20), 7, true, never, threshold},
		"CPU with a slow proxy":          {figures(2*us, 15, 20, 20), 7, true, never, never},
		"no latency to speak of":         {figures(1, 400, 320, 2000), 7, false, threshold, threshold},
	} {
		link := Link{Path: CopyEngine, Queue: ProxyQueue, Threshold: threshold}
		link.adopt(c.Figures, c.peers, c.hostHeap)
		require.InEpsilon(t, c.segment, float64(link.Crossover), 0.001, name)
		require.InEpsilon(t, c.share, float64(link.LeastShare(c.peers)), 0.001, name)
		require.True(t, link.UsesPackets(threshold) && !link.UsesPackets(threshold-1), "%s: puts keep the threshold", name)
		require.False(t, link.PacksSegment(link.Crossover-1), name)
		require.Equal(t, c.segment != never, link.PacksSegment(1<<46), name)
	}
}
