package endpoint

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"
	"unsafe"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/rocm"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// On AMD each ring is a queue of the SDMA hardware, so no host thread takes part in a put.

var knownGPUs sync.Map // *rocm.GPU by *hip.Device

// Tests replace these.
var (
	newQueue     = (*rocm.GPU).NewQueue
	trialTimeout = 5 * time.Second
)

// Hardware returns what AMD's driver says of a GPU.
func Hardware(device *hip.Device) (*rocm.GPU, error) {
	if known, found := knownGPUs.Load(device); found {
		return known.(*rocm.GPU), nil
	}
	p, err := device.Malloc(1)
	if err != nil {
		return nil, err
	}
	gpu, err := rocm.Find(uint64(p))
	if err = errors.Join(err, device.Free(p)); err != nil {
		return nil, err
	}
	knownGPUs.Store(device, gpu)
	return gpu, nil
}

// startHardwareQueues gives the PE a queue for each link that uses packets, and tries them.
func (g *GPU) startHardwareQueues(peers []Peer) error {
	// The copy engines share the kernels' address space. Above this lie shared and private memory.
	const globalMemoryEnd = 1 << 47
	gpu, err := Hardware(g.Device)
	if err != nil {
		return err
	}
	g.queues = make([]*rocm.Queue, g.PEs)
	queues := make([]abi.Queue, g.PEs)
	for pe, peer := range peers {
		if g.Links[pe].Queue != HardwareQueue {
			continue
		}
		if g.HostHeap {
			peer.DriverID = 0
		}
		q, err := newQueue(gpu, peer.DriverID)
		if err != nil {
			return fmt.Errorf("PE %d can make no queue to PE %d: %w", g.Me, pe, err)
		}
		g.queues[pe] = q
		queues[pe] = abi.Queue{Ring: q.Ring, RingBytes: rocm.RingBytes, ReadPtr: q.ReadPtr, WritePtr: q.WritePtr, Doorbell: q.Doorbell}
	}
	g.regions, g.Context.QueueAdds = []abi.Region{{Bytes: globalMemoryEnd}}, 1
	if err := cmp.Or(g.Device.Upload(g.current, g.local(unsafe.Offsetof(abi.Local{}.Queues)), shm.Bytes(queues)), g.publishRegions()); err != nil {
		return err
	}
	return g.tryQueues()
}

// tryQueues has a kernel send a packet to each peer, so that a queue that does not
// work costs speed and not the job. It moves zeros between words that start as zero.
func (g *GPU) tryQueues() error {
	const word = abi.HeapReserve - 8
	defer g.setContext(g.Context)
	trial := g.Context
	trial.Threshold, trial.TimeoutNs = 1, uint64(trialTimeout.Nanoseconds())
	g.setContext(trial)
	for pe, q := range g.queues {
		if q == nil {
			continue
		}
		if err := g.Put(word, g.Heaps[g.Me].Slice(word, 8), pe); err != nil {
			return err
		}
	}
	err := g.Quiet()
	if timeout, ok := errors.AsType[*control.TimeoutError](err); ok && timeout.Peer >= 0 {
		q := g.queues[timeout.Peer]
		err = fmt.Errorf("the queue from PE %d to PE %d (on %s, by %s) ran no packet in %v", g.Me, timeout.Peer, q.Engine, q.Route, trialTimeout)
	}
	return errors.Join(err, g.clearCounters())
}

func (g *GPU) closeQueues() (err error) {
	for _, q := range g.queues {
		if q != nil {
			err = errors.Join(err, q.Close())
		}
	}
	g.queues = nil
	return err
}

// Queues returns the PE's hardware queue to each PE, where it has one.
func (g *GPU) Queues() []*rocm.Queue { return g.queues }

// UseStores closes the PE's hardware queues, and has all its links use stores.
func (g *GPU) UseStores() error {
	for pe := range g.Links {
		g.Links[pe].UseStores()
	}
	g.LinksChanged()
	return g.closeQueues()
}
