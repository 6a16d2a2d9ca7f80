package shmem

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
)

// Stream is a GPU stream: a CUstream or a hipStream_t. The CPU ignores it.
type Stream = hip.Stream

type (
	// TimeoutError is a wait that passed its deadline. Its field PE says who
	// waited, and Peer for whom, or -1.
	TimeoutError = control.TimeoutError
	// MismatchError is a collective call that differed between PEs. Its fields PEs
	// and Calls show two that disagreed. Every PE gets it, and the job goes on.
	MismatchError = control.MismatchError
)

var (
	// ErrAborted marks the errors of waits that ended because a PE failed, a proxy stopped, or the context was
	// cancelled.
	ErrAborted = control.ErrAborted
	// ErrClosed is the error of a call on a PE or context that has been closed.
	ErrClosed = errors.New("shmem: the PE or context is closed")
)

type holder = endpoint.Holder

// PE is one processing element. Any goroutines may make one-sided calls at once.
// Collective calls (those on the heap, Barrier and Close) come one at a time,
// in the same order on every PE.
type PE struct {
	holder
	origin
	endpoint endpoint.Endpoint
	info     *endpoint.PE
	gpu      *endpoint.GPU // nil on the CPU
	closed   *atomic.Bool
	freed    atomic.Bool // the C library closes a PE some time before it frees it
	departed atomic.Bool // Close has finished waiting for the other PEs
	stop     func() bool // set by Init

	mu      sync.Mutex
	private map[uint64]int64 // the sizes of Alloc's buffers, by address
}

func newPE(own endpoint.Endpoint) *PE {
	info := own.Info()
	info.Log.Info("started", "pe", info.Me, "pes", info.PEs, "machines", len(info.Machines),
		"backend", info.Process.Why, "heap_bytes", info.HeapBytes, "packets", info.Process.UsesPackets)
	gpu, _ := own.(*endpoint.GPU)
	pe := &PE{
		holder: endpoint.Hold(own), endpoint: own, info: info, gpu: gpu, closed: &info.Closed,
		private: map[uint64]int64{},
	}
	pe.origin = origin{pe: pe, issuer: own, isPE: true}
	return pe
}

// Rank returns this PE's number, from 0.
func (pe *PE) Rank() int { return pe.info.Me }

// Size returns the number of PEs, with those that are masked and the places that are still empty.
func (pe *PE) Size() int { return pe.info.PEs }

// Backend returns CPU or GPU, and a phrase that says why.
func (pe *PE) Backend() (backend Backend, why string) {
	return Backend(pe.info.Process.Backend), pe.info.Process.Why
}

// Device returns the PE's GPU, or nil on the CPU.
func (pe *PE) Device() *hip.Device {
	if pe.gpu == nil {
		return nil
	}
	return pe.gpu.Device
}

// Stream returns the stream that the PE's calls run on: its own, unless SetStream gave another.
func (pe *PE) Stream() Stream {
	if pe.gpu == nil {
		return 0
	}
	return pe.gpu.Stream()
}

// SetStream orders the PE's later calls with the caller's work on s, which the caller still owns.
func (pe *PE) SetStream(s Stream) error {
	if pe.closed.Load() {
		return ErrClosed
	}
	if pe.gpu == nil {
		return nil
	}
	if err := pe.gpu.CheckStream(s); err != nil {
		return err
	}
	return pe.gpu.SetStream(s)
}

// UsesPackets says whether long puts become packets on any link of the job.
func (pe *PE) UsesPackets() bool { return pe.info.Process.UsesPackets }

// Barrier completes this PE's puts and waits for every PE to do the same.
func (pe *PE) Barrier() error { return pe.collective("Barrier()") }

// Refuse stands in for a collective call whose arguments a layer above has refused: a call on the heap, a Barrier, or
// the making of an exchange or a communicator. The other PEs' call then fails with a [MismatchError] and does not wait,
// and their next call pairs with this PE's next.
func (pe *PE) Refuse() error {
	err := pe.whileOpen(func() error { return pe.info.Agree("a collective that it refused (its own error says why)") })
	if _, expected := errors.AsType[*MismatchError](err); expected {
		return nil
	}
	return err
}

// collective is a barrier that also checks that every PE is in the same call.
func (pe *PE) collective(call string) error {
	if err := pe.Quiet(); err != nil {
		_ = pe.Refuse() // if the others do not come, the next call says so
		return err
	}
	return pe.guardUnlessAlone(func() error { return pe.info.Agree(call) })
}

// guard runs an operation that involves other PEs. It fails if this PE is excluded, before or during the operation.
func (pe *PE) guard(operation func() error) error {
	return pe.whileOpen(func() error {
		if err := pe.info.Excluded(); err != nil {
			return err
		}
		err := operation()
		return cmp.Or(pe.info.Excluded(), err)
	})
}

// guardUnlessAlone is guard for an operation that a joiner can do by itself before it is admitted.
func (pe *PE) guardUnlessAlone(operation func() error) error {
	if pe.info.Alone() {
		return pe.whileOpen(operation)
	}
	return pe.guard(operation)
}

// whileOpen runs an operation, and keeps the PE's memory alive during it even if another goroutine closes the PE.
func (pe *PE) whileOpen(operation func() error) error {
	if !pe.info.Enter() {
		return ErrClosed
	}
	defer pe.info.Leave()
	return operation()
}
