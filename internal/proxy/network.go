package proxy

import (
	"errors"
	"fmt"
	"os"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/netproxy"
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
)

// ProcessNetwork is a GPU's engine for one PE's remote PEs. It runs in the engine process, for the same reason as the copies.
type Network struct {
	client *Client
	place  drain.Place
}

// StartNetwork starts an engine for the heap that has been registered at a base. The rings that NewRemoteRings
// lays over memory fill file, and producers see them at rings. It reaches the memory that is registered later.
func (p *Client) StartNetwork(place drain.Place, heap, rings hip.Ptr, file *os.File) (*Network, error) {
	return &Network{p, place}, p.call(request{Method: methodStartNetwork, Place: place, Base: uint64(rings), Heap: uint64(heap)}, file)
}

// Card is as in NetworkThread.
func (n *Network) Address() ([]byte, error) {
	return n.client.query(request{Method: methodAddress, Place: n.place}, nil)
}

// Connect is as in NetworkThread.
func (n *Network) Connect(pe int, address []byte) error {
	return n.client.call(request{Method: methodConnect, Place: n.place, Peer: pe, Address: address}, nil)
}

// Drop is as in NetworkThread.
func (n *Network) Drop(pe int) error {
	return n.client.call(request{Method: methodDrop, Place: n.place, Peer: pe}, nil)
}

// The rest is the engine process's side.

func (t *session) startNetwork(r request, rings drain.Region) (err error) {
	if t.server.gpu == nil {
		local, err := netproxy.NewGPUMemory(t.server.device)
		if err != nil {
			return err
		}
		t.server.gpu = local
	}
	for _, heap := range t.memory {
		if heap.Base == r.Heap {
			n, err := netproxy.New(r.Place, t.server.gpu, heap, rings)
			if err == nil {
				t.networks = append(t.networks, n)
			}
			return err
		}
	}
	return errors.New("the heap is not registered")
}

func (t *session) networkOf(pe int) *netproxy.Transport {
	for _, n := range t.networks {
		if n.PE() == pe {
			return n
		}
	}
	return nil
}

func (t *session) handleNetwork(r request) (answer []byte, err error) {
	switch n := t.networkOf(r.Place.Me); {
	case n == nil:
		return nil, fmt.Errorf("PE %d has no network engine", r.Place.Me)
	case r.Method == methodAddress:
		return n.Address()
	case r.Method == methodConnect:
		return nil, n.Connect(r.Peer, r.Address)
	default:
		return nil, n.Drop(r.Peer)
	}
}
