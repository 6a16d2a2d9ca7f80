package collective

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/kernels/cpu"
	"github.com/moeshmem/moeshmem/shmem"
)

// channelState is what the CPU keeps of a channel between groups.
type channelState struct {
	sync.Mutex
	sequence uint32 // counts its transfers
}

// cpuChannel is a group's work on one channel. A transfer is a single stripe here.
type cpuChannel struct {
	*cpuRunner
	transfers []transfer // those that are left
	state     *channelState
	peer, pe  int
	side      int // 0 for sends and 1 for receives
	first     abi.Status

	// These belong to the current transfer.
	met, direct     bool
	taken           int64  // steps
	place, capacity int64  // of the receiver's buffer, or of its slots
	inFlight        []byte // the source that packets may still name
}

func (c *cpuChannel) open() {
	t := &c.transfers[0]
	c.state, c.peer, c.side = &c.channels[t.channel()], int(t.Peer), t.channel()%2
	c.pe = c.config.Team.PE(c.peer)
	c.state.Lock()
	c.begin()
}

// close waits until no packet names a source, and returns the channel's first fault.
func (c *cpuChannel) close() abi.Status {
	defer c.state.Unlock()
	if c.inFlight != nil && c.drain(nil) != nil {
		c.abort(abi.AbortForQueue)
	}
	return c.first
}

func (c *cpuChannel) ended() bool { return len(c.transfers) == 0 }

func (c *cpuChannel) stamp() uint64 { return uint64(c.state.sequence) << abi.HeaderBits }

// mailFrom returns what a rank writes in this member's heap.
func (c *cpuChannel) mailFrom(rank int) *abi.PairMail {
	return shm.At[abi.PairMail](c.heaps[c.rank][c.mail+c.layout.pairs+int64(rank)*int64(unsafe.Sizeof(abi.PairMail{})):])
}

// tell sets the peer's copy of a word of mailFrom(c.rank), after all that has been sent to it.
func (c *cpuChannel) tell(word *uint64, value uint64) error {
	offset := int64(uintptr(unsafe.Pointer(word)) - uintptr(unsafe.Pointer(&c.heaps[c.rank][0])))
	if c.inFlight == nil {
		return c.storeOn(c.peer, offset, value)
	}
	return c.cpu.Signal(endpoint.Signal{Offset: offset, Value: value, Op: abi.SignalSet}, c.pe)
}

// begin posts the header of the next transfer, if there is one.
func (c *cpuChannel) begin() {
	if c.ended() {
		return
	}
	t := &c.transfers[0]
	if t.Absent != 0 {
		c.failRest()
		return
	}
	c.state.sequence++
	c.met, c.taken, c.place = false, 0, 0
	if t.Direct != 0 {
		c.place, _ = c.offsetOf(t.buffer)
	}
	to := &c.mailFrom(c.rank).Headers[c.side][c.state.sequence%2]
	if c.tell(&to.Terms, c.stamp()|1<<abi.StripesShift|uint64(t.Tag)) != nil || c.tell(&to.Place, c.stamp()|uint64(c.place)) != nil ||
		c.tell(&to.Description, c.stamp()|t.Description) != nil {
		c.abort(abi.AbortForQueue)
	}
}

// theirHeader returns the other end's header, and says whether it is this transfer's.
func (c *cpuChannel) theirHeader() (h abi.TransferHeader, arrived bool) {
	from := &c.mailFrom(c.peer).Headers[1-c.side][c.state.sequence%2]
	// These pair with the other end's stores in begin.
	h.Description = atomic.LoadUint64(&from.Description) ^ c.stamp()
	h.Terms, h.Place = atomic.LoadUint64(&from.Terms)^c.stamp(), atomic.LoadUint64(&from.Place)^c.stamp()
	return h, h.Description|h.Terms|h.Place <= headerMask
}

func (c *cpuChannel) steps() int64 { return ceilDiv(c.transfers[0].buffer.Len(), c.capacity) }

// abortWord is 0 until either member gives up on the other. It pairs with the stores in abort.
func (c *cpuChannel) abortWord() uint64 { return atomic.LoadUint64(&c.mailFrom(c.peer).Abort) }

// ready says whether the channel can go on without waiting.
func (c *cpuChannel) ready() bool {
	var needed int64
	switch {
	case c.abortWord() != 0:
		return true
	case !c.met:
		_, arrived := c.theirHeader()
		return arrived
	case c.side == 1:
		needed = c.taken + 1
	case !c.direct:
		needed = c.taken - 1
	}
	flag := atomic.LoadUint64(&c.mailFrom(c.peer).Steps[1-c.side][0]) // pairs with the other end's store in move
	return needed <= 0 || (uint32(flag>>abi.SequenceShift) == c.state.sequence && int64(uint32(flag)) >= needed)
}

// proceed takes one step if it can. Otherwise it gives up, unless the group's wait ended in time.
func (c *cpuChannel) proceed(inTime bool) {
	switch {
	case c.ended():
	case !inTime:
		c.abort(abi.AbortForPeer)
	case !c.ready():
	case c.abortWord() != 0:
		c.abort(abi.AbortForPeer)
	case !c.met && !c.meet():
		c.next()
	case !c.ready():
	case c.move() != nil:
		c.abort(abi.AbortForQueue)
	case c.taken == c.steps():
		c.next()
	}
}

// meet compares the headers, and says whether there is data to move.
func (c *cpuChannel) meet() bool {
	t := &c.transfers[0]
	theirs, _ := c.theirHeader()
	if t.refused() {
		return false
	}
	if theirs.Description^t.Description != 1<<abi.TransferReceiveShift || uint32(theirs.Terms) != t.Tag {
		c.fail(t, abi.Status{
			Fault: abi.FaultTransferMismatch, PE: int32(c.pe), Token: int32(c.state.sequence),
			Value: int64(t.Description), Other: int64(theirs.Description), Tags: [2]uint32{t.Tag, uint32(theirs.Terms)},
		})
		return false
	}
	c.met, c.place, c.capacity = true, max(c.place, int64(theirs.Place)), abi.DirectStepBytes
	if c.direct = c.place != 0; !c.direct {
		sender := [...]int{c.rank, c.peer}[c.side]
		c.place, c.capacity = c.mail+c.layout.inboxes+int64(sender)*c.layout.inboxBytes, c.layout.inboxBytes/2
		if c.isNear(c.peer) {
			c.capacity = min(c.capacity, cpuStripe)
		}
	}
	return t.buffer.Len() > 0
}

// move takes a step, and tells the other end if that needs to know.
func (c *cpuChannel) move() error {
	t := &c.transfers[0]
	buffer, at := shmem.View[byte](t.buffer), c.taken*c.capacity
	own, slot := buffer[at:min(at+c.capacity, t.buffer.Len())], c.place+c.taken%2*c.capacity
	if c.taken++; c.direct {
		slot = c.place + at
	}
	// Only the last copy of a long transfer streams past the cache.
	store := cpu.Copy
	if (c.direct || t.receives()) && shm.OutgrowsCache(2*t.buffer.Len()) {
		store = cpu.Stream
	}
	switch {
	case t.receives() && c.direct:
		return nil
	case t.receives():
		if store(own, c.heaps[c.rank][slot:][:len(own)]); c.taken+2 > c.steps() {
			return nil
		}
	case t.Packets != 0:
		c.inFlight = buffer
		if err := c.submit(c.pe, slot, own); err != nil {
			return err
		}
	default:
		store(c.heaps[c.peer][slot:][:len(own)], own)
	}
	return c.tell(&c.mailFrom(c.rank).Steps[c.side][0], uint64(c.state.sequence)<<abi.SequenceShift|uint64(c.taken))
}

// next ends a transfer. The last one's packets are left to close, so that they move beside other channels'.
func (c *cpuChannel) next() {
	if len(c.transfers) > 1 && c.inFlight != nil && c.drain(nil) != nil {
		c.abort(abi.AbortForQueue)
		return
	}
	c.transfers = c.transfers[1:]
	c.begin()
}

// drain completes the channel's packets. After a failure, which it is given or finds, it withdraws their source.
func (c *cpuChannel) drain(failure error) error {
	source := endpoint.Span{Host: c.inFlight, Len: int64(len(c.inFlight))}
	c.inFlight = nil
	return c.cpu.Finish(endpoint.Transfer{Op: abi.HostPut, Local: source, PE: c.pe}, failure)
}

// abort fails this and all later transfers between the two members.
func (c *cpuChannel) abort(reason uint64) {
	if c.inFlight != nil {
		_ = c.drain(ErrBroken) // the abort word says why
	}
	word := c.abortWord()
	if word == 0 {
		if word = reason | uint64(c.info.Me<<abi.AbortWaiterShift|c.pe); !c.ended() {
			word |= c.transfers[0].Description << abi.AbortTransferShift
		}
		atomic.StoreUint64(&c.mailFrom(c.peer).Abort, word) // pairs with abortWord
		if c.wake(c.rank); reason != abi.AbortForQueue || c.isNear(c.peer) {
			_ = c.tell(&c.mailFrom(c.rank).Abort, word) // a member that misses it times out by itself
		}
	}
	if c.first.Fault == 0 {
		c.first = abi.Status{Fault: abi.FaultPairAborted, PE: int32(c.pe), Value: int64(word)}
	}
	c.failRest()
}

func (c *cpuChannel) failRest() {
	for ; !c.ended(); c.transfers = c.transfers[1:] {
		c.fail(&c.transfers[0], abi.Status{})
	}
}

func (c *cpuChannel) fail(t *transfer, fault abi.Status) {
	if c.first.Fault == 0 {
		c.first = fault
	}
	if t.receives() {
		fillFailed(t.buffer)
	}
}
