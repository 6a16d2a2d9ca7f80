package control

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/bootstrap"
)

// remotePEs exchanges control messages with the PEs on other machines. Each of those has its own connection, so
// no PE depends on a third. A nil remotePEs has no PEs.
type remotePEs struct {
	mesh  *bootstrap.Mesh
	home  Machine
	slots []remoteSlot // by PE; each is written only by the goroutine that reads that PE's connection
}

type remoteSlot struct {
	rankSlot
	excluded AtomicSet // the set that the PE last sent in a Mask; it only grows
}

// A control message is this header and then a descriptor's text.
type header struct {
	Kind     uint8
	Number   uint64 // of the rendezvous, the round of Mask or the heartbeat
	Excluded abi.PESet
	Missed   int32 // whom a PE that gave up was waiting for
}

const (
	kindArrival = 1 + iota
	kindGaveUp
	kindMask
	kindAbort
	kindHeartbeat
	kindExcluded
)

// ConnectRemote opens the control connections of a PE that is alone in its process.
func (p *PE) ConnectRemote(ctx context.Context, group *bootstrap.Group) (disconnect func() error, err error) {
	remote := &remotePEs{home: p.Home, slots: make([]remoteSlot, p.PEs)}
	if remote.mesh, err = group.Connect(ctx, remote.has); err != nil {
		return nil, err
	}
	p.remote = remote
	remote.mesh.Listen(func(from int, message []byte) bool {
		valid := p.receive(from, message)
		if !valid {
			p.Log.Warn("a PE sent a malformed message, so its later ones are ignored", "pe", p.Me, "from", from)
		}
		p.Wake(p.Me)
		return valid
	})
	return remote.mesh.Close, nil
}

func (r *remotePEs) has(pe int) bool { return r != nil && !r.home.Has(pe) }

// receive makes the writes that a remote PE would have made in the shared block if it were near.
func (pl *Plane) receive(from int, message []byte) (valid bool) {
	var h header
	length, err := binary.Decode(message, binary.LittleEndian, &h)
	if err != nil || h.Missed < nobody || int(h.Missed) >= len(pl.remote.slots) {
		return false
	}
	switch slot, text := &pl.remote.slots[from], string(message[length:]); h.Kind {
	case kindArrival:
		slot.calls[h.Number%2].write(text)
		slot.arrived.Store(h.Number) // pairs with the load in isAwaited
	case kindGaveUp:
		slot.missed.Store(h.Missed)
		slot.gaveUp.Store(h.Number) // pairs with the load in hasGivenUp
	case kindMask:
		if pl.block.excluded.addUnlessHas(from, h.Excluded) {
			slot.excluded.AddAll(h.Excluded)
			slot.maskRound.Store(h.Number) // pairs with the load in hasJoinedMask
		}
	case kindHeartbeat:
		slot.heartbeats.Store(h.Number) // pairs with the load in overdue.find
	case kindExcluded:
		pl.block.excluded.addUnlessHas(from, h.Excluded)
	case kindAbort:
		pl.abort(from, errors.New(text))
	default:
		return false
	}
	return true
}

func (r *remotePEs) send(h header, text []byte, to func(pe int) bool) {
	if r != nil {
		message, _ := binary.Append(nil, binary.LittleEndian, h) // fails only on types of no fixed size
		r.mesh.Send(append(message, text...), to)
	}
}
