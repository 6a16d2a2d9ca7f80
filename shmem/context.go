package shmem

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
)

// Issuer is what makes a one-sided call: a *PE or a *Context.
type Issuer interface{ from() *origin }

// origin implements the one-sided calls of both PE and Context.
type origin struct {
	pe     *PE
	issuer endpoint.Issuer
	// isPE says that Quiet covers every queue, because a PE's also completes the puts of its kernels.
	isPE          bool
	contextClosed atomic.Bool

	// queues has the PEs to which this origin may have packets in flight. remoteGets has the remote PEs that it has
	// sent a GetNBI since the last Quiet.
	queues, remoteGets control.AtomicSet
	// getsSince is 1 more than the generation of the first of those gets, or 0.
	getsSince atomic.Uint64
	// quieting keeps one Quiet from returning while another has taken the set of queues and is still draining them.
	quieting sync.Mutex
}

func (o *origin) from() *origin { return o }

func (o *origin) usable() error {
	if o.contextClosed.Load() || o.pe.closed.Load() {
		return ErrClosed
	}
	return nil
}

// noteTransfer records that the next Quiet must drain the queue to peer, if a transfer of so many bytes uses it.
func (o *origin) noteTransfer(bytes int64, peer int) {
	if !o.isPE && o.pe.info.Links[peer].UsesPackets(bytes) {
		o.queues.Add(peer)
	}
}

// Quiet completes all earlier puts, gets and atomics, on both paths.
func (o *origin) Quiet() error {
	if err := o.usable(); err != nil {
		return err
	}
	gets := o.remoteGets.Take()
	if err := o.complete(); err != nil {
		o.remoteGets.AddAll(gets) // they may still be in flight, and their PE may yet be excluded
		return err
	}
	if gets == (abi.PESet{}) {
		return nil
	}
	since := o.getsSince.Swap(0) // pairs with the swap in GetNBI
	for peer := range o.pe.info.PEs {
		if !gets.Has(peer) {
			continue
		}
		if err := o.pe.info.CheckReadable(peer); err != nil {
			return err
		}
		if since != 0 && max(o.pe.info.AdmittedIn(peer), o.pe.info.AdmittedIn(o.pe.info.Me)) >= since {
			return fmt.Errorf("shmem: the link to PE %d was dropped during a GetNBI, as one of its ends was masked: get the data again", peer)
		}
	}
	return nil
}

func (o *origin) complete() error {
	if o.isPE {
		return o.pe.guardUnlessAlone(func() error { return o.issuer.Complete(endpoint.Everyone()) })
	}
	o.quieting.Lock()
	defer o.quieting.Unlock()
	queues := o.queues.Take()
	err := o.pe.guardUnlessAlone(func() error { return o.issuer.Complete(queues) })
	if err != nil {
		o.queues.AddAll(queues)
	}
	return err
}

// Fence makes earlier puts and atomics to each peer arrive before later ones. Only draining a queue orders it against
// stores, so Fence costs as much as Quiet.
func (o *origin) Fence() error { return o.Quiet() }

// Context makes a PE's one-sided calls with a Fence and a Quiet of its own, which wait only
// for the queues that it has used. The PE's Quiet and Barrier do not cover its calls. On a GPU
// it has a stream of its own, so its calls do not follow the work on the PE's.
type Context struct {
	origin
	free func() error
}

// NewContext makes a context, which must be closed before the PE is. It is not collective.
func (pe *PE) NewContext() (*Context, error) {
	if pe.closed.Load() {
		return nil, ErrClosed
	}
	issuer, free, err := pe.endpoint.NewIssuer()
	if err != nil {
		return nil, err
	}
	return &Context{origin{pe: pe, issuer: issuer}, free}, nil
}

// Close completes the context's calls and frees it. Closing twice is harmless.
func (c *Context) Close() error {
	if c.usable() != nil {
		return nil
	}
	err := c.Quiet()
	c.contextClosed.Store(true)
	return errors.Join(err, c.free())
}
