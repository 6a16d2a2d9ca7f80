package endpoint

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/moeshmem/moeshmem/internal/proxy/drain"
)

// networkEngine is the engine for a PE's rings to remote PEs.
type networkEngine interface {
	Address() ([]byte, error)
	Connect(pe int, card []byte) error
	Drop(pe int) error
}

func (p *PE) place() drain.Place {
	return drain.Place{Me: p.Me, PEs: p.PEs, FirstNear: p.Home.First, Near: p.Home.Count, Loopback: p.Node.hostPEs == p.PEs}
}

// connectEngines has every PE of this process greet each remote PE, and waits for the answers.
func (n *Node) connectEngines(ctx context.Context) (err error) {
	mine := make([][]byte, len(n.Endpoints))
	for i, endpoint := range n.Endpoints {
		if mine[i], err = endpoint.Info().network.Address(); err != nil {
			return fmt.Errorf("shmem: %w", err)
		}
	}
	cards, err := n.allGather(ctx, mine)
	for _, endpoint := range n.Endpoints {
		for pe := range cards {
			if p := endpoint.Info(); err == nil && !p.Near(pe) {
				err = p.network.Connect(pe, cards[pe])
			}
		}
	}
	for _, endpoint := range n.Endpoints {
		if err == nil {
			err = endpoint.Info().awaitGreetings(ctx)
		}
	}
	return err
}

func (p *PE) awaitGreetings(ctx context.Context) error {
	const nap, leastTimeout = 200 * time.Microsecond, 5 * time.Second
	timeLimit := max(p.Timeout, leastTimeout)
	start, limit := time.Now(), deadline{pe: p, timeout: timeLimit}
	for pe, ring := range p.remoteRings {
		for answered := p.Near(pe); !answered; {
			var err error
			if answered, err = ring.State(); !answered && err == nil && limit.passed(time.Since(start), noPE) && p.Node.Aborted() == nil {
				err = fmt.Errorf("no answer in %v", timeLimit)
			}
			if err != nil {
				return fmt.Errorf("shmem: PE %d cannot reach PE %d through UCX (%w): set UCX_NET_DEVICES to a network that all machines share, "+
					"and open its ports, which UCX_TCP_PORT_RANGE can fix", p.Me, pe, err)
			}
			if err := cmp.Or(context.Cause(ctx), p.Node.Aborted()); err != nil {
				return err
			}
			if !answered {
				time.Sleep(nap)
			}
		}
	}
	return nil
}

// LinkError returns why the link to a remote PE is broken, once UCX has noticed, or nil.
func (p *PE) LinkError(pe int) (err error) {
	if pe >= 0 && pe < p.PEs && !p.Near(pe) {
		_, err = p.remoteRings[pe].State()
	}
	return err
}

// CheckAnswers refuses to ask a PE for data once it is masked, as its heap is no longer
// to be trusted. It follows a wait for a remote PE's data too, which the mask ends.
func (p *PE) CheckAnswers(pe int) error {
	if pe >= 0 && pe < p.PEs && p.IsMasked(pe) {
		return fmt.Errorf("shmem: PE %d is masked: nothing can be read from it", pe)
	}
	return nil
}
