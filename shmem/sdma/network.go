package sdma

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/ucx"
)

// Place is a PE's place in a job of several machines.
type Place struct {
	Me, PEs int
	// FirstNear and Near say which PEs share its machine, and have no link.
	FirstNear, Near int
	// Loopback says that the machines are all on this host.
	Loopback bool
}

// network is the engine for one PE's rings to remote PEs, and serves their packets for its heap.
// Long copies are UCX puts and gets, where the link has RDMA. The rest travels in bundles:
// UCX orders an atomic behind a put only at the price of a round trip, and its atomics
// would be atomic with neither a neighbour's processor nor a GPU.
type network struct {
	place     Place
	worker    *ucx.Worker
	local     localMemory
	heap      region
	memory    regions
	links     []*link // by PE
	remote    []*link
	alwaysRMA bool

	bundles [][]byte
	log     *Log // or nil
	// changed says that a waiter may have something to see.
	changed bool
}

const rmaVariable = "MOESHMEM_UCX_RMA"

// card is what a remote PE needs to connect.
type card struct {
	Address []byte
	Heap    uint64
	Key     []byte
}

// newNetwork takes the rings that NewRemoteRings would lay over a region.
func newNetwork(place Place, local localMemory, heap, rings region) (_ *network, err error) {
	all, err := NewRemoteRings(rings.host, place.PEs)
	if err != nil {
		return nil, err
	}
	rma := cmp.Or(os.Getenv(rmaVariable), "auto")
	if rma != "auto" && rma != "always" {
		return nil, fmt.Errorf("%s is %q: use auto or always", rmaVariable, rma)
	}
	n := &network{place: place, local: local, links: make([]*link, place.PEs), alwaysRMA: rma == "always"}
	if n.worker, err = ucx.Open(ucx.Options{Peers: place.PEs - place.Near, Kind: heap.kind(), Loopback: place.Loopback, Receive: n.receive}); err != nil {
		return nil, err
	}
	// Without a registration a GPU's heap still works, through bundles.
	if err := n.register(heap); err != nil && heap.host != nil {
		n.close()
		return nil, fmt.Errorf("registering a heap of %d bytes with UCX: %w; raise `ulimit -l`, or lower Config.HeapBytes", heap.bytes, err)
	}
	n.heap = n.memory[0]
	_ = n.register(rings)
	n.memory = append(n.memory, region{base: abi.RemoteHeap, bytes: heap.bytes})
	for pe, ring := range all {
		if pe < place.FirstNear || pe >= place.FirstNear+place.Near {
			l := &link{network: n, pe: pe, ring: ring, early: map[uint64][]byte{}}
			l.reader = reader{ring: ring.Ring, mover: l, cursor: ring.Done()}
			n.links[pe], n.remote = l, append(n.remote, l)
		}
	}
	return n, nil
}

// address is where UCX finds a region.
func (r region) address() uint64 {
	if r.host != nil {
		return shm.Address(r.host)
	}
	return r.device
}

func (r region) kind() ucx.Kind {
	if r.host != nil {
		return ucx.Host
	}
	return ucx.CUDA
}

// register lets packets name a region. If UCX refuses it, its bytes go in bundles.
func (n *network) register(r region) (err error) {
	r.registered, err = n.worker.Register(r.address(), r.bytes, r.kind())
	n.memory = append(n.memory, r)
	return err
}

// unregister undoes register, and withdraws the memory from the copies under way. It first waits a while for
// UCX's puts and gets, and calls pass meanwhile.
func (n *network) unregister(base uint64, pass func() (bool, error)) error {
	const timeLimit = 10 * time.Second
	at := slices.IndexFunc(n.memory, func(r region) bool { return r.base == base })
	if at < 0 {
		return nil
	}
	gone := n.memory[at]
	transferring := func(l *link) bool { return l.endpoint != nil && l.isTransferring(spanOf(gone)) }
	for start := time.Now(); slices.ContainsFunc(n.remote, transferring) && time.Since(start) < timeLimit; yield() {
		if _, err := pass(); err != nil {
			return err
		}
	}
	for _, l := range n.remote {
		if err := l.withdraw(gone); err != nil {
			return err
		}
	}
	if gone.registered != nil {
		gone.registered.Close()
	}
	n.memory = n.memory.without(base)
	return nil
}

func (n *network) card() (_ []byte, err error) {
	var c card
	if c.Address, err = n.worker.Address(); err == nil && n.heap.registered != nil {
		c.Heap = n.heap.address()
		c.Key, err = n.heap.registered.Key()
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(c)
}

func (n *network) link(pe int) (*link, error) {
	if pe < 0 || pe >= len(n.links) || n.links[pe] == nil {
		return nil, fmt.Errorf("sdma: PE %d is not a remote PE", pe)
	}
	return n.links[pe], nil
}

// connect greets a remote PE. Its ring's Link says how that went.
func (n *network) connect(pe int, theirs []byte) error {
	var c card
	l, err := n.link(pe)
	if err = cmp.Or(err, json.Unmarshal(theirs, &c)); err != nil {
		return err
	}
	if l.endpoint, err = n.worker.Connect(c.Address, c.Key); err != nil {
		n.cut(l, err)
		return nil
	}
	// Without RDMA, UCX emulates puts and gets with messages of its own. They are slower than
	// bundles, and a peer that dies among them can end the process.
	hasRDMA := slices.ContainsFunc(l.endpoint.Transports(), func(name string) bool {
		return strings.HasPrefix(name, "rc_") || strings.HasPrefix(name, "dc_")
	})
	l.heap, l.rma = c.Heap, c.Heap != 0 && (hasRDMA || n.alwaysRMA)
	l.seal()
	return l.word(Packet{Mode: abi.AtomicRead, Dst: abi.RemoteHeap, Bytes: 8})
}

// cut breaks a link, whose ring then stalls.
func (n *network) cut(l *link, cause error) {
	if l.err = cmp.Or(l.err, cause); l.ring.state.Load() != linkBroken {
		l.disconnect()
	}
}

// drop gives up on a remote PE: what is in its ring, or is put there later, is thrown away.
func (n *network) drop(pe int) error {
	l, err := n.link(pe)
	if err == nil && !l.dropped {
		n.cut(l, errDropped)
		l.dropped = true
		l.discard()
		l.part()
	}
	return err
}

// pass does what can be done without waiting for a peer, and says whether there was anything.
// It fails at a packet that it cannot run, or if the GPU does.
func (n *network) pass() (worked bool, err error) {
	// This comes first, for a proxy that was stopped and wakes to find both a request and the answers.
	for _, l := range n.remote {
		served, err := l.serveWithdrawal()
		if worked = worked || served; err != nil {
			return false, err
		}
	}
	worked = n.worker.Progress() || worked
	for _, l := range n.remote {
		if l.dropped && l.reader.hasWork() {
			l.discard()
			worked = true
		} else if l.endpoint != nil && l.reader.hasWork() {
			if worked, err = true, l.reader.drain(n.memory); err != nil {
				return false, err
			}
		}
		if l.endpoint != nil {
			l.prepare()
		}
	}
	if err := n.local.sync(); err != nil {
		return false, err
	}
	for _, l := range n.remote {
		if l.endpoint != nil {
			sent, finished := l.send(), l.finish()
			worked = worked || sent || finished
		}
	}
	// This comes last, as closing an endpoint may receive bundles that have yet to reach memory.
	for _, l := range n.remote {
		if l.endpoint != nil && cmp.Or(l.err, l.endpoint.Err()) != nil {
			n.cut(l, l.endpoint.Err())
			worked = true
		}
		worked = l.part() || worked
	}
	return worked, nil
}

func (n *network) newBundle(number uint64) (bundle []byte) {
	if last := len(n.bundles) - 1; last >= 0 {
		bundle, n.bundles = n.bundles[last], n.bundles[:last]
	} else {
		bundle = shm.Bytes(make([]uint64, bundleBytes/8))
	}
	*shm.At[bundleHeader](bundle) = bundleHeader{from: uint64(n.place.Me), number: number}
	return bundle[:headerBytes]
}

func (n *network) freeBundle(bundle []byte) {
	const mostKept = 64
	if len(n.bundles) < mostKept {
		n.bundles = append(n.bundles, bundle)
	}
}

// close waits for no peer.
func (n *network) close() {
	for _, l := range n.remote {
		n.cut(l, errors.New("the PE is closed"))
	}
	n.worker.Close()
}
