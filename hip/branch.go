package hip

import (
	"cmp"
	"errors"
	"sync/atomic"
	"unsafe"
)

// Branch is a stream whose work runs beside that of another, from a Fork to a Join. It is captured with that stream.
type Branch struct {
	Stream Stream

	device  *Device
	event   uintptr
	forked  atomic.Bool    // the stores in Fork and Join pair with the loads in SyncFork
	origin  atomic.Uintptr // the stream that it was forked from
	capture uint64         // of that stream
}

// NewBranch makes a branch whose kernels get free multiprocessors before those of other streams.
func (d *Device) NewBranch() (*Branch, error) {
	const noTiming = 2
	b := onHeap[Branch]()
	b.device = d
	high := -1
	if err := d.call(callNewUrgentStream, uintptr(unsafe.Pointer(&b.Stream)), nonBlocking, uintptr(high)); err != nil {
		return nil, err
	}
	if err := d.call(callNewEvent, uintptr(unsafe.Pointer(&b.event)), noTiming); err != nil {
		return nil, errors.Join(err, d.DestroyStream(b.Stream))
	}
	return b, nil
}

// Close frees the branch.
func (b *Branch) Close() error {
	return errors.Join(b.device.invoke(callDestroyEvent, b.event), b.device.DestroyStream(b.Stream))
}

func (b *Branch) order(first, then Stream) error {
	return cmp.Or(b.device.invoke(callRecordEvent, b.event, uintptr(first)), b.device.invoke(callAwaitEvent, uintptr(then), b.event, 0))
}

// Fork has the branch's later work follow what is now queued on s. A capture must Join before it ends.
func (b *Branch) Fork(s Stream) (err error) {
	if b.capture, err = b.device.CaptureID(s); err != nil {
		return err
	}
	b.origin.Store(uintptr(s))
	b.forked.Store(true)
	return b.order(s, b.Stream)
}

// IsForkOf says whether the branch awaits a Join, and is in the same capture as s, or like it in none.
func (b *Branch) IsForkOf(s Stream) (bool, error) {
	if !b.forked.Load() {
		return false, nil
	}
	capture, err := b.device.CaptureID(s)
	return capture == b.capture, err
}

// Join has later work on s follow the branch's. Without a Fork before it, it does nothing.
func (b *Branch) Join(s Stream) error {
	same, err := b.IsForkOf(s)
	if err != nil || !b.forked.Load() {
		return err
	}
	if b.forked.Store(false); same {
		return b.order(b.Stream, s)
	}
	return b.Sync() // an event cannot cross the edge of a capture
}

// Sync waits for the branch's work, unless that is being captured. Any goroutine may call it.
func (b *Branch) Sync() error {
	if capturing, err := b.device.Capturing(b.Stream); capturing || err != nil {
		return err
	}
	return b.device.Sync(b.Stream)
}

// SyncFork is Sync if the branch was forked from s, and awaits a Join. Other work may wait for long, and is not s's.
func (b *Branch) SyncFork(s Stream) error {
	if !b.forked.Load() || b.origin.Load() != uintptr(s) {
		return nil
	}
	return b.Sync()
}
