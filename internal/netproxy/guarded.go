package netproxy

import (
	"errors"
	"sync"

	"github.com/moeshmem/moeshmem/internal/proxy/drain"
)

// guarded is a Transport in the PE's own process, which any goroutine may call.
type guarded struct {
	changed func() // follows a change to the heap or to a ring
	called  func() // follows a call that may have left work for Progress
	failed  func(error)

	mu        sync.Mutex
	transport *Transport // nil once it is closed
	broken    bool
}

func (t *guarded) progress() bool {
	if t.transport == nil || t.broken {
		return false
	}
	worked, err := t.transport.Progress()
	t.notify(err)
	return worked
}

func (t *guarded) notify(err error) {
	if err != nil {
		t.broken = true
		t.failed(err)
	}
	if t.transport.changed {
		t.transport.changed = false
		t.changed()
	}
}

func (t *guarded) locked(call func(n *Transport) error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.transport == nil {
		return errors.New("netproxy: the network proxy is closed")
	}
	defer t.called()
	defer t.notify(nil)
	return call(t.transport)
}

// Address returns what remote PEs pass to Connect.
func (t *guarded) Address() (address []byte, err error) {
	err = t.locked(func(n *Transport) error {
		address, err = n.Address()
		return err
	})
	return address, err
}

// Allow is that of Transport.
func (t *guarded) Allow(pe int, address []byte) error {
	return t.locked(func(n *Transport) error { return n.Allow(pe, address) })
}

// Report describes the links that are up.
func (t *guarded) Report() (report Report, err error) {
	err = t.locked(func(n *Transport) error {
		report = n.Report()
		return nil
	})
	return report, err
}

// Connect starts to connect to a remote PE. The State of its ring gives the outcome.
func (t *guarded) Connect(pe int, address []byte) error {
	return t.locked(func(n *Transport) error { return n.Connect(pe, address) })
}

// Drop gives up on a remote PE, whose packets are discarded from now on.
func (t *guarded) Drop(pe int) error {
	return t.locked(func(n *Transport) error { return n.Drop(pe) })
}

// Renew is that of Transport.
func (t *guarded) Renew(pe int, term uint32) error {
	return t.locked(func(n *Transport) error { return n.Renew(pe, term) })
}

// Record has the proxy add its copies to log from now on.
func (t *guarded) Record(log *drain.Log) {
	_ = t.locked(func(n *Transport) error {
		n.Log = log
		return nil
	})
}

func (t *guarded) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.transport.Close()
	t.transport = nil
}
