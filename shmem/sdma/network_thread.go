package sdma

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/internal/shm"
)

const (
	// standAsideFor is how long the goroutine leaves the network to a PE that has just served it.
	standAsideFor = 250 * time.Microsecond
	// lendFor is how long a waiting PE serves a network on which nothing moves.
	lendFor = 300 * time.Microsecond
)

// NetworkThread is the CPU's engine for remote PEs: a goroutine that sleeps until a
// producer or the network wakes it. A PE that waits does its work instead, which
// saves two changes of thread for each message.
type NetworkThread struct {
	crowded bool
	changed func()
	failed  func(error)
	sleeper *sleeper
	stopped chan struct{}

	asleep     atomic.Bool // on the network, and not merely standing aside
	parked     atomic.Bool // until the last lender leaves
	helped     atomic.Bool // since the goroutine last looked
	handedOver atomic.Bool
	lenders    atomic.Int32

	mu      sync.Mutex
	network *network // nil once it is closed
	broken  bool
}

func hostRegion(memory []byte) region {
	return region{base: shm.Address(memory), bytes: uint64(len(memory)), host: memory}
}

// StartNetworkThread starts an engine for a heap, and for the rings that NewRemoteRings lays over memory. It
// calls changed after it has changed the heap or a ring, and failed if it stops at a packet that it cannot run.
// crowded says that the process has other PEs.
func StartNetworkThread(place Place, heap, rings []byte, crowded bool, changed func(), failed func(error)) (_ *NetworkThread, err error) {
	t := &NetworkThread{crowded: crowded, changed: changed, failed: failed, stopped: make(chan struct{})}
	if t.network, err = newNetwork(place, hostMemory{}, hostRegion(heap), hostRegion(rings)); err != nil {
		return nil, err
	}
	if t.sleeper, err = newSleeper(t.network.worker.EventFile(), crowded); err != nil {
		t.network.close()
		return nil, err
	}
	go t.run()
	return t, nil
}

func (t *NetworkThread) run() {
	defer close(t.stopped)
	for {
		// Pairs with the end of Lend: either that sees this, or this sees no lender.
		t.parked.Store(true)
		if t.lenders.Load() > 0 {
			t.sleeper.sleep()
			continue
		}
		if t.parked.Store(false); t.helped.Swap(false) {
			t.sleeper.wakeAfter(standAsideFor)
			t.sleeper.sleep()
		} else if !t.serve() {
			return
		}
	}
}

// serve makes a pass, and sleeps if it found nothing. It returns false once the engine has stopped.
func (t *NetworkThread) serve() bool {
	// Pairs with the swap in Kick: either that sees this, or the pass sees its packets.
	t.asleep.Store(true)
	defer t.asleep.Store(false)
	t.mu.Lock()
	running := t.network != nil && !t.broken
	idle := running && !t.pass() && t.network.worker.Arm()
	if idle {
		t.sleeper.wakeOnNetwork()
	}
	t.mu.Unlock()
	if idle {
		t.sleeper.sleep()
	}
	return running
}

func (t *NetworkThread) pass() bool {
	if t.network == nil || t.broken {
		return false
	}
	worked, err := t.network.pass()
	t.conclude(err)
	return worked
}

func (t *NetworkThread) conclude(err error) {
	if err != nil {
		t.broken = true
		t.failed(err)
	}
	if t.network.changed {
		t.network.changed = false
		t.changed()
	}
}

// Kick sees to it that the packets submitted so far leave soon.
func (t *NetworkThread) Kick() {
	if t.asleep.Swap(false) {
		t.sleeper.wakeNow()
	}
}

// HandOver has the goroutine take the network back at once.
func (t *NetworkThread) HandOver() {
	t.helped.Store(false)
	t.handedOver.Store(true)
	t.sleeper.wakeNow()
}

// HandedOver says whether nobody has helped since HandOver.
func (t *NetworkThread) HandedOver() bool { return t.handedOver.Load() }

// Help does the engine's work on the caller's core, unless another is at it, and says whether there was any.
func (t *NetworkThread) Help() (worked bool) {
	t.helped.Store(true)
	t.handedOver.Store(false)
	if t.mu.TryLock() {
		worked = t.pass()
		t.mu.Unlock()
	}
	t.Kick()
	return worked
}

// Lend helps until ready holds, or returns false once nothing has moved for a while, or expired holds.
func (t *NetworkThread) Lend(expired func(waited time.Duration) bool, ready func() bool) (isReady bool) {
	const turnsPerGosched = 64
	t.lenders.Add(1)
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
			offerCore() // Gosched would only wake an idle thread
		}
		if now-lastWork > lendFor || expired(now) {
			break
		}
	}
	switch last := t.lenders.Add(-1) == 0; {
	case !isReady:
		t.HandOver()
	case last && t.parked.Swap(false):
		t.helped.Store(false)
		t.sleeper.wakeAfter(standAsideFor)
	}
	return isReady
}

// yield offers the core to other goroutines and threads, one of which may be the peer.
func yield() {
	runtime.Gosched()
	offerCore()
}

func offerCore() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

func (t *NetworkThread) locked(call func(n *network) error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.network == nil {
		return errors.New("sdma: the network engine is closed")
	}
	defer t.sleeper.wakeNow()
	defer t.conclude(nil)
	return call(t.network)
}

// Card returns what remote PEs pass to Connect.
func (t *NetworkThread) Card() (card []byte, err error) {
	err = t.locked(func(n *network) error {
		card, err = n.card()
		return err
	})
	return card, err
}

// Connect starts to greet a remote PE. Its ring's Link says how that went.
func (t *NetworkThread) Connect(pe int, card []byte) error {
	return t.locked(func(n *network) error { return n.connect(pe, card) })
}

// Drop gives up on a remote PE. Its packets are thrown away from now on.
func (t *NetworkThread) Drop(pe int) error {
	return t.locked(func(n *network) error { return n.drop(pe) })
}

// Register lets packets name memory, which Go's collector must not own.
func (t *NetworkThread) Register(memory []byte) {
	_ = t.locked(func(n *network) error { return n.register(hostRegion(memory)) }) // bundles will carry it
}

// Unregister undoes Register, and withdraws the memory from the copies under way.
func (t *NetworkThread) Unregister(memory []byte) error {
	return t.locked(func(n *network) error { return n.unregister(shm.Address(memory), n.pass) })
}

// Withdraw sees to it that no packet that has been submitted to pe uses memory any more.
func (t *NetworkThread) Withdraw(pe int, memory []byte) error {
	return t.locked(func(n *network) error { return n.links[pe].withdraw(hostRegion(memory)) })
}

// Record has the engine note its copies in log from now on.
func (t *NetworkThread) Record(log *Log) {
	_ = t.locked(func(n *network) error {
		n.log = log
		return nil
	})
}

// Close stops the engine. It waits for no peer, so packets that are not done are lost.
func (t *NetworkThread) Close() error {
	t.mu.Lock()
	t.network.close()
	t.network = nil
	t.mu.Unlock()
	t.HandOver()
	<-t.stopped
	return t.sleeper.close()
}
