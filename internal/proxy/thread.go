package proxy

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/kernels/cpu"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

// Thread is the CPU's engine: a goroutine that drains rings and sleeps when they are empty.
type Thread struct {
	failed  func(error)
	kicked  chan struct{}
	stopped chan struct{}
	// inline says that the goroutine could run only when a producer does not, so producers run their own packets.
	inline bool

	mu      sync.Mutex // held while packets run, so that memory stays registered
	readers []drain.Reader
	memory  drain.Regions
	closed  bool
}

// StartThread starts an engine. It calls wrote after it has changed a word for
// the ring of that index, and failed if it stops at a packet that it cannot run.
func StartThread(rings []*sdma.Ring, wrote func(ring int), failed func(error)) *Thread {
	t := &Thread{failed: failed, kicked: make(chan struct{}, 1), stopped: make(chan struct{})}
	t.inline = min(runtime.NumCPU(), runtime.GOMAXPROCS(0)) == 1
	for i, ring := range rings {
		t.readers = append(t.readers, drain.Reader{Ring: ring, Sink: hostSink{ring, func() { wrote(i) }}, Cursor: ring.Done()})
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
func (t *Thread) Flush() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.drain()
}

func (t *Thread) drain() {
	for i := range t.readers {
		if r := &t.readers[i]; r.HasWork() {
			if err := r.Drain(t.memory); err != nil {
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
	t.memory = append(t.memory, drain.Region{Base: shm.Address(memory), Bytes: uint64(len(memory)), Host: memory})
}

// Unregister undoes Register.
func (t *Thread) Unregister(memory []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.memory = t.memory.Without(shm.Address(memory))
}

// Record has the engine note its copies in log from now on, with its rings numbered from first.
func (t *Thread) Record(log *drain.Log, first int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range t.readers {
		t.readers[i].Sink = loggedSink{t.readers[i].Sink, log, first + i}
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

type hostSink struct {
	ring  *sdma.Ring
	wrote func()
}

func (hostSink) Copy(dst, src drain.Region) error {
	if shm.OutgrowsCache(int64(dst.Bytes)) {
		cpu.Stream(dst.Host, src.Host)
	} else {
		cpu.Copy(dst.Host, src.Host)
	}
	return nil
}

// Stores and adds pair with the load of whoever waits on the word.
func (m hostSink) Store(dst drain.Region, value uint64) error {
	if dst.Bytes == 4 {
		shm.At[atomic.Uint32](dst.Host).Store(uint32(value))
	} else {
		shm.At[atomic.Uint64](dst.Host).Store(value)
	}
	m.wrote()
	return nil
}

func (m hostSink) Add(dst drain.Region, value uint64) error {
	shm.At[atomic.Uint64](dst.Host).Add(value)
	m.wrote()
	return nil
}

func (hostSink) Word(p sdma.Packet) error { return drain.Unsupported(p) }

func (m hostSink) Retire(cursor uint64) error {
	m.ring.Retire(cursor)
	m.wrote()
	return nil
}

// loggedMover times a mover whose copies are done when they return.
type loggedSink struct {
	drain.Sink
	log  *drain.Log
	ring int
}

func (m loggedSink) Copy(dst, src drain.Region) error {
	begin := drain.Now()
	err := m.Sink.Copy(dst, src)
	m.log.Add(drain.Transfer{Ring: int64(m.ring), Bytes: int64(dst.Bytes), Begin: begin, End: drain.Now()})
	return err
}
