package sdma

import (
	"errors"
	"fmt"
	"os"

	"github.com/moeshmem/moeshmem/hip"
)

// ProcessNetwork is a GPU's engine for one PE's remote PEs. It runs in the engine process, for the same reason as the copies.
type ProcessNetwork struct {
	proxy *Proxy
	place Place
}

// StartNetwork starts an engine for the heap that has been registered at a base. The rings that NewRemoteRings
// lays over memory fill file, and producers see them at rings. It reaches the memory that is registered later.
func (p *Proxy) StartNetwork(place Place, heap, rings hip.Ptr, file *os.File) (*ProcessNetwork, error) {
	return &ProcessNetwork{p, place}, p.ask(request{Verb: verbNetwork, Place: place, Base: uint64(rings), Heap: uint64(heap)}, file)
}

// Card is as in NetworkThread.
func (n *ProcessNetwork) Card() ([]byte, error) {
	return n.proxy.query(request{Verb: verbCard, Place: n.place}, nil)
}

// Connect is as in NetworkThread.
func (n *ProcessNetwork) Connect(pe int, card []byte) error {
	return n.proxy.ask(request{Verb: verbConnect, Place: n.place, Peer: pe, Card: card}, nil)
}

// Drop is as in NetworkThread.
func (n *ProcessNetwork) Drop(pe int) error {
	return n.proxy.ask(request{Verb: verbDrop, Place: n.place, Peer: pe}, nil)
}

// The rest is the engine process's side.

func (t *tenant) startNetwork(r request, rings region) (err error) {
	if t.server.local == nil {
		local, err := newGPUMemory(t.server.device)
		if err != nil {
			return err
		}
		t.server.local = local
	}
	for _, heap := range t.memory {
		if heap.base == r.Heap {
			n, err := newNetwork(r.Place, t.server.local, heap, rings)
			if err == nil {
				t.networks = append(t.networks, n)
			}
			return err
		}
	}
	return errors.New("the heap is not registered")
}

func (t *tenant) networkOf(pe int) *network {
	for _, n := range t.networks {
		if n.place.Me == pe {
			return n
		}
	}
	return nil
}

func (t *tenant) obeyNetwork(r request) (answer []byte, err error) {
	switch n := t.networkOf(r.Place.Me); {
	case n == nil:
		return nil, fmt.Errorf("PE %d has no network engine", r.Place.Me)
	case r.Verb == verbCard:
		return n.card()
	case r.Verb == verbConnect:
		return nil, n.connect(r.Peer, r.Card)
	default:
		return nil, n.drop(r.Peer)
	}
}
