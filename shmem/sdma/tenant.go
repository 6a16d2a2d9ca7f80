package sdma

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"slices"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// tenant is what the proxy process holds for one Proxy. Its packets reach no other tenant's memory.
type tenant struct {
	id     uint64
	server *server

	memory   regions
	senders  []*sender
	networks []*network
	unmap    []func() error // for host memory; run last to first

	failure error // once set, its rings stall
	evicted bool
}

// sweep serves each of the tenant's rings once, and says whether there was anything to do.
func (t *tenant) sweep() (worked bool) {
	for i := 0; i < len(t.networks) && t.failure == nil; i++ {
		moved, err := t.networks[i].pass()
		worked, t.failure = worked || moved, err
	}
	for i := 0; i < len(t.senders) && t.failure == nil; i++ {
		moved, err := t.senders[i].sweep(t.memory)
		worked, t.failure = worked || moved, err
	}
	return worked
}

// settle finishes every packet to this machine that has been rung.
func (t *tenant) settle() error {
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
func (t *tenant) stop() error {
	t.sweep()
	err := t.settle()
	for _, s := range t.senders {
		s.noteTransfers()
	}
	for _, n := range t.networks {
		n.close()
	}
	if len(t.networks) > 0 {
		// What is queued names this tenant's memory, and what went wrong must not fail the next.
		_ = t.server.local.sync()
		t.server.local.err = nil
	}
	t.senders, t.networks = nil, nil
	return err
}

// release stops, and lets go of all memory.
func (t *tenant) release() error {
	err := t.stop()
	for _, r := range t.memory {
		if r.host == nil {
			err = errors.Join(err, t.server.device.CloseImport(hip.Ptr(r.device)))
		}
	}
	for _, unmap := range slices.Backward(t.unmap) {
		err = errors.Join(err, unmap())
	}
	t.memory, t.unmap = nil, nil
	return err
}

func (t *tenant) obey(r request, file *os.File) (answer []byte, err error) {
	if t.failure != nil {
		return nil, t.failure
	}
	switch r.Verb {
	case verbCard, verbConnect, verbDrop:
		return t.obeyNetwork(r)
	case verbCounts:
		var counts Counts
		if s := t.senderOf(r.Place.Me); s != nil {
			counts, s.counts = s.counts, Counts{}
		}
		return json.Marshal(counts)
	case verbDevice:
		return nil, t.importDevice(r)
	case verbForget:
		return nil, t.forgetDevice(r.Base)
	case verbRecord:
		return nil, t.record(r.Place, file)
	}
	mapped, err := t.pin(r.Base, file)
	if err != nil {
		return nil, err
	}
	switch r.Verb {
	case verbRings:
		s, err := newSender(&t.server.streams, r.Place, mapped)
		if err == nil {
			t.senders = append(t.senders, s)
		}
		return nil, err
	case verbNetwork:
		return nil, t.startNetwork(r, mapped)
	}
	t.memory = append(t.memory, mapped)
	return nil, nil
}

func (t *tenant) senderOf(pe int) *sender {
	for _, s := range t.senders {
		if s.pe == pe {
			return s
		}
	}
	return nil
}

func (t *tenant) mapFile(file *os.File) ([]byte, error) {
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
func (t *tenant) pin(base uint64, file *os.File) (region, error) {
	memory, err := t.mapFile(file)
	if err != nil {
		return region{}, err
	}
	p, err := t.server.device.Register(memory)
	if err == nil {
		t.unmap = append(t.unmap, func() error { return t.server.device.Unregister(memory) })
	}
	return region{base: base, bytes: uint64(len(memory)), host: memory, device: uint64(p)}, err
}

func (t *tenant) importDevice(r request) error {
	p, err := t.server.device.Import(r.Handle)
	if err != nil {
		return err
	}
	imported := region{base: r.Base, bytes: r.Bytes, device: uint64(p)}
	t.memory = append(t.memory, imported)
	for _, n := range t.networks {
		_ = n.register(imported) // bundles will carry it
	}
	return nil
}

func (t *tenant) forgetDevice(base uint64) error {
	gone, err := t.memory.find(base, 0)
	for _, n := range t.networks {
		// The wait may be long, so the other tenants are served meanwhile.
		busy := n.unregister(base, func() (bool, error) {
			worked := t.server.sweep()
			return worked, t.failure
		})
		err = errors.Join(err, busy)
	}
	if err = cmp.Or(err, t.settle()); err != nil {
		return err
	}
	t.memory = t.memory.without(base)
	return t.server.device.CloseImport(hip.Ptr(gone.device))
}
