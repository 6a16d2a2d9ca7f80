package bootstrap

import (
	"context"
	"time"
)

// clockStep is the most that a deadline counts of a time in which the process was stopped.
const clockStep = 100 * time.Millisecond

// deadline is a channel that is closed once its time is up.
type deadline <-chan struct{}

// newDeadline returns a deadline that passes once the process has run for timeout. Call stop when done with it.
func newDeadline(timeout time.Duration) (_ deadline, stop func()) {
	ctx, stop := withTimeout(context.Background(), timeout)
	return ctx.Done(), stop
}

// withTimeout is context.WithTimeout, less the time in which the process is stopped.
func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	passed := make(chan struct{})
	close(passed)
	return deadline(passed).plus(ctx, timeout)
}

// plus returns a context that ends with ctx, or once the process has run for more past d.
func (d deadline) plus(ctx context.Context, more time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		select {
		case <-d:
		case <-ctx.Done():
		}
		for more > 0 && pause(ctx, min(more, clockStep)) {
			more -= clockStep
		}
	}()
	return ctx, cancel
}
