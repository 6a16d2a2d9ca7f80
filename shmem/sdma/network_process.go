package sdma

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/moeshmem/moeshmem/hip"
)

// ProcessNetwork is a GPU's engine for one PE's far PEs. It runs in the engine process, for the same reason as the copies.
type ProcessNetwork struct {
	process *Process
	place   Place
}

// StartNetwork starts an engine for the heap that has been registered at a base. The rings that NewFarRings
// lays over memory fill file, and producers see them at rings. It reaches the memory that is registered later.
func (p *Process) StartNetwork(place Place, heap, rings hip.Ptr, file *os.File) (*ProcessNetwork, error) {
	return &ProcessNetwork{p, place}, p.ask(request{Verb: verbNetwork, Place: place, Base: uint64(rings), Heap: uint64(heap)}, file)
}

// Card is as in NetworkThread.
func (n *ProcessNetwork) Card() ([]byte, error) {
	return n.process.query(request{Verb: verbCard, Place: n.place}, nil)
}

// Connect is as in NetworkThread.
func (n *ProcessNetwork) Connect(pe int, card []byte) error {
	return n.process.ask(request{Verb: verbConnect, Place: n.place, Peer: pe, Card: card}, nil)
}

// Drop is as in NetworkThread.
func (n *ProcessNetwork) Drop(pe int) error {
	return n.process.ask(request{Verb: verbDrop, Place: n.place, Peer: pe}, nil)
}

// The rest is the engine process's side.

func (s *server) startNetwork(r request, rings region) (err error) {
	if s.local == nil {
		s.local, err = newGPUMemory(s.device)
	}
	if err != nil {
		return err
	}
	for _, heap := range s.memory {
		if heap.base == r.Heap {
			n, err := newNetwork(r.Place, s.local, heap, rings)
			if err == nil {
				s.networks[r.Place.Me] = n
			}
			return err
		}
	}
	return errors.New("the heap is not registered")
}

func (s *server) obeyNetwork(r request) (answer []byte, err error) {
	switch n := s.networks[r.Place.Me]; {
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

func (s *server) serveNetworks() (worked bool, err error) {
	for _, n := range s.networks {
		moved, passErr := n.pass()
		worked, err = worked || moved, cmp.Or(err, passErr)
	}
	return worked, err
}
