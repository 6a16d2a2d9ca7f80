package job

import (
	"math"

	"github.com/moeshmem/moeshmem/internal/endpoint"
)

// medium is where a link's heaps lie and who makes its stores. That decides what packets compete with.
type medium uint8

const (
	deviceHeap medium = iota
	hostHeap          // of a GPU
	cpuHeap
)

func (s Settings) medium() medium {
	switch {
	case s.Backend == "cpu":
		return cpuHeap
	case s.HostHeap:
		return hostHeap
	}
	return deviceHeap
}

// crossovers returns the shortest lone segment, and lone share, that packets move nearly as fast as stores, or Never.
func crossovers(f endpoint.Figures, m medium) (segment, share int64) {
	// These are seconds a byte. Packets may take a little longer, as they leave the multiprocessors free.
	const tolerance = 1.05
	allowed, engine, pass := tolerance/f.StoreRate, 1/f.PacketRate, 1/f.PackRate
	if m == cpuHeap {
		// The proxy's copy is the PE's own on another thread, so it frees no core, and only noise shows it faster.
		allowed, engine = 1/f.StoreRate, max(engine, 1/f.StoreRate)
	}
	// In a GPU's memory, packing runs beside the engine. What packets add is the pass that reads a combine's
	// inbox, where a pull sums as it reads. One crossover serves both calls of a step, so half of that counts.
	packed := max(engine, pass) + pass/2
	if m != deviceHeap {
		// Here a combine's gathering and its reading of the inbox each cross the link that stores cross.
		packed = engine + 2*max(pass, 1/f.StoreRate)
	}
	return breakEven(f, allowed-packed), breakEven(f, allowed-engine)
}

// breakEven returns how many bytes make up for the latency, if each saves so many seconds.
func breakEven(f endpoint.Figures, saved float64) int64 {
	const largestHeap = 1 << 46
	if bytes := f.Latency.Seconds() / saved; saved > 0 && bytes < largestHeap {
		return int64(math.Ceil(bytes))
	}
	return endpoint.Never
}

// calibrated returns link with the crossovers that follow from its figures, if a PE has so many links like it.
func calibrated(link endpoint.Link, f endpoint.Figures, peers int, m medium) endpoint.Link {
	segment, share := crossovers(f, m)
	link.Figures, link.ShareCrossover = f, share
	link.Crossover = max(link.Threshold, endpoint.CrossoverOfSeveral(segment, peers))
	return link
}
