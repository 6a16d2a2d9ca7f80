package sdma

import (
	"fmt"
	"sync/atomic"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// These are the offsets in a ring's memory. Each cursor has a cache line to itself.
const (
	DoorbellOffset  = 0
	ReadPtrOffset   = 128
	TransfersOffset = 192 // NVIDIA's proxy counts finished transfers here, while it keeps a log
	PacketsOffset   = 256
)

// RingBytes is the size of the rings that proxies drain: 512 ring slots.
const RingBytes = 16 << 10

// Ring is a queue of packets with many producers and one consumer. Cursors count
// bytes and only grow:
//
//	read <= doorbell <= reserved, and doorbell - read < size
//
// Packets before read are done, and those before doorbell are fully written. A producer waits until the next ring slot
// is free, reserves it, writes it, waits until the doorbell reaches it, and moves the doorbell past it. So a producer
// that times out has reserved nothing. kernels/include/moeshmem/queue.h is the GPU's side, which reserves first.
type Ring struct {
	doorbell  *atomic.Uint64
	read      *atomic.Uint64
	transfers *atomic.Uint64
	packets   []byte
	reserved  atomic.Uint64
}

// NewRing lays a ring over memory, which has PacketsOffset bytes and then a power of two, at least 256. The cursors
// keep the values that memory holds.
func NewRing(memory []byte) (*Ring, error) {
	size := len(memory) - PacketsOffset
	if size < 256 || size&(size-1) != 0 {
		return nil, fmt.Errorf("sdma: a ring of %d bytes: give a power of two, at least 256", size)
	}
	r := &Ring{
		doorbell:  shm.At[atomic.Uint64](memory[DoorbellOffset:]),
		read:      shm.At[atomic.Uint64](memory[ReadPtrOffset:]),
		transfers: shm.At[atomic.Uint64](memory[TransfersOffset:]),
		packets:   memory[PacketsOffset:],
	}
	r.reserved.Store(r.doorbell.Load())
	return r, nil
}

// Rung returns the cursor past the last packet submitted.
func (r *Ring) Rung() uint64 { return r.doorbell.Load() }

// Done returns the cursor past the last packet that the consumer has finished.
func (r *Ring) Done() uint64 { return r.read.Load() } // pairs with Retire, or with a copy engine's store

// Retire moves the read pointer to cursor. Only the ring's consumer calls it.
func (r *Ring) Retire(cursor uint64) { r.read.Store(cursor) } // pairs with Done

// Transfers returns the word at TransfersOffset.
func (r *Ring) Transfers() uint64 { return r.transfers.Load() }

// Pending returns the packets other than NOPs that are submitted and not done. The consumer must be stopped.
func (r *Ring) Pending() (packets []Packet, err error) {
	for at, end := r.Done(), r.Rung(); at != end; {
		p, length, err := r.PacketAt(at, end)
		if err != nil {
			return nil, err
		}
		if at += uint64(length); p.Op != Nop {
			packets = append(packets, p)
		}
	}
	return packets, nil
}

// IsReadPtr says whether a cursor that Submit waits on is the consumer's, which means that the ring is full.
func (r *Ring) IsReadPtr(cursor *atomic.Uint64) bool { return cursor == r.read }

// PacketAt decodes the packet at a cursor, which lies before end.
func (r *Ring) PacketAt(cursor, end uint64) (p Packet, length int, err error) {
	size := uint64(len(r.packets))
	if end-cursor > size {
		return p, 0, fmt.Errorf("sdma: the doorbell went from %d to %d, in a ring of %d bytes", cursor, end, size)
	}
	at := cursor & (size - 1)
	return Decode(r.packets[at:min(size, at+end-cursor)])
}

// Slot is the content of one ring slot, which is submitted at once: a Copy, an Add, a Word, or one or two Fences.
type Slot [2]Packet

// Set returns the slot that stores a 64-bit word as two Fences, since the hardware has no 64-bit store. The low half
// goes first, so that a reader never sees a growing counter above its new value.
func Set(dst, value uint64) Slot {
	return Slot{{Op: Fence, Dst: dst, Value: value & 0xFFFFFFFF}, {Op: Fence, Dst: dst + 4, Value: value >> 32}}
}

// Submit queues a slot and returns the cursor past it. Whenever it must wait, it calls stalled with a cursor and the
// value that the cursor has to reach. If the ring is full and stalled returns false, Submit returns false and leaves
// the ring unchanged.
func (r *Ring) Submit(slot Slot, stalled func(cursor *atomic.Uint64, target uint64) bool) (uint64, bool) {
	size := uint64(len(r.packets))
	var start, end uint64
	// The load and the swap pair with other producers' swaps.
	for reserved := false; !reserved; reserved = r.reserved.CompareAndSwap(start, end) {
		start = r.reserved.Load()
		end = start + abi.SlotBytes
		// A ring is never filled to the last slot: hardware would take it for empty.
		if end >= r.Done()+size && !stalled(r.read, end-size+abi.SlotBytes) {
			return 0, false
		}
	}
	var buffer [2 * abi.SlotBytes]byte
	slot[1].Append(slot[0].Append(buffer[:0]))
	copy(r.packets[start%size:], buffer[:abi.SlotBytes])
	// The earlier producers already have their ring slots, so this wait is short and cannot be abandoned.
	for r.Rung() != start {
		stalled(r.doorbell, start)
	}
	r.doorbell.Store(end) // pairs with the loads of the consumer and of the next producer
	return end, true
}
