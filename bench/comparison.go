package main

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/moeshmem/moeshmem/internal/tools/oracle"
	"github.com/moeshmem/moeshmem/shmem"
)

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

// comparison times variants side by side, and prints them.
type comparison struct {
	*job
	ceiling ceiling
}

// shortestWithFloor is about where the PEs' buffers stop fitting in a cache.
const shortestWithFloor = 4 << 20

func (j *job) newComparison() (c *comparison, err error) {
	c = &comparison{j, ceiling{ofLink: j.pe.Device() != nil && j.Config.Heap == shmem.HostHeap}}
	// Across machines the network, not memory, sets the floor.
	if slices.Max(j.sizes) >= shortestWithFloor && len(j.pe.Machines()) == 1 {
		c.ceiling, err = j.measureCeiling()
	}
	return c, err
}

func (c *comparison) floorUS(written, read float64) float64 {
	if max(written, read) < float64(shortestWithFloor*c.pe.Size()) || c.ceiling.rate == 0 {
		return 0
	}
	return c.ceiling.floorUS(written, read)
}

// measure times and checks a variant, and prints it beside the first. Every PE gets the same line.
func (c *comparison) measure(l line, v variant, first *line) (_ line, err error) {
	before, err := c.counters()
	if err = cmp.Or(err, c.fill(v.output, oracle.Poison)); err == nil {
		l.US, err = c.timeQueued(v.call, v.wait)
	}
	if err != nil {
		return l, err
	}
	l.Algorithm = v.name()
	l.Wrong, err = v.wrong()
	err = cmp.Or(err, c.complete(&l.result, before))
	return l, cmp.Or(err, c.print(l, first))
}

func (c *comparison) addPeers(shape, ours line) (err error) {
	for _, theirs := range c.report.peers {
		if theirs.Bytes == ours.Bytes {
			theirs.FloorUS = shape.FloorUS
			err = cmp.Or(err, c.print(line{result: theirs, Algorithm: theirs.Peer, bus: shape.bus}, &ours))
		}
	}
	return err
}

func (c *comparison) print(l line, first *line) error {
	const row = "%12v %-12s %6s %11s %11s %11s %8s %8s %6v\n"
	if c.me != 0 {
		return nil
	}
	r := c.report
	l.GBPerS = float64(l.Bytes) / l.US / 1e3
	if l.BusGBPerS = l.GBPerS * l.bus; r.json {
		return json.NewEncoder(r.out).Encode(l)
	}
	overFirst := 0.0
	if first != nil {
		overFirst = l.US / first.US
	}
	heading := []any{"#      bytes", "algorithm", "path", "time (us)", "alg (GB/s)", "bus (GB/s)", "/ floor", "/ first", "wrong"}
	return r.printRow(row, heading, l.Bytes, l.Algorithm, cmp.Or(l.Path, "-"), number(true, l.US), number(true, l.GBPerS),
		number(true, l.BusGBPerS), number(l.FloorUS > 0, l.US/l.FloorUS), number(first != nil, overFirst), l.Wrong)
}
