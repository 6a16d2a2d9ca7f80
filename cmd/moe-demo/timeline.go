package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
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

// span is an interval of a PE's work. Its times are on the scale of drain.Now until recordStep makes them wall-clock
// nanoseconds, on which machines agree best.
type span struct {
	Name, Kind, Track string
	Args              map[string]any
	Begin, End        int64
}

// These are the kinds of spans. A tile's arrival and its sending are moments.
const (
	kernelKind, packetKind              = "kernel", "packet"
	arrivedKind, computedKind, sentKind = "arrived", "computed", "sent"
)

func (s span) at(kind, track string, begin, end int64) span {
	s.Kind, s.Track, s.Begin, s.End = kind, track, begin, end
	return s
}

// recorder times one PE's calls and packets.
type recorder struct {
	clock *clock
	calls []string   // call i lies between timestamps 2i and 2i+1
	log   *drain.Log // nil before the first step, and where hardware reads the rings
	// tileTimes has room for the times of every row tile, under -overlap.
	tileTimes shmem.Buffer
}

func (w *worker) newRecorder() *recorder {
	r := &recorder{clock: w.newClock()}
	if w.flags.overlap {
		r.tileTimes = w.arena.Alloc(w.exchange.Arrays()[0].Shape[0] / tileRows * tileTimesBytes)
	}
	return r
}

func (r *recorder) timed(name string, stage func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error { return r.time(name, func() error { return stage(ctx) }) }
}

func (r *recorder) time(name string, call func() error) error {
	r.calls = append(r.calls, name)
	return cmp.Or(r.clock.stamp(), call(), r.clock.stamp())
}

// recordStep runs one more step, whose output must be the same.
func (w *worker) recordStep(ctx context.Context, f *figures) (err error) {
	r := w.recorder
	if r.log == nil {
		if r.log, err = endpoint.Of(w.pe).RecordPackets(); err != nil {
			return err
		}
	}
	calls := w.recordedHalves()
	if w.flags.overlap {
		calls, w.tileClock = w.recordedLayer(), r.tileTimes
		defer func() { w.tileClock = shmem.Buffer{} }()
	}
	r.calls = nil
	if err := cmp.Or(w.pe.Fill(w.tileClock, 0), r.clock.start()); err != nil {
		return err
	}
	extra, since := figures{checksum: f.checksum}, drain.Now()
	if err := cmp.Or(w.runStep(ctx, w.flags.steps+1, &extra, calls), f.note(extra.mismatch)); err != nil {
		return err
	}
	spans, err := r.callSpans()
	transfers := r.transfers(since, extra.Traffic)
	if w.flags.overlap && err == nil {
		var lives []tileLife
		lives, err = w.tileLives()
		w.addPackets(lives, transfers, f.DispatchTraffic, extra.Traffic)
		f.Overlap, spans = summarizeTiles(lives), append(spans, tileSpans(lives)...)
	}
	if w.flags.timeline != "" {
		wall := time.Now().UnixNano() - drain.Now()
		for _, s := range append(spans, packetSpans(transfers)...) {
			f.Spans = append(f.Spans, s.at(s.Kind, s.Track, wall+s.Begin, wall+s.End))
		}
	}
	return err
}

// recordedHalves splits each call into send and receive, so that a packet beside a send shows overlap with work, and
// not with a wait.
func (w *worker) recordedHalves() stages {
	r, ex, stream := w.recorder, w.exchange, w.pe.Stream()
	return stages{
		func(context.Context) error {
			if err := r.time("dispatch send", func() (err error) {
				w.received, err = ex.DispatchSend(stream, w.tokens())
				return err
			}); err != nil {
				return err
			}
			return r.time("dispatch receive", func() error { return ex.DispatchReceive(stream, w.received) })
		},
		r.timed("experts", w.runExperts),
		func(context.Context) error {
			if err := r.time("combine send", func() error { return ex.CombineSend(stream, w.received) }); err != nil {
				return err
			}
			return r.time("combine receive", func() error { return ex.CombineReceive(stream, w.received, w.ownOutput()) })
		},
	}
}

// recordedLayer makes the same calls as a timed step of -overlap.
func (w *worker) recordedLayer() stages {
	r := w.recorder
	calls := stages{r.timed("dispatch", w.dispatch), r.timed("experts", w.runExperts), r.timed("combine", w.combine)}
	if w.expertsBesideCombine() {
		calls[expertStage] = w.runExperts // the tiles show them, as they are not among this goroutine's calls
	}
	return calls
}

func (r *recorder) callSpans() (spans []span, err error) {
	timestamps, err := r.clock.timestamps()
	if err != nil {
		return nil, err
	}
	for i, name := range r.calls {
		spans = append(spans, span{Name: name}.at(kernelKind, "kernels", timestamps[2*i], timestamps[2*i+1]))
	}
	return spans, nil
}

func packetSpans(transfers []drain.Transfer) (spans []span) {
	ends := map[int64]int64{}
	for _, t := range slices.SortedStableFunc(slices.Values(transfers), func(a, b drain.Transfer) int { return cmp.Compare(a.Ring, b.Ring) }) {
		// A network has several packets in flight, and spans of one track must not overlap.
		t.Begin, t.End = max(t.Begin, ends[t.Ring]), max(t.End, ends[t.Ring])
		ends[t.Ring] = t.End
		s := span{Name: fmt.Sprint("copy to PE ", t.Ring), Args: map[string]any{"bytes": t.Bytes}}
		spans = append(spans, s.at(packetKind, fmt.Sprint("packets to PE ", t.Ring), t.Begin, t.End))
	}
	return spans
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

// timeline shows each PE as a process, with a thread for each of its tracks.
type timeline struct {
	origin  int64
	events  []event
	threads map[track]int
}

type track struct {
	pe   int
	name string
}

func (t *timeline) add(batch string, all []figures) {
	if t.threads == nil {
		t.threads, t.origin = map[track]int{}, all[0].Spans[0].Begin
		for _, f := range all {
			for _, s := range f.Spans {
				t.origin = min(t.origin, s.Begin)
			}
		}
	}
	for pe, f := range all {
		for _, s := range f.Spans {
			e := event{
				Name: s.Name, Category: s.Kind, Phase: "X", Time: float64(s.Begin-t.origin) / 1e3, Duration: float64(s.End-s.Begin) / 1e3,
				Args: map[string]any{"batch": batch},
			}
			if maps.Copy(e.Args, s.Args); s.Kind == arrivedKind || s.Kind == sentKind {
				e.Phase = "i"
			}
			e.Process, e.Thread = t.ids(pe, f.Spans[0].Track, s.Track)
			t.events = append(t.events, e)
		}
	}
}

// ids returns the ids of a PE and of one of its tracks, and names them if they are new. Viewers need thread ids that are
// unique and not 0, and a process id that equals that of its first thread.
func (t *timeline) ids(pe int, first, name string) (process, thread int) {
	thread, known := t.threads[track{pe, name}]
	if !known {
		thread = len(t.threads) + 1
		t.threads[track{pe, name}] = thread
	}
	process = t.threads[track{pe, first}]
	if !known && thread == process {
		t.events = append(t.events, naming("process_name", process, process, fmt.Sprint("PE ", pe)))
	}
	if !known {
		t.events = append(t.events, naming("thread_name", process, thread, name))
	}
	return process, thread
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
