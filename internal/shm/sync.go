package shm

import (
	"encoding/binary"
	"math"
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/internal/abi"
)

// Update does an atomic operation on a word of host memory, and returns the word's old value. Words of 1 and 2 bytes
// can only be set and read. It pairs with the loads of whoever waits on the word.
func Update(word []byte, op uint32, value, expected uint64) (held uint64) {
	switch {
	case len(word) == 8:
		return update(At[atomic.Uint64](word), op, value, expected)
	case len(word) == 4:
		return uint64(update(At[atomic.Uint32](word), op, uint32(value), uint32(expected)))
	case len(word) == 2 && op == abi.AtomicRead:
		return uint64(binary.NativeEndian.Uint16(word))
	case len(word) == 2:
		binary.NativeEndian.PutUint16(word, uint16(value))
	case op == abi.AtomicRead:
		return uint64(word[0])
	default:
		word[0] = byte(value)
	}
	return 0
}

type atomicWord[T any] interface {
	Load() T
	Add(T) T
	Swap(T) T
	CompareAndSwap(T, T) bool
}

func update[T uint32 | uint64](word atomicWord[T], op uint32, value, expected T) T {
	switch op {
	case abi.AtomicRead:
		return word.Load()
	case abi.AtomicAdd:
		return word.Add(value) - value
	case abi.AtomicSet:
		return word.Swap(value)
	}
	for {
		held := word.Load()
		if op == abi.AtomicCompareSwap && held != expected {
			return held
		}
		next := [...]T{abi.AtomicAnd: held & value, abi.AtomicOr: held | value, abi.AtomicXor: held ^ value, abi.AtomicCompareSwap: value}
		if word.CompareAndSwap(held, next[op]) {
			return held
		}
	}
}

const (
	spinsPerCheck = 100
	// yieldFor is how long a waiter offers its core to others before it sleeps.
	yieldFor = 200 * time.Microsecond
	// longestNap bounds the delay when a word changes and nobody calls Ring, as after a plain store.
	longestNap = time.Millisecond

	futexWait = 0
	futexWake = 1
)

// NoSpin has Wait sleep at once.
const NoSpin = -yieldFor

// Bell lets waiters sleep until something they wait for may have changed. It
// works across processes when it lives in shared memory. Zero is ready to use.
type Bell struct {
	rings    atomic.Uint32
	sleepers atomic.Uint32
}

// Ring wakes the waiters. Call it after an atomic store of what they wait for.
func (b *Bell) Ring() {
	// This pairs with the add in Wait: either this sees the sleeper, or the sleeper sees the caller's store.
	if b.sleepers.Load() != 0 {
		b.rings.Add(1)
		_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&b.rings)), futexWake, math.MaxInt32)
	}
}

// Wait spins for spin, then yields briefly, and then sleeps, until ready holds. It calls expired from time to time, and
// returns false if that holds first.
func (b *Bell) Wait(spin time.Duration, expired func(waited time.Duration) bool, ready func() bool) bool {
	var start time.Time
	for spins := 1; !ready(); spins++ {
		if spins%spinsPerCheck != 0 {
			continue
		}
		if start.IsZero() {
			start = time.Now()
			continue
		}
		waited := time.Since(start)
		if expired(waited) {
			return ready()
		}
		if waited > spin {
			runtime.Gosched()
		}
		if waited < spin+yieldFor {
			// Linux often wakes a thread on its waker's core, where spinning would starve it.
			YieldCore()
			continue
		}
		rings := b.rings.Load()
		b.sleepers.Add(1)
		if !ready() {
			nap := unix.NsecToTimespec(longestNap.Nanoseconds())
			_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&b.rings)), futexWait,
				uintptr(rings), uintptr(unsafe.Pointer(&nap)), 0, 0)
		}
		b.sleepers.Add(math.MaxUint32)
	}
	return true
}

// YieldCore offers the core to the system's other threads, as runtime.Gosched offers it to goroutines.
func YieldCore() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
