package netproxy

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/internal/shm"
)

const (
	// standAsideFor is how long the goroutine leaves the network to a PE that has just served it.
	pauseAfterHelp = 250 * time.Microsecond
	// lendFor is how long a waiting PE serves a network on which nothing moves.
	helpFor = 300 * time.Microsecond
)

// Thread is the CPU's engine for remote PEs: a goroutine that sleeps until a
// producer or the network wakes it. A PE that waits does its work instead, which
// saves two changes of thread for each message.
type Thread struct {
	crowded bool
	changed func()
	failed  func(error)
	sleeper *sleeper
	stopped chan struct{}

	asleep     atomic.Bool // on the network, and not merely standing aside
	parked     atomic.Bool // until the last lender leaves
	helped     atomic.Bool // since the goroutine last looked
	handedOver atomic.Bool
	helpers    atomic.Int32

	mu        sync.Mutex
	transport *Transport // nil once it is closed
	broken    bool
}

// StartThread starts an engine for a heap, and for the rings that NewRings lays over memory. It
// calls changed after it has changed the heap or a ring, and failed if it stops at a packet that it cannot run.
// crowded says that the process has other PEs.
func StartThread(place drain.Place, heap, rings []byte, crowded bool, changed func(), failed func(error)) (_ *Thread, err error) {
	t := &Thread{crowded: crowded, changed: changed, failed: failed, stopped: make(chan struct{})}
	if t.transport, err = New(place, hostMemory{}, drain.HostRegion(heap), drain.HostRegion(rings)); err != nil {
		return nil, err
	}
	if t.sleeper, err = newSleeper(t.transport.worker.EventFile(), crowded); err != nil {
		t.transport.Close()
		return nil, err
	}
	go t.run()
	return t, nil
}

func (t *Thread) run() {
	defer close(t.stopped)
	for {
		// Pairs with the end of Lend: either that sees this, or this sees no lender.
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

// serve makes a pass, and sleeps if it found nothing. It returns false once the engine has stopped.
func (t *Thread) serve() bool {
	// Pairs with the swap in Kick: either that sees this, or the pass sees its packets.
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

func (t *Thread) progress() bool {
	if t.transport == nil || t.broken {
		return false
	}
	worked, err := t.transport.Progress()
	t.notify(err)
	return worked
}

func (t *Thread) notify(err error) {
	if err != nil {
		t.broken = true
		t.failed(err)
	}
	if t.transport.changed {
		t.transport.changed = false
		t.changed()
	}
}

// Kick sees to it that the packets submitted so far leave soon.
func (t *Thread) Kick() {
	if t.asleep.Swap(false) {
		t.sleeper.wakeNow()
	}
}

// HandOver has the goroutine take the network back at once.
func (t *Thread) HandOver() {
	t.helped.Store(false)
	t.handedOver.Store(true)
	t.sleeper.wakeNow()
}

// HandedOver says whether nobody has helped since HandOver.
func (t *Thread) HandedOver() bool { return t.handedOver.Load() }

// Help does the engine's work on the caller's core, unless another is at it, and says whether there was any.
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

// Lend helps until ready holds, or returns false once nothing has moved for a while, or expired holds.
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

func (t *Thread) locked(call func(n *Transport) error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.transport == nil {
		return errors.New("sdma: the network engine is closed")
	}
	defer t.sleeper.wakeNow()
	defer t.notify(nil)
	return call(t.transport)
}

// Card returns what remote PEs pass to Connect.
func (t *Thread) Address() (address []byte, err error) {
	err = t.locked(func(n *Transport) error {
		address, err = n.Address()
		return err
	})
	return address, err
}

// Connect starts to greet a remote PE. Its ring's Link says how that went.
func (t *Thread) Connect(pe int, address []byte) error {
	return t.locked(func(n *Transport) error { return n.Connect(pe, address) })
}

// Drop gives up on a remote PE. Its packets are thrown away from now on.
func (t *Thread) Drop(pe int) error {
	return t.locked(func(n *Transport) error { return n.Drop(pe) })
}

// Register lets packets name memory, which Go's collector must not own.
func (t *Thread) Register(memory []byte) {
	_ = t.locked(func(n *Transport) error { return n.Register(drain.HostRegion(memory)) }) // bundles will carry it
}

// Unregister undoes Register, and withdraws the memory from the copies under way.
func (t *Thread) Unregister(memory []byte) error {
	return t.locked(func(n *Transport) error { return n.Unregister(shm.Address(memory), n.Progress) })
}

// Withdraw sees to it that no packet that has been submitted to pe uses memory any more.
func (t *Thread) Withdraw(pe int, memory []byte) error {
	return t.locked(func(n *Transport) error { return n.connections[pe].withdraw(drain.HostRegion(memory)) })
}

// Record has the engine note its copies in log from now on.
func (t *Thread) Record(log *drain.Log) {
	_ = t.locked(func(n *Transport) error {
		n.log = log
		return nil
	})
}

// Close stops the engine. It waits for no peer, so packets that are not done are lost.
func (t *Thread) Close() error {
	t.mu.Lock()
	t.transport.Close()
	t.transport = nil
	t.mu.Unlock()
	t.HandOver()
	<-t.stopped
	return t.sleeper.close()
}
