package rocm

import (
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
	agent     uintptr
	doorbells func() (*doorbellPage, error)
}

// Find returns the GPU that holds some memory from HIP. Ordinals cannot identify it, since HIP and ROCr each hide and
// renumber GPUs by their own environment variable.
func Find(address uint64) (g *GPU, err error) {
	g = &GPU{}
	if g.hsa, err = loadHSA(); err != nil {
		return nil, err
	}
	if g.agent, err = g.hsa.ownerOf(address); err != nil {
		return nil, err
	}
	if g.ID, err = g.hsa.agentNumber(g.agent, agentDriverUID); err != nil {
		return nil, err
	}
	if g.Topology, err = readTopology(topologyPath, g.ID); err != nil {
		return nil, err
	}
	g.doorbells = sync.OnceValues(func() (*doorbellPage, error) { return g.hsa.findDoorbells(g.agent) })
	return g, nil
}

// Queue is a hardware SDMA queue. The addresses are the GPU's, and its cursors start at 0.
type Queue struct {
	Ring, ReadPtr, WritePtr, Doorbell uint64
	// Engine and Route describe, for people, the queue's copy engine and the interface that made it.
	Engine, Route string

	undo []func() error
}

// NewQueue makes a queue for copies to the GPU with an ID or, given 0, to the host.
func (g *GPU) NewQueue(peer uint32) (*Queue, error) {
	k, err := openKFD()
	if err != nil {
		return nil, err
	}
	for _, e := range g.copyEngines(peer, k.version.minor >= firstWithEngineIDs) {
		var q *Queue
		if q, err = g.newQueueOn(k, e); err == nil {
			q.Engine = e.String()
			return q, nil
		}
	}
	return nil, fmt.Errorf("%w; each copy engine has %d queues, which all processes share", err, g.QueuesPerEngine)
}

func (g *GPU) newQueueOn(k *kfd, e copyEngine) (*Queue, error) {
	// ROCr is asked only for a specific copy engine, since its own choice would ignore the kind.
	if e.id != anyEngine {
		if q, err := g.hsa.newSDMAQueue(g.agent, e); err == nil {
			return q, nil
		}
	}
	doorbells, err := g.doorbells()
	if err != nil {
		return nil, err
	}
	return k.newSDMAQueue(g.ID, doorbells, e)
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
