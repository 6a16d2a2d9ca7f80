package endpoint

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/netproxy"
	"github.com/moeshmem/moeshmem/internal/proxy"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/kernels/cpu"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

// CPU is a PE that runs on the host's cores. It follows kernels/include/moeshmem/device.h.
type CPU struct {
	*PE
	proxy         *proxy.Thread
	remote        *netproxy.Thread     // nil on one machine
	rings         []*sdma.Ring         // by PE
	remoteStaging []chan stagingBuffer // likewise
	staging       chan stagingBuffer   // shared by the near links
	pool          Span                 // the memory of those buffers
	traffic       []cpuTraffic
	waits         []cpuWaits
	// barriers counts, for each PE, the team barriers that it and this PE have both been in.
	barriers [abi.MaxPEs]uint64

	mu      sync.RWMutex
	private [][]byte // from Alloc
}

type cpuTraffic struct{ storePuts, storeBytes, packets, packetBytes atomic.Uint64 }

// stagingBuffer remembers the ring and the cursor of the packet that used it last.
type stagingBuffer struct {
	memory []byte
	index  int // among the buffers of a remote link
	pe     int
	cursor uint64
}

// The staging buffers are few, and a put fills only the start of each, so that all it touches fits
// an L2 cache of 1 MiB. Shorter chunks would lose more in waking the proxy than they gain.
const (
	cpuStagingBuffers = 4
	cpuStagedBytes    = 256 << 10
)

func newCPU(p *PE) (_ *CPU, err error) {
	c := &CPU{PE: p, traffic: make([]cpuTraffic, p.PEs), waits: make([]cpuWaits, p.PEs)}
	c.rings, c.staging = make([]*sdma.Ring, p.PEs), make(chan stagingBuffer, cpuStagingBuffers)
	first, near := p.Home.First, c.rings[p.Home.First:][:p.Home.Count]
	for i := range near {
		if near[i], err = sdma.NewRing(make([]byte, sdma.PacketsOffset+sdma.RingBytes)); err != nil {
			return nil, err
		}
	}
	c.proxy = proxy.StartThread(near, func(ring int) { p.Wake(first + ring); p.Wake(p.Me) }, p.AbortUnlessExcluded)
	p.Process.OnClose(c.close)
	for _, heap := range p.Heaps[first:][:len(near)] {
		c.proxy.Register(heap.Host)
	}
	if c.pool, err = c.Alloc(cpuStagingBuffers * abi.StagingSlotBytes); err != nil {
		return nil, err
	}
	for buffer := range slices.Chunk(c.pool.Host, abi.StagingSlotBytes) {
		c.staging <- stagingBuffer{memory: buffer, pe: p.Me}
	}
	if p.Multinode() {
		err = c.startNetwork()
	}
	return c, err
}

func (c *CPU) close() (err error) {
	c.proxy.Close()
	for _, memory := range c.private {
		err = errors.Join(err, shm.Unmap(memory))
	}
	return err
}

// Word returns the 64-bit word at an offset in a near PE's heap.
func (c *CPU) Word(pe int, offset int64) *atomic.Uint64 {
	return shm.At[atomic.Uint64](c.Heaps[pe].Host[offset:])
}

// CountStores counts a transfer made of the PE's own loads and stores.
func (c *CPU) CountStores(pe int, bytes int64) {
	if bytes > 0 {
		c.traffic[pe].storePuts.Add(1)
		c.traffic[pe].storeBytes.Add(uint64(bytes))
	}
}

// Put implements Issuer.
func (c *CPU) Put(offset int64, src Span, pe int) (err error) {
	if !c.Near(pe) {
		return c.putRemote(offset, src.Host, pe)
	}
	dst := c.Heaps[pe].Host[offset:][:src.Len]
	switch {
	case !c.Links[pe].UsesPackets(src.Len):
		store(dst, src.Host)
		c.CountStores(pe, src.Len)
		c.Wake(pe)
	case c.Reaches(src.Host):
		_, err = c.SubmitCopy(pe, dst, src.Host)
	default:
		for at := 0; err == nil && at < len(dst); at += cpuStagedBytes {
			chunk := dst[at:min(at+cpuStagedBytes, len(dst))]
			err = c.SubmitStaged(pe, chunk, func(buffer []byte) { cpu.Copy(buffer, src.Host[at:]) })
		}
	}
	return err
}

// Get implements Issuer.
func (c *CPU) Get(dst Span, offset int64, pe int) (err error) {
	if !c.Near(pe) {
		return c.getRemote(dst.Host, offset, pe)
	}
	src := c.Heaps[pe].Host[offset:][:dst.Len]
	if c.Links[pe].UsesPackets(dst.Len) && c.Reaches(dst.Host) {
		_, err = c.SubmitCopy(pe, dst.Host, src)
		return err
	}
	store(dst.Host, src)
	c.CountStores(pe, dst.Len)
	return nil
}

func store(dst, src []byte) {
	if shm.OutgrowsCache(int64(len(src))) {
		cpu.Stream(dst, src)
	} else {
		cpu.Copy(dst, src)
	}
}

// Signal implements Issuer. If packets are still in the ring, the signal is queued behind them, so that it
// overtakes neither their data nor an earlier signal to the same word.
func (c *CPU) Signal(s Signal, pe int) error {
	if !c.Near(pe) {
		return c.signalRemote(s, pe)
	}
	if ring := c.rings[pe]; ring.Done() < ring.Rung() {
		_, err := c.submit(pe, s.ringSlot(shm.Address(c.Heaps[pe].Host)))
		return err
	}
	// Both atomics pair with the load in WaitUntil.
	if s.Op == abi.SignalAdd {
		c.Word(pe, s.Offset).Add(s.Value)
	} else {
		c.Word(pe, s.Offset).Store(s.Value)
	}
	c.Wake(pe)
	return nil
}

// Quiet implements Endpoint.
func (c *CPU) Quiet() error { return c.Complete(Everyone()) }

// Complete implements Issuer.
func (c *CPU) Complete(peers abi.PESet) error {
	for pe, ring := range c.rings {
		if !peers.Has(pe) {
			continue
		}
		if err := c.AwaitQueue(pe, ring.Rung()); err != nil {
			return err
		}
	}
	// An atomic update is a full fence, which completes the stores.
	c.traffic[c.Me].storePuts.Add(0)
	return nil
}

// Finish implements Issuer.
func (c *CPU) Finish(t Transfer, err error) error {
	if err == nil {
		err = c.Complete(Only(t.PE))
	}
	switch {
	case c.Near(t.PE) && err != nil:
		c.proxy.Flush()
	case err != nil:
		err = errors.Join(err, c.remote.Withdraw(t.PE, t.Local.Host))
	case t.Op == abi.HostGet:
		err = c.CheckReadable(t.PE)
	}
	return err
}

// LinksChanged implements Endpoint. The CPU reads its links directly.
func (*CPU) LinksChanged() {}

// On implements Endpoint. The CPU has no streams: each call does its work.
func (c *CPU) On(hip.Stream) (Queue, error) { return c, nil }

// NewIssuer implements Endpoint.
func (c *CPU) NewIssuer() (Issuer, func() error, error) { return c, func() error { return nil }, nil }

// Traffic implements Endpoint.
func (c *CPU) Traffic() ([]abi.Traffic, error) {
	all := make([]abi.Traffic, c.PEs)
	for pe := range all {
		t := &c.traffic[pe]
		all[pe] = abi.Traffic{
			StorePuts: t.storePuts.Load(), StoreBytes: t.storeBytes.Load(),
			Packets: t.packets.Load(), PacketBytes: t.packetBytes.Load(),
		}
	}
	return all, nil
}

// Alloc implements Endpoint.
func (c *CPU) Alloc(bytes int64) (Span, error) {
	memory, err := shm.Private(bytes)
	if err != nil {
		return Span{}, fmt.Errorf("shmem: %w", err)
	}
	c.proxy.Register(memory)
	if c.remote != nil {
		c.remote.Register(memory)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.private = append(c.private, memory)
	return Span{Host: memory, Len: bytes}, nil
}

// Release implements Endpoint.
func (c *CPU) Release(s Span) error {
	if c.remote != nil {
		if err := c.remote.Unregister(s.Host); err != nil {
			return err // close unmaps it
		}
	}
	c.mu.Lock()
	c.private = slices.DeleteFunc(c.private, func(m []byte) bool { return &m[0] == &s.Host[0] })
	c.mu.Unlock()
	c.proxy.Unregister(s.Host)
	return shm.Unmap(s.Host)
}

// Copy implements Endpoint.
func (*CPU) Copy(dst, src Span) error {
	copy(dst.Host, src.Host)
	return nil
}

// Fill implements Endpoint.
func (*CPU) Fill(dst Span, value byte) error {
	fill(dst.Host, value)
	return nil
}

func fill(memory []byte, value byte) {
	if len(memory) > 0 {
		memory[0] = value
	}
	for done := 1; done < len(memory); done *= 2 {
		copy(memory[done:], memory[:done])
	}
}
