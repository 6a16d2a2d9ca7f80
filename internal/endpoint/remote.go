package endpoint

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
)

// NetworkProxy is the proxy of a PE's rings to remote PEs.
type NetworkProxy interface {
	Address() ([]byte, error)
	Connect(pe int, address []byte) error
	Drop(pe int) error
}

func (p *PE) place() drain.Place {
	return drain.Place{Me: p.Me, PEs: p.PEs, FirstNear: p.Home.First, Near: p.Home.Count, Loopback: p.HostPEs == p.PEs}
}

// AwaitNetwork waits until every remote PE has answered the network proxy's Connect.
func (p *PE) AwaitNetwork(ctx context.Context) error {
	const pollPeriod, leastTimeout = 200 * time.Microsecond, 5 * time.Second
	timeout := max(p.Timeout, leastTimeout)
	start, limit := time.Now(), control.Deadline{PE: &p.PE, Timeout: timeout}
	for pe, ring := range p.remoteRings {
		for answered := p.Near(pe); !answered; {
			var err error
			if answered, err = ring.State(); !answered && err == nil && limit.Passed(time.Since(start), control.NoPE) && p.Aborted() == nil {
				err = fmt.Errorf("no answer in %v", timeout)
			}
			if err != nil {
				return fmt.Errorf("shmem: PE %d cannot reach PE %d through UCX (%w): set UCX_NET_DEVICES to a network "+
					"that all machines share, and open its ports, which UCX_TCP_PORT_RANGE can fix", p.Me, pe, err)
			}
			if err := cmp.Or(context.Cause(ctx), p.Aborted()); err != nil {
				return err
			}
			if !answered {
				time.Sleep(pollPeriod)
			}
		}
	}
	return nil
}

// LinkFaults implements control.DataPlane.
func (p *PE) LinkFaults(peer int) (faults string) {
	if peer >= 0 && peer < p.PEs && !p.Near(peer) {
		if _, err := p.remoteRings[peer].State(); err != nil {
			faults = fmt.Sprintf(" (the link is broken: %v)", err)
		}
	}
	if err := p.proxyFailure.Load(); err != nil {
		faults += fmt.Sprintf(" (%v)", *err)
	}
	return faults
}

// CheckReadable refuses to ask a PE for data once it is excluded, as its heap can no longer be trusted.
// Call it after a wait for a remote PE's data too, since exclusion ends that wait with no data.
func (p *PE) CheckReadable(pe int) error {
	if pe >= 0 && pe < p.PEs && p.IsExcluded(pe) {
		return fmt.Errorf("shmem: PE %d is masked: nothing can be read from it", pe)
	}
	return nil
}
