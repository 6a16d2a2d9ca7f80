package netproxy

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/internal/shm"
)

// sleeper blocks a goroutine until an alarm, a timer or the network wakes it. Go's own timers round up to a
// millisecond. It waits in Go's poller, since a blocking system call keeps Go's monitor thread waking every 20 µs. But
// in a process with several PEs it does block: Go polls only on an idle thread, and spinning PEs leave none.
type sleeper struct {
	set, alarm, timer, network int
	file                       *os.File        // of the set
	poller                     syscall.RawConn // nil if crowded
}

func newSleeper(network int, crowded bool) (_ *sleeper, err error) {
	s := &sleeper{network: network}
	var setErr, alarmErr, timerErr error
	s.set, setErr = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	s.alarm, alarmErr = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	s.timer, timerErr = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC)
	err = cmp.Or(setErr, alarmErr, timerErr, unix.SetNonblock(s.set, !crowded),
		s.listen(unix.EPOLL_CTL_ADD, s.alarm, unix.EPOLLET), s.listen(unix.EPOLL_CTL_ADD, s.timer, unix.EPOLLET),
		s.listen(unix.EPOLL_CTL_ADD, network, unix.EPOLLONESHOT))
	s.file = os.NewFile(uintptr(s.set), "sleeper")
	if err == nil && !crowded {
		s.poller, err = s.file.SyscallConn()
	}
	if err != nil {
		_ = s.close()
		return nil, fmt.Errorf("netproxy: making the network proxy's alarms: %w", err)
	}
	return s, nil
}

func (s *sleeper) listen(op, file int, how uint32) error {
	return unix.EpollCtl(s.set, op, file, &unix.EpollEvent{Events: unix.EPOLLIN | how})
}

// The calls below fail only on files that are not open.

func (s *sleeper) wakeNow() {
	one := uint64(1)
	_, _ = unix.Write(s.alarm, shm.BytesOf(&one))
}

func (s *sleeper) wakeAfter(d time.Duration) {
	_ = unix.TimerfdSettime(s.timer, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(d.Nanoseconds())}, nil)
}

// wakeOnNetwork holds for one event.
func (s *sleeper) wakeOnNetwork() { _ = s.listen(unix.EPOLL_CTL_MOD, s.network, unix.EPOLLONESHOT) }

func (s *sleeper) sleep() {
	var events [3]unix.EpollEvent
	if s.poller == nil {
		_, _ = unix.EpollWait(s.set, events[:], -1)
		return
	}
	_ = s.poller.Read(func(uintptr) bool {
		count, _ := unix.EpollWait(s.set, events[:], 0)
		return count != 0
	})
}

func (s *sleeper) close() error {
	return errors.Join(s.file.Close(), unix.Close(s.alarm), unix.Close(s.timer))
}
