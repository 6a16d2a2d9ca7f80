package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/moeshmem/moeshmem/dispatch/balance"
	"github.com/moeshmem/moeshmem/internal/tools/peutil"
	"github.com/moeshmem/moeshmem/shmem"
)

// moveSlots is how many experts a PE's weights are cut into.
const moveSlots = 8

// timeMoves has every PE send all its experts to the next, from private memory and then from the heap.
func timeMoves(j *job) error {
	if j.me == 0 {
		j.report.title = strings.Split(j.report.title, "; median")[0] + fmt.Sprintf("; median of %d moves", samples)
	}
	for _, bytes := range j.sizes {
		bytes = max(bytes/moveSlots, 1) * moveSlots
		arena := peutil.Arena{PE: j.pe}
		private, symmetric := arena.Alloc(bytes), arena.Malloc(bytes)
		err := cmp.Or(arena.Err, j.fill(private, 0), j.fill(symmetric, 0))
		var floorUS float64
		if err == nil && len(j.pe.Machines()) == 1 {
			floorUS, err = j.timePlainMove(symmetric, private)
		}
		if err == nil {
			err = j.timeMove(private, result{Settings: "weights outside the heap", FloorUS: floorUS})
		}
		if err == nil {
			err = j.timeMove(symmetric, result{Settings: "weights in the heap", FloorUS: floorUS})
		}
		if err = cmp.Or(err, arena.Free()); err != nil {
			return err
		}
	}
	return nil
}

// timePlainMove gives the link's rate: every PE copies as many bytes to the next one's heap, without the library.
func (j *job) timePlainMove(symmetric, private shmem.Buffer) (float64, error) {
	theirs, err := j.pe.Ptr(symmetric, (j.me+1)%j.pe.Size())
	if err != nil {
		return 0, err
	}
	return j.sample(1, func(rounds int) error { return j.plainCopies(rounds, theirs, private) })
}

// timeMove times from the call of Move until every PE knows that all weights have arrived, and then Commit on its own.
func (j *job) timeMove(weights shmem.Buffer, r result) error {
	pes := j.pe.Size()
	weightsOf := func(pe int) contents { return randomBytes(j.seed + uint64(pe)<<20) }
	// After so many moves, each PE has the experts that one so far before it began with.
	after := func(moves int) (p balance.Placement) {
		for slot := range moveSlots * pes {
			p.Experts = append(p.Experts, int32((slot+moves*(pes-1)*moveSlots)%(moveSlots*pes)))
		}
		return p
	}
	b, err := balance.New(j.pe, balance.Config{Experts: moveSlots * pes, Slots: moveSlots * pes}, []balance.Array{{Memory: weights, SlotBytes: weights.Len() / moveSlots}})
	if err != nil {
		return err
	}
	defer func() { _ = b.Close() }()
	before, err := j.counters()
	if err := cmp.Or(err, j.write(weights, weightsOf(j.me)), b.Adopt(after(0))); err != nil {
		return err
	}
	// The first move is a warm-up.
	var moveUS, commitUS [1 + samples]float64
	for i := range moveUS {
		if moveUS[i], err = j.timeOnce(1, func(int) error { return moveAndWait(b, after(i+1)) }); err != nil {
			return err
		}
		if commitUS[i], err = j.timeOnce(1, func(int) error { return b.Commit() }); err != nil {
			return err
		}
		wrong, err := j.differences(weights, weightsOf((j.me+(i+1)*(pes-1))%pes))
		if r.Wrong += wrong; err != nil {
			return err
		}
	}
	median := func(times []float64) float64 { return slices.Sorted(slices.Values(times))[samples/2] }
	r.Bytes, r.US, r.CommitUS = weights.Len(), median(moveUS[1:]), median(commitUS[1:])
	r.OfLink = r.FloorUS / r.US
	return j.record(r, before)
}

// moveAndWait sleeps between its polls, as on the CPU the copies need the cores.
func moveAndWait(b *balance.Balancer, next balance.Placement) error {
	err := b.Move(next)
	for ready := false; err == nil && !ready; {
		time.Sleep(50 * time.Microsecond)
		ready, err = b.Ready()
	}
	return err
}
