package endpoint

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/abi"
)

// MeasuredBytes is the longest put that Measure makes. A smaller heap bounds it, and gives rougher rates.
const MeasuredBytes = abi.StagingSlots * abi.StagingSlotBytes

// Measure times puts over a link that has a copy engine, by both paths. It writes zeros from the start of the
// peer's heap on, and clears the PE's counters. So the PE must be doing nothing else, and that heap must be unused.
func Measure(e Endpoint, peer int) (Figures, error) {
	m := meter{pe: e, peer: peer, staging: e.stagingMemory()}
	info := e.Info()
	links := slices.Clone(info.Links)
	figures, err := m.measure(min(m.staging.Len, info.HeapBytes))
	copy(info.Links, links)
	m.pe.LinksChanged()
	return figures, errors.Join(err, m.pe.clearCounters())
}

// meter times transfers between staging and the start of a heap. After an error it does nothing.
type meter struct {
	pe      Endpoint
	staging Span
	peer    int
	err     error
}

func (m *meter) measure(most int64) (Figures, error) {
	// A transfer that lasts this long is much longer than the jitter of a launch.
	const longEnough, shortBytes, firstLongBytes = 100 * time.Microsecond, 16, 128 << 10
	m.err = m.pe.Fill(m.staging.Slice(0, most), 0)

	m.setThreshold(Never)
	long, shortStores := min(firstLongBytes, most), m.best(m.put, min(shortBytes, most))
	longStores := m.best(m.put, long)
	for longStores-shortStores < longEnough && 2*long <= most {
		long *= 2
		longStores = m.best(m.put, long)
	}
	m.setThreshold(1)
	shortPackets, longPackets := m.best(m.put, min(shortBytes, most)), m.best(m.put, long)
	// This comes last, as it fills staging with whatever the heap holds.
	m.setThreshold(Never)
	longPack := m.best(m.pack, long)

	rate := func(longTime, shortTime time.Duration) float64 {
		if longTime > shortTime {
			longTime -= shortTime
		}
		return float64(long) / longTime.Seconds()
	}
	return Figures{
		Latency:    max(shortPackets-shortStores, time.Nanosecond),
		PacketRate: rate(longPackets, shortPackets),
		StoreRate:  rate(longStores, shortStores),
		PackRate:   rate(longPack, shortStores),
	}, m.err
}

// setThreshold steers the PE's puts to one path.
func (m *meter) setThreshold(bytes int64) {
	links := m.pe.Info().localLinks()
	for i := range links {
		if links[i].Path == CopyEngine {
			links[i].Threshold = bytes
		}
	}
	m.pe.LinksChanged()
}

func (m *meter) put(from Span) error { return m.pe.Put(abi.HeapReserve, from, m.peer) }

func (m *meter) pack(to Span) error { return m.pe.Get(to, abi.HeapReserve, m.pe.Info().Me) }

// best returns the shortest of several times, as noise only ever adds. A slow link gets fewer tries,
// but always a second, since the first finds cold pages and a sleeping proxy.
func (m *meter) best(transfer func(Span) error, bytes int64) time.Duration {
	const leastTries, mostTries, enough = 2, 5, 2 * time.Millisecond
	best, spent := time.Duration(math.MaxInt64), time.Duration(0)
	for try := 0; m.err == nil && try < mostTries && (try < leastTries || spent < enough); try++ {
		start := time.Now()
		if m.err = transfer(m.staging.Slice(0, bytes)); m.err == nil {
			m.err = m.pe.Complete(Only(m.peer))
		}
		took := max(time.Since(start), time.Nanosecond)
		if best = min(best, took); try > 0 {
			spent += took
		}
	}
	return best
}

// stagingMemory is one buffer, since each page that is touched costs a page fault at start-up.
func (c *CPU) stagingMemory() Span { return c.pool.Slice(0, abi.StagingSlotBytes) }

func (c *CPU) clearCounters() error {
	for pe := range c.traffic {
		t, w := &c.traffic[pe], &c.waits[pe]
		for _, counter := range []*atomic.Uint64{&t.storePuts, &t.storeBytes, &t.packets, &t.packetBytes, &w.peer.ns, &w.queue.ns, &w.ringFull} {
			counter.Store(0)
		}
	}
	return nil
}

func (g *GPU) stagingMemory() Span { return Span{Device: g.Context.Staging, Len: MeasuredBytes} }

func (g *GPU) clearCounters() error {
	traffic := Span{Device: uint64(g.local(unsafe.Offsetof(abi.Local{}.Traffic))), Len: int64(unsafe.Sizeof(abi.Local{}.Traffic))}
	waits := Span{Device: uint64(g.local(unsafe.Offsetof(abi.Local{}.Waits))), Len: int64(unsafe.Sizeof(abi.Local{}.Waits))}
	return cmp.Or(g.Fill(traffic, 0), g.Fill(waits, 0))
}
