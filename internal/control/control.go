// Package control is the control plane of a job: the host-side protocol by which PEs agree on collective calls,
// abort, time out, exclude a failed rank, and admit it or its successor. It moves no user data, and knows of no GPU, heap or proxy.
//
// The PEs of a machine share one block of host memory, in which each writes only its own rank slot. A remote PE
// sends its writes as messages, which the receiver applies to a private copy of that slot.
//
// A PE makes its collective calls (Agree, FirstFailure, Gather, Mask and Admit) one at a time. After one has timed out,
// the rest fail until a Mask puts the PEs back in step. Any goroutine may wait or abort.
package control

import (
	"errors"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// block is the memory that the PEs of a machine share. Kernels read abort and liveness.
type block struct {
	abort      atomic.Uint32
	aborters   atomic.Uint32
	excluded   excludedSet
	reason     descriptor // of the abort
	admissions admissions
	contacts   [abi.MaxPEs]sharedContact
	slots      [abi.MaxPEs]rankSlot
	liveness   [abi.MaxPEs]abi.Liveness
}

// BlockBytes is the size of the shared block. The offsets tell kernels where to read.
const (
	BlockBytes     = int64(unsafe.Sizeof(block{}))
	AbortOffset    = uint64(unsafe.Offsetof(block{}.abort))
	LivenessOffset = uint64(unsafe.Offsetof(block{}.liveness))
)

// Machine is a run of consecutive PEs that share memory.
type Machine struct{ First, Count int }

// Has says whether pe is on the machine.
func (m Machine) Has(pe int) bool { return m.First <= pe && pe < m.First+m.Count }

// Set returns the machine's PEs.
func (m Machine) Set() (set abi.PESet) {
	for i := range m.Count {
		set.Add(m.First + i)
	}
	return set
}

// Plane is the state that the PEs of one process share. It works once Attach has been called.
type Plane struct {
	Machines []Machine // in the order of their PEs
	HostPEs  int       // how many PEs compete for this host's cores
	// RaceOrder is added to before a rendezvous and loaded after it. That shows the order to Go's race
	// detector, which does not follow atomics in shared memory.
	RaceOrder atomic.Uint64

	block  *block
	remote *remotePEs // nil unless some PEs are in processes on other machines
	places *os.File   // the file of the block, if the job is elastic: see HoldPlace
	cause  atomic.Pointer[error]

	mu       sync.Mutex
	deferred []func() error
}

// Attach uses memory as the shared block until detach is called. After that, an Abort does nothing.
func (pl *Plane) Attach(memory []byte) (detach func() error) {
	pl.block = shm.At[block](memory)
	return func() error {
		pl.mu.Lock()
		defer pl.mu.Unlock()
		pl.block = nil
		return nil
	}
}

// Multinode says whether the job has several machines.
func (pl *Plane) Multinode() bool { return len(pl.Machines) > 1 }

// Defer has the next Agree make a call while all PEs are inside it.
func (pl *Plane) Defer(call func() error) {
	pl.mu.Lock()
	defer pl.mu.Unlock()
	pl.deferred = append(pl.deferred, call)
}

func (pl *Plane) hasDeferred() bool {
	pl.mu.Lock()
	defer pl.mu.Unlock()
	return len(pl.deferred) > 0
}

// RunDeferred makes the deferred calls now.
func (pl *Plane) RunDeferred() (err error) {
	pl.mu.Lock()
	calls := pl.deferred
	pl.deferred = nil
	pl.mu.Unlock()
	for _, call := range calls {
		err = errors.Join(err, call())
	}
	return err
}

// PE is one PE's part in the control plane.
type PE struct {
	*Plane
	Me, PEs    int
	Home       Machine
	Timeout    time.Duration
	FailStream bool // a timeout aborts the job
	Log        *slog.Logger
	Data       DataPlane

	membership atomic.Pointer[Membership]
	sequence   uint64    // the number of the last rendezvous that this PE entered
	masking    bool      // a Mask has timed out, and may be called again
	outOfStep  error     // why every rendezvous fails until the next Mask
	present    abi.PESet // the PEs that took part in the last rendezvous
	elastic    bool      // a rendezvous excludes a PE that is overdue, and does not fail

	// away is set from when an excluded PE first asks to be admitted until it is back. asking is set while it waits for that.
	away, asking atomic.Bool
	// alone is set until a new process is first admitted. Meanwhile it leaves its rank slot as its predecessor did.
	alone     atomic.Bool
	aloneText string // what it gave to its last rendezvous

	agreements uint64    // counts the calls of Agree
	agreed     [2]string // the last two of those
	skipping   skipping
}

// DataPlane is what a PE's control plane needs from the layer that moves its data.
type DataPlane interface {
	// LinkFaults returns text to add to the error of a wait for peer, which may be -1. It is empty if no fault is known.
	LinkFaults(peer int) string
	// ShutOut keeps the excluded PEs out of this PE's memory. It is given those that are new to the Membership.
	ShutOut(newly abi.PESet) error
	// Reconcile ends a Mask. It is collective, and makes the survivors' records equal again.
	Reconcile() error
}

// Near says whether pe is on this PE's machine.
func (p *PE) Near(pe int) bool { return p.Home.Has(pe) }

// nobody stands where there is no PE to name.
const nobody = -1
