// Package drain is the consumer's side of a ring, which all proxies share. A Reader decodes packets, checks them
// against the registered memory, joins neighbours and hands them to a Sink. Packets hold the producer's addresses,
// which may be those of another process or of a GPU, so a Sink must use a Region's Host or Device, and not its Base.
package drain

import (
	"fmt"
	"slices"

	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

// Region is a range of memory that packets may name.
type Region struct {
	Base, Bytes uint64
	Host        []byte // where the proxy's processor sees it, or nil
	Device      uint64 // where the proxy's GPU context sees it
}

// HostRegion returns the region of memory that producers in this process see at its own address.
func HostRegion(memory []byte) Region {
	return Region{Base: shm.Address(memory), Bytes: uint64(len(memory)), Host: memory}
}

// Slice returns a part of the region.
func (r Region) Slice(offset, bytes uint64) Region {
	part := Region{Base: r.Base + offset, Bytes: bytes, Device: r.Device + offset}
	if r.Host != nil {
		part.Host = r.Host[offset : offset+bytes]
	}
	return part
}

// Within says whether all of r lies in whole.
func (r Region) Within(whole Region) bool {
	offset := r.Base - whole.Base
	return offset < whole.Bytes && r.Bytes <= whole.Bytes-offset
}

// Regions is all the memory that is registered with a proxy.
type Regions []Region

// Find returns the part of one region that producers address as [at, at+bytes).
func (all Regions) Find(at, bytes uint64) (Region, error) {
	for _, r := range all {
		if (Region{Base: at, Bytes: bytes}).Within(r) {
			return r.Slice(at-r.Base, bytes), nil
		}
	}
	return Region{}, fmt.Errorf("proxy: a packet names %d bytes at %#x, outside the memory registered with the proxy", bytes, at)
}

// Without removes the region at base.
func (all Regions) Without(base uint64) Regions {
	return slices.DeleteFunc(all, func(r Region) bool { return r.Base == base })
}

// Sink runs one ring's packets, in the order of the calls.
type Sink interface {
	Copy(dst, src Region) error
	// Store writes 4 or 8 bytes atomically.
	Store(dst Region, value uint64) error
	Add(dst Region, value uint64) error
	// Word runs a packet that only the network proxy knows. Other sinks return Unsupported.
	Word(p sdma.Packet) error
	// Retire moves the ring's read pointer to cursor, once the earlier calls have taken effect.
	Retire(cursor uint64) error
}

// Reader feeds a ring's packets to a sink. Cursor lies past the last packet that the sink has been given.
type Reader struct {
	Ring   *sdma.Ring
	Sink   Sink
	Cursor uint64
}

// HasWork says whether packets are waiting.
func (r *Reader) HasWork() bool { return r.Ring.Rung() != r.Cursor } // pairs with a producer's store of the doorbell

// Drain hands the sink everything up to the doorbell.
func (r *Reader) Drain(memory Regions) error { return r.DrainTo(r.Ring.Rung(), memory) }

// DrainTo hands the sink everything before end, which must not lie past the doorbell.
func (r *Reader) DrainTo(end uint64, memory Regions) error {
	var pending sdma.Packet
	for r.Cursor != end {
		next, length, err := r.Ring.PacketAt(r.Cursor, end)
		if err != nil {
			return err
		}
		r.Cursor += uint64(length)
		if next.Op == sdma.Fence {
			next.Bytes = 4
		}
		if next.Op == sdma.Nop || join(&pending, next, memory) {
			continue
		}
		if err := r.run(pending, memory); err != nil {
			return err
		}
		pending = next
	}
	if err := r.run(pending, memory); err != nil {
		return err
	}
	return r.Sink.Retire(end)
}

// join extends pending by next if one operation can do both. It joins adjacent copies, since each costs microseconds,
// and the two halves of a 64-bit word, so that no reader sees half of a store.
func join(pending *sdma.Packet, next sdma.Packet, memory Regions) bool {
	if pending.Op != next.Op || pending.Dst+pending.Bytes != next.Dst {
		return false
	}
	bytes := pending.Bytes + next.Bytes
	switch {
	case next.Op == sdma.Fence && pending.Bytes == 4 && pending.Dst%8 == 0:
		pending.Value |= next.Value << 32
	case next.Op == sdma.Copy && pending.Src+pending.Bytes == next.Src:
		_, dstErr := memory.Find(pending.Dst, bytes)
		_, srcErr := memory.Find(pending.Src, bytes)
		overlap := pending.Dst < pending.Src+bytes && pending.Src < pending.Dst+bytes
		if dstErr != nil || srcErr != nil || overlap {
			return false
		}
	default:
		return false
	}
	pending.Bytes = bytes
	return true
}

func (r *Reader) run(p sdma.Packet, memory Regions) error {
	switch p.Op {
	case sdma.Nop:
		return nil
	case sdma.Word:
		return r.Sink.Word(p)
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
		return fmt.Errorf("proxy: a packet names a word of %d bytes at %#x, which is not aligned", p.Bytes, p.Dst)
	case p.Op == sdma.Fence:
		return r.Sink.Store(dst, p.Value)
	}
	return r.Sink.Add(dst, p.Value)
}

// Place is a PE's position in its job.
type Place struct {
	Me, PEs int
	// The Near PEs from FirstNear on share its machine, and need no network connection.
	FirstNear, Near int
	// Loopback says that the machines are all on this host.
	Loopback bool
	// ListenAt is this host's IP address on the job's network, if that is known.
	ListenAt string
}

// Unsupported is the error for a packet that a sink cannot run.
func Unsupported(p sdma.Packet) error {
	return fmt.Errorf("proxy: this proxy does not run operation %d", p.Op)
}
