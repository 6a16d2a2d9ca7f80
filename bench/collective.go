package main

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/size"
	"github.com/moeshmem/moeshmem/internal/tools/peutil"
	"github.com/moeshmem/moeshmem/shmem"
	"github.com/moeshmem/moeshmem/shmem/collective"
)

// pattern is the shape of a collective. Its size is that of its longer buffer.
type pattern struct {
	// gathers and scatters say that the destination and the source have a share for each PE.
	gathers, scatters, reduces bool
	call                       func(c *collective.Communicator, s shmem.Stream, dst, src shmem.Buffer, typ collective.Type) error
}

var patterns = map[string]pattern{
	"allreduce": {reduces: true, call: func(c *collective.Communicator, s shmem.Stream, dst, src shmem.Buffer, typ collective.Type) error {
		return c.AllReduce(s, dst, src, typ, collective.Sum)
	}},
	"reducescatter": {scatters: true, reduces: true, call: func(c *collective.Communicator, s shmem.Stream, dst, src shmem.Buffer, typ collective.Type) error {
		return c.ReduceScatter(s, dst, src, typ, collective.Sum)
	}},
	"allgather": {gathers: true, call: (*collective.Communicator).AllGather},
	"alltoall":  {gathers: true, scatters: true, call: (*collective.Communicator).AllToAll},
}

// scratchBytes is the default of collective.Config.ScratchBytes.
func scratchBytes(pes int64) int64 { return max(16<<20, pes<<18) }

// buffersInHeap says which of a collective's buffers are symmetric. If the heap is across a link from the GPU, only
// a buffer that peers must write lies there.
func (o *options) buffersInHeap(acrossLink bool) (src, dst bool) {
	return !o.private && !acrossLink, !o.private && (!acrossLink || !patterns[o.name].reduces)
}

// lengths returns the sizes of a pattern's buffers, given that of the longer.
func (p pattern) lengths(bytes, pes int64) (src, dst int64) {
	if p.gathers && !p.scatters {
		return bytes / pes, bytes
	} else if p.scatters && !p.gathers {
		return bytes, bytes / pes
	}
	return bytes, bytes
}

func (o *options) hasRing() bool {
	return o.name == "allreduce" && o.element.Type == collective.Float32
}

// collectiveHeapBytes has room for three buffers and three communicators.
func (o *options) collectiveHeapBytes() int64 {
	pes := int64(o.Config.PEs)
	communicator, smallestMatrix, buffers := 8<<20+scratchBytes(pes)*3/2, 4*abi.TransposeTile*abi.TransposeTile*max(64, pes), int64(3)
	if o.Config.Heap == shmem.HostHeap && o.name != "transpose" {
		buffers = 1
	}
	return buffers*max(slices.Max(o.sizes)+4096, smallestMatrix) + 3*communicator
}

// collectiveRun is one PE's part in timing a collective, in each variant that the flags allow.
type collectiveRun struct {
	*job
	pattern
	usual, stores, fp8 *collective.Communicator
	ring               *ring
	dst, src           shmem.Buffer
}

func timeCollective(j *job) (err error) {
	if err := j.measureCeiling(); err != nil {
		return err
	}
	c := &collectiveRun{job: j, pattern: patterns[j.name]}
	if err := c.open(); err != nil {
		return err
	}
	for _, bytes := range j.sizes {
		if err := c.timeSize(size.RoundUp(bytes, c.element.bytes*int64(j.pe.Size()))); err != nil {
			return err
		}
	}
	for _, communicator := range []*collective.Communicator{c.usual, c.stores, c.fp8} {
		if communicator != nil {
			err = cmp.Or(err, communicator.Close())
		}
	}
	return err
}

func (c *collectiveRun) open() (err error) {
	pe, most := c.pe, slices.Max(c.sizes)+4096
	arena := peutil.Arena{PE: pe}
	allocate := map[bool]func(int64) shmem.Buffer{true: arena.Malloc, false: arena.Alloc}
	communicator := func(wanted bool, config collective.Config) (made *collective.Communicator) {
		if config.Workgroups = c.Exchange.Workgroups; err == nil && wanted {
			made, err = collective.New(pe, config)
		}
		return made
	}
	srcInHeap, dstInHeap := c.buffersInHeap(c.ceiling.ofLink)
	c.src, c.dst = allocate[srcInHeap](most), allocate[dstInHeap](most)
	multinode := len(pe.Machines()) > 1
	err = arena.Err
	c.usual = communicator(true, collective.Config{})
	c.stores = communicator(pe.UsesPackets() && !c.reduces && !multinode, collective.Config{AllGatherSDMABytes: math.MaxInt64, AllToAllSDMABytes: math.MaxInt64})
	c.fp8 = communicator(c.lowPrecision, collective.Config{LowPrecision: true})
	// On a GPU the ring stores through Ptr, which reaches no remote PE.
	if err == nil && srcInHeap && c.hasRing() && (!multinode || pe.Device() == nil) {
		c.ring, err = c.newRing(most)
	}
	return err
}

// allToAllTransfers returns an all-to-all as a send and a receive for each distance between PEs, from 0 on.
func allToAllTransfers(pe *shmem.PE, dst, src shmem.Buffer, typ collective.Type) (transfers []collective.Transfer) {
	pes := pe.Size()
	chunk := func(b shmem.Buffer, rank int) shmem.Buffer {
		return b.Slice(int64(rank)*b.Len()/int64(pes), b.Len()/int64(pes))
	}
	for distance := range pes {
		to, from := (pe.Rank()+distance)%pes, (pe.Rank()+pes-distance)%pes
		transfers = append(transfers, collective.Transfer{Peer: to, Buffer: chunk(src, to), Type: typ},
			collective.Transfer{Receive: true, Peer: from, Buffer: chunk(dst, from), Type: typ})
	}
	return transfers
}

func (c *collectiveRun) timeSize(bytes int64) error {
	pes := int64(c.pe.Size())
	srcBytes, dstBytes := c.lengths(bytes, pes)
	dst, src, bus := c.dst.Slice(0, dstBytes), c.src.Slice(0, srcBytes), float64(pes-1)/float64(pes)
	if c.name == "allreduce" {
		bus *= 2
	}
	if err := c.write(src, c.numbers.input(c.me)); err != nil {
		return err
	}
	shape := line{result: result{Bytes: bytes}, bus: bus}
	if !c.ceiling.ofLink || !c.reduces {
		shape.FloorUS = c.collectiveFloorUS(float64(pes*dst.Len()), float64(pes*src.Len()))
	}
	wrong := func(rounded bool) (int64, error) { return c.wrongElements(c.pattern, dst, rounded) }
	through := func(communicator *collective.Communicator) variant {
		return variant{
			name: communicator.Algorithm, output: dst,
			call:  func() error { return c.call(communicator, c.pe.Stream(), dst, src, c.element.Type) },
			wait:  func() error { return communicator.Wait(c.pe.Stream()) },
			wrong: func() (int64, error) { return wrong(strings.HasSuffix(communicator.Algorithm(), "fp8")) },
		}
	}
	first, err := c.measureVariant(shape, through(c.usual), line{})
	var others []variant
	if strings.HasPrefix(first.Algorithm, "sdma") {
		others = append(others, through(c.stores))
	}
	if c.fp8 != nil {
		others = append(others, through(c.fp8))
	}
	if c.name == "alltoall" {
		grouped, transfers := through(c.usual), allToAllTransfers(c.pe, dst, src, c.element.Type)
		grouped.name = func() string { return "sendrecv" }
		grouped.call = func() error { return c.usual.Group(c.pe.Stream(), transfers...) }
		others = append(others, grouped)
	}
	if c.ring != nil && bytes%(16*pes) == 0 {
		others = append(others, variant{
			name: func() string { return "ring" }, output: dst, wait: c.pe.Quiet,
			call:  func() error { return c.ring.allReduce(dst, src) },
			wrong: func() (int64, error) { return wrong(false) },
		})
	}
	for i := 0; err == nil && i < len(others); i++ {
		_, err = c.measureVariant(shape, others[i], first)
	}
	return cmp.Or(err, c.addPeers(shape, first))
}
