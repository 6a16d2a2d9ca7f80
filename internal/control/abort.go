package control

import (
	"errors"
	"fmt"
	"time"

	"github.com/moeshmem/moeshmem/internal/shm"
)

// ErrAborted marks the errors of waits that ended because the job was aborted.
var ErrAborted = errors.New("shmem: the job was aborted")

// Abort ends every wait of every PE, now and later. Only the first cause is kept.
func (pl *Plane) Abort(cause error) { pl.abort(nobody, cause) }

// AbortUnlessExcluded is Abort on this PE's behalf. An excluded PE must not end the job that went on without it.
func (p *PE) AbortUnlessExcluded(cause error) { p.abort(p.Me, cause) }

func (pl *Plane) abort(by int, cause error) {
	pl.mu.Lock()
	defer pl.mu.Unlock()
	b := pl.block
	if b == nil || by != nobody && b.excluded.has(by) {
		return
	}
	if b.aborters.Add(1) != 1 && b.awaitAbort() {
		return
	}
	pl.cause.Store(&cause)
	b.reason.write(cause.Error())
	b.abort.Store(1) // pairs with the loads in Aborted and in every wait
	for pe := range b.slots {
		b.slots[pe].bell.Ring()
	}
	if by == nobody || !pl.remote.has(by) {
		pl.remote.send(header{Kind: kindAbort}, b.reason.bytes(), AnyPE)
	}
}

// awaitAbort waits for the first aborter to write its reason. It returns false if that one has died or stalled.
func (b *block) awaitAbort() bool {
	late := func(waited time.Duration) bool { return waited > time.Second }
	return new(shm.Bell).Wait(0, late, func() bool { return b.abort.Load() != 0 }) // pairs with the store in abort
}

// Aborted returns why the job was aborted, or nil.
func (pl *Plane) Aborted() error {
	if pl.block.abort.Load() == 0 {
		return nil
	}
	if cause := pl.cause.Load(); cause != nil {
		return fmt.Errorf("%w: %w", ErrAborted, *cause)
	}
	return fmt.Errorf("%w: %s", ErrAborted, pl.block.reason.bytes())
}
