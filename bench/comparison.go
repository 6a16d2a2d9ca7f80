package main

import (
	"cmp"
	"encoding/json"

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
