package job

import (
	"context"
	"fmt"
	"math"

	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
)

// Under the mode auto, links that a proxy serves get their crossovers from figures measured at start-up.
// A machine's links are of few kinds, which their atomics distinguish: NVLink has them and PCIe has not.
// The first PE with a link of some kind measures that one link, alone, and all of its machine take the result.
// So the cost does not grow with the PEs, and the two ends of a link agree.

// linkKind describes one PE's links of one kind.
type linkKind struct {
	Peers   int
	Next    int              // the next PE over such a link, which is this PE only if there is no other
	Figures endpoint.Figures // zero unless this PE has measured them
}

// linkKinds is indexed by endpoint.Atomics. A kind that the PE wants no figures for has no peers.
type linkKinds [endpoint.NoAtomics + 1]linkKind

// measure is replaced by tests.
var measure = endpoint.Measure

// calibrate sets the crossovers. If a PE dies meanwhile, the others' all-gathers fail.
func (s *starter) calibrate(ctx context.Context) error {
	if s.SDMA != "auto" || !s.process.UsesPackets {
		return nil
	}
	mine := make([]linkKinds, len(s.pes))
	for i, p := range s.pes {
		mine[i] = kindsToMeasure(p)
	}
	all, err := gather(ctx, s.launch, mine)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { s.process.Abort(context.Cause(ctx)) })() // the abort ends any wait for the proxy
	for i, e := range s.process.Endpoints {
		p := e.Info()
		for atomics, kind := range mine[i] {
			if first, _ := firstOfKind(all, p.Home, endpoint.Atomics(atomics)); first != p.Me {
				continue
			}
			if mine[i][atomics].Figures, err = measure(e, kind.Next); err != nil {
				return fmt.Errorf("shmem: measuring the link from PE %d to PE %d: %w; MOESHMEM_SDMA=off does without packets", p.Me, kind.Next, err)
			}
			p.Log.Debug("measured a link", "pe", p.Me, "peer", kind.Next, "figures", mine[i][atomics].Figures)
		}
	}
	if all, err = gather(ctx, s.launch, mine); err != nil {
		return err
	}
	for _, e := range s.process.Endpoints {
		for atomics := range s.figures {
			_, s.figures[atomics] = firstOfKind(all, e.Info().Home, endpoint.Atomics(atomics))
		}
		s.applyFigures(e, s.figures)
	}
	return nil
}

// applyFigures gives a PE's links the crossovers that follow from its machine's figures.
func (s *starter) applyFigures(e endpoint.Endpoint, figures linkKinds) {
	p := e.Info()
	for pe, link := range p.Links {
		// Only an empty place can have a kind of link that no PE has measured.
		if kind := figures[link.Atomics]; wantsFigures(p, link) && kind.Peers > 0 {
			p.Links[pe] = calibrated(link, kind.Figures, kind.Peers, s.medium())
		}
	}
	e.LinksChanged()
}

// wantsFigures says whether a link's crossovers come from measuring. No segment is longer than the heap.
func wantsFigures(p *endpoint.PE, link endpoint.Link) bool {
	return link.Path == endpoint.CopyEngine && link.Queue == endpoint.ProxyQueue && link.Threshold <= p.HeapBytes
}

func kindsToMeasure(p *endpoint.PE) (kinds linkKinds) {
	for step := p.PEs; step > 0; step-- { // the nearest comes last
		pe := (p.Me + step) % p.PEs
		if link := p.Links[pe]; wantsFigures(p, link) {
			kinds[link.Atomics] = linkKind{Peers: kinds[link.Atomics].Peers + 1, Next: pe}
		}
	}
	return kinds
}

// firstOfKind returns the machine's first PE that has such links, and what it says of them.
func firstOfKind(all []linkKinds, m control.Machine, atomics endpoint.Atomics) (int, linkKind) {
	for pe := m.First; m.Has(pe) && pe < len(all); pe++ {
		if kind := all[pe][atomics]; kind.Peers > 0 {
			return pe, kind
		}
	}
	return -1, linkKind{}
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

// crossovers returns the shortest segment of rows, and the shortest share of a collective, that packets move nearly
// as fast as stores do, or Never. Both figures are for a transfer that leaves alone.
func crossovers(f endpoint.Figures, m medium) (segment, share int64) {
	// These are seconds a byte. Packets may take a little longer, as they leave the multiprocessors free.
	const tolerance = 1.05
	allowed, packet, pack := tolerance/f.StoreRate, 1/f.PacketRate, 1/f.PackRate
	if m == cpuHeap {
		// The proxy's copy is the PE's own on another thread, so it frees no core, and only noise shows it faster.
		allowed, packet = 1/f.StoreRate, max(packet, 1/f.StoreRate)
	}
	// In a GPU's memory, packing runs beside the copy engine. What packets add is the read of a combine's
	// inbox, whereas a pull sums as it reads. One crossover serves both calls of a step, so half of that counts.
	packed := max(packet, pack) + pack/2
	if m != deviceHeap {
		// Here a combine's gathering and its reading of the inbox each cross the link that stores cross.
		packed = packet + 2*max(pack, 1/f.StoreRate)
	}
	return breakEven(f, allowed-packed), breakEven(f, allowed-packet)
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
