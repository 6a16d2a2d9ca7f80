package endpoint

import (
	"errors"
	"fmt"
	"time"
)

// Enter keeps the PE's memory mapped until Leave. It returns false once the PE is closed.
func (p *PE) Enter() bool {
	// Pairs with Retire: either this sees Closed, or that sees the call.
	if p.calls.Add(1); p.Closed.Load() {
		p.Leave()
		return false
	}
	return true
}

// Leave undoes Enter.
func (p *PE) Leave() { p.calls.Add(-1) }

// Retire refuses new calls, and waits for those of other goroutines, after which
// memory can be freed. Any that do not end at once it ends by aborting the job.
// A masked PE aborts nothing, as its waits end by themselves.
func (p *PE) Retire() {
	const nap, timeLimit = 100 * time.Microsecond, 100 * time.Millisecond
	p.Closed.Store(true)
	for start := time.Now(); p.calls.Load() != 0; time.Sleep(nap) {
		if time.Since(start) > timeLimit {
			p.abortUnlessMasked(fmt.Errorf("PE %d was closed during a call: wait for its goroutines first", p.Me))
		}
	}
}

// Depart is the collective half of closing a PE, after which it can free its memory at any time.
// After an abort or a lost collective it waits for no other PE. Only the first call does anything.
func Depart(e Endpoint) error {
	p := e.Info()
	if p.Closed.Swap(true) {
		return nil
	}
	p.Retire()
	err := e.Quiet()
	if p.Node.Aborted() != nil || p.lost != nil || p.Excluded() != nil {
		return nil
	}
	return errors.Join(err, p.Agree("Close()"))
}
