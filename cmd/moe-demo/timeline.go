package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/internal/tools/peutil"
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

// event is an event in Chrome's Trace Event Format, which Perfetto reads. Times are microseconds.
type event struct {
	Name     string         `json:"name"`
	Category string         `json:"cat,omitempty"`
	Phase    string         `json:"ph"`
	Process  int            `json:"pid"`
	Thread   int            `json:"tid"`
	Time     float64        `json:"ts"`
	Duration float64        `json:"dur"`
	Args     map[string]any `json:"args"`
}

// timeline shows each PE as a process, with a thread for its calls and one for each of its rings.
type timeline struct {
	origin int64
	events []event
	named  map[int]bool // the threads that have a name
}

func (t *timeline) add(batch string, all []figures) {
	if t.named == nil {
		t.named, t.origin = map[int]bool{}, all[0].Spans[0].Begin
		for _, f := range all {
			for _, s := range f.Spans {
				t.origin = min(t.origin, s.Begin)
			}
		}
	}
	for pe, f := range all {
		// Viewers need thread ids that are unique and not 0, and a process id that equals that of its first thread.
		process := 1 + pe*(len(all)+1)
		if !t.named[process] {
			t.events = append(t.events, naming("process_name", process, process, fmt.Sprint("PE ", pe)))
		}
		for _, s := range f.Spans {
			e := event{
				Name: s.Name, Category: "kernel", Phase: "X", Process: process, Thread: process + s.Peer - callTrack,
				Time: float64(s.Begin-t.origin) / 1e3, Duration: float64(s.End-s.Begin) / 1e3, Args: map[string]any{"batch": batch},
			}
			track := "kernels"
			if s.Peer != callTrack {
				e.Category, e.Args["bytes"], track = "packet", s.Bytes, fmt.Sprint("packets to PE ", s.Peer)
			}
			if !t.named[e.Thread] {
				t.events = append(t.events, naming("thread_name", process, e.Thread, track))
			}
			t.events, t.named[e.Thread] = append(t.events, e), true
		}
	}
}

func naming(kind string, process, thread int, name string) event {
	return event{Name: kind, Phase: "M", Process: process, Thread: thread, Args: map[string]any{"name": name}}
}

// write saves the batches so far, so that a later one's failure loses nothing.
func (t *timeline) write(path string) error {
	text, err := json.Marshal(map[string]any{"displayTimeUnit": "ns", "traceEvents": t.events})
	if err == nil {
		err = os.WriteFile(path, text, 0o666)
	}
	if err != nil {
		return fmt.Errorf("-timeline: %w", err)
	}
	return nil
}
