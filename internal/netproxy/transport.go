// Package netproxy runs the packets that a PE submits for remote PEs, over UCX, and serves theirs on its own heap. A
// Transport moves only while its Progress is called, by one goroutine at a time: that of a Thread on the CPU, the
// proxy process's on NVIDIA, and a polling thread of the PE on AMD. A broken connection stalls its own ring and no other.
package netproxy

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/ucx"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

// Transport is one PE's network proxy. Where a connection has RDMA, long copies become UCX puts and gets. With a heap on
// a GPU so do short copies and flags, since the proxy could reach them only by driver calls. The rest travels in message
// batches, which need no round trip between data and flag. UCX's atomics are not atomic with a processor's or a GPU's.
type Transport struct {
	Place drain.Place
	Log   *drain.Log // gets the copies, once it is set

	worker      *ucx.Worker
	local       Memory
	heap        drain.Region
	memory      drain.Regions
	registered  []*ucx.Memory // one for each region of memory; nil where UCX refused it
	connections []*connection // by PE
	remote      []*connection
	retired     []*connection // replaced, and with an endpoint that it is not yet safe to close
	alwaysRMA   bool
	noGPUDirect error          // why no card reaches a GPU's heap
	putFlags    FlagPuts       // which flags peers may put in the heap
	flushed     cardMemory     // set if a flush must come between a card's writes and their flag
	sources     [][]netip.Addr // by PE: the addresses that may connect

	freeBatches [][]byte
	// changed says that the heap or a ring has changed, so waiters should be woken.
	changed bool
}

const rmaVariable = "MOESHMEM_UCX_RMA"

// peerAddress is what a remote PE needs to connect.
type peerAddress struct {
	Worker  []byte
	Heap    uint64
	Key     []byte
	Sources []netip.Addr
	// Emulated says that UCX would emulate puts to the heap.
	Emulated bool
	PutFlags FlagPuts
}

// New starts a transport for a heap, and for the rings that NewRings lays over a region.
func New(place drain.Place, local Memory, heap, rings drain.Region) (_ *Transport, err error) {
	all, err := NewRings(rings.Host, place.PEs)
	if err != nil {
		return nil, err
	}
	rma := cmp.Or(os.Getenv(rmaVariable), "auto")
	if rma != "auto" && rma != "always" {
		return nil, fmt.Errorf("%s is %q: use auto or always", rmaVariable, rma)
	}
	n := &Transport{Place: place, local: local, connections: make([]*connection, place.PEs), alwaysRMA: rma == "always"}
	options := ucx.Options{Kind: n.ucxKind(heap), Loopback: place.Loopback, Receive: n.receive}
	options.ListenAt, _ = netip.ParseAddr(place.ListenAt) // without one, UCX takes every device
	n.sources = make([][]netip.Addr, place.PEs)
	if n.worker, err = ucx.Open(options); err != nil {
		return nil, err
	}
	n.heap = heap
	if err := n.Register(heap); heap.Host == nil {
		n.startGPUDirect(err)
	} else if err != nil {
		n.Close()
		return nil, fmt.Errorf("registering a heap of %d bytes with UCX: %w; raise `ulimit -l`, or lower Config.HeapBytes", heap.Bytes, err)
	}
	_ = n.Register(rings)
	n.memory, n.registered = append(n.memory, drain.Region{Base: abi.RemoteHeap, Bytes: heap.Bytes}), append(n.registered, nil)
	for pe, ring := range all {
		if pe < place.FirstNear || pe >= place.FirstNear+place.Near {
			n.remote = append(n.remote, n.newConnection(pe, ring))
		}
	}
	return n, nil
}

func (n *Transport) newConnection(pe int, ring *Ring) *connection {
	c := &connection{transport: n, pe: pe, ring: ring, outOfOrder: map[uint64][]byte{}}
	c.reader = drain.Reader{Ring: ring.Ring, Sink: c, Cursor: ring.Done()}
	n.connections[pe] = c
	return c
}

// ucxAddress is where UCX finds a region.
func ucxAddress(r drain.Region) uint64 {
	if r.Host != nil {
		return shm.Address(r.Host)
	}
	return r.Device
}

func (n *Transport) ucxKind(r drain.Region) ucx.Kind {
	if r.Host != nil {
		return ucx.Host
	}
	return n.local.kind()
}

// Register lets packets name a region. If UCX refuses it, message batches carry its bytes. They also carry those of
// a GPU's memory beside a heap in host memory, as only a heap shows whether a card reaches the GPU.
func (n *Transport) Register(r drain.Region) error {
	if r.Host == nil && n.heap.Host != nil {
		n.memory, n.registered = append(n.memory, r), append(n.registered, nil)
		return nil
	}
	registered, err := n.worker.Register(ucxAddress(r), r.Bytes, n.ucxKind(r))
	n.memory, n.registered = append(n.memory, r), append(n.registered, registered)
	return err
}

// Unregister undoes Register, and withdraws the memory from the copies under way. Since withdrawing from a UCX put or
// get breaks its connection, it first waits a while for those, and calls progress meanwhile.
func (n *Transport) Unregister(base uint64, progress func() (bool, error)) error {
	const timeout = 10 * time.Second
	at := slices.IndexFunc(n.memory, func(r drain.Region) bool { return r.Base == base })
	if at < 0 {
		return nil
	}
	gone := n.memory[at]
	transferring := func(c *connection) bool { return c.endpoint != nil && c.isTransferring(rangeOf(gone)) }
	for start := time.Now(); slices.ContainsFunc(n.remote, transferring) && time.Since(start) < timeout; yield() {
		if _, err := progress(); err != nil {
			return err
		}
	}
	for _, c := range n.remote {
		if err := c.withdraw(gone); err != nil {
			return err
		}
	}
	if n.registered[at] != nil {
		n.registered[at].Close()
	}
	n.memory, n.registered = slices.Delete(n.memory, at, at+1), slices.Delete(n.registered, at, at+1)
	return nil
}

// Address returns what remote PEs pass to Allow and Connect.
func (n *Transport) Address() (_ []byte, err error) {
	a := peerAddress{Sources: n.worker.Sources(), Emulated: n.noGPUDirect != nil, PutFlags: n.putFlags}
	if a.Worker, err = n.worker.Address(); err == nil && n.registered[0] != nil {
		a.Heap = ucxAddress(n.heap)
		a.Key, err = n.registered[0].Key()
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(a)
}

func (n *Transport) connectionTo(pe int) (*connection, error) {
	if pe < 0 || pe >= len(n.connections) || n.connections[pe] == nil {
		return nil, fmt.Errorf("netproxy: PE %d is not a remote PE", pe)
	}
	return n.connections[pe], nil
}

// Allow lets the host of a remote PE connect, in place of any earlier one of that PE. Both ends must allow before either connects.
func (n *Transport) Allow(pe int, theirs []byte) error {
	var a peerAddress
	if _, err := n.connectionTo(pe); err != nil || len(theirs) == 0 {
		return err
	}
	if err := json.Unmarshal(theirs, &a); err != nil || slices.Equal(a.Sources, n.sources[pe]) {
		return err
	}
	n.sources[pe] = a.Sources
	return n.worker.Allow(slices.Concat(n.sources...))
}

// Connect starts to connect to a remote PE, with a read of its heap. The State of its ring gives the outcome.
func (n *Transport) Connect(pe int, theirs []byte) error {
	var a peerAddress
	c, err := n.connectionTo(pe)
	if err = cmp.Or(err, json.Unmarshal(theirs, &a)); err != nil || c.dropped {
		return err
	}
	if c.address, c.endpoint = a.Worker, c.earlier.takeEndpoint(a.Worker); c.endpoint == nil {
		if c.endpoint, err = n.worker.Connect(a.Worker, a.Key); err != nil {
			c.fail(err)
			return nil
		}
	}
	// Without RDMA, UCX emulates puts and gets with messages of its own. They are slower than
	// batches, and a peer that dies among them can end the process.
	c.heap, c.emulated = a.Heap, a.Emulated || n.noGPUDirect != nil || !c.endpoint.HasRDMA()
	if c.rma = a.Heap != 0 && n.registered[0] != nil && (!c.emulated || n.alwaysRMA); c.rma {
		c.putFlags = a.PutFlags
	}
	c.seal()
	return c.Word(sdma.Packet{Mode: abi.AtomicRead, Dst: abi.RemoteHeap, Bytes: 8})
}

// Drop gives up on a remote PE. The packets in its ring, and all later ones, are discarded.
func (n *Transport) Drop(pe int) error {
	c, err := n.connectionTo(pe)
	if err == nil && !c.dropped {
		c.fail(errDropped)
		c.dropped = true
		c.discard()
		c.closeEndpoint()
	}
	return err
}

// Renew drops the connection to a remote PE, and puts one in its place that Connect can start. That takes the peer's
// batches at once, if they are of the same term, so both ends must renew before either connects.
func (n *Transport) Renew(pe int, term uint32) error {
	if err := n.Drop(pe); err != nil {
		return err
	}
	old := n.connections[pe]
	old.discard()
	c := n.newConnection(pe, old.ring)
	c.term, c.earlier = term, old
	if old.address == nil { // it was never started
		c.earlier = old.earlier
	} else if old.closing != nil {
		n.retired = append(n.retired, old)
	}
	n.remote[slices.Index(n.remote, old)] = c
	clear(c.ring.cause)
	c.ring.dropped.Store(0)             // pairs with the load in sdma::answers, in queue.h
	c.ring.state.Store(stateConnecting) // pairs with the load in State
	return nil
}

// takeEndpoint returns a dropped connection's endpoint, if that still leads to the worker at address. Over TCP it
// could not be closed, so a PE that comes back often would otherwise leave one behind each time.
func (c *connection) takeEndpoint(address []byte) (e *ucx.Endpoint) {
	if c != nil && c.closing != nil && c.closing.Err() == nil && slices.Equal(c.address, address) {
		e, c.closing = c.closing, nil
	}
	return e
}

// Progress does what can be done without waiting for a peer, and says whether there was anything. It fails at a packet
// that it cannot run, or if the GPU fails.
func (n *Transport) Progress() (worked bool, err error) {
	// Withdrawals come first: a proxy that was paused may find both a withdrawal and the answers that it cancels.
	for _, c := range n.remote {
		served, err := c.serveWithdrawal()
		if worked = worked || served; err != nil {
			return false, err
		}
	}
	worked = n.worker.Progress() || worked
	for _, c := range n.remote {
		if c.dropped && c.reader.HasWork() {
			c.discard()
			worked = true
		} else if c.endpoint != nil && c.reader.HasWork() {
			if worked, err = true, c.reader.Drain(n.memory); err != nil {
				return false, err
			}
		}
		if c.endpoint != nil {
			c.prepare()
		}
	}
	if err := n.local.sync(); err != nil {
		return false, err
	}
	for _, c := range n.remote {
		if c.endpoint != nil {
			sent, finished := c.send(), c.finish()
			worked = worked || sent || finished
		}
	}
	// Failures come last, since closing an endpoint may receive batches whose data has yet to reach memory.
	for _, c := range n.remote {
		if c.endpoint != nil && cmp.Or(c.err, c.endpoint.Err()) != nil {
			c.fail(c.endpoint.Err())
			worked = true
		}
		worked = c.closeEndpoint() || worked
	}
	n.retired = slices.DeleteFunc(n.retired, func(c *connection) bool {
		worked = c.closeEndpoint() || worked
		return c.closing == nil
	})
	return worked, nil
}

// Close breaks all connections and frees the transport. It waits for no peer.
func (n *Transport) Close() {
	for _, c := range n.remote {
		c.fail(errors.New("the PE is closed"))
		for i := range c.cancelled {
			n.worker.Abandon(&c.cancelled[i])
		}
	}
	n.worker.Close()
}
