package plan

import (
	"unsafe"

	"github.com/moeshmem/moeshmem/heap"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/size"
)

// sizeMessages lays out the message that internal/abi/internode.go describes.
func (p *Plan) sizeMessages() {
	// Size does not know the machines, so there is room for the most that there can be.
	most := uint32(CeilDiv(p.PEs, p.PerMachine))
	m := abi.Internode{Machines: most, Buffers: most, Targets: uint32(p.Targets()), SumsFirst: Bit(p.SumsFirst())}
	if p.Maskable {
		m.Buffers = uint32(p.PEs) // any PE may be left as the only gateway
	}
	m.HeaderBytes = size.RoundUp(4*(m.Targets+1), 64)
	p.Internode = m
	p.sizeRecords()
	p.sizeRelays()
	p.Internode.MessageBytes = size.RoundUp(uint64(m.HeaderBytes)+uint64(p.MaxTokens)*uint64(p.Internode.RecordBytes), heap.MinAlign)
}

// sizeRecords lays out a token in a message. By expert, only a gateway that sums needs its weights.
func (p *Plan) sizeRecords() {
	m := &p.Internode
	m.Listed = uint32(max(p.MostChoices(), p.Listed()))
	m.Weighted = m.Listed * Bit(!p.ByExpert || p.SumsFirst())
	m.ScalesAt = size.RoundUp(4*(m.Listed+2*m.Weighted+1), 16)
	alignment := uint32(16)
	if p.RowBytes%64 == 0 && p.RowBytes >= 1024 {
		alignment = 64 // starting such a row on a cache line wastes little
	}
	m.RowAt = size.RoundUp(m.ScalesAt+uint32(p.ScaleBytes), alignment)
	m.RecordBytes = m.RowAt + uint32(p.RowBytes)
}

// Targets returns how many places a route can name: the experts, or in a layout by rank the PEs.
func (p *Plan) Targets() int {
	if p.ByExpert {
		return p.Experts
	}
	return p.PEs
}

// sizeInternodeInbox makes room for every result that a remote PE can send, as none can be pulled.
func (p *Plan) sizeInternodeInbox() {
	p.InboxRows, p.InboxBytes = p.MaxTokens, p.ResultBytes
	switch {
	case !p.ByExpert:
		p.InboxBytes += size.RoundUp(4*p.TopK, 16)
	case p.SumsFirst():
	case p.Maskable:
		// An excluded PE may write its results late, so each PE needs rows of its own.
		p.InboxRows = min(p.MostResultRows(), p.Capacity)
	default:
		p.InboxRows, p.inboxTotal, p.Internode.PackedInbox = 0, p.MaxTokens*p.TopK, 1
		return
	}
	p.inboxTotal = p.PEs * p.InboxRows
}

// sendBufferRows bounds the rows that a PE sends to other machines in a combine.
func (p *Plan) sendBufferRows() int {
	if p.SumsFirst() {
		return int(p.Internode.Buffers) * p.MaxTokens
	}
	if p.Elastic {
		return p.inboxTotal
	}
	return min(p.Capacity, p.PEs*p.MaxTokens*min(p.TopK, p.mostLocal))
}

func (p *Plan) placeMessages(m *abi.Internode, a *allocator) {
	buffers, choices, sent := int(m.Buffers), p.choiceWords(), p.sendBufferRows()*p.InboxBytes
	if p.Flexible {
		sent = p.PEs * p.eachSource(1)
	}
	m.Messages, m.Outbound = a.heap(2*buffers, int(m.MessageBytes)), a.private(2*int(m.Machines), int(m.MessageBytes))
	m.Gateways = a.private(1, int(unsafe.Sizeof(abi.GatewayTable{})))
	m.Counts = a.private(1, int(unsafe.Sizeof(abi.MessageCounts{})))
	m.SendBuffer, m.RecordIndices = a.private(1, sent), a.private(choices, 4)
	if p.SumsFirst() {
		m.PartialRoutes, m.Relays = a.private(choices, 4), a.private(buffers, int(m.RelayBytes))
	}
}

// ChooseGateways gives each source, on each machine, the PE with the same local rank, as the two
// usually share a rail of the network. If that PE is excluded, the next one serves.
func (p *Plan) ChooseGateways(pe *endpoint.PE, excluded abi.PESet) *abi.GatewayTable {
	choose := func(source, first, count int) abi.Gateway {
		buffer, localRank := source/count, ((source-first)%count+count)%count
		if p.Maskable {
			buffer = source
		}
		for step := 0; step < count && !excluded.Has(source); step++ {
			if gateway := first + (localRank+step)%count; !excluded.Has(gateway) {
				return abi.Gateway{PE: uint32(gateway), Buffer: uint32(buffer)}
			}
		}
		return abi.Gateway{PE: abi.NoGateway}
	}
	table := &abi.GatewayTable{}
	for index, machine := range pe.Machines {
		table.To[index] = choose(pe.Me, machine.First, machine.Count)
		for source := machine.First; source < machine.First+machine.Count; source++ {
			table.MachineOf[source], table.From[source] = uint32(index), choose(source, pe.Home.First, pe.Home.Count)
		}
	}
	return table
}
