package sdma

import (
	"fmt"
	"slices"

	"github.com/moeshmem/moeshmem/internal/ucx"
)

// region is memory registered with an engine: where producers see it, and
// where the engine does.
type region struct {
	base, bytes uint64
	host        []byte // for the thread
	device      uint64 // for the process
	// registered is set if UCX can move the bytes by itself.
	registered *ucx.Memory
}

type regions []region

// find returns the part of one region that producers call [at, at+bytes).
func (all regions) find(at, bytes uint64) (region, error) {
	for _, r := range all {
		if offset := at - r.base; offset < r.bytes && bytes <= r.bytes-offset {
			part := region{base: at, bytes: bytes, device: r.device + offset, registered: r.registered}
			if r.host != nil {
				part.host = r.host[offset : offset+bytes]
			}
			return part, nil
		}
	}
	return region{}, fmt.Errorf("sdma: a packet names %d bytes at %#x, outside the memory registered with the engine", bytes, at)
}

func (all regions) without(base uint64) regions {
	return slices.DeleteFunc(all, func(r region) bool { return r.base == base })
}

// mover carries out one ring's packets, in the order of the calls.
type mover interface {
	copy(dst, src region) error
	// store writes 4 or 8 bytes at once.
	store(dst region, value uint64) error
	add(dst region, value uint64) error
	// retire moves the ring's read pointer to cursor once all before is done.
	retire(cursor uint64) error
}

// reader is an engine's side of a ring.
type reader struct {
	ring   *Ring
	mover  mover
	cursor uint64
}

func (r *reader) hasWork() bool { return r.ring.Rung() != r.cursor } // pairs with a producer's ring

// drain hands the mover everything up to the doorbell.
func (r *reader) drain(memory regions) error { return r.drainTo(r.ring.Rung(), memory) }

// drainTo hands the mover everything before end, which has been rung.
func (r *reader) drainTo(end uint64, memory regions) error {
	var held Packet
	for r.cursor != end {
		next, length, err := r.ring.decode(r.cursor, end)
		if err != nil {
			return err
		}
		r.cursor += uint64(length)
		if next.Op == Fence {
			next.Bytes = 4
		}
		if next.Op == Nop || join(&held, next, memory) {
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
	return r.mover.retire(end)
}

// join extends held by next where one operation can do both: adjacent copies,
// since each costs microseconds, and the halves of a word, so that it never tears.
func join(held *Packet, next Packet, memory regions) bool {
	if held.Op != next.Op || held.Dst+held.Bytes != next.Dst {
		return false
	}
	bytes := held.Bytes + next.Bytes
	switch {
	case next.Op == Fence && held.Bytes == 4 && held.Dst%8 == 0:
		held.Value |= next.Value << 32
	case next.Op == Copy && held.Src+held.Bytes == next.Src:
		_, dstErr := memory.find(held.Dst, bytes)
		_, srcErr := memory.find(held.Src, bytes)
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

func (r *reader) run(p Packet, memory regions) error {
	switch p.Op {
	case Nop:
		return nil
	case Word, Poll, Timestamp:
		if remote, is := r.mover.(*link); is && p.Op == Word {
			return remote.word(p)
		}
		return fmt.Errorf("sdma: this engine does not run operation %d", p.Op)
	case Add:
		p.Bytes = 8
	}
	dst, err := memory.find(p.Dst, p.Bytes)
	switch {
	case err != nil:
		return err
	case p.Op == Copy:
		src, err := memory.find(p.Src, p.Bytes)
		if err != nil {
			return err
		}
		return r.mover.copy(dst, src)
	case p.Dst%p.Bytes != 0:
		return fmt.Errorf("sdma: a packet names a word of %d bytes at %#x, which is not aligned", p.Bytes, p.Dst)
	case p.Op == Fence:
		return r.mover.store(dst, p.Value)
	}
	return r.mover.add(dst, p.Value)
}
