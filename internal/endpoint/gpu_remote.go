package endpoint

import (
	"errors"
	"fmt"
	"os"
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
		heap := abi.Region{Base: g.Heaps[g.Me].Device, Bytes: uint64(g.Heaps[g.Me].Len)}
		if g.network, err = g.proxy.StartNetwork(g.place(), hip.Ptr(heap.Base), hip.Ptr(rings.Device), file); err != nil {
			return fmt.Errorf("shmem: %w", err)
		}
		return g.Device.Upload(g.stream, g.local(unsafe.Offsetof(abi.Local{}.OwnHeap)), shm.BytesOf(&heap))
	})
}
