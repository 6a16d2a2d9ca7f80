package main

import (
	"encoding/json"
	"fmt"
	"os"
)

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
