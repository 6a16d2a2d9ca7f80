package dispatch

import (
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/backend"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/shmem"
)

// spreadCPULane runs the protocol of kernels/src/spread.cpp in Go, on the same layout.
type spreadCPULane struct {
	*cpuLane
	spread abi.Spread
	roads  *abi.Roads
	tally  *abi.Tally
	// Scratch, so that no call allocates.
	parcels []outboundParcel // by machine
}

func newSpreadCPULane(base *cpuLane, spread abi.Spread) *spreadCPULane {
	return &spreadCPULane{
		cpuLane: base, spread: spread, parcels: make([]outboundParcel, spread.Machines),
		roads: shm.At[abi.Roads](base.private[spread.Roads:]), tally: shm.At[abi.Tally](base.private[spread.Tally:]),
	}
}

func (l *spreadCPULane) dispatch(_ shmem.Stream, out outgoing, phases uint32) (err error) {
	var badInput error
	if phases&abi.PhaseSend != 0 {
		badInput, err = l.sendParcels(&out)
	}
	if err == nil && phases&abi.PhaseReceive != 0 {
		err = l.receiveParcels(out.totals)
	}
	if err == nil {
		return badInput
	}
	return l.conclude(err)
}

func (l *spreadCPULane) pass(stream shmem.Stream, p pass) error {
	if p.op == abi.PassResume {
		if _, err := l.settleReturns(); err != nil {
			return l.conclude(err)
		}
	}
	return l.cpuLane.pass(stream, p)
}

// parcelWord is the flag of an epoch's parcel, in a mailbox.
func parcelWord(epoch uint64) uintptr {
	return unsafe.Offsetof(abi.Mailbox{}.Parcel) + uintptr(epoch%2*8)
}

// parcelFlag pairs with post.
func (l *spreadCPULane) parcelFlag(source int, epoch uint64) uint64 {
	return l.pe.Word(int(l.roads.From[source].Gateway), l.mailOffset(source, parcelWord(epoch))).Load()
}

// parcelOffset locates this epoch's parcel in a gateway's heap.
func (l *spreadCPULane) parcelOffset(slot uint32) int64 {
	return int64(l.spread.Parcels + (l.state.Epoch%2*uint64(l.spread.Slots)+uint64(slot))*l.spread.ParcelBytes)
}

// parcelFrom returns a source's parcel for this machine.
func (l *spreadCPULane) parcelFrom(source int) parcel {
	drop := l.roads.From[source]
	return parcel{&l.spread, l.pe.Heaps[drop.Gateway].Host[l.parcelOffset(drop.Slot):][:l.spread.ParcelBytes]}
}

func (l *spreadCPULane) peOf(target int) int {
	if l.byExpert {
		return int(l.owners[target])
	}
	return target
}

// put sends private memory to a far PE.
func (l *spreadCPULane) put(pe int, offset int64, src []byte) error {
	if len(src) == 0 {
		return nil
	}
	return l.lostIf(pe, l.pe.Put(offset, backend.Span{Host: src, Len: int64(len(src))}, pe))
}

type parcel struct {
	*abi.Spread
	memory []byte
}

// before returns, for each target and one more, the source's tokens for the targets before it.
func (p parcel) before() []uint32 { return shm.View[uint32](p.memory[:4*(p.Targets+1)]) }

// end returns the length of a parcel with that many entries.
func (p parcel) end(entries int) int { return int(p.HeaderBytes) + entries*int(p.EntryBytes) }

func (p parcel) entry(index int) entry {
	memory := p.memory[p.end(index):p.end(index+1)]
	words := shm.View[uint32](memory[:p.ScalesAt])
	return entry{words[:p.Listed], &words[p.Listed], words[p.Listed+1:], memory[p.ScalesAt:p.RowAt], memory[p.RowAt:]}
}

type entry struct {
	routes      []uint32
	token       *uint32
	cargo       []uint32 // each choice's id, and then its weight
	scales, row []byte
}
