package main

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/shmem"
)

// quietTime is how long a batch may take before it gets a bar.
const quietTime = time.Second

// progress is PE 0's bar, on a terminal. Elsewhere it draws nothing.
type progress struct {
	bar    *progressbar.ProgressBar // nil while there is none on the screen
	wanted bool

	phase         string
	begun, phases int
	quietUntil    time.Time // zero between batches
}

func newProgress(pe *shmem.PE, phases int) *progress {
	_, err := unix.IoctlGetTermios(int(os.Stderr.Fd()), unix.TCGETS)
	return &progress{wanted: pe.Rank() == 0 && err == nil, phases: phases}
}

func (p *progress) begin(phase string) {
	p.phase, p.begun = phase, p.begun+1
	if p.quietUntil.IsZero() {
		p.quietUntil = time.Now().Add(quietTime)
	}
}

func (p *progress) draw() {
	if !p.wanted || p.quietUntil.IsZero() || time.Now().Before(p.quietUntil) {
		return
	}
	if p.bar == nil {
		p.bar = progressbar.NewOptions(p.phases, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetWidth(30),
			progressbar.OptionThrottle(slowestHeartbeat), progressbar.OptionSetPredictTime(false))
	}
	p.bar.Describe(p.phase)
	_ = p.bar.Set(p.begun - 1)
}

// clear removes the bar until the next phase begins.
func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
	p.bar, p.quietUntil = nil, time.Time{}
}
