package endpoint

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
func (f Figures) crossovers(m medium) (segment, share int64) {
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
	return f.madeUpAfter(allowed - packed), f.madeUpAfter(allowed - engine)
}

// madeUpAfter returns how many bytes make up for the latency, if each saves so many seconds.
func (f Figures) madeUpAfter(saved float64) int64 {
	const largestHeap = 1 << 46
	if bytes := f.Latency.Seconds() / saved; saved > 0 && bytes < largestHeap {
		return int64(math.Ceil(bytes))
	}
	return Never
}

// together turns the crossover of a lone transfer into that of each of several that leave at once. They
// share most of the latency: in the proxy's batch, each further copy adds about a quarter of it.
func together(lone int64, transfers int) int64 {
	if n := int64(max(transfers, 1)); lone != Never {
		return lone * (n + 3) / (4 * n)
	}
	return Never
}
