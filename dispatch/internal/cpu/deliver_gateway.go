package cpu

import (
	"slices"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	vector "github.com/moeshmem/moeshmem/kernels/cpu"
)

// noTokens is the header of an empty message.
var noTokens [abi.MaxExperts + 1]uint32

// outboundMessage is one that is being packed. A long one leaves in chunks, as they fill,
// and some of those end a piece.
type outboundMessage struct {
	message
	gateway                  abi.Gateway
	records, packed, flagged int
	sentBytes                int
	chunks                   chunks
	nextChunk                int
}

// deliverByGateways packs one message for each machine, this PE's own included, so that a token crosses
// the network once for each of its machines.
func (e *Executor) deliverByGateways(call *plan.Dispatch, flag uint64) (err error) {
	e.beginMessages(call)
	streaming := e.outgrowsCache(call.Tokens * len(e.messages) * e.RowBytes)
	for token := 0; err == nil && token < call.Tokens; token++ {
		err = e.packToken(call, token, flag, streaming)
	}
	for step := 1; err == nil && step <= len(e.messages); step++ {
		err = e.postMessage(&e.messages[(int(e.gateways.MachineOf[e.me])+step)%len(e.messages)], flag)
	}
	if e.Elastic {
		e.announceGateways()
	}
	return err
}

// announceGateways tells every remote PE which gateway this message went to. The PEs of an elastic exchange
// learn of an exclusion at different times, so they cannot work that out. The words pair with locateMessages.
func (e *Executor) announceGateways() {
	for pe := range e.PEs {
		if !e.pe.Near(pe) {
			gateway := e.messages[e.gateways.MachineOf[pe]].gateway.PE
			_ = e.raiseFlag(pe, postedWord+uintptr(e.state.Epoch%2*8), e.state.Epoch<<abi.GatewayBits|uint64(gateway)) // it cannot fail
		}
	}
}

// nextGateway returns a gateway or, if it is excluded, the live PE that follows it on its machine.
func (e *Executor) nextGateway(machine int, gateway uint32) uint32 {
	for step := 0; gateway != abi.NoGateway && step < e.PEs; step++ {
		if pe := (int(gateway) + step) % e.PEs; int(e.gateways.MachineOf[pe]) == machine && e.isLive(pe) {
			return uint32(pe)
		}
	}
	return abi.NoGateway
}

// machinesOf appends the machines that the routes lead to, in order and each once.
func (e *Executor) machinesOf(machines, routes []uint32) []uint32 {
	for _, route := range routes {
		if target, _ := splitRoute(route); route != abi.NoRoute {
			machine := e.gateways.MachineOf[e.peOfTarget(target)]
			if at, found := slices.BinarySearch(machines, machine); !found {
				machines = slices.Insert(machines, at, machine)
			}
		}
	}
	return machines
}

// beginMessages counts each message's records, and writes its header.
func (e *Executor) beginMessages(call *plan.Dispatch) {
	internode := &e.slot.Internode
	for machine := range e.messages {
		at := internode.Outbound + (e.state.Epoch%2*uint64(len(e.messages))+uint64(machine))*internode.MessageBytes
		e.gateways.To[machine].PE = e.nextGateway(machine, e.gateways.To[machine].PE)
		m := outboundMessage{message: message{internode, e.private[at:][:internode.MessageBytes]}, gateway: e.gateways.To[machine]}
		if int(m.gateway.PE) == e.me {
			m.message = e.messageFrom(e.me) // it is packed where it is read
		}
		header := m.header()
		header[0] = 0
		for target, tokens := range e.sendCounts {
			header[target+1] = header[target] + tokens
		}
		e.messages[machine] = m
	}
	var buffer [abi.MaxTopK]uint32
	for token := range call.Tokens {
		for _, machine := range e.machinesOf(buffer[:0], e.routesOf(token, call.Choices)) {
			e.messages[machine].records++
		}
	}
	// The wire works on one chunk while the next is packed.
	const chunksPerMessage = 16
	for machine := range e.messages {
		m := &e.messages[machine]
		m.chunks = cutSegment(m.records, max(e.chunkRows(e.RowBytes), m.records/chunksPerMessage))
	}
}

// packToken encodes a token once, and adds its record to the message for each of its machines.
func (e *Executor) packToken(call *plan.Dispatch, token int, flag uint64, streaming bool) error {
	var buffer [abi.MaxTopK]uint32
	routes := e.routesOf(token, call.Choices)
	machines := e.machinesOf(buffer[:0], routes)
	if e.SumsFirst() {
		e.listPartialSums(e.partialRoutesOf(token, call.Choices), machines)
	}
	if len(machines) == 0 {
		return nil
	}
	row, scales := e.encode(call, token)
	targets := e.targets
	for _, machine := range machines {
		m := &e.messages[machine]
		r := m.record(m.packed)
		m.packed++
		markUnused(r.routes[copy(r.routes, routes):])
		*r.token = uint32(token)
		if len(r.ids) != 0 {
			e.showIDs(r.ids[:e.TopK], call, token)
			copy(r.weights, e.weightsOf(call, token))
		}
		copy(r.scales, scales)
		if e.ByExpert || int(m.gateway.PE) != e.me || slices.ContainsFunc(routes, e.leadsToNeighbour) {
			targets = append(targets, r.row)
		}
	}
	// This PE's own row by rank needs no counts. Storing it now saves reading it back from the message.
	for _, route := range routes[:plan.OnlyIf(!e.ByExpert, len(routes))] {
		if pe, _ := splitRoute(route); pe == e.me {
			targets = append(targets, e.rowsOn(e.me, e.slot.Rows, e.RowBytes, e.rowOf(e.me, route), 1))
		}
	}
	vector.Scatter(targets, row, streaming)
	for _, machine := range machines {
		m := &e.messages[machine]
		if first, rows := m.chunks.bounds(m.nextChunk); m.packed == first+rows && int(m.gateway.PE) != e.me {
			m.nextChunk++
			if err := e.postChunk(m, flag); err != nil {
				return err
			}
		}
	}
	return nil
}

// leadsToNeighbour says whether a route by rank names another PE of this machine.
func (e *Executor) leadsToNeighbour(route uint32) bool {
	pe, _ := splitRoute(route)
	return route != abi.NoRoute && pe != e.me && e.pe.Near(pe)
}

func (e *Executor) putPacked(m *outboundMessage) error {
	from := m.sentBytes
	if m.sentBytes = m.length(m.packed); m.gateway.PE == abi.NoGateway {
		return nil // its last PE was masked after the tokens had been routed
	}
	return e.put(int(m.gateway.PE), e.messageOffset(m.gateway.Buffer)+int64(from), m.memory[from:m.sentBytes])
}

// postMessage sends what is left of a message, and then its flag, which pairs with messageFlag.
func (e *Executor) postMessage(m *outboundMessage, flag uint64) error {
	gateway, word := int(m.gateway.PE), messageFlagWord(e.state.Epoch)
	flag |= uint64(m.records)
	switch gateway {
	case abi.NoGateway:
		return nil
	case e.me:
		e.pe.CountStores(e.me, int64(m.length(m.records)))
		e.mailbox(e.me, word).Store(flag)
		for pe := range e.pe.Home.Count {
			e.pe.Wake(e.pe.Home.First + pe)
		}
		return nil
	}
	if err := e.putPacked(m); err != nil {
		return err
	}
	return e.raiseFlag(gateway, word, flag)
}

// receiveMessages waits for the start of every source's message, and reads the counts in it. An elastic exchange
// waits for whole messages, since it must leave out all the rows of a source that is lost between two pieces.
func (e *Executor) receiveMessages() (err error) {
	if e.Elastic {
		err = e.locateMessages()
	} else {
		err = e.awaitAll(func(source int) bool { return hasPiece(e.messageFlag(source, e.state.Epoch), e.state.Epoch) })
	}
	if err != nil {
		return err
	}
	// If this PE has been excluded meanwhile, what it has read may be of later messages.
	for e.readHeaders(); e.Elastic && e.maskPeers(e.pe.Unreachable()); {
		e.readHeaders()
	}
	return nil
}

// locateMessages first learns each remote source's gateway. It then waits for the gateways, as a message
// that was posted and has not come is the fault of its gateway.
func (e *Executor) locateMessages() error {
	epoch, from := e.state.Epoch, e.gateways.From[:e.PEs]
	if err := e.awaitAll(func(source int) bool {
		word := e.mailbox(source, postedWord+uintptr(epoch%2*8)).Load() // pairs with announceGateways
		if word>>abi.GatewayBits == epoch {
			from[source].PE = uint32(word % (1 << abi.GatewayBits))
		}
		return word>>abi.GatewayBits == epoch || e.pe.Near(source)
	}); err != nil {
		return err
	}
	return e.awaitAll(func(gateway int) bool {
		for source := 0; e.pe.Near(gateway) && source < e.PEs; source++ {
			if int(from[source].PE) == gateway && e.isLive(source) && !hasMessage(e.messageFlag(source, epoch), epoch) {
				return false
			}
		}
		return true
	})
}

// readHeaders takes from the messages the counts that PEs of one machine would have written here.
// It also notes where this PE's results will start in each source's inbox, if that is packed.
func (e *Executor) readHeaders() {
	first, _ := e.LocalExperts(e.me)
	inboxOffsets := e.privateWords(e.slot.Internode.InboxOffsets, e.PEs)
	for source := range e.PEs {
		// A source's tokens are left out if it or its gateway is excluded. It then gets this PE's flag, with no records.
		header := noTokens[:]
		e.flags[source] = e.messageFlag(e.me, e.state.Epoch) &^ (abi.FlagRows | abi.FlagRejected)
		if e.isLive(source) && e.isLive(int(e.gateways.From[source].PE)) {
			// The message of a source with another tag may have another shape.
			flag := e.messageFlag(source, e.state.Epoch)
			if tagOf(flag) == tagOf(e.flags[source]) {
				header = e.messageFrom(source).header()
			}
			e.flags[source] = flag
		}
		if !e.ByExpert {
			rows := int(header[e.me+1] - header[e.me])
			if stale := min(int(e.ownWords(e.slot.Counts, e.PEs)[source]), e.MaxTokens) - rows; stale > 0 {
				markUnused(e.idsOn(e.me, e.slot.RecvIDs, source*e.MaxTokens+rows, stale))
			}
			e.countByRank(source, uint32(rows))
			continue
		}
		counts := e.countsOn(e.me, source)
		for expert := range counts {
			counts[expert] = e.countTag() | (header[expert+1] - header[expert])
		}
		if e.Internode.PackedInbox != 0 {
			inboxOffsets[source] = header[first]
		}
	}
}
