package endpoint

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"unsafe"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/netproxy"
	"github.com/moeshmem/moeshmem/internal/proxy"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

// On NVIDIA a kernel cannot ring a copy engine's doorbell, so a proxy process drains the rings for it.

// startProxy starts the proxy of one GPU, and gives it every heap that this process maps.
func (p *Process) startProxy(starting context.Context, program *Program, pes []*PE, peers []Peer) (err error) {
	var served []int
	for pe, peer := range peers {
		if peer.Device == program.Device {
			served = append(served, pe)
		}
	}
	failed := func(err error) {
		err = fmt.Errorf("for PEs %v: %w", served, err)
		if len(served) == len(peers) {
			p.Abort(err)
			return
		}
		// To the other PEs these look like any failed rank, so the job can go on without them.
		pes[0].Log.Error("a proxy ended", "error", err)
		for _, pe := range pes {
			if slices.Contains(served, pe.Me) {
				pe.proxyFailure.Store(&err)
			}
		}
	}
	if program.proxy, err = proxy.Open(program.Device, failed); err != nil {
		return err
	}
	context.AfterFunc(starting, func() { _ = program.proxy.Close() }) // closing ends any wait for its answer
	if file, offset := pes[0].ProxyLock(); file != nil {
		if err := program.proxy.Lock(file, offset); err != nil {
			return err
		}
	}
	for _, peer := range peers {
		if peer.Heap.Len == 0 {
			continue
		}
		base := hip.Ptr(peer.Heap.Device)
		switch {
		case peer.Heap.Host != nil:
			err = program.proxy.RegisterHost(base, peer.File)
		case peer.File != nil:
			err = program.proxy.RegisterDeviceFile(base, peer.Heap.Len, peer.File)
		default:
			if peer.Device != nil {
				peer.Handle, err = peer.Device.Export(base)
			}
			if err == nil {
				err = program.proxy.RegisterDevice(base, peer.Heap.Len, peer.Handle)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// FirstCursor is where the rings of a GPU start. Tests raise it to make the cursors wrap.
var FirstCursor uint64

// startQueues gives the PE the rings that a proxy drains.
func (g *GPU) startQueues() (err error) {
	queues := make([]abi.Queue, g.PEs)
	if g.hasCopyEngine() && g.proxy != nil {
		err = g.startRings(queues[g.Home.First:][:g.Home.Count])
	}
	if err == nil && g.Multinode() {
		err = g.startNetwork(queues)
	}
	if err != nil {
		return err
	}
	// A heap in host memory is no source for a copy engine: the copy would not cross the link.
	if heap := g.Heaps[g.Me]; !g.HostHeap {
		g.regions = append(g.regions, abi.Region{Base: heap.Device, Bytes: uint64(heap.Len)})
	}
	return errors.Join(g.Device.Upload(g.current, g.local(unsafe.Offsetof(abi.Local{}.Queues)), shm.Bytes(queues)), g.publishRegions())
}

const ringAndCursors = sdma.PacketsOffset + sdma.RingBytes

// startRings gives the PE a ring for each near PE, in pinned memory that the proxy shares.
func (g *GPU) startRings(queues []abi.Queue) error {
	return g.Process.mapNewFile("rings", ringAndCursors*int64(len(queues)), g.Device, func(rings Span, file *os.File) error {
		g.Rings = rings
		for i := range queues {
			queues[i] = newRing(rings.Slice(ringAndCursors*int64(i), ringAndCursors))
		}
		return g.proxy.AddRings(g.place(), file)
	})
}

// newRing sets the cursors of the ring at the start of memory, and returns the kernels' side of it.
func newRing(memory Span) abi.Queue {
	*shm.At[uint64](memory.Host[sdma.DoorbellOffset:]), *shm.At[uint64](memory.Host[sdma.ReadPtrOffset:]) = FirstCursor, FirstCursor
	at := memory.Device
	return abi.Queue{
		Ring: at + sdma.PacketsOffset, RingBytes: sdma.RingBytes, ReadPtr: at + sdma.ReadPtrOffset,
		WritePtr: at + sdma.DoorbellOffset, Doorbell: at + sdma.DoorbellOffset,
		Reserved: FirstCursor, Committed: FirstCursor, Drained: FirstCursor,
	}
}

// startNetwork gives the PE a ring for each remote PE, in pinned memory that the proxy shares.
func (g *GPU) startNetwork(queues []abi.Queue) error {
	each := int64(netproxy.RingBytes(g.PEs))
	return g.Process.mapNewFile("remote-rings", each*int64(g.PEs), g.Device, func(rings Span, file *os.File) (err error) {
		for pe := range queues {
			if !g.Near(pe) {
				queues[pe] = newRing(rings.Slice(each*int64(pe), each))
			}
		}
		if g.remoteRings, err = netproxy.NewRings(rings.Host, g.PEs); err != nil {
			return err
		}
		g.Context.RemoteBufferBytes = uint32(netproxy.BufferBytes(g.PEs))
		if NetworkThreads[g.Device.Vendor] != nil {
			err = g.startNetworkThread(rings)
		} else {
			g.Network, err = g.proxy.StartNetwork(g.place(), hip.Ptr(g.Heaps[g.Me].Device), hip.Ptr(rings.Device), file)
		}
		if err != nil {
			return fmt.Errorf("shmem: %w", err)
		}
		return nil
	})
}
