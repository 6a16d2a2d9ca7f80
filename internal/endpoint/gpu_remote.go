package endpoint

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/netproxy"
	"github.com/moeshmem/moeshmem/internal/shm"
)

var errAMDAcrossMachines = errors.New("shmem: AMD GPUs work on one machine only: start the job on one, or use the CPU back end")

// startNetwork gives the PE a ring for each remote PE, in pinned memory that the engine shares.
func (g *GPU) startNetwork(queues []abi.Queue) error {
	each := int64(netproxy.RingBytes(g.PEs))
	file, err := shm.Create("remote-rings", each*int64(g.PEs))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	rings, err := g.Node.mapFile(file, g.Device)
	if err != nil {
		return err
	}
	for pe := range queues {
		if !g.Near(pe) {
			queues[pe] = newRing(rings.Slice(each*int64(pe), each))
		}
	}
	if g.remoteRings, err = netproxy.NewRings(rings.Host, g.PEs); err != nil {
		return err
	}
	g.Context.RemoteBufferBytes = uint32(netproxy.BufferBytes(g.PEs))
	if g.network, err = g.engine.StartNetwork(g.place(), hip.Ptr(g.Heaps[g.Me].Device), hip.Ptr(rings.Device), file); err != nil {
		return fmt.Errorf("shmem: %w", err)
	}
	heap := abi.Region{Base: g.Heaps[g.Me].Device, Bytes: uint64(g.Heaps[g.Me].Len)}
	return g.Device.Upload(g.stream, g.local(unsafe.Offsetof(abi.Local{}.OwnHeap)), shm.BytesOf(&heap))
}
