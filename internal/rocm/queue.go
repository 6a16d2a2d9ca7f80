package rocm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
)

// RingBytes is the size of each ring.
const RingBytes = 64 << 10

// GPU is a GPU as ROCr and the driver know it.
type GPU struct {
	// ID is the driver's, and the same in every process.
	ID uint32
	Topology

	hsa       hsa
	kfd       func() (*kfd, error)
	agent     uintptr
	doorbells func() (*doorbellPage, error)
}

// Find returns the GPU that holds some memory from HIP. Ordinals cannot identify it, since HIP and ROCr each hide and
// renumber GPUs by their own environment variable.
func Find(address uint64) (g *GPU, err error) {
	g = &GPU{kfd: openKFD}
	if g.hsa, err = loadHSA(); err != nil {
		return nil, err
	}
	if g.agent, err = g.hsa.ownerOf(address); err != nil {
		return nil, err
	}
	if g.ID, err = g.hsa.agentNumber(g.agent, agentDriverUID); err != nil {
		return nil, err
	}
	if g.Topology, err = readTopology("/sys", g.ID); err != nil {
		return nil, err
	}
	g.doorbells = sync.OnceValues(func() (*doorbellPage, error) { return g.hsa.findDoorbells(g.agent) })
	return g, nil
}

// Route is a way to make a queue.
type Route int

// The routes, best first. With a ring in host memory, each packet crosses PCIe twice.
const (
	ByROCr Route = iota
	ByKFD
	ByROCrWithHostRing
)

func (r Route) String() string {
	return [...]string{"hsa_amd_queue_create", "KFD ioctls", "hsa_amd_queue_create, with a ring in host memory"}[r]
}

// Queue is a hardware SDMA queue. The addresses are the GPU's, and its cursors start at 0.
type Queue struct {
	Ring, ReadPtr, WritePtr, Doorbell uint64
	// Engine describes the queue's copy engine for people.
	Engine string
	Route  Route

	undo []func() error
}

// NewQueue makes a queue for copies to the GPU with an ID or, given 0, to the host. It tries the routes from first on.
func (g *GPU) NewQueue(peer uint32, first Route) (q *Queue, err error) {
	k, err := g.kfd()
	if err != nil {
		return nil, err
	}
	// The driver gives out an engine's lowest free queue. So unusable ones are held, until it has given a good one.
	var held []*Queue
	defer func() {
		for _, unusable := range held {
			_ = unusable.Close() // a failure only leaks a queue that nobody can use
		}
	}()
	for _, e := range g.copyEngines(peer, k.version.minor >= firstWithEngineIDs) {
		for q, err = g.newQueueOn(k, e, first); err == nil; q, err = g.newQueueOn(k, e, first) {
			if kernelCanRing(q.Doorbell) {
				return q, nil
			}
			if held = append(held, q); len(held) > (g.HostEngines+g.XGMIEngines)*g.QueuesPerEngine {
				return nil, errors.New("the driver gives only doorbells that a kernel cannot ring: update amdgpu")
			}
		}
	}
	return nil, fmt.Errorf("%w; each copy engine has %d queues, which all processes share: close other jobs on this GPU", err, g.QueuesPerEngine)
}

func (g *GPU) newQueueOn(k *kfd, e copyEngine, first Route) (q *Queue, err error) {
	var driverErr error // it says more than a ROCr that lacks the call
	for route := first; route <= ByROCrWithHostRing; route++ {
		switch {
		case route == ByKFD:
			var doorbells *doorbellPage
			if doorbells, err = g.doorbells(); err == nil {
				q, err = k.newSDMAQueue(g.ID, doorbells, e)
			}
			driverErr = err
		case e.id == anyEngine:
			// ROCr's own choice would ignore the kind of engine.
			err = errors.New("ROCr has no queue on an engine of this kind")
		case route == ByROCr:
			q, err = g.hsa.newSDMAQueue(g.agent, e, ringOnDevice)
		default:
			q, err = g.hsa.newSDMAQueue(g.agent, e, ringOnHost)
		}
		if err == nil {
			q.Engine, q.Route = e.String(), route
			return q, nil
		}
	}
	return nil, cmp.Or(driverErr, err)
}

// kernelCanRing says whether a kernel's write to a doorbell reaches its queue. Such a write goes to the engine that owns
// the start of its 32-byte block. Older drivers deal each engine 80 bytes, so the first four queues of an odd engine
// lie in the block of the engine before.
func kernelCanRing(doorbell uint64) bool {
	const firstEngine, eachEngine, block = 0x800, 80, 32
	at := doorbell % gpuPageBytes
	return at < firstEngine || at%block <= (at-firstEngine)%eachEngine
}

// Close stops the queue, with any packets that it still holds, and frees it.
func (q *Queue) Close() (err error) {
	for _, undo := range slices.Backward(q.undo) {
		// After a failure the rest is leaked, since a copy engine may still be reading it.
		if err = undo(); err != nil {
			break
		}
	}
	q.undo = nil
	return err
}
