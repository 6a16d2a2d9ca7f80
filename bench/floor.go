package main

import (
	"cmp"
	"slices"

	"github.com/moeshmem/moeshmem/internal/tools/peutil"
	"github.com/moeshmem/moeshmem/kernels/cpu"
	"github.com/moeshmem/moeshmem/shmem"
)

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
