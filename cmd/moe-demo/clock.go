package main

import (
	"cmp"
	"math"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/internal/tools/peutil"
	"github.com/moeshmem/moeshmem/shmem"
)

// clock records when a PE's work reaches a point. On a GPU a kernel reads the GPU's timer.
type clock struct {
	pe     *shmem.PE
	call   hip.Call[hip.Ptr]
	times  shmem.Buffer
	made   int
	offset int64 // from the GPU's timer to the host's
}

const mostTimestamps = 16

func (w *worker) newClock() *clock {
	c := &clock{pe: w.pe, times: w.arena.Alloc(8 * mostTimestamps)}
	if w.program != nil {
		c.call = hip.NewCall[hip.Ptr](w.program.Kernels[clockKernel])
	}
	return c
}

// start forgets the timestamps so far, and finds the offset. A timestamp lies within its launch's round trip, so
// the quickest of several round trips bounds the offset best.
func (c *clock) start() error {
	if c.made, c.offset = 0, 0; c.pe.Device() == nil {
		return nil
	}
	var middles [mostTimestamps]int64
	best, quickest := 0, int64(math.MaxInt64)
	for i := range middles {
		before := drain.Now()
		if err := cmp.Or(c.stamp(), c.pe.Device().Sync(c.pe.Stream())); err != nil {
			return err
		}
		trip := drain.Now() - before
		if middles[i] = before + trip/2; trip < quickest {
			best, quickest = i, trip
		}
	}
	timestamps, err := c.timestamps()
	c.made, c.offset = 0, middles[best]-timestamps[best]
	return err
}

func (c *clock) stamp() error {
	next := shmem.Elements[int64](c.times, int64(c.made), 1)
	if c.made++; c.pe.Device() == nil {
		shmem.View[int64](next)[0] = drain.Now()
		return nil
	}
	*c.call.Args = next.DevicePtr()
	return c.call.Launch(c.pe.Stream(), 1)
}

// timestamps waits for the PE's work, and returns the times on the scale of drain.Now.
func (c *clock) timestamps() ([]int64, error) {
	timestamps, err := peutil.Download[int64](c.pe, c.times)
	for i := range timestamps {
		timestamps[i] += c.offset
	}
	return timestamps[:c.made], err
}
