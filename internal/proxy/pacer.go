package proxy

import (
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/internal/shm"
)

// A kernel cannot wake a sleeping process, so the proxy polls: without pause
// just after work, and ever more lazily when none comes.
const (
	spinFor      = 50 * time.Millisecond
	shortNapsFor = 2 * time.Second
	shortNap     = 50 * time.Microsecond
	longNap      = time.Millisecond
)

// Linux runs a spinner and its rival on a core by turns of milliseconds, but lets a thread that mostly
// sleeps in as soon as it wakes. So a proxy without a core to itself naps where it would spin.
const (
	crowdedNap = 20 * time.Microsecond
	// It has none if it loses a quarter of a window in long gaps. After crowdedFor it tries again.
	longGap    = 500 * time.Microsecond
	window     = 100 * time.Millisecond
	crowdedFor = 2 * time.Second
)

// pacer says how the proxy waits between sweeps. Its times count from start.
type pacer struct {
	start    time.Time
	oneCore  bool
	lastWork time.Duration

	lastIdle     time.Duration // of the last sweep, if that found nothing and did not nap
	windowStart  time.Duration
	lost         time.Duration
	crowdedUntil time.Duration
}

// newPacer is for the calling thread.
func newPacer() *pacer {
	// By default a nap may last 50 µs longer than was asked.
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 1, 0, 0, 0)
	p := &pacer{start: time.Now(), oneCore: isBoundToOneCore(0)}
	if p.oneCore {
		askForShortTurns()
	}
	return p
}

func isBoundToOneCore(pid int) bool {
	var cores unix.CPUSet
	return unix.SchedGetaffinity(pid, &cores) == nil && cores.Count() == 1
}

// askForShortTurns lets this process's threads cut into another's turn when they wake, from Linux 6.12 on.
// Their share of the core stays the same. Go's own threads need it too, as the polling one waits for them at times.
func askForShortTurns() {
	const turn = 100 * time.Microsecond
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		if attributes, err := unix.SchedGetAttr(id, 0); err == nil && attributes.Policy == unix.SCHED_NORMAL {
			attributes.Runtime = uint64(turn.Nanoseconds())
			_ = unix.SchedSetAttr(id, attributes, 0)
		}
	}
}

// rest follows each sweep.
func (p *pacer) rest(worked, networked bool) {
	if nap := p.napAt(time.Since(p.start), worked); nap > 0 {
		_ = unix.Nanosleep(new(unix.NsecToTimespec(nap.Nanoseconds())), nil) // time.Sleep rounds up to a millisecond
	} else if networked && !worked {
		shm.YieldCore() // to the peer, if it is on this host, or to the system's own work on the network
	}
}

// napAt returns how long to sleep after a sweep that ended at now.
func (p *pacer) napAt(now time.Duration, worked bool) time.Duration {
	lastIdle := p.lastIdle
	p.lastIdle = 0
	switch idle := now - p.lastWork; {
	case worked:
		p.lastWork = now
		return 0
	case idle >= shortNapsFor:
		return longNap
	case idle >= spinFor:
		return shortNap
	case p.oneCore || now < p.crowdedUntil:
		return crowdedNap
	}
	if now-p.windowStart > window {
		p.windowStart, p.lost = now, 0
	}
	if gap := now - lastIdle; lastIdle != 0 && gap > longGap {
		// One very long gap, as when the machine was paused, says nothing of the next.
		if p.lost += min(gap, window/16); p.lost > window/4 {
			p.crowdedUntil = now + crowdedFor
		}
	}
	p.lastIdle = now
	return 0
}
