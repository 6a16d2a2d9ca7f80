package endpoint

import (
	"context"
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
	// longestPeriod is what a period adds to the clock at most. The process was stopped for the rest.
	longestPeriod = 100 * time.Millisecond
	// interruptGrace lets a wait that was healthy when Ctrl-C came end by itself.
	interruptGrace = 400 * time.Millisecond
)

// Interrupts counts the process's SIGINTs. The C library sets it before it opens a PE,
// since its callers have no context to cancel.
var Interrupts = func() uint64 { return 0 }

// monitor keeps the abi.Liveness of each PE of this process, from which long waits learn
// what they cannot see for themselves. deadline.go and wait.h read it.
type monitor struct {
	node  *Node
	pes   []*PE
	clock time.Duration

	// exits has a descriptor for each PE of the machine, which becomes ready as its process ends.
	exits  []unix.PollFd
	diedAt map[int]time.Duration // by index in exits

	interrupts    uint64
	interruptedAt time.Duration // of the first that has not been published, or 0
}

// startMonitor runs a monitor until Close. A kernel's deadline rests on it, so it
// must start before, and so end after, all that waits for kernels.
func (n *Node) startMonitor(pes []*PE, members []member) {
	m := &monitor{node: n, pes: pes, diedAt: map[int]time.Duration{}, interrupts: Interrupts()}
	if home := pes[0].Home; n.process != nil {
		for _, peer := range members[home.First:][:home.Count] {
			m.exits = append(m.exits, unix.PollFd{Fd: int32(peer.exit.Fd()), Events: unix.POLLIN})
		}
	}
	m.advance(monitorPeriod) // waits take a clock of zero for one that they have not read
	stopping, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { m.run(stopping) })
	n.onClose(func() error {
		stop()
		running.Wait()
		return nil
	})
}

func (m *monitor) run(stopping context.Context) {
	ticker := time.NewTicker(monitorPeriod)
	defer ticker.Stop()
	for last := time.Now(); ; {
		select {
		case <-stopping.Done():
			return
		case <-ticker.C:
			period := time.Since(last)
			last = last.Add(period)
			m.advance(min(period, longestPeriod))
		}
	}
}

// advance publishes the state after a period. Its atomics pair with those of deadline.passed, on host and device.
func (m *monitor) advance(period time.Duration) {
	m.clock += period
	dead, interruptedAt := m.deadPeers(), m.dueInterrupt()
	for _, p := range m.pes {
		lost := dead
		for i := range p.Home.Count {
			pe := p.Home.First + i
			if p.IsMasked(pe) {
				lost &^= 1 << i
			}
			// A neighbour that is stopped or dead has no monitor to end its kernels' waits.
			if dead>>i&1 != 0 || m.node.control.masked.has(pe) {
				atomic.StoreUint64(&m.node.control.liveness[pe].Excluded, 1)
			}
		}
		own := p.liveness()
		atomic.StoreUint64(&own.Lost, lost)
		if interruptedAt != 0 {
			// A wait reads the clock only once it is long.
			atomic.StoreUint64(&own.Interrupted, uint64(interruptedAt)+abi.LongWaitNs)
		}
		atomic.StoreUint64(&own.Clock, uint64(m.clock))
		if atomic.SwapUint64(&own.Stuck, 0) != 0 {
			m.node.AbortUnlessMasked(p.Me, fmt.Errorf("PE %d was interrupted (SIGINT) during a wait", p.Me))
		}
	}
}

// deadPeers has a bit for each PE of the machine whose process ended some time ago. The delay spares
// the last call of a program that exits without Close, which one PE may finish before another.
func (m *monitor) deadPeers() (dead uint64) {
	if len(m.exits) > 1 {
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

// dueInterrupt returns the time of an interrupt whose grace has just passed, or 0.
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

// exitFile returns a file that becomes ready, for whoever is handed it, when this process ends.
func (n *Node) exitFile() (*os.File, error) {
	if fd, err := openPidfd(os.Getpid(), 0); err == nil {
		file := os.NewFile(uintptr(fd), "pidfd")
		n.onClose(file.Close)
		return file, nil
	}
	// Linux before 5.3 has no pidfd. A pipe does as well, unless a forked child keeps it open.
	reader, writer, err := os.Pipe()
	if err == nil {
		n.onClose(reader.Close)
		n.onClose(writer.Close)
	}
	return reader, err
}
