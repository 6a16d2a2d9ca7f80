package endpoint

import (
	"context"
	"fmt"
	"slices"

	"github.com/moeshmem/moeshmem/internal/bootstrap"
)

// Under the mode auto, links that a proxy serves get their crossovers from figures measured at start-up.
// A machine's links are of few kinds, which their atomics tell apart: NVLink has them and PCIe has not.
// The first PE with a link of some kind measures that one link, alone, and all of its machine take the result.
// So the cost does not grow with the PEs, and the two ends of a link agree.

// linkKind is one PE's links of one kind.
type linkKind struct {
	Atomics Atomics
	Peers   int
	Figures Figures // zero unless this PE has measured them
}

// measure is replaced by tests.
var measure = Measure

// calibrate works until Open returns. A PE that dies meanwhile fails the others' gathers.
func (n *Node) calibrate(ctx context.Context, s Settings) error {
	if s.SDMA != "auto" || !n.UsesPackets {
		return nil
	}
	mine := make([][]linkKind, len(n.Endpoints))
	for i, e := range n.Endpoints {
		mine[i] = e.Info().kindsToMeasure()
	}
	all, err := n.gatherKinds(ctx, mine)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { n.Abort(context.Cause(ctx)) })() // which ends a wait for the proxy
	for i, e := range n.Endpoints {
		p := e.Info()
		for k, kind := range mine[i] {
			if first, _ := firstOfKind(all, p.Home, kind.Atomics); first != p.Me {
				continue
			}
			peer := p.peerOfKind(kind.Atomics)
			if mine[i][k].Figures, err = measure(e, peer); err != nil {
				return fmt.Errorf("shmem: measuring the link from PE %d to PE %d: %w; MOESHMEM_SDMA=off does without its engine", p.Me, peer, err)
			}
			p.Log.Debug("measured a link", "pe", p.Me, "peer", peer, "figures", mine[i][k].Figures)
		}
	}
	if all, err = n.gatherKinds(ctx, mine); err != nil {
		return err
	}
	for _, e := range n.Endpoints {
		p := e.Info()
		for pe := range p.Links {
			if link := &p.Links[pe]; p.wantsFigures(link) {
				_, kind := firstOfKind(all, p.Home, link.Atomics)
				link.adopt(kind.Figures, kind.Peers, p.medium())
			}
		}
		e.(measurable).linksChanged()
	}
	return nil
}

// wantsFigures says whether a link's crossovers come from measuring. No segment is longer than the heap.
func (p *PE) wantsFigures(link *Link) bool {
	return link.Path == CopyEngine && link.Queue == ProxyQueue && link.Threshold <= p.HeapBytes
}

func (p *PE) kindsToMeasure() (kinds []linkKind) {
	for _, link := range p.Links {
		if !p.wantsFigures(&link) {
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
func (p *PE) peerOfKind(atomics Atomics) int {
	for step := 1; step < p.PEs; step++ {
		if pe := (p.Me + step) % p.PEs; p.wantsFigures(&p.Links[pe]) && p.Links[pe].Atomics == atomics {
			return pe
		}
	}
	return p.Me
}

// firstOfKind returns the machine's first PE that has such links, and what it says of them.
func firstOfKind(all [][]linkKind, m Machine, atomics Atomics) (int, linkKind) {
	for pe := m.First; m.Has(pe); pe++ {
		for _, kind := range all[pe] {
			if kind.Atomics == atomics {
				return pe, kind
			}
		}
	}
	return nobody, linkKind{}
}

// gatherKinds takes those of this process's PEs, and returns every PE's.
func (n *Node) gatherKinds(ctx context.Context, mine [][]linkKind) ([][]linkKind, error) {
	if n.process == nil {
		return mine, nil
	}
	return bootstrap.GatherJSON(ctx, n.process.Group, mine[0])
}
