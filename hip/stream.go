package hip

import (
	"cmp"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const nonBlocking = 1

// NewStream makes a stream that does not synchronise with the default one.
func (d *Device) NewStream() (s Stream, err error) {
	err = d.call(callNewStream, uintptr(unsafe.Pointer(&s)), nonBlocking)
	return s, err
}

// NewUrgentStream is NewStream for work that must not wait behind a stalled kernel. AMD's streams share a few hardware
// queues, but only with those of the same priority.
func (d *Device) NewUrgentStream() (s Stream, err error) {
	if d.Vendor != AMD {
		return d.NewStream()
	}
	high := -1
	err = d.call(callNewUrgentStream, uintptr(unsafe.Pointer(&s)), nonBlocking, uintptr(high))
	return s, err
}

// DestroyStream undoes NewStream.
func (d *Device) DestroyStream(s Stream) error { return d.invoke(callDestroyStream, uintptr(s)) }

var yieldRequests atomic.Int32

// YieldInSync makes Sync give up its core while it waits, until undo is called. It is for a process that is bound to
// one core, and shares that core with a proxy that its kernels wait for.
func YieldInSync() (undo func()) {
	yieldRequests.Add(1)
	return func() { yieldRequests.Add(-1) }
}

// Sync waits for the work queued on s.
func (d *Device) Sync(s Stream) error {
	if yieldRequests.Load() > 0 {
		if err := d.awaitOffCore(s); err != nil {
			return err
		}
	}
	return d.invoke(callSyncStream, uintptr(s))
}

// lock keeps other goroutines from launching on s until the mutex is unlocked.
func (d *Device) lock(s Stream) *sync.Mutex {
	entry, found := d.launches.Load(s)
	if !found {
		entry, _ = d.launches.LoadOrStore(s, new(sync.Mutex))
	}
	mu := entry.(*sync.Mutex)
	mu.Lock()
	return mu
}

// WhenIdle calls queue once s is idle, lets no launch get in before it, and waits for what it has queued. A copy behind a
// waiting kernel would hold up other streams' copies, and so perhaps the PE that the kernel waits for.
func (d *Device) WhenIdle(s Stream, queue func() error) error {
	// The first wait may be long, so it holds up no launch. The second is for those that came meanwhile.
	if err := d.Sync(s); err != nil {
		return err
	}
	defer d.lock(s).Unlock()
	if err := d.Sync(s); err != nil {
		return err
	}
	return cmp.Or(queue(), d.Sync(s))
}

// awaitOffCore waits for s without the driver's spinning, which would starve a proxy that the kernel may need.
func (d *Device) awaitOffCore(s Stream) error {
	const yieldFor, nap = 100 * time.Microsecond, 50 * time.Microsecond
	for start := time.Now(); ; runtime.Gosched() {
		if busy, err := d.Busy(s); !busy {
			return err
		}
		if time.Since(start) < yieldFor {
			_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		} else {
			_ = unix.Nanosleep(new(unix.NsecToTimespec(nap.Nanoseconds())), nil) // time.Sleep rounds up to a millisecond
		}
	}
}

// Busy says whether s has unfinished work.
func (d *Device) Busy(s Stream) (bool, error) {
	if err := d.invoke(callQueryStream, uintptr(s)); !hasCode(err, codeNotReady) {
		return false, err
	}
	return true, nil
}

// Write32 queues a store that follows all earlier writes on s. It needs no kernel.
func (d *Device) Write32(s Stream, p Ptr, value uint32) error {
	return d.invoke(callWrite32, uintptr(s), uintptr(p), uintptr(value), 0)
}

// Write64 is Write32 for a 64-bit word.
func (d *Device) Write64(s Stream, p Ptr, value uint64) error {
	return d.invoke(callWrite64, uintptr(s), uintptr(p), uintptr(value), 0)
}

// Capturing says whether work on s is being recorded into a graph, not run.
func (d *Device) Capturing(s Stream) (bool, error) {
	if s == 0 { // no driver captures the default stream
		return false, nil
	}
	state := int32s.Get().(*int32)
	defer int32s.Put(state)
	err := d.invoke(callIsCapturing, uintptr(s), uintptr(unsafe.Pointer(state)))
	return *state != 0, err
}

// CaptureID tells the captures of a process apart. It is 0 if work on s is run.
func (d *Device) CaptureID(s Stream) (uint64, error) {
	if capturing, err := d.Capturing(s); !capturing || err != nil {
		return 0, err
	}
	info := new(struct {
		id    uint64
		state int32
	})
	err := d.invoke(callCaptureInfo, uintptr(s), uintptr(unsafe.Pointer(&info.state)), uintptr(unsafe.Pointer(&info.id)))
	return info.id + 1, err
}

// Graph is recorded work, ready to be replayed.
type Graph struct {
	device *Device
	exec   uintptr
}

// Capture records the work that record queues on s.
func (d *Device) Capture(s Stream, record func() error) (*Graph, error) {
	// The other modes tie a capture to its thread, and goroutines move.
	const relaxed = 2
	if err := d.invoke(callBeginCapture, uintptr(s), relaxed); err != nil {
		return nil, err
	}
	recordErr := record()
	var template uintptr
	if err := d.call(callEndCapture, uintptr(s), uintptr(unsafe.Pointer(&template))); err != nil {
		return nil, errors.Join(recordErr, err)
	}
	defer func() { _ = d.invoke(callDestroyGraph, template) }()
	if recordErr != nil {
		return nil, recordErr
	}
	g := &Graph{device: d}
	if err := d.call(callInstantiate, uintptr(unsafe.Pointer(&g.exec)), template, 0); err != nil {
		return nil, err
	}
	if err := d.invoke(callUploadGraph, g.exec, uintptr(s)); err != nil {
		return nil, errors.Join(err, g.Close())
	}
	return g, nil
}

// Launch queues one replay on s.
func (g *Graph) Launch(s Stream) error {
	defer g.device.lock(s).Unlock()
	return g.device.invoke(callLaunchGraph, g.exec, uintptr(s))
}

// Close frees the graph. Closing twice is harmless.
func (g *Graph) Close() error {
	exec := g.exec
	if g.exec = 0; exec == 0 {
		return nil
	}
	return g.device.invoke(callDestroyGraphExec, exec)
}
