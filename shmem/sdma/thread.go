package sdma

import (
	"sync"
	"sync/atomic"

	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/kernels/cpu"
)

// streamFrom is the length from which a copy goes around the cache.
const streamFrom = 1 << 20

// Thread is the CPU's engine: a goroutine that drains rings and sleeps when they are empty.
type Thread struct {
	readers []reader
	kicked  chan struct{}
	stopped chan struct{}

	mu     sync.Mutex // held while packets run, so that memory stays registered
	memory regions
	closed bool
}

// StartThread starts an engine. It calls wrote after it has changed a word for
// the ring of that index, and failed if it stops at a packet that it cannot run.
func StartThread(rings []*Ring, wrote func(ring int), failed func(error)) *Thread {
	t := &Thread{kicked: make(chan struct{}, 1), stopped: make(chan struct{})}
	for i, ring := range rings {
		t.readers = append(t.readers, reader{ring, hostMover{ring, func() { wrote(i) }}, ring.Done()})
	}
	go func() {
		defer close(t.stopped)
		for open := true; open; {
			<-t.kicked
			var err error
			if open, err = t.drain(); err != nil {
				failed(err)
			}
		}
	}()
	return t
}

func (t *Thread) drain() (open bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range t.readers {
		if r := &t.readers[i]; r.hasWork() {
			if err := r.drain(t.memory); err != nil {
				return false, err
			}
		}
	}
	return !t.closed, nil
}

// Kick wakes the engine. It is the CPU's part of ringing a doorbell.
func (t *Thread) Kick() {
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

// Close runs the packets already submitted and stops the engine.
func (t *Thread) Close() {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	t.Kick()
	<-t.stopped
}

type hostMover struct {
	ring  *Ring
	wrote func()
}

func (hostMover) copy(dst, src region) error {
	if dst.bytes >= streamFrom {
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
