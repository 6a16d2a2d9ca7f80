package main

import (
	"cmp"
	"math"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/shmem"
)

// clock marks when a PE's work reaches a point.
type clock interface {
	// start forgets the marks so far.
	start() error
	mark() error
	// marks waits for them, and returns them as drain.Now would have.
	marks() ([]int64, error)
}

type hostClock struct{ times []int64 }

func (c *hostClock) start() error            { c.times = nil; return nil }
func (c *hostClock) mark() error             { c.times = append(c.times, drain.Now()); return nil }
func (c *hostClock) marks() ([]int64, error) { return c.times, nil }

// gpuClock marks with a kernel that reads the GPU's timer.
type gpuClock struct {
	pe     *shmem.PE
	call   hip.Call[hip.Ptr]
	times  shmem.Buffer
	made   int
	offset int64 // from the GPU's timer to the host's
}

const mostMarks = 16

// newGPUClock loads a kernel, so no PE may be in a dispatch.
func newGPUClock(pe *shmem.PE, kernels *expertKernels) (*gpuClock, error) {
	kernel, err := kernels.on(pe.Device(), "clock", expertThreads)
	times, allocErr := pe.Alloc(8 * mostMarks)
	return &gpuClock{pe: pe, call: hip.NewCall[hip.Ptr](kernel), times: times}, cmp.Or(err, allocErr)
}

// start also sets the clock: a mark lies within its launch's round trip, so the quickest of several says most.
func (c *gpuClock) start() error {
	var middles [mostMarks]int64
	best, quickest := 0, int64(math.MaxInt64)
	c.made, c.offset = 0, 0
	for i := range middles {
		before := drain.Now()
		if err := cmp.Or(c.mark(), c.pe.Device().Sync(c.pe.Stream())); err != nil {
			return err
		}
		trip := drain.Now() - before
		if middles[i] = before + trip/2; trip < quickest {
			best, quickest = i, trip
		}
	}
	marks, err := c.marks()
	c.made, c.offset = 0, middles[best]-marks[best]
	return err
}

func (c *gpuClock) mark() error {
	*c.call.Args = shmem.Elements[int64](c.times, int64(c.made), 1).DevicePtr()
	c.made++
	return c.call.Launch(c.pe.Stream(), 1)
}

func (c *gpuClock) marks() ([]int64, error) {
	marks := make([]int64, mostMarks)
	err := c.pe.Copy(shmem.HostBuffer(marks), c.times)
	for i := range marks {
		marks[i] += c.offset
	}
	return marks[:c.made], err
}
