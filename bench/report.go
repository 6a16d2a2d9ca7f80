package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/moeshmem/moeshmem/internal/tools/oracle"
	"github.com/moeshmem/moeshmem/shmem"
)

// result is one line of output, ours or a peer's.
type result struct {
	Name   string `json:"name"`
	Peer   string `json:"peer,omitempty"`
	Path   string `json:"path,omitempty"`
	Layout string `json:"layout,omitempty"`
	// Calls is how an exchange was called: whole, split, or split with arithmetic between.
	Calls  calls   `json:"calls,omitempty"`
	Tokens int     `json:"tokens,omitempty"`
	Bytes  int64   `json:"bytes"`
	US     float64 `json:"us"`
	GBPerS float64 `json:"gb_per_s"`
	Wrong  int64   `json:"wrong"`
	// FloorUS is the least bytes that the operation must move, over a copy rate from this run.
	FloorUS float64 `json:"floor_us,omitempty"`
	// Packets and PacketBytes are those of all PEs in one round of an exchange.
	Packets     float64 `json:"packets,omitempty"`
	PacketBytes int64   `json:"packet_bytes,omitempty"`
	// GEMMUS and ExchangeUS time the arithmetic and the exchange alone, and US then times both together.
	// OverLonger is US over the longer of the two.
	GEMMUS     float64 `json:"gemm_us,omitempty"`
	ExchangeUS float64 `json:"exchange_us,omitempty"`
	OverLonger float64 `json:"over_longer,omitempty"`
	// OverPlain marks an elastic exchange, and is its time over that of a plain one.
	OverPlain float64 `json:"over_plain,omitempty"`
	// Kept is the speed of arithmetic beside puts, over its speed alone.
	Kept     float64 `json:"kept,omitempty"`
	Settings string  `json:"settings,omitempty"`
	// OfLink is a move's rate over that of plain copies. CommitUS is how long its commit stops the steps.
	OfLink   float64 `json:"of_link,omitempty"`
	CommitUS float64 `json:"commit_us,omitempty"`
	// DefaultUS is a peer's time with its own default settings, where US is with the best.
	DefaultUS float64 `json:"default_us,omitempty"`
}

// report prints results as they come. Only PE 0 uses it.
type report struct {
	out   io.Writer
	json  bool
	title string
	peers []result
}

func (r *report) add(ours result) (err error) {
	lines := []result{ours}
	var notes []string
	note := func(shown bool, format string, args ...any) {
		if shown {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	note(ours.Calls != "", "%s, %s", ours.Layout, ours.Calls)
	note(ours.OverPlain > 0, "elastic, %.3fx the plain one's time", ours.OverPlain)
	note(ours.Packets > 0, "%.0f packets with %d bytes", ours.Packets, ours.PacketBytes)
	note(ours.OverLonger > 0, "arithmetic alone %.1f us, exchange alone %.1f us, both %.2fx the longer",
		ours.GEMMUS, ours.ExchangeUS, ours.OverLonger)
	note(ours.Settings != "", "%s", ours.Settings)
	note(ours.OfLink > 0, "%.1f%% of the link's rate", 100*ours.OfLink)
	note(ours.CommitUS > 0, "then a commit of %.1f us", ours.CommitUS)
	note(ours.Kept > 0, "arithmetic keeps %.1f%% of its speed", 100*ours.Kept)
	for _, theirs := range r.peers {
		if theirs.Name == ours.Name && theirs.Tokens == ours.Tokens {
			lines = append(lines, theirs)
			note(true, "%s %.1f us (%.2fx)", theirs.Peer, theirs.US, theirs.US/ours.US)
		}
	}
	if r.json {
		for _, line := range lines {
			err = cmp.Or(err, json.NewEncoder(r.out).Encode(line))
		}
		return err
	}
	const row = "%-16s %6s %7s %12v %11s %9s %11s %8s %6v  %s\n"
	heading := []any{"# name", "path", "tokens", "bytes", "time (us)", "GB/s", "floor (us)", "/ floor", "wrong", ""}
	tokens := strings.TrimSuffix(number(ours.Tokens > 0, float64(ours.Tokens)), ".00")
	return r.printRow(row, heading, ours.Name, ours.Path, tokens,
		ours.Bytes, number(true, ours.US), number(ours.Bytes > 0, ours.GBPerS), number(ours.FloorUS > 0, ours.FloorUS),
		number(ours.FloorUS > 0, ours.US/ours.FloorUS), ours.Wrong, strings.Join(notes, ", "))
}

// printRow prints a row of a table. The title and the heading come before the first.
func (r *report) printRow(format string, heading []any, cells ...any) error {
	text := fmt.Sprintf(format, cells...)
	if r.title != "" {
		text, r.title = "# "+r.title+"\n"+fmt.Sprintf(format, heading...)+text, ""
	}
	_, err := io.WriteString(r.out, text)
	return err
}

func number(shown bool, value float64) string {
	if !shown {
		return "-"
	}
	return fmt.Sprintf("%.2f", value)
}

// line is the result of one variant of a collective. As in rccl-tests, the bus bandwidth
// scales the algorithm's bandwidth to what each PE's links carry.
type line struct {
	result
	Algorithm string  `json:"algorithm"`
	BusGBPerS float64 `json:"bus_gb_per_s"`

	bus float64
}

// variant is one implementation of the operation that is compared.
type variant struct {
	name       func() string // is valid once call has run
	call, wait func() error
	output     shmem.Buffer
	wrong      func() (int64, error)
}

// collectiveFloorUS returns 0 for buffers that may fit in a cache.
func (j *job) collectiveFloorUS(written, read float64) float64 {
	if max(written, read) < float64(shortestWithFloor*j.pe.Size()) {
		return 0
	}
	return j.ceiling.floorUS(written, read)
}

// measureVariant times and checks a variant, and prints it beside the first, if there is one.
// Every PE gets the same line.
func (j *job) measureVariant(l line, v variant, first line) (_ line, err error) {
	before, err := j.counters()
	if err = cmp.Or(err, j.fill(v.output, oracle.Poison)); err == nil {
		l.US, err = j.timeQueued(v.call, v.wait)
	}
	if err != nil {
		return l, err
	}
	l.Algorithm = v.name()
	l.Wrong, err = v.wrong()
	err = cmp.Or(err, j.complete(&l.result, before))
	return l, cmp.Or(err, j.printVariant(l, first))
}

func (j *job) addPeers(shape, ours line) (err error) {
	for _, theirs := range j.report.peers {
		if theirs.Bytes == ours.Bytes {
			theirs.FloorUS = shape.FloorUS
			err = cmp.Or(err, j.printVariant(line{result: theirs, Algorithm: theirs.Peer, bus: shape.bus}, ours))
		}
	}
	return err
}

func (j *job) printVariant(l, first line) error {
	const row = "%12v %-12s %6s %11s %11s %11s %8s %8s %6v\n"
	if j.me != 0 {
		return nil
	}
	l.GBPerS = float64(l.Bytes) / l.US / 1e3
	if l.BusGBPerS = l.GBPerS * l.bus; j.json {
		return json.NewEncoder(j.report.out).Encode(l)
	}
	heading := []any{"#      bytes", "algorithm", "path", "time (us)", "alg (GB/s)", "bus (GB/s)", "/ floor", "/ first", "wrong"}
	return j.report.printRow(row, heading, l.Bytes, l.Algorithm, cmp.Or(l.Path, "-"), number(true, l.US), number(true, l.GBPerS),
		number(true, l.BusGBPerS), number(l.FloorUS > 0, l.US/l.FloorUS), number(first.US > 0, l.US/first.US), l.Wrong)
}
