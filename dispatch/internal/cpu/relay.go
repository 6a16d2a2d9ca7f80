package cpu

import (
	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/shmem"
)

// A gateway that sums keeps the routes of the messages that it holds, and a handle has a copy of them.

// relay is what a gateway keeps of one message, as abi.Internode describes.
type relay struct {
	*plan.Plan
	memory []byte
}

// records is bounded, as a batch that has failed leaves the relays of an earlier shape.
func (r relay) records() int { return min(int(shm.View[uint32](r.memory)[0]), r.MaxTokens) }

// length returns the bytes of a relay with that many records.
func (r relay) length(records int) int {
	return abi.RelayHeader + 4*records*int(r.Internode.RelayWords)
}

// record has weights only by expert.
func (r relay) record(index int) (routes []uint32, weights []float32) {
	memory := r.memory[r.length(index):r.length(index+1)]
	return shm.View[uint32](memory)[:r.Internode.Listed], shm.View[float32](memory)[r.Internode.Listed:]
}

func (e *Executor) isGatewayOf(source int) bool { return int(e.gateways.From[source].PE) == e.me }

// relayIn returns a source's relay among all, which are the slot's or a handle's.
func (e *Executor) relayIn(relays []byte, source int) relay {
	bytes := int(e.Internode.RelayBytes)
	return relay{e.Plan, relays[int(e.gateways.From[source].Buffer)*bytes:][:bytes]}
}

func (e *Executor) relayOf(source int) relay {
	return e.relayIn(e.private[e.slot.Internode.Relays:], source)
}

// keepRelays follows the arrival of all the messages.
func (e *Executor) keepRelays() {
	for source, flag := range e.flags {
		if !e.isGatewayOf(source) {
			continue
		}
		kept, message := e.relayOf(source), e.messageFrom(source)
		shm.View[uint32](kept.memory)[0] = uint32(flag & abi.FlagRows)
		for index := range kept.records() {
			routes, weights := kept.record(index)
			record := message.record(index)
			copy(routes, record.routes)
			copy(weights, record.weights)
		}
	}
	if e.ByExpert {
		e.locateRelayedRows()
	}
}

// copyRelays copies the partial routes and the relays to a handle, or back. It leaves out their unused records.
func (e *Executor) copyRelays(call *plan.Control, saves bool) {
	if !e.SumsFirst() {
		return
	}
	handle := shmem.View[byte](call.Handle)
	partialRoutes, relays, _ := e.RelayParts(call.BatchShape)
	from, to := inOrder(e.private[e.slot.Internode.PartialRoutes:], handle[partialRoutes:], saves)
	copy(to, from[:4*call.Tokens*call.Choices])
	for source := range e.PEs {
		if e.isGatewayOf(source) {
			from, to := inOrder(e.relayOf(source), e.relayIn(handle[relays:], source), saves)
			copy(to.memory, from.memory[:from.length(from.records())])
		}
	}
}

func inOrder[T any](slots, saved T, saves bool) (from, to T) {
	if saves {
		return slots, saved
	}
	return saved, slots
}

// relayedRows returns the address of a source's first row at each expert.
func (e *Executor) relayedRows(source int) uint64 {
	return e.slot.Internode.RelayedRows + 4*uint64(e.gateways.From[source].Buffer)*uint64(e.Experts)
}

// locateRelayedRows fills those in at this machine's experts, for each source whose gateway this PE is.
func (e *Executor) locateRelayedRows() {
	first, _ := e.LocalExperts(e.pe.Home.First)
	end, _ := e.LocalExperts(e.pe.Home.First + e.pe.Home.Count)
	for expert := first; expert < end; expert++ {
		row := e.privateWords(e.slot.FirstRows, e.Experts)[expert]
		for source := range e.me {
			row -= e.count(source, expert)
		}
		for source := range e.PEs {
			if e.isGatewayOf(source) {
				e.privateWords(e.relayedRows(source), e.Experts)[expert] = row
			}
			row += e.count(source, expert)
		}
	}
}
