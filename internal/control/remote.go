package control

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/bootstrap"
	"github.com/moeshmem/moeshmem/internal/shm"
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
	excluded AtomicSet // the set that the PE last sent in a Mask
}

// A control message is this header and then a descriptor's text.
type header struct {
	Kind     uint8
	Number   uint64 // of the rendezvous, the round of Mask, the heartbeat, the generation or the request
	Excluded abi.PESet
	PE       int32 // whom a PE that gave up was waiting for, or whose contact it is
}

const (
	kindArrival = 1 + iota
	kindGaveUp
	kindMask
	kindAbort
	kindHeartbeat
	kindExcluded
	kindRequest
	kindWelcome
	kindContact
)

// ConnectRemote opens the control connections of a PE that is alone in its process.
func (p *PE) ConnectRemote(ctx context.Context, group *bootstrap.Group) (disconnect func() error, err error) {
	mesh, err := group.Connect(ctx, func(pe int) bool { return !p.Near(pe) })
	if err != nil {
		return nil, err
	}
	return p.UseMesh(mesh), nil
}

// UseMesh has the PE send and receive its control messages over a mesh.
func (p *PE) UseMesh(mesh *bootstrap.Mesh) (disconnect func() error) {
	p.remote = &remotePEs{mesh: mesh, home: p.Home, slots: make([]remoteSlot, p.PEs)}
	mesh.Ended = func(pe int) { p.slot(pe).request.Store(0) } // pairs with the load in Joining
	mesh.Listen(func(from int, message []byte) bool {
		valid := p.receive(from, message)
		if !valid {
			p.Log.Warn("a PE sent a malformed message, so its later ones are ignored", "pe", p.Me, "from", from)
		}
		p.Wake(p.Me)
		return valid
	})
	return mesh.Close
}

// Mesh returns the PE's control connections. It must have some remote PEs.
func (p *PE) Mesh() *bootstrap.Mesh { return p.remote.mesh }

func (r *remotePEs) has(pe int) bool { return r != nil && !r.home.Has(pe) }

// receive makes the writes that a remote PE would have made in the shared block if it were near.
func (pl *Plane) receive(from int, message []byte) (valid bool) {
	var h header
	length, err := binary.Decode(message, binary.LittleEndian, &h)
	if err != nil || h.PE < nobody || int(h.PE) >= len(pl.remote.slots) {
		return false
	}
	switch slot, text := &pl.remote.slots[from], string(message[length:]); h.Kind {
	case kindArrival:
		pl.block.excludeFor(from, h.Number>>generationShift, h.Excluded)
		slot.calls[h.Number%2].write(text)
		slot.known[h.Number%2] = h.Excluded
		slot.arrived.Store(h.Number) // pairs with the load in hasArrived
	case kindGaveUp:
		slot.missed.Store(h.PE)
		slot.gaveUp.Store(h.Number) // pairs with the load in hasGivenUp
	case kindMask:
		if pl.block.excluded.addUnlessHas(from, h.Excluded) {
			slot.excluded.store(h.Excluded)
			slot.maskRound.Store(h.Number) // pairs with the load in hasJoinedMask
		}
	case kindHeartbeat:
		slot.heartbeats.Store(h.Number) // pairs with the load in overdue.find
	case kindExcluded:
		pl.block.excludeFor(from, h.Number, h.Excluded)
	case kindRequest:
		slot.request.Store(h.Number) // pairs with the load in Joining
	case kindWelcome:
		w := welcome{Sequence: h.Number, Excluded: h.Excluded}
		if copy(shm.BytesOf(&w.Admitted), text) != len(shm.BytesOf(&w.Admitted)) {
			return false
		}
		pl.receiveWelcome(from, w)
	case kindContact:
		c := Contact{Since: h.Number}
		if h.PE == nobody || copy(shm.BytesOf(&c.MachineSince), text) != len(shm.BytesOf(&c.MachineSince)) {
			return false
		}
		c.Addresses = text[len(shm.BytesOf(&c.MachineSince)):]
		pl.NoteContact(int(h.PE), c)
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
