package endpoint

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/moeshmem/moeshmem/internal/abi"
)

// watchPeriod is far below the time for which fail_stream, in wait.h, waits for the host.
const watchPeriod = 20 * time.Millisecond

// watch polls the record on a goroutine of its own, since a program that only
// replays graphs never calls the library again. It returns the function that ends it.
func (r *Reports) watch(g *GPU, explain func(abi.Status) error) (stop func()) {
	stopping, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() {
		ticker := time.NewTicker(watchPeriod)
		defer ticker.Stop()
		for stopping.Err() == nil {
			select {
			case <-ticker.C:
			case <-stopping.Done():
			}
			if status, found := r.first(); found {
				r.failJob(g, explain(status))
				return
			}
		}
	})
	return func() {
		cancel()
		watching.Wait()
	}
}

// first returns the fault in a record that is no longer taken.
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
	g.Device.Blame(cause)
	g.Node.AbortUnlessMasked(g.Me, cause)
	atomic.StoreUint32(&r.page.status.Logged, 1) // pairs with the load in fail_stream()
}
