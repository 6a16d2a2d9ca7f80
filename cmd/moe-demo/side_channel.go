package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/shm"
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
	// elastic has its waits exclude a PE that is overdue.
	elastic bool
}

// errRegrouped ends a gather alike on all survivors.
var errRegrouped = errors.New("a PE was lost while the report was gathered")

// membership is the job's at the last collective call. Unlike PE.Masked, that is the same on all survivors.
func (c *sideChannel) membership() control.Membership { return *endpoint.Of(c.pe).Info().Membership() }

func (c *sideChannel) absent() []int { return control.Members(c.membership().Excluded) }

// collectively makes calls that wait for every PE.
func (c *sideChannel) collectively(calls func() error) error {
	if c.elastic {
		return endpoint.Of(c.pe).Info().Elastically(calls)
	}
	return calls()
}

// barrier is PE.Barrier, unless the job is elastic. That call's quiet would time out on a stalled PE of another machine.
func (c *sideChannel) barrier() error {
	if !c.elastic {
		return c.pe.Barrier()
	}
	_, err := c.allGather(0)
	return err
}

func (c *sideChannel) allGather(mine int64) ([]int64, error) { return gatherAll(c, mine) }

// gatherAll returns every PE's value, which holds no pointers. That of an absent PE is zero.
//
// If a PE is lost during a gather, only some may have heard it. All know of the loss by the end of the next
// rendezvous, and then gather again.
func gatherAll[T any](c *sideChannel, mine T) ([]T, error) {
	info, all := endpoint.Of(c.pe).Info(), make([]T, c.pe.Size())
	return all, c.collectively(func() error {
		for {
			members := c.membership()
			texts, err := info.Gather(string(shm.BytesOf(&mine)))
			if err == nil && c.elastic {
				err = info.FirstFailure(nil)
			}
			if err != nil {
				return err
			}
			if c.membership() == members {
				for pe, text := range texts {
					copy(shm.BytesOf(&all[pe]), text)
				}
				return nil
			}
		}
	})
}

// meet is a barrier that follows a step of a gather. A lost PE explains that step's failure, and spoils the gather.
func (c *sideChannel) meet(failure error) error {
	if failure != nil && !c.elastic {
		return failure
	}
	err := c.barrier()
	if err == nil && len(c.absent()) > 0 {
		return errRegrouped
	}
	return cmp.Or(err, failure)
}

// gather hands every PE's buffer to take, on PE 0 alone: in PE order, a window at a time.
func (c *sideChannel) gather(mine shmem.Buffer, take func(from int, chunk []byte)) error {
	lengths, err := c.allGather(mine.Len())
	if err == nil && len(c.absent()) > 0 {
		return errRegrouped
	}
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
			if err = c.meet(c.pe.Copy(c.window, chunk)); err != nil {
				return err
			}
			if c.pe.Rank() == 0 {
				window := c.window.Slice(0, bytes)
				if from != 0 {
					err = c.pe.Get(window, window, from) // PE 0's own window is unused then
				}
				err = cmp.Or(err, c.pe.Copy(shmem.HostBuffer(received), window))
				take(from, received[:bytes])
			}
			err = c.meet(err) // the window may be written again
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
