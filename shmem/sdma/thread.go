package sdma

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/kernels/cpu"
)

// Thread is the CPU's engine: a goroutine that drains rings and sleeps when they are empty.
type Thread struct {
	failed  func(error)
	kicked  chan struct{}
	stopped chan struct{}
	// inline says that the goroutine could run only when a producer does not, so producers run their own packets.
	inline bool

	mu      sync.Mutex // held while packets run, so that memory stays registered
	readers []reader
	memory  regions
	closed  bool
}

// StartThread starts an engine. It calls wrote after it has changed a word for
// the ring of that index, and failed if it stops at a packet that it cannot run.
func StartThread(rings []*Ring, wrote func(ring int), failed func(error)) *Thread {
	t := &Thread{failed: failed, kicked: make(chan struct{}, 1), stopped: make(chan struct{})}
	t.inline = min(runtime.NumCPU(), runtime.GOMAXPROCS(0)) == 1
	for i, ring := range rings {
		t.readers = append(t.readers, reader{ring: ring, mover: hostMover{ring, func() { wrote(i) }}, cursor: ring.Done()})
	}
	go func() {
		defer close(t.stopped)
		for open := true; open; {
			<-t.kicked
			t.mu.Lock()
			t.drain()
			open = !t.closed
			t.mu.Unlock()
		}
	}()
	return t
}

// Help runs the waiting packets on the caller's core, unless the engine is at
// them. A caller about to wait gains by it when no core is free for the engine.
func (t *Thread) Help() (helped bool) {
	if helped = t.mu.TryLock(); helped {
		defer t.mu.Unlock()
		t.drain()
	}
	return helped
}

// Settle returns once the packets that have been submitted have run, or never will.
func (t *Thread) Settle() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.drain()
}

func (t *Thread) drain() {
	for i := range t.readers {
		if r := &t.readers[i]; r.hasWork() {
			if err := r.drain(t.memory); err != nil {
				t.readers = nil
				t.failed(err)
				return
			}
		}
	}
}

// Kick wakes the engine. It is the CPU's part of ringing a doorbell.
func (t *Thread) Kick() {
	if !t.inline || !t.Help() {
		t.wake()
	}
}

func (t *Thread) wake() {
	select {
	case t.kicked <- struct{}{}:
	default:
	}
}

// Register lets packets name memory, which Go's collector must not own.
func (t *Thread) Register(memory []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.memory = append(t.memory, region{base: shm.Address(memory), bytes: uint64(len(memory)), host: memory})
}

// Unregister undoes Register.
func (t *Thread) Unregister(memory []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.memory = t.memory.without(shm.Address(memory))
}

// Record has the engine note its copies in log from now on, with its rings numbered from first.
func (t *Thread) Record(log *Log, first int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range t.readers {
		t.readers[i].mover = loggedMover{t.readers[i].mover, log, first + i}
	}
}

// Close runs the packets already submitted and stops the engine.
func (t *Thread) Close() {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	t.wake()
	<-t.stopped
}

type hostMover struct {
	ring  *Ring
	wrote func()
}

func (hostMover) copy(dst, src region) error {
	if shm.OutgrowsCache(int64(dst.bytes)) {
		cpu.Stream(dst.host, src.host)
	} else {
		cpu.Copy(dst.host, src.host)
	}
	return nil
}

// Stores and adds pair with the load of whoever waits on the word.
func (m hostMover) store(dst region, value uint64) error {
	if dst.bytes == 4 {
		shm.At[atomic.Uint32](dst.host).Store(uint32(value))
	} else {
		shm.At[atomic.Uint64](dst.host).Store(value)
	}
	m.wrote()
	return nil
}

func (m hostMover) add(dst region, value uint64) error {
	shm.At[atomic.Uint64](dst.host).Add(value)
	m.wrote()
	return nil
}

func (m hostMover) retire(cursor uint64) error {
	m.ring.read.Store(cursor) // pairs with Ring.Done
	m.wrote()
	return nil
}
