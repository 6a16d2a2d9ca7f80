package endpoint

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/moeshmem/moeshmem/hip"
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
	if !g.hasProxy() {
		return nil, nil
	}
	err = g.Process.mapNewFile("log", drain.LogBytes(loggedTransfers), nil, func(memory Span, file *os.File) error {
		if log = drain.NewLog(memory.Host); g.thread != nil {
			g.thread.Record(log)
			return nil
		}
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

// asyncReader reads a GPU's memory while kernels run. It copies to pinned memory on a stream of its
// own, which takes no multiprocessor. It polls for the copy and does not synchronise, so it has a
// deadline, and does not spoil a graph that another thread is capturing.
type asyncReader struct {
	device *hip.Device
	pinned Span // a count of finished copies, and then their buffer

	mu     sync.Mutex
	stream hip.Stream // made on first use, as it takes a hardware queue
	copies uint64
}

const (
	asyncReadHeader  = 64
	asyncReadBytes   = 32 << 10
	asyncReadTimeout = 2 * time.Second
)

func newAsyncReader(process *Process, device *hip.Device) (*asyncReader, error) {
	r := &asyncReader{device: device}
	return r, process.mapNewFile("async-reader", asyncReadHeader+asyncReadBytes, device, func(pinned Span, _ *os.File) error {
		r.pinned = pinned
		process.OnClose(r.close)
		return nil
	})
}

func (r *asyncReader) close() error {
	if r.stream == 0 {
		return nil
	}
	return errors.Join(r.device.Sync(r.stream), r.device.DestroyStream(r.stream))
}

// withStream gives use the stream to itself.
func (r *asyncReader) withStream(use func() error) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stream == 0 {
		if r.stream, err = r.device.NewUrgentStream(); err != nil {
			return err
		}
	}
	return use()
}

// store starts to set a word, whatever kernels are running.
func (r *asyncReader) store(word hip.Ptr, value uint64) error {
	return r.withStream(func() error { return r.device.Write64(r.stream, word, value) })
}

func (r *asyncReader) read(dst []byte, src hip.Ptr) error {
	return r.withStream(func() error {
		for chunk := range slices.Chunk(dst, asyncReadBytes) {
			if err := r.fetch(src, len(chunk)); err != nil {
				return err
			}
			src += hip.Ptr(copy(chunk, r.pinned.Host[asyncReadHeader:]))
		}
		return nil
	})
}

func (r *asyncReader) fetch(src hip.Ptr, bytes int) error {
	const pollPeriod = 20 * time.Microsecond
	r.copies++
	at := hip.Ptr(r.pinned.Device)
	if err := errors.Join(r.device.Copy(r.stream, at+asyncReadHeader, src, int64(bytes)), r.device.Write64(r.stream, at, r.copies)); err != nil {
		return err
	}
	// Pairs with the stream's write.
	for start := time.Now(); shm.At[atomic.Uint64](r.pinned.Host).Load() != r.copies; time.Sleep(pollPeriod) {
		if time.Since(start) > asyncReadTimeout {
			return fmt.Errorf("shmem: GPU %d did not copy its counters within %v: try again", r.device.Ordinal, asyncReadTimeout)
		}
	}
	return nil
}

// Peek implements Endpoint.
func (g *GPU) Peek(words []uint32, from Span) error {
	return g.asyncReader.read(shm.Bytes(words), hip.Ptr(from.Device))
}
