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

// On AMD each ring to a near PE is a queue of the SDMA hardware, so no host thread takes part in such a put.

const quickTrial = 250 * time.Millisecond

var knownGPUs sync.Map // *rocm.GPU by *hip.Device

// Tests replace these.
var (
	newQueue = (*rocm.GPU).NewQueue
	// The driver runs a queue's packets whenever it maps queues anew, even if the doorbell does not work.
	// So the first round of a trial, which may find the GPU cold, is followed by quick ones.
	trialTimeouts = []time.Duration{5 * time.Second, quickTrial, quickTrial, quickTrial, quickTrial}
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
	if err := g.makeQueues(peers, rocm.ByROCr); err != nil {
		return err
	}
	silent, err := g.tryQueues()
	if silent == nil || silent.Route != rocm.ByROCr {
		return err
	}
	g.Log.Debug("making the queues again, by KFD", "why", err)
	if err := cmp.Or(g.closeQueues(), g.makeQueues(peers, rocm.ByKFD)); err != nil {
		return err
	}
	_, err = g.tryQueues()
	return err
}

// makeQueues makes the PE's queues, by a route or a later one, and shows them to its kernels.
func (g *GPU) makeQueues(peers []Peer, route rocm.Route) error {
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
		q, err := newQueue(gpu, peer.DriverID, route)
		if err != nil {
			return fmt.Errorf("PE %d can make no queue to PE %d: %w", g.Me, pe, err)
		}
		g.queues[pe] = q
		queues[pe] = abi.Queue{Ring: q.Ring, RingBytes: rocm.RingBytes, ReadPtr: q.ReadPtr, WritePtr: q.WritePtr, Doorbell: q.Doorbell}
	}
	g.Context.QueueAdds = 1
	// The receipts of earlier queues would pass for those of the new ones.
	receipts := Span{Device: uint64(g.local(unsafe.Offsetof(abi.Local{}.Receipts))), Len: int64(unsafe.Sizeof(abi.Local{}.Receipts))}
	// The rest of the table has the rings to remote PEs.
	near := g.local(unsafe.Offsetof(abi.Local{}.Queues) + uintptr(g.Home.First)*unsafe.Sizeof(abi.Queue{}))
	return cmp.Or(g.Fill(receipts, 0), g.Device.Upload(g.current, near, shm.Bytes(queues[g.Home.First:][:g.Home.Count])))
}

// tryQueues has a kernel send packets to each peer, so that a queue that does not work costs speed
// and not the job. It moves zeros between words that start as zero. silent is a queue that ran none.
func (g *GPU) tryQueues() (silent *rocm.Queue, err error) {
	const word = abi.HeapReserve - 8
	defer g.setContext(g.Context)
	for _, limit := range trialTimeouts {
		trial := g.Context
		trial.Threshold, trial.TimeoutNs = 1, uint64(limit.Nanoseconds())
		g.setContext(trial)
		for pe, q := range g.queues {
			if q != nil && err == nil {
				err = g.Put(word, g.Heaps[g.Me].Slice(word, 8), pe)
			}
		}
		err = cmp.Or(err, g.Quiet())
		if timeout, ok := errors.AsType[*control.TimeoutError](err); ok && timeout.Peer >= 0 {
			silent = g.queues[timeout.Peer]
			err = fmt.Errorf("the queue from PE %d to PE %d (on %s, by %s) ran no packet in %v", g.Me, timeout.Peer, silent.Engine, silent.Route, limit)
		}
		if err != nil {
			break
		}
	}
	return silent, errors.Join(err, g.clearCounters())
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

// UseStores closes the PE's hardware queues, and has all its links to near PEs use stores.
func (g *GPU) UseStores() error {
	for i := range g.localLinks() {
		g.localLinks()[i].UseStores()
	}
	g.LinksChanged()
	return g.closeQueues()
}
