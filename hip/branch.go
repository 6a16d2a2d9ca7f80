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
	capture uint64 // in which it awaits a Join, or 0
	// The stores of these in Fork and Join pair with the loads in SyncFork.
	running atomic.Bool    // it awaits one outside any capture
	origin  atomic.Uintptr // the stream of that Fork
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
func (b *Branch) Fork(s Stream) error {
	capture, err := b.device.CaptureID(s)
	if err != nil {
		return err
	}
	if b.capture = capture; capture == 0 {
		b.origin.Store(uintptr(s))
		b.running.Store(true)
	}
	return b.order(s, b.Stream)
}

// IsForkOf says whether the branch awaits a Join in the capture of s, or like s outside any.
func (b *Branch) IsForkOf(s Stream) (bool, error) {
	capture, err := b.device.CaptureID(s)
	if capture == 0 {
		return b.running.Load() && b.capture == 0, err
	}
	return capture == b.capture, err
}

// Join has later work on s follow the branch's. An event cannot cross the edge of a capture,
// so a captured Join covers only the work of that capture. It returns the CaptureID of s.
func (b *Branch) Join(s Stream) (capture uint64, err error) {
	capture, err = b.device.CaptureID(s)
	switch {
	case err != nil:
	case capture == 0 && b.running.Swap(false), capture != 0 && capture == b.capture:
		err = b.order(b.Stream, s)
	}
	b.capture = 0
	return capture, err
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
	if !b.running.Load() || b.origin.Load() != uintptr(s) {
		return nil
	}
	return b.Sync()
}
