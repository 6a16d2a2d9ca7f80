package netproxy

import "github.com/moeshmem/moeshmem/internal/proxy/drain"

// Polled is a GPU's network proxy in the PE's own process. A kernel cannot wake a thread, so one must keep calling Poll.
type Polled struct{ guarded }

// NewPolled starts a transport as New does. It calls failed if it stops at a packet that it cannot run, or if the GPU fails.
func NewPolled(place drain.Place, local Memory, heap, rings drain.Region, failed func(error)) (_ *Polled, err error) {
	p := &Polled{guarded{changed: func() {}, called: func() {}, failed: failed}}
	if p.transport, err = New(place, local, heap, rings); err != nil {
		return nil, err
	}
	return p, nil
}

// Poll calls Progress, and says whether there was work. It does not wait for another call, since its thread has other
// PEs to serve.
func (p *Polled) Poll() (worked bool) {
	if !p.mu.TryLock() {
		return true
	}
	defer p.mu.Unlock()
	return p.progress()
}

// Register lets packets name device memory.
func (p *Polled) Register(r drain.Region) {
	_ = p.locked(func(n *Transport) error { return n.Register(r) }) // if UCX refuses, batches carry it
}

// Unregister undoes Register, and withdraws the memory from the copies under way. After Close it does nothing.
func (p *Polled) Unregister(base uint64) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.transport == nil || p.broken {
		return nil
	}
	return p.transport.Unregister(base, p.transport.Progress)
}

// Close stops the proxy. It waits for no peer, so packets that are not done are lost.
func (p *Polled) Close() { p.close() }
