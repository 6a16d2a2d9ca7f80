package drain

import (
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/internal/shm"
)

// Now reads the clock of a Log, in nanoseconds. All processes of a machine share it.
func Now() int64 {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &t) // every Linux has this clock
	return t.Nano()
}

// Transfer is a copy that a proxy has made, for one packet or for several that were joined.
type Transfer struct {
	Ring       int64
	Bytes      int64
	Begin, End int64
}

// Log is a circular buffer of one PE's latest transfers. Its writers may be in another process. It has one reader.
type Log struct {
	written   *atomic.Uint64
	transfers []Transfer
	taken     uint64
	adding    sync.Mutex
}

const logHeaderBytes = 64

// LogBytes is the size of a Log that holds so many transfers.
func LogBytes(transfers int) int64 {
	return logHeaderBytes + int64(transfers)*int64(unsafe.Sizeof(Transfer{}))
}

// NewLog lays a log over LogBytes of memory, which starts as zeros.
func NewLog(memory []byte) *Log {
	return &Log{written: shm.At[atomic.Uint64](memory), transfers: shm.View[Transfer](memory[logHeaderBytes:])}
}

// Add appends a transfer, and overwrites the oldest if the log is full.
func (l *Log) Add(t Transfer) {
	l.adding.Lock()
	defer l.adding.Unlock()
	l.transfers[l.written.Load()%uint64(len(l.transfers))] = t
	l.written.Add(1) // pairs with the loads in Take
}

// Take returns the transfers since the last Take, and how many more were overwritten first.
func (l *Log) Take() (transfers []Transfer, lost int) {
	size, end := uint64(len(l.transfers)), l.written.Load()
	first := max(l.taken, end-min(end, size))
	for at := first; at < end; at++ {
		transfers = append(transfers, l.transfers[at%size])
	}
	// The writer may have wrapped around during the copy, and may be writing one more entry.
	overwritten := min(max(l.written.Load()+1, first+size)-size, end) - first
	lost, l.taken = int(first-l.taken+overwritten), end
	return slices.Delete(transfers, 0, int(overwritten)), lost
}
