package endpoint

import (
	"fmt"
	"os"
	"sync/atomic"
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/proxy"
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

// loggedTransfers is the capacity of a log.
const loggedTransfers = 1 << 16

// Counters implements Endpoint.
func (c *CPU) Counters() ([]abi.Traffic, []abi.Waits, error) {
	waits := make([]abi.Waits, c.PEs)
	for pe := range waits {
		w := &c.waits[pe]
		waits[pe].Peer.Ns, waits[pe].Queue.Ns, waits[pe].RingFull = w.peer.ns.Load(), w.queue.ns.Load(), w.ringFull.Load()
	}
	traffic, err := c.Traffic()
	return traffic, waits, err
}

// Peek implements Endpoint.
func (*CPU) Peek(words []uint32, from Span) error {
	for i := range words {
		words[i] = shm.At[atomic.Uint32](from.Host[4*i:]).Load()
	}
	return nil
}

// RecordPackets implements Endpoint.
func (c *CPU) RecordPackets() (*drain.Log, error) {
	log := drain.NewLog(shm.Bytes(make([]uint64, drain.LogBytes(loggedTransfers)/8)))
	c.proxy.Record(log, c.Home.First)
	if c.remote != nil {
		c.remote.Record(log)
	}
	return log, nil
}

// Counters implements Endpoint.
func (g *GPU) Counters() ([]abi.Traffic, []abi.Waits, error) {
	traffic, waits := make([]abi.Traffic, g.PEs), make([]abi.Waits, g.PEs)
	if err := g.asyncReader.read(shm.Bytes(traffic), g.local(unsafe.Offsetof(abi.Local{}.Traffic))); err != nil {
		return nil, nil, err
	}
	return traffic, waits, g.asyncReader.read(shm.Bytes(waits), g.local(unsafe.Offsetof(abi.Local{}.Waits)))
}

// RecordPackets implements Endpoint.
func (g *GPU) RecordPackets() (log *drain.Log, err error) {
	if g.proxy == nil {
		return nil, nil
	}
	err = g.Process.mapNewFile("log", drain.LogBytes(loggedTransfers), nil, func(memory Span, file *os.File) error {
		log = drain.NewLog(memory.Host)
		return g.proxy.Record(g.place(), file)
	})
	return log, err
}

// PendingPackets returns the packets in the ring to a PE of this machine, for tests that have stopped the proxy.
func (g *GPU) PendingPackets(pe int) ([]sdma.Packet, error) {
	if g.proxy == nil || g.Rings.Len == 0 || !g.Near(pe) {
		return nil, fmt.Errorf("shmem: the proxy serves no ring from PE %d to PE %d on its machine", g.Me, pe)
	}
	ring, err := sdma.NewRing(g.Rings.Slice(ringAndCursors*int64(pe-g.Home.First), ringAndCursors).Host)
	if err != nil {
		return nil, err
	}
	return ring.Pending()
}

// TakeProxyCounts returns what the proxy has done for the PE's rings to this machine since
// the last call. It gives zeros if the proxy serves none.
func (g *GPU) TakeProxyCounts() (proxy.Counts, error) {
	if g.proxy == nil {
		return proxy.Counts{}, nil
	}
	return g.proxy.TakeCounts(g.place())
}
