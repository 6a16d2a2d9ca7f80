package collective

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/shmem"
)

// Transfer is a send or a receive. One member's sends to another pair with the other's receives in their order, and each
// pair must agree in length, type and tag.
type Transfer struct {
	Receive bool
	Peer    int // a rank
	Buffer  shmem.Buffer
	Type    Type
	Tag     uint32
}

// Send sends src to the member with rank to. It holds up the stream until that member has begun its Recv, so two
// members that send to each other need a Group.
func (c *Communicator) Send(stream shmem.Stream, src shmem.Buffer, typ Type, to int) error {
	return c.Group(stream, Transfer{Peer: to, Buffer: src, Type: typ})
}

// Recv fills dst with the next send of the member with rank from.
func (c *Communicator) Recv(stream shmem.Stream, dst shmem.Buffer, typ Type, from int) error {
	return c.Group(stream, Transfer{Receive: true, Peer: from, Buffer: dst, Type: typ})
}

// Group makes sends and receives that proceed together, so that none waits for one with another partner or direction.
// Only the partners take part, and the group takes no turn among the collectives. It may run at the same time as those,
// and as groups that have other partners or directions.
//
// A transfer that fails does not stop the rest. One that is refused still takes its turn, and its partner gets a mismatch.
func (c *Communicator) Group(stream shmem.Stream, transfers ...Transfer) error {
	if err := c.life.Enter(); err != nil {
		return err
	}
	defer c.life.Leave()
	c.admission.RLock()
	defer c.admission.RUnlock()
	if err := c.takesCalls(); err != nil {
		return err
	}
	g := groups.Get().(*group)
	defer g.recycle()
	refusal := c.checkGroup(g, transfers)
	err := c.startGroup(stream, g)
	if c.gpu != nil && err != nil && !c.capturing(stream) {
		// As in run, refusals on the PE's own stream keep the partners in step.
		for i := range g.transfers {
			g.transfers[i].refuse()
		}
		_ = c.startGroup(c.pe.Stream(), g) // the first error says more
	}
	return cmp.Or(refusal, err)
}

// transfer is a Transfer with its plan.
type transfer struct {
	abi.Transfer
	buffer shmem.Buffer
	index  int // in the caller's list
	turn   int // how many of the group's transfers come before it on its channel
}

func (t *transfer) receives() bool { return t.Description>>abi.TransferReceiveShift != 0 }

func (t *transfer) refused() bool { return t.Description>>abi.TransferRefusedShift&1 != 0 }

// channel numbers this member's sends to each rank, and its receives from each.
func (t *transfer) channel() int { return 2*int(t.Peer) + int(bit(t.receives())) }

func (t *transfer) refuse() {
	t.Description = t.Description&(1<<abi.TransferReceiveShift) | 1<<abi.TransferRefusedShift
	t.buffer = shmem.Buffer{}
}

// describeTransfer formats a transfer's description.
func describeTransfer(description uint64, pe int) string {
	name, preposition := "Send", "to"
	if description>>abi.TransferReceiveShift&1 != 0 {
		name, preposition = "Recv", "from"
	}
	if description>>abi.TransferRefusedShift&1 != 0 {
		return name + " with bad arguments (its own error says why)"
	}
	typ := Type(description >> abi.TransferTypeShift & 3)
	return fmt.Sprintf("%s(%d %v %s PE %d)", name, int64(description&(1<<abi.BufferBits-1))/typ.bytes(), typ, preposition, pe)
}

// group is the working memory of one call of Group. It is pooled, as several calls may run at once.
type group struct {
	transfers []transfer
	channels  []cpuChannel
}

var groups = sync.Pool{New: func() any { return new(group) }}

func (g *group) recycle() {
	clear(g.transfers)
	clear(g.channels)
	g.transfers, g.channels = g.transfers[:0], g.channels[:0]
	groups.Put(g)
}

// checkGroup fills g with the transfers that have a partner, and returns the first refusal.
func (c *Communicator) checkGroup(g *group, transfers []Transfer) (refusal error) {
	refuse := func(index int, err error) {
		if name := [...]string{"Send", "Recv"}[bit(transfers[index].Receive)]; refusal == nil && len(transfers) == 1 {
			refusal = fmt.Errorf("collective: %s: %w", name, err)
		} else if refusal == nil {
			refusal = fmt.Errorf("collective: %s, at index %d of its group: %w", name, index, err)
		}
	}
	unreachable := c.info.Unreachable()
	for index, given := range transfers {
		if given.Peer < 0 || given.Peer >= c.Size() {
			refuse(index, fmt.Errorf("the peer is %d: use a rank from 0 to %d", given.Peer, c.Size()-1))
			continue
		}
		t := transfer{buffer: given.Buffer, index: index}
		t.Peer, t.Tag, t.Description = uint8(given.Peer), given.Tag, uint64(bit(given.Receive))<<abi.TransferReceiveShift
		if err := c.checkTransfer(given); err != nil {
			refuse(index, err)
			t.refuse()
		} else {
			t.Description |= uint64(given.Buffer.Len()) | uint64(given.Type)<<abi.TransferTypeShift
		}
		if pe := c.config.Team.PE(given.Peer); unreachable.Has(pe) {
			refusal = cmp.Or(refusal, c.info.Excluded(), error(&AbsentError{PE: pe, Partner: true}))
			t.Absent = 1
		}
		g.transfers = append(g.transfers, t)
	}
	g.refuseOverlaps(refuse)
	return refusal
}

func (c *Communicator) checkTransfer(t Transfer) error {
	if t.Type > Byte {
		return fmt.Errorf("the type is %v: use one from Float32 to Byte", t.Type)
	}
	if err := c.checkMemory("the buffer", t.Buffer); err != nil {
		return err
	}
	if t.Buffer.Len()%t.Type.bytes() != 0 {
		return fmt.Errorf("the buffer has %d bytes: give a multiple of %d, for whole elements of %v", t.Buffer.Len(), t.Type.bytes(), t.Type)
	}
	return nil
}

var errOverlap = errors.New("its buffer overlaps that of another transfer in the group: give each receive memory of its own")

// refuseOverlaps refuses receives until none shares a byte with another transfer.
func (g *group) refuseOverlaps(refuse func(index int, err error)) {
	slices.SortFunc(g.transfers, func(a, b transfer) int { return cmp.Compare(a.buffer.Address(), b.buffer.Address()) })
	var sentUpTo uint64
	var lastReceive *transfer
	for i := range g.transfers {
		t := &g.transfers[i]
		var overlapping *transfer
		if lastReceive != nil && lastReceive.buffer.Overlaps(t.buffer) {
			overlapping = lastReceive
		}
		switch {
		case t.buffer.Len() == 0:
		case !t.receives():
			sentUpTo = max(sentUpTo, t.buffer.Address()+uint64(t.buffer.Len()))
		case overlapping != nil || t.buffer.Address() < sentUpTo:
			overlapping = t
		default:
			lastReceive = t
		}
		if overlapping != nil {
			refuse(overlapping.index, errOverlap)
			overlapping.refuse()
		}
	}
}

// startGroup plans the group's transfers, and runs them.
func (c *Communicator) startGroup(stream shmem.Stream, g *group) error {
	if c.gpu != nil {
		if err := c.gpu.CheckStream(stream); err != nil {
			return err
		}
	}
	slices.SortFunc(g.transfers, inChannelOrder)
	var sends, shares int
	for i := range g.transfers {
		t := &g.transfers[i]
		if t.turn = 0; i > 0 && g.transfers[i-1].channel() == t.channel() {
			t.turn = g.transfers[i-1].turn + 1
		} else if !t.receives() {
			sends, shares = sends+1, shares+int(bit(c.link(int(t.Peer)).Path == endpoint.CopyEngine))
		}
	}
	for i := range g.transfers {
		t := &g.transfers[i]
		_, inHeap := c.offsetOf(t.buffer)
		// A member that an elastic team has lost must never write to the caller's buffers.
		t.Direct = uint8(bit(t.receives() && inHeap && !c.config.Elastic))
		t.Packets = uint8(bit(!t.receives() && c.sendsAsPackets(t, sends == 1, shares)))
	}
	return c.runner.transfer(stream, g)
}

func inChannelOrder(a, b transfer) int { return cmp.Or(a.channel()-b.channel(), a.index-b.index) }

// sendsAsPackets chooses a send's path. A group that sends to one member follows the rule of puts. Sends to several are
// like a collective's shares, of which so many could leave together.
func (c *Communicator) sendsAsPackets(t *transfer, lone bool, shares int) bool {
	switch link, bytes := c.link(int(t.Peer)), t.buffer.Len(); {
	case link.Path == endpoint.Network:
		return true
	case !link.UsesPackets(bytes):
		return false
	case !c.runner.queueReaches(t.buffer):
		return link.PacksSegment(bytes)
	default:
		return lone || bytes >= link.LeastShare(shares)
	}
}
