package drain

import (
	"fmt"
	"slices"

	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

// region is memory registered with an engine: where producers see it, and
// where the engine does.
type Region struct {
	Base, Bytes uint64
	Host        []byte // for the thread
	Device      uint64 // for the process
}

// Holds says whether all of [at, at+bytes) lies in the region.
func (r Region) Holds(at, bytes uint64) bool {
	return at-r.Base < r.Bytes && bytes <= r.Bytes-(at-r.Base)
}

type Regions []Region

// find returns the part of one region that producers call [at, at+bytes).
func (all Regions) Find(at, bytes uint64) (Region, error) {
	for _, r := range all {
		if offset := at - r.Base; r.Holds(at, bytes) {
			part := Region{Base: at, Bytes: bytes, Device: r.Device + offset}
			if r.Host != nil {
				part.Host = r.Host[offset : offset+bytes]
			}
			return part, nil
		}
	}
	return Region{}, fmt.Errorf("sdma: a packet names %d bytes at %#x, outside the memory registered with the engine", bytes, at)
}

func (all Regions) Without(base uint64) Regions {
	return slices.DeleteFunc(all, func(r Region) bool { return r.Base == base })
}

// mover carries out one ring's packets, in the order of the calls.
type Sink interface {
	Copy(dst, src Region) error
	// store writes 4 or 8 bytes at once.
	Store(dst Region, value uint64) error
	Add(dst Region, value uint64) error
	// Word runs a packet that only the network proxy knows. Other sinks return Unsupported.
	Word(p sdma.Packet) error
	// retire moves the ring's read pointer to cursor once all before is done.
	Retire(cursor uint64) error
}

// reader is an engine's side of a ring.
type Reader struct {
	Ring   *sdma.Ring
	Sink   Sink
	Cursor uint64
}

func (r *Reader) HasWork() bool { return r.Ring.Rung() != r.Cursor } // pairs with a producer's ring

// drain hands the mover everything up to the doorbell.
func (r *Reader) Drain(memory Regions) error { return r.DrainTo(r.Ring.Rung(), memory) }

// drainTo hands the mover everything before end, which has been rung.
func (r *Reader) DrainTo(end uint64, memory Regions) error {
	var held sdma.Packet
	for r.Cursor != end {
		next, length, err := r.Ring.PacketAt(r.Cursor, end)
		if err != nil {
			return err
		}
		r.Cursor += uint64(length)
		if next.Op == sdma.Fence {
			next.Bytes = 4
		}
		if next.Op == sdma.Nop || join(&held, next, memory) {
			continue
		}
		if err := r.run(held, memory); err != nil {
			return err
		}
		held = next
	}
	if err := r.run(held, memory); err != nil {
		return err
	}
	return r.Sink.Retire(end)
}

// join extends held by next where one operation can do both: adjacent copies,
// since each costs microseconds, and the halves of a word, so that it never tears.
func join(held *sdma.Packet, next sdma.Packet, memory Regions) bool {
	if held.Op != next.Op || held.Dst+held.Bytes != next.Dst {
		return false
	}
	bytes := held.Bytes + next.Bytes
	switch {
	case next.Op == sdma.Fence && held.Bytes == 4 && held.Dst%8 == 0:
		held.Value |= next.Value << 32
	case next.Op == sdma.Copy && held.Src+held.Bytes == next.Src:
		_, dstErr := memory.Find(held.Dst, bytes)
		_, srcErr := memory.Find(held.Src, bytes)
		overlap := held.Dst < held.Src+bytes && held.Src < held.Dst+bytes
		if dstErr != nil || srcErr != nil || overlap {
			return false
		}
	default:
		return false
	}
	held.Bytes = bytes
	return true
}

func (r *Reader) run(p sdma.Packet, memory Regions) error {
	switch p.Op {
	case sdma.Nop:
		return nil
	case sdma.Word:
		return r.Sink.Word(p)
	case sdma.Poll, sdma.Timestamp:
		return Unsupported(p)
	case sdma.Add:
		p.Bytes = 8
	}
	dst, err := memory.Find(p.Dst, p.Bytes)
	switch {
	case err != nil:
		return err
	case p.Op == sdma.Copy:
		src, err := memory.Find(p.Src, p.Bytes)
		if err != nil {
			return err
		}
		return r.Sink.Copy(dst, src)
	case p.Dst%p.Bytes != 0:
		return fmt.Errorf("sdma: a packet names a word of %d bytes at %#x, which is not aligned", p.Bytes, p.Dst)
	case p.Op == sdma.Fence:
		return r.Sink.Store(dst, p.Value)
	}
	return r.Sink.Add(dst, p.Value)
}

func HostRegion(memory []byte) Region {
	return Region{Base: shm.Address(memory), Bytes: uint64(len(memory)), Host: memory}
}

// Place is a PE's place in a job of several machines.
type Place struct {
	Me, PEs int
	// FirstNear and Near say which PEs share its machine, and have no link.
	FirstNear, Near int
	// Loopback says that the machines are all on this host.
	Loopback bool
}

// Unsupported is the error for a packet that a sink cannot run.
func Unsupported(p sdma.Packet) error {
	return fmt.Errorf("sdma: this proxy does not run operation %d", p.Op)
}
