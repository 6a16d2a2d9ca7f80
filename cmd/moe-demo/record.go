package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/shmem"
)

// span is an interval of a PE's work. Its times are wall-clock nanoseconds, on which machines agree best.
type span struct {
	Name       string
	Peer       int // the packets' destination, or callTrack
	Bytes      int64
	Begin, End int64
}

const callTrack = -1

// recorder times one PE's calls and packets.
type recorder struct {
	clock *clock
	calls []string   // call i lies between timestamps 2i and 2i+1
	log   *drain.Log // nil before the first step, and where hardware reads the rings
}

func (r *recorder) time(name string, call func() error) error {
	r.calls = append(r.calls, name)
	return cmp.Or(r.clock.stamp(), call(), r.clock.stamp())
}

// recordStep runs one more step, whose output must be the same. It splits each call into send and receive, so
// that a packet beside a send shows overlap with work, and not with a wait.
func (w *worker) recordStep(ctx context.Context, f *figures) (err error) {
	r, ex, stream := w.recorder, w.exchange, w.pe.Stream()
	if r.log == nil {
		if r.log, err = endpoint.Of(w.pe).RecordPackets(); err != nil {
			return err
		}
	}
	r.calls = nil
	if err := r.clock.start(); err != nil {
		return err
	}
	extra, since := figures{checksum: f.checksum}, drain.Now()
	err = w.runStep(ctx, w.flags.steps+1, &extra, stages{
		func(context.Context) error {
			if err := r.time("dispatch send", func() (err error) {
				w.received, err = ex.DispatchSend(stream, w.tokens())
				return err
			}); err != nil {
				return err
			}
			return r.time("dispatch receive", func() error { return ex.DispatchReceive(stream, w.received) })
		},
		func(ctx context.Context) error { return r.time("experts", func() error { return w.runExperts(ctx) }) },
		func(context.Context) error {
			if err := r.time("combine send", func() error { return ex.CombineSend(stream, w.received) }); err != nil {
				return err
			}
			return r.time("combine receive", func() error { return ex.CombineReceive(stream, w.received, w.ownOutput()) })
		},
	})
	if err = cmp.Or(err, f.note(extra.mismatch)); err != nil {
		return err
	}
	f.Spans, err = r.spans(since, extra.Traffic)
	return err
}

func (r *recorder) spans(since int64, traffic []shmem.Traffic) (spans []span, err error) {
	timestamps, err := r.clock.timestamps()
	if err != nil {
		return nil, err
	}
	wall := time.Now().UnixNano() - drain.Now()
	for i, name := range r.calls {
		spans = append(spans, span{Name: name, Peer: callTrack, Begin: wall + timestamps[2*i], End: wall + timestamps[2*i+1]})
	}
	ends := map[int64]int64{}
	for _, t := range r.transfers(since, traffic) {
		// A network has several packets in flight, and spans of one track must not overlap.
		t.Begin, t.End = max(t.Begin, ends[t.Ring]), max(t.End, ends[t.Ring])
		ends[t.Ring] = t.End
		spans = append(spans, span{fmt.Sprintf("copy to PE %d", t.Ring), int(t.Ring), t.Bytes, wall + t.Begin, wall + t.End})
	}
	return spans, nil
}

// transfers returns the step's packets. It waits a little for the last, which a proxy logs after its bytes arrive.
func (r *recorder) transfers(since int64, traffic []shmem.Traffic) (all []drain.Transfer) {
	const timeout = time.Second
	var missing int64
	for _, link := range traffic {
		missing += int64(link.PacketBytes)
	}
	for start := time.Now(); r.log != nil && missing > 0 && time.Since(start) < timeout; time.Sleep(time.Millisecond) {
		latest, _ := r.log.Take()
		for _, t := range slices.DeleteFunc(latest, func(t drain.Transfer) bool { return t.Begin < since }) {
			all, missing = append(all, t), missing-t.Bytes
		}
	}
	return all
}
