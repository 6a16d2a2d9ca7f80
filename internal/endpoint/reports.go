package endpoint

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// Reports is a record in pinned memory where kernels leave faults. The host reads it without synchronising.
type Reports struct {
	FaultSink abi.FaultSink
	page      *reportPage
	taking    sync.Mutex
	// stopWatching returns once nothing reads the page but Take.
	stopWatching func() error
	free         func() error
}

type reportPage struct {
	status abi.Status
	result uint64 // of the last host call on a word
}

// NewReports makes a record. claims is a zeroed word in device memory.
// Under FailStream another goroutine calls explain, for the log.
func (g *GPU) NewReports(claims uint64, explain func(abi.Status) error) (*Reports, error) {
	memory, err := shm.Private(int64(unsafe.Sizeof(reportPage{})))
	if err != nil {
		return nil, err
	}
	p, err := g.Device.Register(memory)
	if err != nil {
		return nil, errors.Join(err, shm.Unmap(memory))
	}
	r := &Reports{FaultSink: abi.FaultSink{Status: uint64(p), Claims: claims}, page: shm.At[reportPage](memory)}
	r.stopWatching = func() error { return nil }
	r.free = g.own(func() error { return errors.Join(r.stopWatching(), g.Device.Unregister(memory), shm.Unmap(memory)) })
	if g.FailStream {
		r.FailStream(g, explain)
	}
	return r, nil
}

// FailStream has later faults fail their stream, as if the PE had been started so. A goroutine then polls the
// record, since a program that only replays graphs never calls the library again.
func (r *Reports) FailStream(g *GPU, explain func(abi.Status) error) {
	if s := &r.page.status; s.FailsStream == 0 {
		s.FailsStream = 1
		// The period is much shorter than the time for which fail_stream, in wait.h, waits for the host.
		r.stopWatching = control.Poll(20*time.Millisecond, func() (done bool) {
			status, found := r.first()
			if found {
				r.failJob(g, explain(status))
			}
			return found
		})
	}
}

// close undoes NewReports. The freeing may be deferred, but explain is not called again.
func (r *Reports) close() error { return errors.Join(r.stopWatching(), r.free()) }

// Take returns the first fault since the last Take. One that came while the
// record was being read has no details: its Fault is 0 and its PE -1.
// Under FailStream the first fault is the last, and stays in the record.
func (r *Reports) Take() (status abi.Status, found bool) {
	s := &r.page.status
	if s.FailsStream != 0 {
		return r.first()
	}
	r.taking.Lock()
	defer r.taking.Unlock()
	missed := atomic.SwapUint32(&s.Missed, 0) != 0
	posted := atomic.LoadUint32(&s.Posted) // pairs with the last store in report()
	if posted == s.Taken {
		return abi.Status{PE: -1}, missed
	}
	status = *s
	atomic.StoreUint32(&s.Taken, posted) // pairs with the first load in report()
	return status, true
}

// first returns the fault in the record, and leaves it there.
func (r *Reports) first() (status abi.Status, found bool) {
	s := &r.page.status
	if atomic.LoadUint32(&s.Posted) == s.Taken { // pairs with the last store in report()
		return status, false
	}
	return *s, true
}

// failJob logs the cause, ends the peers' waits, and lets the kernel trap.
func (r *Reports) failJob(g *GPU, cause error) {
	log := g.Log
	if !log.Enabled(context.Background(), slog.LevelError) {
		// The caller may see nothing else but the driver's error, which gives no reason.
		log = slog.New(slog.NewTextHandler(os.Stderr, nil))
	}
	log.Error("moeshmem: a kernel gave up, and fails its stream", "pe", g.Me, "error", cause)
	cause = fmt.Errorf("a kernel of PE %d gave up, and failed its stream: %w", g.Me, cause)
	g.Device.SetTrapCause(cause)
	g.AbortUnlessExcluded(cause)
	atomic.StoreUint32(&r.page.status.Logged, 1) // pairs with the load in fail_stream()
}
