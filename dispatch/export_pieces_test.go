package dispatch

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// These need a heap in host memory, which a test can use while a call runs.

// PieceRecords returns the fewest records in a piece of a message.
func (ex *Exchange) PieceRecords() int { return int(ex.lanes[0].slot.Internode.PieceRecords) }

func (ex *Exchange) ownHeap() []byte { return ex.info.Heaps[ex.info.Me].Host }

func (ex *Exchange) mailboxWord(source int, word uintptr) *atomic.Uint64 {
	return shm.At[atomic.Uint64](ex.ownHeap()[ex.lanes[0].slot.Mailboxes+uint64(source)*mailboxBytes+uint64(word):])
}

func (ex *Exchange) messageFlag(source, epoch int) *atomic.Uint64 {
	return ex.mailboxWord(source, unsafe.Offsetof(abi.Mailbox{}.Message)+uintptr(epoch%2*8))
}

// Landed returns what a source's flag on this gateway says of its message of the first or the second epoch.
func (ex *Exchange) Landed(source, epoch int) (records int, whole bool) {
	flag := ex.messageFlag(source, epoch).Load()
	return int(flag & abi.FlagRows), flag&abi.FlagBuffered != 0
}

// ReceivedRow returns a row of lane 0 where it lies.
func (ex *Exchange) ReceivedRow(row int) []byte {
	return ex.ownHeap()[int(ex.lanes[0].slot.Rows)+row*ex.plan.RowBytes:][:ex.plan.RowBytes]
}

// HoldMessage takes a source's first message, which has come whole, back out of this gateway's heap.
// let then makes it seem that so many of its records have come.
func (ex *Exchange) HoldMessage(source int) (let func(records int)) {
	m, word := &ex.lanes[0].slot.Internode, ex.messageFlag(source, 1)
	buffer := m.Buffers + ex.plan.ChooseGateways(ex.info, abi.PESet{}).From[source].Buffer
	flag := word.Swap(0)
	message := ex.ownHeap()[m.Messages+uint64(buffer)*m.MessageBytes:][:ex.MessageBytes(int(flag&abi.FlagRows))]
	held, given := slices.Clone(message), 0
	copy(message, slices.Repeat([]byte{0xFF}, len(message)))
	return func(records int) {
		given += copy(message[given:], held[given:ex.MessageBytes(records)])
		if given == len(held) {
			word.Store(flag)
		} else {
			word.Store(flag&^(abi.FlagBuffered|abi.FlagRows) | uint64(records))
		}
	}
}

// LosePostedWord makes it seem that a source of an elastic exchange never finished sending its first message.
func (ex *Exchange) LosePostedWord(source int) {
	ex.mailboxWord(source, unsafe.Offsetof(abi.Mailbox{}.Posted)+8).Store(0)
}

// RejectMessage makes it seem that a source's first tokens were unusable.
func (ex *Exchange) RejectMessage(source int) { ex.messageFlag(source, 1).Or(abi.FlagRejected) }
