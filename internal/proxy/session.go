package proxy

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"slices"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/netproxy"
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// tenant is what the proxy process holds for one Proxy. Its packets reach no other tenant's memory.
type session struct {
	id     uint64
	server *server

	memory   drain.Regions
	senders  []*sender
	networks []*netproxy.Transport
	unmap    []func() error // for host memory; run last to first

	failure  error // once set, its rings stall
	released bool
}

// sweep serves each of the tenant's rings once, and says whether there was anything to do.
func (t *session) sweep() (worked bool) {
	for i := 0; i < len(t.networks) && t.failure == nil; i++ {
		moved, err := t.networks[i].Progress()
		worked, t.failure = worked || moved, err
	}
	for i := 0; i < len(t.senders) && t.failure == nil; i++ {
		moved, err := t.senders[i].sweep(t.memory)
		worked, t.failure = worked || moved, err
	}
	return worked
}

// settle finishes every packet to this machine that has been rung.
func (t *session) flush() error {
	for _, s := range t.senders {
		for ends := s.doorbells(); t.failure == nil && !s.hasQueued(ends); {
			t.server.sweep()
			if err := t.server.streams.check(); err != nil {
				return err
			}
		}
	}
	return t.server.streams.sync()
}

// stop settles, and takes no more packets.
func (t *session) stop() error {
	t.sweep()
	err := t.flush()
	for _, s := range t.senders {
		s.logFinished()
	}
	for _, n := range t.networks {
		n.Close()
	}
	if len(t.networks) > 0 {
		// What is queued names this tenant's memory, and what went wrong must not fail the next.
		t.server.gpu.Reset()
	}
	t.senders, t.networks = nil, nil
	return err
}

// release stops, and lets go of all memory.
func (t *session) release() error {
	err := t.stop()
	for _, r := range t.memory {
		if r.Host == nil {
			err = errors.Join(err, t.server.device.CloseImport(hip.Ptr(r.Device)))
		}
	}
	for _, unmap := range slices.Backward(t.unmap) {
		err = errors.Join(err, unmap())
	}
	t.memory, t.unmap = nil, nil
	return err
}

func (t *session) handle(r request, file *os.File) (answer []byte, err error) {
	if t.failure != nil {
		return nil, t.failure
	}
	switch r.Method {
	case methodAddress, methodConnect, methodDrop:
		return t.handleNetwork(r)
	case methodTakeCounts:
		var counts Counts
		if s := t.senderOf(r.Place.Me); s != nil {
			counts, s.counts = s.counts, Counts{}
		}
		return json.Marshal(counts)
	case methodRegisterDevice:
		return nil, t.registerDevice(r)
	case methodUnregisterDevice:
		return nil, t.unregisterDevice(r.Base)
	case methodRecord:
		return nil, t.record(r.Place, file)
	}
	mapped, err := t.pin(r.Base, file)
	if err != nil {
		return nil, err
	}
	switch r.Method {
	case methodAddRings:
		s, err := newSender(&t.server.streams, r.Place, mapped)
		if err == nil {
			t.senders = append(t.senders, s)
		}
		return nil, err
	case methodStartNetwork:
		return nil, t.startNetwork(r, mapped)
	}
	t.memory = append(t.memory, mapped)
	return nil, nil
}

func (t *session) senderOf(pe int) *sender {
	for _, s := range t.senders {
		if s.pe == pe {
			return s
		}
	}
	return nil
}

func (t *session) mapFile(file *os.File) ([]byte, error) {
	if file == nil {
		return nil, errors.New("the shared memory did not arrive: raise `ulimit -n`")
	}
	memory, err := shm.Map(file)
	if err == nil {
		t.unmap = append(t.unmap, func() error { return shm.Unmap(memory) })
	}
	return memory, err
}

// pin maps a file, which producers see at base, for the GPU too.
func (t *session) pin(base uint64, file *os.File) (drain.Region, error) {
	memory, err := t.mapFile(file)
	if err != nil {
		return drain.Region{}, err
	}
	p, err := t.server.device.Register(memory)
	if err == nil {
		t.unmap = append(t.unmap, func() error { return t.server.device.Unregister(memory) })
	}
	return drain.Region{Base: base, Bytes: uint64(len(memory)), Host: memory, Device: uint64(p)}, err
}

func (t *session) registerDevice(r request) error {
	p, err := t.server.device.Import(r.Handle)
	if err != nil {
		return err
	}
	imported := drain.Region{Base: r.Base, Bytes: r.Bytes, Device: uint64(p)}
	t.memory = append(t.memory, imported)
	for _, n := range t.networks {
		_ = n.Register(imported) // bundles will carry it
	}
	return nil
}

func (t *session) unregisterDevice(base uint64) error {
	gone, err := t.memory.Find(base, 0)
	for _, n := range t.networks {
		// The wait may be long, so the other tenants are served meanwhile.
		busy := n.Unregister(base, func() (bool, error) {
			worked := t.server.sweep()
			return worked, t.failure
		})
		err = errors.Join(err, busy)
	}
	if err = cmp.Or(err, t.flush()); err != nil {
		return err
	}
	t.memory = t.memory.Without(base)
	return t.server.device.CloseImport(hip.Ptr(gone.Device))
}
