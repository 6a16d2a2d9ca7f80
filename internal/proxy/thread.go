// Package proxy runs the packets in rings that no hardware reads. On the CPU the proxy is a goroutine, Thread. On
// NVIDIA it is a child process that drives the copy engines and hosts package netproxy, and a Client talks to it.
//
// That child is the running program, started again. This package's init then serves requests and exits, so main never
// runs, but the inits of packages that Go starts earlier do.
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

// Thread is the CPU's proxy for near PEs: a goroutine that drains rings and sleeps when they are empty.
type Thread struct {
	failed  func(error)
	kicked  chan struct{}
	stopped chan struct{}
	// inline is set on one core, where the goroutine would have to wait for the producer. Producers then drain.
	inline bool

	mu      sync.Mutex // held while packets run, so that memory stays registered
	readers []drain.Reader
	memory  drain.Regions
	closed  bool
}

// StartThread starts a proxy. The proxy calls wrote, with the ring's index, after it has changed a word or a read
// pointer. It calls failed if it stops at a packet that it cannot run.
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

// Help runs the waiting packets on the caller's core, unless another goroutine is running them. That speeds up a caller
// that is about to wait, when no core is free for the proxy.
func (t *Thread) Help() (helped bool) {
	if helped = t.mu.TryLock(); helped {
		defer t.mu.Unlock()
		t.drain()
	}
	return helped
}

// Flush returns once the submitted packets have run, or the proxy has failed.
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

// Kick wakes the proxy. It is the CPU's part of ringing a doorbell.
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
	t.memory = append(t.memory, drain.HostRegion(memory))
}

// Unregister undoes Register.
func (t *Thread) Unregister(memory []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.memory = t.memory.Without(shm.Address(memory))
}

// Record has the proxy add its copies to log from now on, with its rings numbered from first.
func (t *Thread) Record(log *drain.Log, first int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range t.readers {
		t.readers[i].Sink = loggedSink{t.readers[i].Sink, log, first + i}
	}
}

// Close runs the packets already submitted and stops the proxy.
func (t *Thread) Close() {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	t.wake()
	<-t.stopped
}

// hostSink runs packets at once, with the processor's loads and stores.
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
func (s hostSink) Store(dst drain.Region, value uint64) error {
	if dst.Bytes == 4 {
		shm.At[atomic.Uint32](dst.Host).Store(uint32(value))
	} else {
		shm.At[atomic.Uint64](dst.Host).Store(value)
	}
	s.wrote()
	return nil
}

func (s hostSink) Add(dst drain.Region, value uint64) error {
	shm.At[atomic.Uint64](dst.Host).Add(value)
	s.wrote()
	return nil
}

func (hostSink) Word(p sdma.Packet) error { return drain.Unsupported(p) }

func (s hostSink) Retire(cursor uint64) error {
	s.ring.Retire(cursor)
	s.wrote()
	return nil
}

// loggedSink times the copies of a sink that finishes each before it returns.
type loggedSink struct {
	drain.Sink
	log  *drain.Log
	ring int
}

func (s loggedSink) Copy(dst, src drain.Region) error {
	begin := drain.Now()
	err := s.Sink.Copy(dst, src)
	s.log.Add(drain.Transfer{Ring: int64(s.ring), Bytes: int64(dst.Bytes), Begin: begin, End: drain.Now()})
	return err
}
