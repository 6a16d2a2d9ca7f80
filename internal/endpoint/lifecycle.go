package endpoint

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
)

// Kind has the name and the errors of a type that has a Lifecycle.
type Kind struct {
	Name                 string // such as "an exchange"
	ErrClosed, ErrBroken error
}

// Lifecycle is the state of an exchange or a communicator: open, broken or closed. It owns that object's memory.
type Lifecycle struct {
	kind     Kind
	endpoint Endpoint
	pe       *PE

	// needed has the PEs whose exclusion breaks the object.
	needed atomic.Pointer[abi.PESet]
	broken atomic.Pointer[error]
	gate   gate

	// Elastic says that the object goes on whoever is excluded, even its own PE. Set it before InStep.
	Elastic bool

	reset  func() error // see OnAdmit
	blocks []uint64
	undo   []func() error // run last to first
}

// NewLifecycle returns the life cycle of an object that is being made. It needs no PE until InStep.
func NewLifecycle(e Endpoint, kind Kind) *Lifecycle {
	l := &Lifecycle{kind: kind, endpoint: e, pe: e.Info()}
	l.needed.Store(new(abi.PESet))
	l.pe.Blocks.expectMaker()
	return l
}

// Enter keeps the memory of the object and of its PE in place until Leave. It fails once either is closed.
func (l *Lifecycle) Enter() error {
	if l.gate.Enter() {
		if l.pe.Enter() {
			return nil
		}
		l.gate.Leave()
	}
	return l.kind.ErrClosed
}

// Leave undoes Enter.
func (l *Lifecycle) Leave() {
	l.pe.Leave()
	l.gate.Leave()
}

// Usable returns why the object takes no calls, or nil. Call it after Enter.
func (l *Lifecycle) Usable() error {
	if l.gate.Closed.Load() { // pairs with the swap in Close
		return l.kind.ErrClosed
	}
	if l.Elastic {
		return cmp.Or(l.Broken(), l.pe.Aborted())
	}
	if err := cmp.Or(l.pe.Excluded(), l.Broken()); err != nil {
		return err
	}
	if lost := control.Common(l.pe.Membership().Excluded, *l.needed.Load()); !control.Empty(lost) { // pairs with the store in InStep
		return fmt.Errorf("%w: PE %d has been masked", l.kind.ErrBroken, control.Members(lost)[0])
	}
	return l.pe.Aborted()
}

// Broken returns the error that calls get once the PEs are out of step, or nil.
func (l *Lifecycle) Broken() error {
	if err := l.broken.Load(); err != nil { // pairs with the swap in Break
		return *err
	}
	return nil
}

// Break records that the PEs are out of step, and returns cause marked as such. Later calls get the first cause.
func (l *Lifecycle) Break(cause error) error {
	err := fmt.Errorf("%w: %w", l.kind.ErrBroken, cause)
	if l.broken.CompareAndSwap(nil, &err) {
		l.pe.Log.Error(l.kind.Name+" broke", "pe", l.pe.Me, "error", cause)
	}
	return err
}

// InStep ends the making or the recovery of the object, which then needs those PEs. It is collective,
// and gives every PE the first failure. It also keeps each from sending until all have cleared their memory.
func (l *Lifecycle) InStep(failure error, needed []int) error {
	if err := l.pe.FirstFailure(failure); err != nil {
		// Another PE may have cleared its memory, or have seen this call succeed.
		broken := fmt.Errorf("%w: %w", l.kind.ErrBroken, err)
		l.broken.Store(&broken)
		return err
	}
	if l.Needs(needed); l.Elastic {
		l.pe.SkipAtOnce()
	}
	l.broken.Store(nil)
	return nil
}

// OnAdmit has each admission call reset, on survivors and joiners alike. By then every PE is quiet and has the new
// Membership, and none goes on until all have reset their objects. reset must make no collective call. If it succeeds
// everywhere, the object is no longer broken, and needs the PEs that it needed before.
func (l *Lifecycle) OnAdmit(reset func() error) {
	l.reset = reset
	l.pe.objects.add(l)
}

// Needs replaces the PEs whose exclusion breaks the object. A reset may call it.
func (l *Lifecycle) Needs(needed []int) {
	set := control.SetOf(needed...)
	l.needed.Store(&set)
}

// OwnBlock has Close release the block of the heap that starts at address. It returns its offset in the heap's Span.
func (l *Lifecycle) OwnBlock(address uint64) int64 {
	offset := l.pe.HeapOffset(address)
	l.blocks = append(l.blocks, offset-abi.HeapReserve)
	return int64(offset)
}

// OnClose has Close undo something, while the PE's memory is still in place.
func (l *Lifecycle) OnClose(undo func() error) { l.undo = append(l.undo, undo) }

// Own has Close free private memory, unless err says that its allocation failed. It returns its arguments.
func (l *Lifecycle) Own(private Span, err error) (Span, error) {
	if err == nil {
		l.OnClose(func() error { return l.endpoint.Release(private) })
	}
	return private, err
}

// OwnReports is Own for a record of faults.
func (l *Lifecycle) OwnReports(r *Reports, err error) (*Reports, error) {
	if err == nil {
		l.OnClose(r.close)
	}
	return r, err
}

// Load loads kernels until Close. Loading waits for every kernel of the process, so all PEs must be between two collectives.
func (l *Lifecycle) Load(image []byte) (*hip.Module, error) {
	g := l.endpoint.(*GPU)
	module, err := g.Device.Load(image)
	if err == nil {
		l.OnClose(g.own(module.Close))
	}
	return module, err
}

// OwnBranch makes a branch that lasts until Close.
func (l *Lifecycle) OwnBranch() (*hip.Branch, error) {
	g := l.endpoint.(*GPU)
	branch, err := g.Device.NewBranch()
	if err == nil {
		l.OnClose(g.own(branch.Close))
	}
	return branch, err
}

// Sync waits for the work on a stream, unless the PE has no GPU or is closed.
func (l *Lifecycle) Sync(s hip.Stream) error {
	if g, onGPU := l.endpoint.(*GPU); onGPU && !l.pe.Closed.Load() {
		return g.Device.Sync(s)
	}
	return nil
}

// Close frees the object. It waits for no other PE, so it is the same call whatever each knows of a failure.
func (l *Lifecycle) Close() (err error) {
	if l.gate.Closed.Swap(true) {
		return nil
	}
	l.pe.objects.remove(l)
	l.gate.drain(func() {}) // each call has a deadline
	if !l.pe.Enter() {
		return nil // closing the PE frees everything
	}
	defer l.pe.Leave()
	// After a failure a queue may be stalled, and a quiet would only wait for it again.
	quiet := cmp.Or(l.Broken(), l.pe.Excluded(), l.pe.Aborted()) == nil
	if quiet {
		err = l.endpoint.Quiet()
	}
	for _, offset := range l.blocks {
		l.pe.Blocks.Release(offset)
	}
	if quiet && err == nil {
		return l.free()
	}
	l.pe.Blocks.freeLater(l.free)
	return err
}

func (l *Lifecycle) free() (err error) {
	for _, undo := range slices.Backward(l.undo) {
		err = errors.Join(err, undo())
	}
	return err
}
