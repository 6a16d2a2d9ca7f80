package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/moeshmem/moeshmem/shmem"
)

// line is the result of one way to do a collective. As in rccl-tests, the bus bandwidth
// scales the algorithm's to what each PE's links carry.
type line struct {
	result
	Algorithm string  `json:"algorithm"`
	BusGBPerS float64 `json:"bus_gb_per_s"`

	bus float64
}

// way is one of the ways that are compared.
type way struct {
	name       func() string // once it has run
	call, wait func() error
	output     shmem.Buffer
	wrong      func() (int64, error)
}

// sheet times ways side by side, and prints them.
type sheet struct {
	*job
	ceiling ceiling
}

// shortestWithFloor is about where the PEs' buffers stop fitting in a cache.
const shortestWithFloor = 4 << 20

func (j *job) newSheet() (s *sheet, err error) {
	s = &sheet{j, ceiling{ofLink: j.pe.Device() != nil && j.Config.Heap == shmem.HostHeap}}
	// Across machines the network, not memory, sets the floor.
	if slices.Max(j.sizes) >= shortestWithFloor && len(j.pe.Machines()) == 1 {
		s.ceiling, err = j.measureCeiling()
	}
	return s, err
}

func (s *sheet) floorUS(written, read float64) float64 {
	if max(written, read) < float64(shortestWithFloor*s.pe.Size()) || s.ceiling.rate == 0 {
		return 0
	}
	return s.ceiling.floorUS(written, read)
}

func (s *sheet) packets() (float64, error) {
	m, err := s.mark()
	all, totalErr := s.total(float64(m.packets))
	return all, cmp.Or(err, totalErr)
}

// measure times and checks a way, and prints it beside the first. Every PE gets the same line.
func (s *sheet) measure(l line, w way, first *line) (_ line, err error) {
	const nan = 0xFF
	if err := s.fill(w.output, nan); err != nil {
		return l, err
	}
	before, err := s.packets()
	if err == nil {
		l.US, err = s.timeQueued(w.call, w.wait)
	}
	if err != nil {
		return l, err
	}
	mine, err := w.wrong()
	wrong, totalErr := s.total(float64(mine))
	after, packetsErr := s.packets()
	if l.Path = "store"; after > before {
		l.Path = "sdma"
	}
	l.Name, l.Algorithm, l.Wrong = s.name, w.name(), int64(wrong)
	s.wrong += l.Wrong
	return l, cmp.Or(err, totalErr, packetsErr, s.print(l, first))
}

func (s *sheet) addPeers(shape, ours line) (err error) {
	for _, theirs := range s.report.peers {
		if theirs.Bytes == ours.Bytes {
			theirs.FloorUS = shape.FloorUS
			err = cmp.Or(err, s.print(line{result: theirs, Algorithm: theirs.Peer, bus: shape.bus}, &ours))
		}
	}
	return err
}

func (s *sheet) print(l line, first *line) error {
	const row = "%12s %-12s %6s %11s %11s %11s %8s %8s %6s\n"
	if s.me != 0 {
		return nil
	}
	r := s.report
	l.GBPerS = float64(l.Bytes) / l.US / 1e3
	if l.BusGBPerS = l.GBPerS * l.bus; r.json {
		return json.NewEncoder(r.out).Encode(l)
	}
	text := ""
	if r.title != "" {
		text = fmt.Sprintf("# %s\n"+row, r.title, "#      bytes", "algorithm", "path", "time (us)", "alg (GB/s)", "bus (GB/s)", "/ floor", "/ first", "wrong")
		r.title = ""
	}
	number := func(value float64) string { return fmt.Sprintf("%.2f", value) }
	overFloor, overFirst := "-", "-"
	if l.FloorUS > 0 {
		overFloor = number(l.US / l.FloorUS)
	}
	if first != nil {
		overFirst = number(l.US / first.US)
	}
	_, err := fmt.Fprintf(r.out, "%s"+row, text, fmt.Sprint(l.Bytes), l.Algorithm, cmp.Or(l.Path, "-"), number(l.US), number(l.GBPerS), number(l.BusGBPerS),
		overFloor, overFirst, fmt.Sprint(l.Wrong))
	return err
}
