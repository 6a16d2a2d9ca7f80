package proxy

import (
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/internal/shm"
)

// A kernel cannot wake a sleeping process, so the proxy polls. It spins just after work, and later naps for longer.
const (
	spinFor      = 50 * time.Millisecond
	shortNapsFor = 2 * time.Second
	shortNap     = 50 * time.Microsecond
	longNap      = time.Millisecond
)

// On a shared core Linux alternates spinning threads in slices of milliseconds, but runs a thread that mostly sleeps as
// soon as it wakes. So a proxy without a core to itself naps where it would spin.
const (
	crowdedNap = 20 * time.Microsecond
	// The core counts as shared if long gaps between sweeps fill a quarter of a window. That holds for crowdedFor.
	longGap    = 500 * time.Microsecond
	window     = 100 * time.Millisecond
	crowdedFor = 2 * time.Second
)

// pacer decides how the proxy waits between sweeps. Its times count from start.
type pacer struct {
	start    time.Time
	oneCore  bool
	lastWork time.Duration

	lastIdle     time.Duration // of the last sweep, if that found nothing and did not nap
	windowStart  time.Duration
	lost         time.Duration
	crowdedUntil time.Duration
}

// newPacer must be called on the polling thread, whose timer slack it sets.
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

// askForShortTurns asks for short time slices, which from Linux 6.12 let a waking thread preempt another, with no
// larger share of the core. It covers all of Go's threads, since the polling one sometimes waits for the others.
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

// rest waits, if at all, between two sweeps.
func (p *pacer) rest(worked, networked bool) {
	if nap := p.napAt(time.Since(p.start), worked); nap > 0 {
		_ = unix.Nanosleep(new(unix.NsecToTimespec(nap.Nanoseconds())), nil) // time.Sleep rounds up to a millisecond
	} else if networked && !worked {
		shm.YieldCore() // a peer on this host, or Linux's network stack, may need the core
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
		// Each gap's weight is capped, since one pause of the whole machine does not show a shared core.
		if p.lost += min(gap, window/16); p.lost > window/4 {
			p.crowdedUntil = now + crowdedFor
		}
	}
	p.lastIdle = now
	return 0
}
