package dispatch

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/moeshmem/moeshmem/heap"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/size"
)

// The geometry of an exchange in a job of several machines. docs/architecture.md has the protocol.

// SizeAcross is Size for a job of several machines, the smallest of which has perMachine PEs.
// Before the job starts, 1 gives a bound.
func SizeAcross(config Config, pes, perMachine int) (Footprint, error) {
	config = config.withDefaults()
	if err := config.check(pes); err != nil {
		return Footprint{}, err
	}
	if most := min(pes, abi.MaxNearPEs); perMachine < 1 || perMachine > most {
		return Footprint{}, fmt.Errorf("dispatch: the smallest machine has %d of %d PEs: use 1 to %d", perMachine, pes, most)
	}
	return newPlan(config, pes, reach{perMachine: perMachine}).footprint, nil
}

// reach is how a job's PEs get at each other.
type reach struct {
	packets    bool // on one machine, some link uses them
	hostHeap   bool // a GPU's heap is in host memory, where packets cannot start
	perMachine int  // PEs on the smallest of several machines, or 0 if there is one
}

func reachOf(pe *endpoint.PE) reach {
	if !pe.Multinode() {
		return reach{packets: pe.Process.UsesPackets, hostHeap: pe.HostHeap}
	}
	return reach{perMachine: slices.MinFunc(pe.Machines, func(a, b control.Machine) int { return a.Count - b.Count }).Count}
}

func (r reach) multinode() bool { return r.perMachine > 0 }

func (p *plan) sumsFirst() bool { return p.SumOnMachine && p.multinode() }

// sizeMessages returns the part of a Internode that is the same for every lane.
func (p *plan) sizeMessages() abi.Internode {
	// Machines is a bound here, which New replaces.
	most := ceilDiv(p.pes, p.perMachine)
	s := abi.Internode{
		Machines: uint32(most), Targets: uint32(p.pes), Slots: uint32(most), Listed: uint32(p.mostChoices()),
		ByExpert: uint32(one(p.byExpert)), SumsFirst: uint32(one(p.sumsFirst())),
	}
	if p.byExpert {
		s.Targets = uint32(p.Experts)
	}
	if p.Maskable {
		s.Slots = uint32(p.pes) // any PE may be left as the only gateway
	}
	s.HeaderBytes = size.RoundUp(4*(s.Targets+1), 64)
	s.ScalesAt = size.RoundUp(4*(s.Listed+1+2*uint32(p.TopK)), 16)
	// Rows start on a cache line where that costs little.
	unit := uint32(16 << (2 * one(p.rowBytes%64 == 0 && p.rowBytes >= 1024)))
	s.RowAt = size.RoundUp(s.ScalesAt+uint32(p.scaleBytes), unit)
	s.EntryBytes = s.RowAt + uint32(p.rowBytes)
	s.MessageBytes = size.RoundUp(uint64(s.HeaderBytes)+uint64(p.MaxTokens)*uint64(s.EntryBytes), heap.MinAlign)
	return s
}

// sizeReturns sets how results come back from remote PEs, and returns the rows of a whole inbox.
func (p *plan) sizeReturns() (inbox int) {
	p.inboxRows = p.MaxTokens
	if !p.byExpert {
		p.returnBytes += size.RoundUp(4*p.TopK, 16)
	} else if !p.sumsFirst() {
		p.inboxRows = min(p.MaxTokens*min(p.TopK, p.mostLocal), p.capacity)
		// Runs lie end to end, unless a lost PE might write its own late.
		if !p.Maskable {
			p.inboxRows = 0
			return p.MaxTokens * p.TopK
		}
	}
	return p.pes * p.inboxRows
}

// mostReturns bounds the rows that a PE sends to other machines in a combine.
func (p *plan) mostReturns() int {
	if p.sumsFirst() {
		return int(p.messages.Slots) * p.MaxTokens
	}
	return min(p.capacity, p.pes*p.MaxTokens*min(p.TopK, p.mostLocal))
}

// placeInternode lays out the buffers that a saved routing does not hold.
func (p *plan) placeInternode(s *abi.Internode, shared, private func(count, each int) uint64) {
	slots, choices := int(s.Slots), p.MaxTokens*p.mostChoices()
	if p.sumsFirst() {
		s.Partials, s.Relayed = private(choices, 4), private(slots*p.Experts*one(p.byExpert), 4)
	}
	s.Messages = shared(2*slots, int(s.MessageBytes))
	s.Roads, s.Tally = private(1, int(unsafe.Sizeof(abi.Roads{}))), private(1, int(unsafe.Sizeof(abi.Tally{})))
	s.Outbound, s.Returns = private(2*int(s.Machines), int(s.MessageBytes)), private(p.mostReturns(), p.returnBytes)
	s.Entries = private(choices, 4)
}

// drawRoads chooses the gateways. A PE's is the one in its own place on the other machine, as the
// two usually share a rail of the network, or the next that is not masked.
func (p *plan) drawRoads(pe *endpoint.PE) *abi.Roads {
	drop := func(source int, on control.Machine) abi.Drop {
		slot := source / on.Count
		if p.Maskable {
			slot = source
		}
		place := ((source-on.First)%on.Count + on.Count) % on.Count
		for step := 0; step < on.Count && !pe.IsExcluded(source); step++ {
			if gateway := on.First + (place+step)%on.Count; !pe.IsExcluded(gateway) {
				return abi.Drop{Gateway: uint32(gateway), Slot: uint32(slot)}
			}
		}
		return abi.Drop{Gateway: abi.NoGateway}
	}
	roads := &abi.Roads{}
	for index, machine := range pe.Machines {
		roads.To[index] = drop(pe.Me, machine)
		for source := machine.First; source < machine.First+machine.Count; source++ {
			roads.MachineOf[source], roads.From[source] = uint32(index), drop(source, pe.Home)
		}
	}
	return roads
}

// refuseWithSums refuses what a gateway cannot do for a token's PE. It does so on one machine
// too, so that a program which works there works on several.
func (ex *Exchange) refuseWithSums(used bool, what string) error {
	if used && ex.plan.SumOnMachine {
		return ex.refuse("%s cannot be used with Config.SumOnMachine: leave one of them out", what)
	}
	return nil
}
