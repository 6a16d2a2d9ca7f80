package cpu

import (
	"slices"

	"github.com/moeshmem/moeshmem/internal/abi"
)

// A long message leaves in pieces and is unpacked in pieces, so that both ends work while the network does.

// postChunk sends what has been packed. If that ends a piece, the flag follows, which pairs with messageFlag.
func (e *Executor) postChunk(m *outboundMessage, flag uint64) error {
	err, least := e.putPacked(m), int(m.PieceRecords)
	if err != nil || m.records < 2*least || m.packed-m.flagged < least || m.packed == m.records || m.gateway.PE == abi.NoGateway {
		return err
	}
	m.flagged = m.packed
	return e.raiseFlag(int(m.gateway.PE), messageFlagWord(e.state.Epoch), flag&^abi.FlagBuffered|uint64(m.packed))
}

// placeMessages places the records that have come, and waits for more until every message is whole.
// Even a failed batch waits, because the sources take this PE's next message to mean that theirs have come.
func (e *Executor) placeMessages() error {
	for e.place(); !e.Elastic && slices.ContainsFunc(e.flags, isPartial); e.place() {
		grown := false
		if err := e.awaitAll(func(source int) bool {
			grown = grown || e.rereadFlags()
			return grown || !isPartial(e.flags[source])
		}); err != nil {
			return err
		}
	}
	if e.batch.Failed == 0 && e.SumsFirst() {
		e.keepRelays()
	}
	return nil
}

func isPartial(flag uint64) bool { return flag&abi.FlagBuffered == 0 }

// rereadFlags says whether more of any message has come.
func (e *Executor) rereadFlags() (grown bool) {
	for source, known := range e.flags {
		if !isPartial(known) {
			continue
		}
		if flag := e.messageFlag(source, e.state.Epoch); flag != known && hasPiece(flag, e.state.Epoch) {
			e.flags[source], grown = flag, true
		}
	}
	return grown
}
