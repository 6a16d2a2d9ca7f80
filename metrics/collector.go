// Package metrics exports a PE's counters to Prometheus. It is the only package that links Prometheus's client.
package metrics

import (
	"errors"
	"strconv"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/moeshmem/moeshmem/shmem"
)

// Collector is a [prometheus.Collector] for one PE. A scrape waits for no kernel, so it
// works during a stall. Once the PE is closed it yields nothing.
type Collector struct {
	pe                                                       *shmem.PE
	puts, bytes, ringFull, peerWait, queueWait, masked, load *prometheus.Desc

	mu     sync.Mutex // held through a scrape, so that a buffer can be freed once it is forgotten
	layers map[string]layer
}

type layer struct {
	firstExpert int
	load        shmem.Buffer
}

// NewCollector returns a collector whose series have the label pe, so a process can register one for each of its PEs.
func NewCollector(pe *shmem.PE) *Collector {
	describe := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("moeshmem_"+name, help, labels, prometheus.Labels{"pe": strconv.Itoa(pe.Rank())})
	}
	return &Collector{
		pe: pe, layers: map[string]layer{},
		puts:      describe("puts_total", "Transfers made of stores, or copy packets.", "peer", "path"),
		bytes:     describe("put_bytes_total", "Bytes moved by those.", "peer", "path"),
		ringFull:  describe("ring_full_total", "Submissions that had to wait for room in the ring.", "peer"),
		peerWait:  describe("peer_wait_seconds_total", "Time spent waiting for the peer.", "peer"),
		queueWait: describe("queue_wait_seconds_total", "Time spent waiting for this PE's packets to the peer.", "peer"),
		masked:    describe("masked_pes", "PEs that the job has gone on without."),
		load:      describe("expert_tokens_total", "Tokens that the expert has received.", "layer", "expert"),
	}
}

// WatchLoad exports, under a layer's name, a buffer that dispatches get as Tokens.Load. It replaces any other of that
// name. firstExpert is from Config.LocalExperts. If a count wraps past 2^32, or you zero it, Prometheus sees a restart.
func (c *Collector) WatchLoad(name string, firstExpert int, load shmem.Buffer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.layers[name] = layer{firstExpert, load}
}

// ForgetLoad undoes WatchLoad. Call it before freeing the buffer, unless the PE closes first.
func (c *Collector) ForgetLoad(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.layers, name)
}

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(to chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{c.puts, c.bytes, c.ringFull, c.peerWait, c.queueWait, c.masked, c.load} {
		to <- desc
	}
}

// Collect implements [prometheus.Collector].
func (c *Collector) Collect(to chan<- prometheus.Metric) {
	err := c.collectLinks(to)
	if err == nil {
		to <- metric(c.masked, prometheus.GaugeValue, float64(len(c.pe.Masked())))
		err = c.collectLoads(to)
	}
	if err != nil && !errors.Is(err, shmem.ErrClosed) {
		to <- prometheus.NewInvalidMetric(c.puts, err)
	}
}

func (c *Collector) collectLinks(to chan<- prometheus.Metric) error {
	links, err := c.pe.Counters()
	for rank, link := range links {
		peer := strconv.Itoa(rank)
		to <- counter(c.puts, link.StorePuts, peer, "store")
		to <- counter(c.puts, link.Packets, peer, "sdma")
		to <- counter(c.bytes, link.StoreBytes, peer, "store")
		to <- counter(c.bytes, link.PacketBytes, peer, "sdma")
		to <- counter(c.ringFull, link.RingFull, peer)
		to <- counter(c.peerWait, link.PeerWait.Seconds(), peer)
		to <- counter(c.queueWait, link.QueueWait.Seconds(), peer)
	}
	return err
}

func (c *Collector) collectLoads(to chan<- prometheus.Metric) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, l := range c.layers {
		tokens := make([]uint32, max(l.load.Len(), 0)/4)
		if err := c.pe.Peek(tokens, l.load); err != nil {
			return err
		}
		for i, count := range tokens {
			to <- counter(c.load, count, name, strconv.Itoa(l.firstExpert+i))
		}
	}
	return nil
}

func counter[T uint32 | uint64 | float64](desc *prometheus.Desc, value T, labels ...string) prometheus.Metric {
	return metric(desc, prometheus.CounterValue, float64(value), labels...)
}

func metric(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) prometheus.Metric {
	m, err := prometheus.NewConstMetric(desc, kind, value, labels...)
	if err != nil {
		return prometheus.NewInvalidMetric(desc, err)
	}
	return m
}
