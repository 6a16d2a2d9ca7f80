package endpoint

import (
	"errors"
	"sync"
	"time"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
)

// follower brings a PE's links and kernels in line with exclusions, which come at any time and with no call.
type follower struct {
	mu      sync.Mutex
	dropped abi.PESet // the remote PEs whose links are dropped
	told    bool      // the PE's kernels know that it is excluded
}

// FollowExclusions starts a goroutine for that, unless the PEs have neither kernels nor links to drop. It is not the
// monitor's work, as a proxy process or a driver may take long to answer.
func (p *Process) FollowExclusions() {
	if p.Backend != "gpu" && !p.Multinode() {
		return
	}
	p.OnClose(control.Poll(10*time.Millisecond, func() (done bool) {
		for _, e := range p.Endpoints {
			if pe := e.Info(); !control.Empty(pe.Masked()) {
				if err := pe.follower.follow(e); err != nil {
					pe.Log.Warn("a masked PE could not be shut out", "pe", pe.Me, "error", err)
				}
			}
		}
		return false
	}))
}

func (f *follower) follow(e Endpoint) error {
	err := f.dropLinks(e.Info())
	f.mu.Lock()
	defer f.mu.Unlock()
	if g, onGPU := e.(*GPU); onGPU && !f.told && g.Excluded() != nil {
		f.told = true
		// Pairs with the load in detail::peer_address, in put.h.
		err = errors.Join(err, g.asyncReader.store(hip.Ptr(g.Context.Excluded), 1))
	}
	return err
}

// dropLinks drops the links to unreachable PEs. A quiet then no longer waits for those, and nothing that they send is applied.
func (f *follower) dropLinks(p *PE) (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, pe := range control.Members(control.Without(p.Unreachable(), f.dropped)) {
		if pe < p.PEs && !p.Near(pe) {
			f.dropped.Add(pe)
			err = errors.Join(err, p.Network.Drop(pe))
		}
	}
	return err
}

// renew undoes what follow did, for this PE and for its links to some others. They must then be connected.
func (f *follower) renew(e Endpoint, pes abi.PESet) (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	p := e.Info()
	for _, pe := range control.Members(pes) {
		if !p.Near(pe) {
			err = errors.Join(err, p.Network.Renew(pe, uint32(p.Membership().Generation)), p.Network.Allow(pe, p.Address(pe)))
		}
	}
	f.dropped = control.Without(f.dropped, pes)
	if g, onGPU := e.(*GPU); onGPU && pes.Has(p.Me) {
		f.told = false
		// The read waits for the store, which pairs with the load in detail::peer_address, in put.h.
		word := hip.Ptr(g.Context.Excluded)
		err = errors.Join(err, g.asyncReader.store(word, 0), g.asyncReader.read(make([]byte, 8), word))
	}
	return err
}

// ShutOut implements control.DataPlane.
func (p *PE) ShutOut(newly abi.PESet) error {
	if !control.Empty(newly) {
		p.Blocks.expose(newly)
	}
	return p.follower.dropLinks(p)
}
