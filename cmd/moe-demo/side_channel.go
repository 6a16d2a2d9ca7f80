package main

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/shmem"
)

const (
	leastWindowBytes, mostWindowBytes = 4 << 10, 8 << 20
	slowestHeartbeat                  = 100 * time.Millisecond
)

// sideChannel carries the demo's own messages between PEs. A PE writes its window in the symmetric heap and PE 0
// reads it, which never happens during a step, and so is not in the reported traffic. Every method is collective.
type sideChannel struct {
	pe        *shmem.PE
	window    shmem.Buffer
	heartbeat time.Duration
	onBeat    func()
}

func (c *sideChannel) allGather(mine int64) ([]int64, error) {
	return control.GatherValues(&endpoint.Of(c.pe).Info().PE, mine)
}

// gather hands every PE's buffer to take, on PE 0 alone: in PE order, a window at a time.
func (c *sideChannel) gather(mine shmem.Buffer, take func(from int, chunk []byte)) error {
	lengths, err := c.allGather(mine.Len())
	var received []byte
	if c.pe.Rank() == 0 {
		received = make([]byte, c.window.Len())
	}
	for from, length := range lengths {
		for at := int64(0); err == nil && at < length; at += c.window.Len() {
			bytes, chunk := min(c.window.Len(), length-at), shmem.Buffer{}
			if c.pe.Rank() == from {
				chunk = mine.Slice(at, bytes)
			}
			if err = cmp.Or(c.pe.Copy(c.window, chunk), c.pe.Barrier()); err == nil && c.pe.Rank() == 0 {
				window := c.window.Slice(0, bytes)
				if from != 0 {
					err = c.pe.Get(window, window, from) // PE 0's own window is unused then
				}
				err = cmp.Or(err, c.pe.Copy(shmem.HostBuffer(received), window))
				take(from, received[:bytes])
			}
			if err == nil {
				err = c.pe.Barrier() // the window may be written again
			}
		}
	}
	return err
}

// withHeartbeat runs work, and returns once every PE's is done. Meanwhile the PEs rendezvous at each
// heartbeat, so that the timeout catches a PE that has failed but not one that is only busy.
func (c *sideChannel) withHeartbeat(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	var workErr error
	done := make(chan struct{})
	go func() {
		defer close(done)
		workErr = work(ctx)
	}()
	// The work must end before the memory that it uses.
	defer func() { cancel(); <-done }()
	for {
		var busy int64
		select {
		case <-done:
			if workErr != nil {
				return workErr
			}
		case <-time.After(c.heartbeat):
			busy = 1
		}
		all, err := c.allGather(busy)
		if c.onBeat(); err != nil || !slices.Contains(all, 1) {
			return err
		}
	}
}
