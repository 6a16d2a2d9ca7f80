package netproxy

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
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/ucx"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

// network is the engine for one PE's rings to remote PEs, and serves their packets for its heap.
// Long copies are UCX puts and gets, where the link has RDMA. The rest travels in bundles:
// UCX orders an atomic behind a put only at the price of a round trip, and its atomics
// would be atomic with neither a neighbour's processor nor a GPU.
type Transport struct {
	place       drain.Place
	worker      *ucx.Worker
	local       Memory
	heap        drain.Region
	memory      drain.Regions
	registered  []*ucx.Memory // for each of memory; nil where UCX refused it
	connections []*connection // by PE
	remote      []*connection
	alwaysRMA   bool

	freeBatches [][]byte
	log         *drain.Log // or nil
	// changed says that a waiter may have something to see.
	changed bool
}

const rmaVariable = "MOESHMEM_UCX_RMA"

// card is what a remote PE needs to connect.
type peerAddress struct {
	Worker []byte
	Heap   uint64
	Key    []byte
}

// newNetwork takes the rings that NewRings would lay over a region.
func New(place drain.Place, local Memory, heap, rings drain.Region) (_ *Transport, err error) {
	all, err := NewRings(rings.Host, place.PEs)
	if err != nil {
		return nil, err
	}
	rma := cmp.Or(os.Getenv(rmaVariable), "auto")
	if rma != "auto" && rma != "always" {
		return nil, fmt.Errorf("%s is %q: use auto or always", rmaVariable, rma)
	}
	n := &Transport{place: place, local: local, connections: make([]*connection, place.PEs), alwaysRMA: rma == "always"}
	if n.worker, err = ucx.Open(ucx.Options{Peers: place.PEs - place.Near, Kind: ucxKind(heap), Loopback: place.Loopback, Receive: n.receive}); err != nil {
		return nil, err
	}
	// Without a registration a GPU's heap still works, through bundles.
	if err := n.Register(heap); err != nil && heap.Host != nil {
		n.Close()
		return nil, fmt.Errorf("registering a heap of %d bytes with UCX: %w; raise `ulimit -l`, or lower Config.HeapBytes", heap.Bytes, err)
	}
	n.heap = n.memory[0]
	_ = n.Register(rings)
	n.memory, n.registered = append(n.memory, drain.Region{Base: abi.RemoteHeap, Bytes: heap.Bytes}), append(n.registered, nil)
	for pe, ring := range all {
		if pe < place.FirstNear || pe >= place.FirstNear+place.Near {
			c := &connection{transport: n, pe: pe, ring: ring, outOfOrder: map[uint64][]byte{}}
			c.reader = drain.Reader{Ring: ring.Ring, Sink: c, Cursor: ring.Done()}
			n.connections[pe], n.remote = c, append(n.remote, c)
		}
	}
	return n, nil
}

// address is where UCX finds a region.
func ucxAddress(r drain.Region) uint64 {
	if r.Host != nil {
		return shm.Address(r.Host)
	}
	return r.Device
}

func ucxKind(r drain.Region) ucx.Kind {
	if r.Host != nil {
		return ucx.Host
	}
	return ucx.CUDA
}

// register lets packets name a region. If UCX refuses it, its bytes go in bundles.
func (n *Transport) Register(r drain.Region) error {
	registered, err := n.worker.Register(ucxAddress(r), r.Bytes, ucxKind(r))
	n.memory, n.registered = append(n.memory, r), append(n.registered, registered)
	return err
}

// registrationOf returns UCX's registration of the region that holds r, or nil.
func (n *Transport) registrationOf(r drain.Region) *ucx.Memory {
	return n.registered[slices.IndexFunc(n.memory, func(whole drain.Region) bool { return whole.Holds(r.Base, r.Bytes) })]
}

// PE returns the PE whose rings the transport drains.
func (n *Transport) PE() int { return n.place.Me }

// Record has the transport add its copies to log from now on.
func (n *Transport) Record(log *drain.Log) { n.log = log }

// unregister undoes register, and withdraws the memory from the copies under way. It first waits a while for
// UCX's puts and gets, and calls pass meanwhile.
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

func (n *Transport) Address() (_ []byte, err error) {
	var a peerAddress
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
		return nil, fmt.Errorf("sdma: PE %d is not a remote PE", pe)
	}
	return n.connections[pe], nil
}

// connect greets a remote PE. Its ring's Link says how that went.
func (n *Transport) Connect(pe int, theirs []byte) error {
	var a peerAddress
	c, err := n.connectionTo(pe)
	if err = cmp.Or(err, json.Unmarshal(theirs, &a)); err != nil {
		return err
	}
	if c.endpoint, err = n.worker.Connect(a.Worker, a.Key); err != nil {
		n.fail(c, err)
		return nil
	}
	// Without RDMA, UCX emulates puts and gets with messages of its own. They are slower than
	// bundles, and a peer that dies among them can end the process.
	hasRDMA := slices.ContainsFunc(c.endpoint.Transports(), func(name string) bool {
		return strings.HasPrefix(name, "rc_") || strings.HasPrefix(name, "dc_")
	})
	c.heap, c.rma = a.Heap, a.Heap != 0 && (hasRDMA || n.alwaysRMA)
	c.seal()
	return c.Word(sdma.Packet{Mode: abi.AtomicRead, Dst: abi.RemoteHeap, Bytes: 8})
}

// cut breaks a link, whose ring then stalls.
func (n *Transport) fail(c *connection, cause error) {
	if c.err = cmp.Or(c.err, cause); c.ring.state.Load() != stateBroken {
		c.disconnect()
	}
}

// drop gives up on a remote PE: what is in its ring, or is put there later, is thrown away.
func (n *Transport) Drop(pe int) error {
	c, err := n.connectionTo(pe)
	if err == nil && !c.dropped {
		n.fail(c, errDropped)
		c.dropped = true
		c.discard()
		c.closeEndpoint()
	}
	return err
}

// pass does what can be done without waiting for a peer, and says whether there was anything.
// It fails at a packet that it cannot run, or if the GPU does.
func (n *Transport) Progress() (worked bool, err error) {
	// This comes first, for a proxy that was stopped and wakes to find both a request and the answers.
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
	// This comes last, as closing an endpoint may receive bundles that have yet to reach memory.
	for _, c := range n.remote {
		if c.endpoint != nil && cmp.Or(c.err, c.endpoint.Err()) != nil {
			n.fail(c, c.endpoint.Err())
			worked = true
		}
		worked = c.closeEndpoint() || worked
	}
	return worked, nil
}

func (n *Transport) newBatch(number uint64) (batch []byte) {
	if last := len(n.freeBatches) - 1; last >= 0 {
		batch, n.freeBatches = n.freeBatches[last], n.freeBatches[:last]
	} else {
		batch = shm.Bytes(make([]uint64, batchBytes/8))
	}
	*shm.At[batchHeader](batch) = batchHeader{from: uint64(n.place.Me), number: number}
	return batch[:headerBytes]
}

func (n *Transport) freeBatch(batch []byte) {
	const mostKept = 64
	if len(n.freeBatches) < mostKept {
		n.freeBatches = append(n.freeBatches, batch)
	}
}

// close waits for no peer.
func (n *Transport) Close() {
	for _, c := range n.remote {
		n.fail(c, errors.New("the PE is closed"))
	}
	n.worker.Close()
}
