package cpu

import (
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// message holds one source's tokens for one machine, as internal/abi/internode.go describes.
type message struct {
	*abi.Internode
	memory []byte
}

// header has, for each target and one more, the source's tokens for the targets before it.
func (m message) header() []uint32 { return shm.View[uint32](m.memory[:4*(m.Targets+1)]) }

// length returns the bytes of a message with that many records.
func (m message) length(records int) int { return int(m.HeaderBytes) + records*int(m.RecordBytes) }

func (m message) record(index int) record {
	memory := m.memory[m.length(index):m.length(index+1)]
	words, n, w := shm.View[uint32](memory), m.Listed, m.Weighted
	return record{words[:n], words[n : n+w], shm.View[float32](memory)[n+w : n+2*w], &words[n+2*w], memory[m.ScalesAt:m.RowAt], memory[m.RowAt:]}
}

// record is one token of a message.
type record struct {
	routes, ids []uint32
	weights     []float32
	token       *uint32
	scales, row []byte
}

// messageOffset locates this epoch's message in a gateway's heap. Messages alternate between two
// places, and need no release: a PE sends epoch e+2 only after it has every PE's e+1.
func (e *Executor) messageOffset(buffer uint32) int64 {
	m := &e.slot.Internode
	return int64(m.Messages + (e.state.Epoch%2*uint64(m.Buffers)+uint64(buffer))*m.MessageBytes)
}

// messageFrom returns a source's message for this machine.
func (e *Executor) messageFrom(source int) message {
	m, gateway := &e.slot.Internode, e.gateways.From[source]
	return message{m, e.pe.Heaps[gateway.PE].Host[e.messageOffset(gateway.Buffer):][:m.MessageBytes]}
}

func messageFlagWord(epoch uint64) uintptr { return messageWord + uintptr(epoch%2*8) }

// messageFlag reads a source's flag on its gateway. It pairs with postChunk and postMessage.
func (e *Executor) messageFlag(source int, epoch uint64) uint64 {
	return e.pe.Word(int(e.gateways.From[source].PE), e.mailboxOffset(source, messageFlagWord(epoch))).Load()
}

// hasMessage says whether a flag is that of an epoch's whole message. One that was never written is not.
func hasMessage(flag, epoch uint64) bool { return isOfEpoch(flag, epoch) && flag&abi.FlagBuffered != 0 }

// hasPiece says whether it is that of the message or of any piece of it.
func hasPiece(flag, epoch uint64) bool {
	return isOfEpoch(flag, epoch) && flag&(abi.FlagBuffered|abi.FlagRows) != 0
}

// put sends private memory to a remote PE.
func (e *Executor) put(pe int, offset int64, src []byte) error {
	if len(src) == 0 {
		return nil
	}
	return e.linkFault(pe, e.pe.Put(offset, endpoint.Span{Host: src, Len: int64(len(src))}, pe))
}
