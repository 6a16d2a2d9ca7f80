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

// team is the demo's own talk between PEs. Each writes its window in the symmetric
// heap and PE 0 reads it. That is traffic only across machines, and never during a step.
// Every method is collective.
type team struct {
	pe        *shmem.PE
	window    shmem.Buffer
	heartbeat time.Duration
	onBeat    func()
}

// show lets read see every PE's window, while each holds what its PE gave.
func (t *team) show(mine shmem.Buffer, read func() error) error {
	if err := t.pe.Copy(t.window, mine); err != nil {
		return err
	}
	if err := t.pe.Barrier(); err != nil {
		return err
	}
	if err := read(); err != nil {
		return err
	}
	return t.pe.Barrier()
}

// readWindow fetches a remote PE's into this PE's own, which shows nothing meanwhile.
func (t *team) readWindow(dst shmem.Buffer, peer int) error {
	if !endpoint.Of(t.pe).Info().Near(peer) {
		window := t.window.Slice(0, dst.Len())
		return cmp.Or(t.pe.Get(window, window, peer), t.pe.Copy(dst, window))
	}
	window, err := t.pe.Ptr(t.window, peer)
	if err != nil {
		return err
	}
	return t.pe.Copy(dst, window.Slice(0, dst.Len()))
}

func (t *team) allGather(mine int64) ([]int64, error) {
	return control.GatherValues(&endpoint.Of(t.pe).Info().PE, mine)
}

// gather hands every PE's buffer to take, on PE 0 alone: in PE order, a window at a time.
func (t *team) gather(mine shmem.Buffer, take func(from int, piece []byte)) error {
	lengths, err := t.allGather(mine.Len())
	var landing []byte
	if t.pe.Rank() == 0 {
		landing = make([]byte, t.window.Len())
	}
	for from, length := range lengths {
		for at := int64(0); err == nil && at < length; at += t.window.Len() {
			bytes, piece := min(t.window.Len(), length-at), shmem.Buffer{}
			if t.pe.Rank() == from {
				piece = mine.Slice(at, bytes)
			}
			err = t.show(piece, func() (err error) {
				if t.pe.Rank() == 0 {
					err = t.readWindow(shmem.HostBuffer(landing[:bytes]), from)
					take(from, landing[:bytes])
				}
				return err
			})
		}
	}
	return err
}

// patiently runs work, and returns once every PE's is done. Meanwhile the PEs keep
// meeting, so the deadline catches a PE that is lost but not one that is busy.
func (t *team) patiently(ctx context.Context, work func(context.Context) error) error {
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
		case <-time.After(t.heartbeat):
			busy = 1
		}
		all, err := t.allGather(busy)
		if t.onBeat(); err != nil || !slices.Contains(all, 1) {
			return err
		}
	}
}
