package main

import (
	"cmp"
	"math"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/internal/tools/peutil"
	"github.com/moeshmem/moeshmem/shmem"
)

// clock records when a PE's work reaches a point.
type clock interface {
	// start forgets the timestamps so far.
	start() error
	stamp() error
	// timestamps waits for the PE's work, and returns the times on the scale of drain.Now.
	timestamps() ([]int64, error)
}

type hostClock struct{ times []int64 }

func (c *hostClock) start() error                 { c.times = nil; return nil }
func (c *hostClock) stamp() error                 { c.times = append(c.times, drain.Now()); return nil }
func (c *hostClock) timestamps() ([]int64, error) { return c.times, nil }

// gpuClock takes each timestamp with a kernel that reads the GPU's timer.
type gpuClock struct {
	pe     *shmem.PE
	call   hip.Call[hip.Ptr]
	times  shmem.Buffer
	made   int
	offset int64 // from the GPU's timer to the host's
}

const mostTimestamps = 16

func (w *worker) newClock() clock {
	if w.program == nil {
		return &hostClock{}
	}
	call := hip.NewCall[hip.Ptr](w.program.Kernels[clockKernel])
	return &gpuClock{pe: w.pe, call: call, times: w.arena.Alloc(8 * mostTimestamps)}
}

// start also finds the offset. A timestamp lies within its launch's round trip, so the quickest of several round
// trips bounds the offset best.
func (c *gpuClock) start() error {
	var middles [mostTimestamps]int64
	best, quickest := 0, int64(math.MaxInt64)
	c.made, c.offset = 0, 0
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

func (c *gpuClock) stamp() error {
	*c.call.Args = shmem.Elements[int64](c.times, int64(c.made), 1).DevicePtr()
	c.made++
	return c.call.Launch(c.pe.Stream(), 1)
}

func (c *gpuClock) timestamps() ([]int64, error) {
	timestamps, err := peutil.Download[int64](c.pe, c.times)
	for i := range timestamps {
		timestamps[i] += c.offset
	}
	return timestamps[:c.made], err
}
