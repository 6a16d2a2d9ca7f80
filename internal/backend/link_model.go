package backend

import (
	"math"
	"time"
)

// Figures are what Measure finds of a link. Rates are bytes a second, beyond the cost of a short transfer.
type Figures struct {
	// Latency is how much longer a short put takes as packets than as stores.
	Latency    time.Duration
	PacketRate float64
	StoreRate  float64
	// PackRate is that of the PE's own copy from its heap to staging.
	PackRate float64
}

// tolerance is how many times as long as stores packets may take. In return they leave the PE free to compute.
const tolerance = 1.05

// breakEven returns the fewest bytes that packets move within the tolerance, at this cost in seconds a byte, or Never.
func (f Figures) breakEven(byPackets float64) int64 {
	const largestHeap = 1 << 46
	saved := tolerance/f.StoreRate - byPackets
	if bytes := f.Latency.Seconds() / saved; saved > 0 && bytes < largestHeap {
		return int64(math.Ceil(bytes))
	}
	return Never
}

// shareCrossover returns the fewest bytes, to all peers together, that are worth sending as packets from where they lie.
func (f Figures) shareCrossover() int64 { return f.breakEven(1 / f.PacketRate) }

// segmentCrossover returns the shortest segment that is worth packing. A PE's segments to
// its peers leave together, so they share the latency. One answer serves dispatch and combine.
func (f Figures) segmentCrossover(peers int, hostHeap bool) int64 {
	// In a GPU's memory, packing runs beside the engine. What packets add is the pass that reads a
	// combine's inbox, where a pull sums as it reads. That is in one of a step's two calls.
	byPackets := max(1/f.PacketRate, 1/f.PackRate) + 0.5/f.PackRate
	if hostHeap {
		// Here a combine's gathering and its reading of the inbox each cross the link that stores cross.
		byPackets = 1/f.PacketRate + 2/min(f.PackRate, f.StoreRate)
	}
	total := f.breakEven(byPackets)
	if total == Never {
		return Never
	}
	return total / int64(peers)
}
