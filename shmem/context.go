package shmem

import (
	"errors"
	"math"
	"sync"
	"sync/atomic"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
)

// Issuer is what makes a one-sided call: a *PE or a *Context.
type Issuer interface{ from() *origin }

// origin has the one-sided calls of PEs and contexts.
type origin struct {
	pe     *PE
	issuer endpoint.Issuer
	// whole says that Quiet covers every queue: the PE's own also completes its kernels' puts.
	whole bool
	gone  atomic.Bool

	// queues has the PEs that may have packets of this origin out, and asked the remote ones that owe it a GetNBI.
	queues, asked control.AtomicSet
	// quieting keeps one Quiet from returning while another is draining their bits.
	quieting sync.Mutex
}

func (o *origin) from() *origin { return o }

func (o *origin) usable() error {
	if o.gone.Load() || o.pe.closed.Load() {
		return ErrClosed
	}
	return nil
}

// moved follows the start of a transfer.
func (o *origin) moved(bytes int64, peer int) {
	if !o.whole && o.pe.info.Links[peer].UsesPackets(bytes) {
		o.queues.Add(peer)
	}
}

// Quiet completes all earlier puts, gets and atomics, on both paths.
func (o *origin) Quiet() error {
	if err := o.usable(); err != nil {
		return err
	}
	asked := o.asked.Take()
	if err := o.complete(); err != nil {
		o.asked.AddAll(asked) // they may still be out, and a mask may yet cut them off
		return err
	}
	if asked == (abi.PESet{}) {
		return nil
	}
	for peer := range o.pe.info.PEs {
		if !asked.Has(peer) {
			continue
		}
		if err := o.pe.info.CheckReadable(peer); err != nil {
			return err
		}
	}
	return nil
}

func (o *origin) complete() error {
	if o.whole {
		return o.pe.guard(func() error { return o.issuer.Complete(endpoint.Everyone()) })
	}
	o.quieting.Lock()
	defer o.quieting.Unlock()
	queues := o.queues.Take()
	err := o.pe.guard(func() error { return o.issuer.Complete(queues) })
	if err != nil {
		o.queues.AddAll(queues)
	}
	return err
}

// Fence makes earlier puts and atomics to each peer arrive before later ones.
// Nothing orders a queue against stores short of draining it, so it costs as much as Quiet.
func (o *origin) Fence() error { return o.Quiet() }

// transfer runs start under the PE's guard, and then waits as asked. signals says that start ends with a signal.
func (o *origin) transfer(t endpoint.Transfer, wait completion, signals bool, start func() error) error {
	return o.pe.guard(func() error {
		err := start()
		inUse := o.queued(t.Local.Len, t.PE)
		if t.Op == abi.HostPut && wait == blocking {
			inUse = o.lendsSource(t.Local.Len, t.PE)
		}
		switch {
		case wait == nonBlocking:
			return err
		case inUse && t.Local.Len > 0:
			return o.issuer.Finish(t, err)
		case err != nil:
			return err
		case wait == blocking:
			return o.issuer.Complete(abi.PESet{})
		case o.queued(math.MaxInt64, t.PE) && signals:
			return o.issuer.Complete(endpoint.Only(t.PE))
		}
		return nil
	})
}

// completion says what a transfer's call waits for.
type completion int

const (
	nonBlocking completion = iota
	blocking               // until the local memory may be reused
	inOrder                // the work behind it on a stream finds it complete
)

// lendsSource says whether packets may read a put's source after it has started. A short
// one to a remote PE is staged, so that it waits for no round trip.
func (o *origin) lendsSource(bytes int64, peer int) bool {
	return o.queued(bytes, peer) && (o.pe.info.Near(peer) || bytes > abi.RemoteShortBytes)
}

// queued says whether a transfer becomes packets.
func (o *origin) queued(bytes int64, peer int) bool { return o.pe.info.Links[peer].UsesPackets(bytes) }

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
	c.gone.Store(true)
	return errors.Join(err, c.free())
}
