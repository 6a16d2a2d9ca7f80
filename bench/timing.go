package main

import (
	"cmp"
	"slices"
	"time"

	"github.com/moeshmem/moeshmem/internal/tools/peutil"
	"github.com/moeshmem/moeshmem/kernels/cpu"
	"github.com/moeshmem/moeshmem/shmem"
)

const (
	// samples is how many times the rounds are timed. The median counts.
	samples = 5
	// callsPerGraph is as in bench/peers, so that launch gaps weigh the same on both sides.
	callsPerGraph = 20
	maxRounds     = 1 << 20
)

// time returns the microseconds of one round on the slowest PE. run finishes its work before it returns.
func (j *job) time(run func(rounds int) error) (float64, error) { return j.timeInGroups(1, run) }

// timeInGroups is time for rounds that are quickest in groups of a given size.
func (j *job) timeInGroups(group int, run func(rounds int) error) (us float64, err error) {
	rounds := j.rounds
	if j.budget > 0 {
		rounds, err = j.roundsInBudget(group, maxRounds, run)
	} else if j.warmup > 0 {
		j.roundsRun += j.warmup
		err = run(j.warmup)
	}
	if err != nil {
		return 0, err
	}
	return j.sample(rounds, run)
}

// roundsInBudget warms up, and returns the rounds that fill a sample's share of -budget: at least a group,
// and at most most. Every PE gets the same answer.
func (j *job) roundsInBudget(group, most int, run func(rounds int) error) (rounds int, err error) {
	share := float64(j.budget.Nanoseconds()) / 1e3 / samples
	rounds = group
	// The first try is cold and, being short, mostly times launches. The second corrects its estimate.
	for range 2 {
		us, err := j.timeOnce(rounds, run)
		if err != nil {
			return 0, err
		}
		rounds = max(1, int(min(share/us, float64(most)))/group) * group
	}
	return rounds, nil
}

func (j *job) sample(rounds int, run func(rounds int) error) (_ float64, err error) {
	var times [samples]float64
	for i := range times {
		if times[i], err = j.timeOnce(rounds, run); err != nil {
			return 0, err
		}
	}
	slices.Sort(times[:])
	return times[samples/2], nil
}

func (j *job) timeOnce(rounds int, run func(rounds int) error) (float64, error) {
	if err := j.pe.Barrier(); err != nil {
		return 0, err
	}
	start := time.Now()
	if err := run(rounds); err != nil {
		return 0, err
	}
	elapsed := time.Since(start)
	j.roundsRun += rounds
	// PEs may share cores, so gathering must not start while another PE is still being timed.
	err := j.pe.Barrier()
	all, gatherErr := j.gather(float64(elapsed.Nanoseconds()) / 1e3 / float64(rounds))
	if err = cmp.Or(err, gatherErr); err != nil {
		return 0, err
	}
	return slices.Max(all), nil
}

// timeQueued times one kind of call back to back: on a GPU, by replaying a graph.
func (j *job) timeQueued(call, wait func() error) (us float64, err error) {
	stream := j.pe.Stream()
	if j.pe.Device() == nil {
		return j.time(func(rounds int) error { return repeat(rounds, call) })
	}
	eagerly := func(rounds int) error { return cmp.Or(repeat(rounds, call), wait()) }
	group := min(callsPerGraph, j.rounds)
	if j.budget > 0 {
		if group, err = j.roundsInBudget(1, callsPerGraph, eagerly); err != nil {
			return 0, err
		}
	}
	graph, err := j.pe.Device().Capture(stream, func() error { return repeat(group, call) })
	if err = cmp.Or(err, j.pe.Barrier()); err != nil {
		return 0, err
	}
	us, err = j.timeInGroups(group, func(rounds int) error {
		return cmp.Or(repeat(rounds/group, func() error { return graph.Launch(stream) }), eagerly(rounds%group))
	})
	return us, cmp.Or(err, graph.Close(), j.pe.Barrier())
}

// memoryCopyBytes is what all PEs together copy, and is far more than any cache holds. Tests lower it.
var memoryCopyBytes = 1 << 30

const linkCopyBytes = 32 << 20

// plainCopies copies without the library: through the driver, or with Go's copy.
func (j *job) plainCopies(rounds int, dst, src shmem.Buffer) error {
	device := j.pe.Device()
	if device == nil {
		return repeat(rounds, func() error { return j.pe.Copy(dst, src) })
	}
	return cmp.Or(repeat(rounds, func() error {
		return device.Copy(j.pe.Stream(), dst.DevicePtr(), src.DevicePtr(), src.Len())
	}), device.Sync(j.pe.Stream()))
}

// ceiling is the rate, in bytes a microsecond, that bounds all PEs together. The rate is 0 if there is no floor.
type ceiling struct {
	rate float64
	// ofLink says that the heap is across a link, so only the bytes that cross it count.
	ofLink bool
}

// floorUS returns the least time for an operation that must move so many bytes in the heap and outside it.
func (c ceiling) floorUS(inHeap, outside float64) float64 {
	switch {
	case c.rate == 0:
		return 0
	case c.ofLink:
		return inHeap / c.rate
	}
	return (inHeap + outside) / c.rate
}

// shortestWithFloor is about where the PEs' buffers of a collective stop fitting in a cache.
const shortestWithFloor = 4 << 20

// hasFloor says whether a run measures its ceiling. Across machines the network, not memory, is the limit.
func (o *options) hasFloor(multinode bool) bool {
	return !multinode && (o.sizes == nil || slices.Max(o.sizes) >= shortestWithFloor)
}

// measureCeiling has every PE copy at once, and takes the rate of the fastest kind of copy.
func (j *job) measureCeiling() (err error) {
	if !j.hasFloor(len(j.pe.Machines()) > 1) {
		return nil
	}
	c, rounds := &j.ceiling, 4
	if j.budget > 0 && j.pe.Device() == nil {
		rounds = 1 // one copy already takes far longer than a barrier
	}
	bytes, moved := int64(memoryCopyBytes/j.pe.Size()/4096*4096), 2.0
	arena := peutil.Arena{PE: j.pe}
	allocate := arena.Alloc
	if c.ofLink {
		bytes, moved, allocate = linkCopyBytes, 1, arena.Malloc
	}
	dst, src := allocate(bytes), arena.Alloc(bytes)
	variants := []func(int) error{func(rounds int) error { return j.plainCopies(rounds, dst, src) }}
	if j.pe.Device() == nil {
		variants = append(variants, func(rounds int) error {
			return repeat(rounds, func() error {
				cpu.Stream(shmem.View[byte](dst), shmem.View[byte](src))
				return nil
			})
		})
	}
	if err = cmp.Or(arena.Err, j.fill(src, poison), j.fill(dst, 0)); err != nil {
		return err
	}
	for _, variant := range variants {
		us, variantErr := j.sample(rounds, variant)
		c.rate, err = max(c.rate, moved*float64(bytes)*float64(j.pe.Size())/us), cmp.Or(err, variantErr)
	}
	return cmp.Or(err, arena.Free())
}
