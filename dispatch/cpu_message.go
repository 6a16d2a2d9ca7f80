package dispatch

import (
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/shmem"
)

// internodeCPULane runs the protocol of kernels/src/internode.cpp in Go, on the same layout.
type internodeCPULane struct {
	*cpuLane
	internode abi.Internode
	roads     *abi.Roads
	tally     *abi.Tally
	// Scratch, so that no call allocates.
	messages []outboundMessage // by machine
}

func newInternodeCPULane(base *cpuLane, internode abi.Internode) *internodeCPULane {
	return &internodeCPULane{
		cpuLane: base, internode: internode, messages: make([]outboundMessage, internode.Machines),
		roads: shm.At[abi.Roads](base.private[internode.Roads:]), tally: shm.At[abi.Tally](base.private[internode.Tally:]),
	}
}

func (l *internodeCPULane) dispatch(_ shmem.Stream, out outgoing, phases uint32) (err error) {
	var badInput error
	if phases&abi.PhaseSend != 0 {
		badInput, err = l.sendMessages(&out)
	}
	if err == nil && phases&abi.PhaseReceive != 0 {
		err = l.receiveMessages(out.totals)
	}
	if err == nil {
		return badInput
	}
	return l.conclude(err)
}

func (l *internodeCPULane) pass(stream shmem.Stream, p pass) error {
	if p.op == abi.PassResume {
		if _, err := l.settleReturns(); err != nil {
			return l.conclude(err)
		}
	}
	return l.cpuLane.pass(stream, p)
}

// messageWord is the flag of an epoch's message, in a mailbox.
func messageWord(epoch uint64) uintptr {
	return unsafe.Offsetof(abi.Mailbox{}.Message) + uintptr(epoch%2*8)
}

// messageFlag pairs with post.
func (l *internodeCPULane) messageFlag(source int, epoch uint64) uint64 {
	return l.pe.Word(int(l.roads.From[source].Gateway), l.mailOffset(source, messageWord(epoch))).Load()
}

// messageOffset locates this epoch's message in a gateway's heap.
func (l *internodeCPULane) messageOffset(slot uint32) int64 {
	return int64(l.internode.Messages + (l.state.Epoch%2*uint64(l.internode.Slots)+uint64(slot))*l.internode.MessageBytes)
}

// messageFrom returns a source's message for this machine.
func (l *internodeCPULane) messageFrom(source int) message {
	drop := l.roads.From[source]
	return message{&l.internode, l.pe.Heaps[drop.Gateway].Host[l.messageOffset(drop.Slot):][:l.internode.MessageBytes]}
}

func (l *internodeCPULane) peOf(target int) int {
	if l.byExpert {
		return int(l.owners[target])
	}
	return target
}

// put sends private memory to a remote PE.
func (l *internodeCPULane) put(pe int, offset int64, src []byte) error {
	if len(src) == 0 {
		return nil
	}
	return l.lostIf(pe, l.pe.Put(offset, endpoint.Span{Host: src, Len: int64(len(src))}, pe))
}

type message struct {
	*abi.Internode
	memory []byte
}

// before returns, for each target and one more, the source's tokens for the targets before it.
func (p message) before() []uint32 { return shm.View[uint32](p.memory[:4*(p.Targets+1)]) }

// end returns the length of a message with that many entries.
func (p message) end(entries int) int { return int(p.HeaderBytes) + entries*int(p.EntryBytes) }

func (p message) entry(index int) entry {
	memory := p.memory[p.end(index):p.end(index+1)]
	words := shm.View[uint32](memory[:p.ScalesAt])
	return entry{words[:p.Listed], &words[p.Listed], words[p.Listed+1:], memory[p.ScalesAt:p.RowAt], memory[p.RowAt:]}
}

type entry struct {
	routes      []uint32
	token       *uint32
	metadata    []uint32 // each choice's id, and then its weight
	scales, row []byte
}
