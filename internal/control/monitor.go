package control

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/internal/abi"
)

const (
	monitorPeriod = 25 * time.Millisecond
	// longestPeriod is the most that one period adds to the clock. The process was stopped for the rest.
	longestPeriod = 100 * time.Millisecond
	// interruptGrace lets a wait that was healthy when Ctrl-C came end by itself.
	interruptGrace = 400 * time.Millisecond
)

// Interrupts counts the process's SIGINTs. The C library sets it before it opens a PE,
// since its callers have no context to cancel.
var Interrupts = func() uint64 { return 0 }

// monitor writes the abi.Liveness of each PE of this process. From that a long wait, on the host or in a kernel,
// learns how long the process has run, which near PEs have died, and whether Ctrl-C has come.
type monitor struct {
	pes     []*PE
	overdue []*overdue // beside pes
	clock   time.Duration

	// exits has a descriptor for each PE of the machine, which becomes ready as its process ends.
	// An elastic job has locks in their place.
	exits  []unix.PollFd
	diedAt map[int]time.Duration // by index in exits

	interrupts    uint64
	interruptedAt time.Duration // of the first that has not been published, or 0
}

// StartMonitor monitors the PEs of this process. exits has the ExitFile of each near PE, if those are processes.
// A kernel's deadline rests on the monitor, so stop it only after everything that waits for kernels.
func StartMonitor(pes []*PE, exits []*os.File) (stop func() error) {
	m := &monitor{pes: pes, diedAt: map[int]time.Duration{}, interrupts: Interrupts()}
	for _, p := range pes {
		m.overdue = append(m.overdue, newOverdue(p))
	}
	for _, exit := range exits {
		m.exits = append(m.exits, unix.PollFd{Fd: int32(exit.Fd()), Events: unix.POLLIN})
	}
	m.advance(monitorPeriod) // waits take a clock of zero for one that they have not read
	last := time.Now()
	return Poll(monitorPeriod, func() (done bool) {
		period := time.Since(last)
		last = last.Add(period)
		m.advance(min(period, longestPeriod))
		return false
	})
}

// Poll calls step on a goroutine, once a period, until step is done or stop is called. stop waits for one last
// step. It may be called again, and it never fails.
func Poll(period time.Duration, step func() (done bool)) (stop func() error) {
	stopping := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		ticker := time.NewTicker(period)
		defer ticker.Stop()
		for done := false; !done; done = step() || done {
			select {
			case <-ticker.C:
			case <-stopping:
				done = true
			}
		}
	})
	return sync.OnceValue(func() error {
		close(stopping)
		running.Wait()
		return nil
	})
}

// advance publishes the state after a period. Its atomics pair with those of Deadline.Passed and of deadline.h.
func (m *monitor) advance(period time.Duration) {
	m.clock += period
	dead, interruptedAt := m.deadPeers(), m.dueInterrupt()
	for _, p := range m.pes {
		lost := dead
		for i := range p.Home.Count {
			pe := p.Home.First + i
			if p.IsExcluded(pe) {
				lost &^= 1 << i
			}
			var ended uint64
			if p.block.excluded.has(pe) && !p.block.slots[pe].alone.Load() {
				ended = 1
			}
			if dead>>i&1 != 0 {
				ended = 1
				p.slot(pe).request.Store(0) // pairs with the load in Joining
			}
			// A near PE that is stopped or dead has no monitor of its own to end its kernels' waits.
			if word := &p.block.liveness[pe].Excluded; atomic.LoadUint64(word) != ended {
				atomic.StoreUint64(word, ended)
			}
		}
		p.ShowSkipped()
		own := p.liveness()
		atomic.StoreUint64(&own.Lost, lost)
		if interruptedAt != 0 {
			// A wait reads the clock only once it is long, so its start looks that much later.
			atomic.StoreUint64(&own.Interrupted, uint64(interruptedAt)+abi.LongWaitNs)
		}
		atomic.StoreUint64(&own.Clock, uint64(m.clock))
		if atomic.SwapUint64(&own.Stuck, 0) != 0 {
			p.AbortUnlessExcluded(fmt.Errorf("PE %d was interrupted (SIGINT) during a wait", p.Me))
		}
	}
	for _, o := range m.overdue {
		o.advance(m.clock)
	}
}

// deadPeers has a bit for each PE of the machine whose process ended some time ago. The delay spares
// the last call of a program that exits without Close, which one PE may finish before another.
func (m *monitor) deadPeers() (dead uint64) {
	if len(m.pes) == 1 && m.pes[0].places != nil {
		p := m.pes[0]
		for i := range p.Home.Count {
			if _, died := m.diedAt[i]; !p.isVacant(p.Home.First + i) {
				delete(m.diedAt, i)
			} else if !died {
				m.diedAt[i] = m.clock
				p.slot(p.Home.First + i).request.Store(0) // pairs with the load in Joining
			}
		}
	} else if len(m.exits) > 1 {
		if ready, err := unix.Poll(m.exits, 0); err == nil && ready > 0 {
			for i := range m.exits {
				if m.exits[i].Revents != 0 {
					m.exits[i].Fd, m.diedAt[i] = -1, m.clock
				}
			}
		}
	}
	for i, at := range m.diedAt {
		if m.clock-at >= abi.DeathGraceNs {
			dead |= 1 << i
		}
	}
	return dead
}

// dueInterrupt returns the time of an interrupt whose grace period has just ended, or 0.
func (m *monitor) dueInterrupt() (at time.Duration) {
	if count := Interrupts(); count != m.interrupts && m.interruptedAt == 0 {
		m.interrupts, m.interruptedAt = count, m.clock
	}
	if m.interruptedAt != 0 && m.clock-m.interruptedAt >= interruptGrace {
		at, m.interruptedAt = m.interruptedAt, 0
	}
	return at
}

// openPidfd is replaced by a test.
var openPidfd = unix.PidfdOpen

// ExitFile returns a file that becomes ready, for whoever is handed it, when this process ends.
func ExitFile() (file *os.File, release func() error, err error) {
	if fd, err := openPidfd(os.Getpid(), 0); err == nil {
		file = os.NewFile(uintptr(fd), "pidfd")
		return file, file.Close, nil
	}
	// Linux before 5.3 has no pidfd. A pipe does as well, unless a forked child keeps it open.
	reader, writer, err := os.Pipe()
	return reader, func() error { return errors.Join(writer.Close(), reader.Close()) }, err
}
