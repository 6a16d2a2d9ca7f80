package job

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/hip"
)

// A GPU's memory must not be freed while another process has it mapped. So each process of a machine
// holds a shared lock on the control file for as long as it maps heaps. Linux drops the lock when
// the process closes that file, which it does after unmapping them, or when it dies.

// unmapWait is how long Close waits for the other processes, which usually close at the same time.
const unmapWait = time.Second

// exportedHeap is a heap on a GPU that other processes may have mapped.
type exportedHeap struct {
	device *hip.Device
	base   hip.Ptr
	lock   *os.File // a descriptor of its own, as the heap may outlive its PE
}

// keptHeaps are those of closed PEs that a peer still mapped. Each later Open and Close tries them again.
var keptHeaps struct {
	sync.Mutex
	all []exportedHeap
}

// lockHeaps says that this process is about to map the near PEs' heaps. It must close the file after unmapping them.
func (s *starter) lockHeaps(controlFile *os.File) error {
	err := unix.FcntlFlock(controlFile.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Len: 1})
	var fd int
	if err == nil {
		fd, err = unix.FcntlInt(controlFile.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	}
	if err != nil {
		return fmt.Errorf("shmem: locking the job's shared memory: %w", err)
	}
	s.heapLock = os.NewFile(uintptr(fd), "control")
	return nil
}

// freeHeap frees this process's heap, or keeps it until no other maps it.
func (s *starter) freeHeap(device *hip.Device, base hip.Ptr) error {
	if s.heapLock == nil {
		return device.Free(base)
	}
	h := exportedHeap{device, base, s.heapLock}
	for start := time.Now(); h.isMapped() && time.Since(start) < unmapWait; {
		time.Sleep(time.Millisecond)
	}
	keptHeaps.Lock()
	keptHeaps.all = append(keptHeaps.all, h)
	keptHeaps.Unlock()
	return freeKeptHeaps()
}

func (h exportedHeap) isMapped() bool {
	lock := unix.Flock_t{Type: unix.F_WRLCK, Len: 1}
	return unix.FcntlFlock(h.lock.Fd(), unix.F_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}

func freeKeptHeaps() (err error) {
	keptHeaps.Lock()
	defer keptHeaps.Unlock()
	keptHeaps.all = slices.DeleteFunc(keptHeaps.all, func(h exportedHeap) bool {
		if h.isMapped() {
			return false
		}
		err = errors.Join(err, h.device.Free(h.base), h.lock.Close())
		return true
	})
	return err
}
