package endpoint

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/bootstrap"
)

// remotePEs carries what near PEs post in the control block to and from PEs in processes on
// other machines. Each has its own connection, so no PE depends on a third. A nil one has no PEs.
type remotePEs struct {
	mesh  *bootstrap.Mesh
	home  Machine
	seats []remoteSeat // by PE; each is written only by the goroutine that listens to it
}

type remoteSeat struct {
	seat
	masks sharedSet // whom the PE knew to be masked when it last joined Mask
}

// A post on the wire is its header and then a note's text.
type post struct {
	Kind   uint8
	Number uint64 // of the collective, or of the round of Mask
	Masked abi.PESet
	Missed int32 // by a PE that gave up
}

const (
	postArrival = 1 + iota
	postGaveUp
	postMask
	postAbort
)

func (n *Node) connectRemote(ctx context.Context, s Settings) error {
	me := n.process.Rank
	remote := &remotePEs{home: machineOf(n.machines, me), seats: make([]remoteSeat, s.PEs)}
	var err error
	if remote.mesh, err = n.process.Group.Connect(ctx, remote.has); err != nil {
		return err
	}
	n.remote = remote
	n.onClose(func() error {
		remote.mesh.Close()
		return nil
	})
	remote.mesh.Listen(func(from int, message []byte) bool {
		understood := n.hear(from, message)
		if !understood {
			s.Log.Warn("a PE sent a malformed message, and is heard no more", "pe", me, "from", from)
		}
		n.control.seats[me].bell.Ring()
		return understood
	})
	return nil
}

func (f *remotePEs) has(pe int) bool { return f != nil && !f.home.Has(pe) }

// hear does for a remote PE what it would have done in the control block, were it near.
func (n *Node) hear(from int, message []byte) (understood bool) {
	var p post
	length, err := binary.Decode(message, binary.LittleEndian, &p)
	if err != nil || p.Missed < nobody || int(p.Missed) >= len(n.remote.seats) {
		return false
	}
	switch seat, text := &n.remote.seats[from], string(message[length:]); p.Kind {
	case postArrival:
		seat.notes[p.Number%2].write(text)
		seat.arrived.Store(p.Number) // pairs with the load in isAwaited
	case postGaveUp:
		seat.missed.Store(p.Missed)
		seat.gaveUp.Store(p.Number) // pairs with the load in hasGivenUp
	case postMask:
		if n.control.masked.addUnlessHolding(from, p.Masked) {
			seat.masks.store(p.Masked)
			seat.regroups.Store(p.Number) // pairs with the load in regrouped
		}
	case postAbort:
		n.abort(from, errors.New(text))
	default:
		return false
	}
	return true
}

func (f *remotePEs) tell(p post, text []byte, wants func(pe int) bool) {
	if f != nil {
		header, _ := binary.Append(nil, binary.LittleEndian, p) // fails only on types of no fixed size
		f.mesh.Send(append(header, text...), wants)
	}
}

func everyone(int) bool { return true }

func (f *remotePEs) tellArrival(p *PE, text []byte) {
	if f != nil {
		f.tell(post{Kind: postArrival, Number: p.collectives}, text, func(pe int) bool { return !p.IsMasked(pe) })
	}
}

// tellMask goes to the masked too, who learn of it if they wake or their link heals.
func (f *remotePEs) tellMask(round uint64, masked abi.PESet) {
	f.tell(post{Kind: postMask, Number: round, Masked: masked}, nil, everyone)
}

func (f *remotePEs) tellAbort(reason []byte) { f.tell(post{Kind: postAbort}, reason, everyone) }
