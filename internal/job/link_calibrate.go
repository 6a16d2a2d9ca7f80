package job

import (
	"context"
	"fmt"
	"slices"

	"github.com/moeshmem/moeshmem/internal/bootstrap"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
)

// Under the mode auto, links that a proxy serves get their crossovers from figures measured at start-up.
// A machine's links are of few kinds, which their atomics tell apart: NVLink has them and PCIe has not.
// The first PE with a link of some kind measures that one link, alone, and all of its machine take the result.
// So the cost does not grow with the PEs, and the two ends of a link agree.

// linkKind is one PE's links of one kind.
type linkKind struct {
	Atomics endpoint.Atomics
	Peers   int
	Figures endpoint.Figures // zero unless this PE has measured them
}

// measure is replaced by tests.
var measure = endpoint.Measure

// calibrate works until Open returns. A PE that dies meanwhile fails the others' gathers.
func (s *starter) calibrate(ctx context.Context) error {
	if s.SDMA != "auto" || !s.process.UsesPackets {
		return nil
	}
	mine := make([][]linkKind, len(s.pes))
	for i, p := range s.pes {
		mine[i] = kindsToMeasure(p)
	}
	all, err := s.gatherKinds(ctx, mine)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { s.process.Abort(context.Cause(ctx)) })() // which ends a wait for the proxy
	for i, e := range s.process.Endpoints {
		p := e.Info()
		for k, kind := range mine[i] {
			if first, _ := firstOfKind(all, p.Home, kind.Atomics); first != p.Me {
				continue
			}
			peer := peerOfKind(p, kind.Atomics)
			if mine[i][k].Figures, err = measure(e, peer); err != nil {
				return fmt.Errorf("shmem: measuring the link from PE %d to PE %d: %w; MOESHMEM_SDMA=off does without its engine", p.Me, peer, err)
			}
			p.Log.Debug("measured a link", "pe", p.Me, "peer", peer, "figures", mine[i][k].Figures)
		}
	}
	if all, err = s.gatherKinds(ctx, mine); err != nil {
		return err
	}
	for _, e := range s.process.Endpoints {
		p := e.Info()
		for pe, link := range p.Links {
			if wantsFigures(p, link) {
				_, kind := firstOfKind(all, p.Home, link.Atomics)
				p.Links[pe] = calibrated(link, kind.Figures, kind.Peers, s.medium())
			}
		}
		e.LinksChanged()
	}
	return nil
}

// wantsFigures says whether a link's crossovers come from measuring. No segment is longer than the heap.
func wantsFigures(p *endpoint.PE, link endpoint.Link) bool {
	return link.Path == endpoint.CopyEngine && link.Queue == endpoint.ProxyQueue && link.Threshold <= p.HeapBytes
}

func kindsToMeasure(p *endpoint.PE) (kinds []linkKind) {
	for _, link := range p.Links {
		if !wantsFigures(p, link) {
			continue
		}
		k := slices.IndexFunc(kinds, func(kind linkKind) bool { return kind.Atomics == link.Atomics })
		if k < 0 {
			k, kinds = len(kinds), append(kinds, linkKind{Atomics: link.Atomics})
		}
		kinds[k].Peers++
	}
	return kinds
}

// peerOfKind returns the next PE over such a link, which is this PE only if there is no other.
func peerOfKind(p *endpoint.PE, atomics endpoint.Atomics) int {
	for step := 1; step < p.PEs; step++ {
		if pe := (p.Me + step) % p.PEs; wantsFigures(p, p.Links[pe]) && p.Links[pe].Atomics == atomics {
			return pe
		}
	}
	return p.Me
}

// firstOfKind returns the machine's first PE that has such links, and what it says of them.
func firstOfKind(all [][]linkKind, m control.Machine, atomics endpoint.Atomics) (int, linkKind) {
	for pe := m.First; m.Has(pe); pe++ {
		for _, kind := range all[pe] {
			if kind.Atomics == atomics {
				return pe, kind
			}
		}
	}
	return -1, linkKind{}
}

// gatherKinds takes those of this process's PEs, and returns every PE's.
func (s *starter) gatherKinds(ctx context.Context, mine [][]linkKind) ([][]linkKind, error) {
	if s.launch == nil {
		return mine, nil
	}
	return bootstrap.GatherJSON(ctx, s.launch.Group, mine[0])
}
