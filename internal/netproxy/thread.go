package netproxy

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/internal/shm"
)

const (
	// pauseAfterHelp is how long the goroutine leaves the transport to a PE that has just helped.
	pauseAfterHelp = 250 * time.Microsecond
	// helpFor is how long a waiting PE keeps helping while nothing moves.
	helpFor = 300 * time.Microsecond
)

// Thread is the CPU's network proxy: a goroutine that sleeps until a producer or the network wakes it. A waiting PE
// helps, which means that it calls Progress itself. That saves two thread switches for each message.
type Thread struct {
	guarded
	crowded bool
	sleeper *sleeper
	stopped chan struct{}

	asleep     atomic.Bool // waiting for the network, and not merely pausing after help
	parked     atomic.Bool // sleeping until the last helper leaves
	helped     atomic.Bool // a PE has helped since the goroutine last looked
	handedOver atomic.Bool
	helpers    atomic.Int32
}

// StartThread starts a proxy for a heap, and for the rings that NewRings lays over memory. The proxy calls changed
// after it has changed the heap or a ring, and failed if it stops at a packet that it cannot run. crowded says that the
// process has other PEs.
func StartThread(place drain.Place, heap, rings []byte, crowded bool, changed func(), failed func(error)) (_ *Thread, err error) {
	t := &Thread{guarded: guarded{changed: changed, failed: failed}, crowded: crowded, stopped: make(chan struct{})}
	if t.transport, err = New(place, hostMemory{}, drain.HostRegion(heap), drain.HostRegion(rings)); err != nil {
		return nil, err
	}
	if t.sleeper, err = newSleeper(t.transport.worker.EventFile(), crowded); err != nil {
		t.transport.Close()
		return nil, err
	}
	t.called = t.sleeper.wakeNow
	go t.run()
	return t, nil
}

func (t *Thread) run() {
	defer close(t.stopped)
	for {
		// This pairs with the end of HelpUntil: either that sees parked, or this sees no helper.
		t.parked.Store(true)
		if t.helpers.Load() > 0 {
			t.sleeper.sleep()
			continue
		}
		if t.parked.Store(false); t.helped.Swap(false) {
			t.sleeper.wakeAfter(pauseAfterHelp)
			t.sleeper.sleep()
		} else if !t.serve() {
			return
		}
	}
}

// serve calls Progress once, and sleeps if there was no work. It returns false once the proxy has stopped.
func (t *Thread) serve() bool {
	// This pairs with the swap in Kick: either that sees asleep, or Progress sees its packets.
	t.asleep.Store(true)
	defer t.asleep.Store(false)
	t.mu.Lock()
	running := t.transport != nil && !t.broken
	idle := running && !t.progress() && t.transport.worker.Arm()
	if idle {
		t.sleeper.wakeOnNetwork()
	}
	t.mu.Unlock()
	if idle {
		t.sleeper.sleep()
	}
	return running
}

// Kick wakes the goroutine if it is asleep, so that the submitted packets leave soon.
func (t *Thread) Kick() {
	if t.asleep.Swap(false) {
		t.sleeper.wakeNow()
	}
}

// HandOver ends the goroutine's pause, so that it does the next work while the PE computes.
func (t *Thread) HandOver() {
	t.helped.Store(false)
	t.handedOver.Store(true)
	t.sleeper.wakeNow()
}

// HandedOver says whether nobody has helped since HandOver.
func (t *Thread) HandedOver() bool { return t.handedOver.Load() }

// Help calls Progress on the caller's core, unless another goroutine is doing so, and says whether there was work.
func (t *Thread) Help() (worked bool) {
	t.helped.Store(true)
	t.handedOver.Store(false)
	if t.mu.TryLock() {
		worked = t.progress()
		t.mu.Unlock()
	}
	t.Kick()
	return worked
}

// HelpUntil helps until ready holds. It returns false if expired holds first, or if nothing moves for helpFor.
func (t *Thread) HelpUntil(expired func(waited time.Duration) bool, ready func() bool) (isReady bool) {
	const turnsPerGosched = 64
	t.helpers.Add(1)
	start := time.Now()
	for turn, lastWork := 1, time.Duration(0); ; turn++ {
		worked := t.Help()
		if isReady = ready(); isReady {
			break
		}
		now := time.Since(start)
		if worked {
			lastWork = now
		} else if t.crowded || turn%turnsPerGosched == 0 {
			yield()
		} else {
			shm.YieldCore() // Gosched would only wake an idle thread
		}
		if now-lastWork > helpFor || expired(now) {
			break
		}
	}
	switch last := t.helpers.Add(-1) == 0; {
	case !isReady:
		t.HandOver()
	case last && t.parked.Swap(false):
		t.helped.Store(false)
		t.sleeper.wakeAfter(pauseAfterHelp)
	}
	return isReady
}

// yield offers the core to other goroutines and threads, one of which may be the peer.
func yield() {
	runtime.Gosched()
	shm.YieldCore()
}

// Register lets packets name memory, which Go's collector must not own.
func (t *Thread) Register(memory []byte) {
	_ = t.locked(func(n *Transport) error { return n.Register(drain.HostRegion(memory)) }) // if UCX refuses, batches carry it
}

// Unregister undoes Register, and withdraws the memory from the copies under way.
func (t *Thread) Unregister(memory []byte) error {
	return t.locked(func(n *Transport) error { return n.Unregister(shm.Address(memory), n.Progress) })
}

// Withdraw ensures that no packet already submitted to pe reads or writes memory from now on.
func (t *Thread) Withdraw(pe int, memory []byte) error {
	return t.locked(func(n *Transport) error { return n.connections[pe].withdraw(drain.HostRegion(memory)) })
}

// Close stops the proxy. It waits for no peer, so packets that are not done are lost.
func (t *Thread) Close() error {
	t.close()
	t.HandOver()
	<-t.stopped
	return t.sleeper.close()
}
