package dispatch

import (
	"math"
	"slices"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/kernels/cpu"
)

// outboundMessage is one that is being packed. A long one leaves in chunks, as they fill.
type outboundMessage struct {
	message
	drop                       abi.Drop
	entries, packed, sentBytes int
	chunks                     chunks
	nextChunk                  int
}

// tokenChoices is where one token goes.
type tokenChoices struct {
	// targets has each choice's PE or expert, or -1, and fresh a bit for those that no earlier choice has.
	targets [abi.MaxTopK]int
	fresh   uint32
	// machines has machineCount, in order and each once.
	machines     [abi.MaxTopK]int
	machineCount int
}

// sendMessages follows kernels/src/moe/deliver_gateway.h. Bad ids count as padding, and fail the batch.
func (l *internodeCPULane) sendMessages(out *outgoing) (badInput, err error) {
	if _, err := l.settleReturns(); err != nil {
		return nil, err
	}
	rounds := uint64(uint8(l.state.Round)) << abi.FlagArrivalShift
	l.beginEpoch()
	badInput = l.measureMessages(out)
	l.writeHeaders()
	// Counting again gives each token its place.
	clear(l.tally.Tokens[:l.internode.Targets])
	s := sending{cpuLane: l.cpuLane, out: out, streaming: l.outgrowsCache(out.tokens * len(l.messages) * l.rowBytes)}
	for token := 0; err == nil && token < out.tokens; token++ {
		err = l.packToken(&s, token)
	}
	for step := 1; err == nil && step <= len(l.messages); step++ {
		err = l.post(&l.messages[(int(l.roads.MachineOf[l.me])+step)%len(l.messages)], l.dispatchFlag(out.tag, out.refused || badInput != nil)|rounds)
	}
	return badInput, err
}

// choose finds where a token goes, and counts it there.
func (l *internodeCPULane) choose(c *tokenChoices, out *outgoing, token int) {
	c.fresh, c.machineCount = 0, 0
	for k := range out.choices {
		id := out.ids.at(token*out.choices + k)
		if c.targets[k] = -1; uint64(id) >= uint64(l.Experts) {
			continue
		}
		pe := int(l.owners[id])
		if c.targets[k] = pe; l.byExpert {
			c.targets[k] = int(id)
		}
		if slices.Contains(c.targets[:k], c.targets[k]) {
			continue
		}
		c.fresh |= 1 << k
		l.tally.Tokens[c.targets[k]]++
		machine := int(l.roads.MachineOf[pe])
		if at, found := slices.BinarySearch(c.machines[:c.machineCount], machine); !found {
			copy(c.machines[at+1:], c.machines[at:c.machineCount])
			c.machines[at] = machine
			c.machineCount++
		}
	}
}

func (l *internodeCPULane) measureMessages(out *outgoing) (badInput error) {
	clear(l.tally.Tokens[:l.internode.Targets])
	for machine := range l.messages {
		p := outboundMessage{drop: l.roads.To[machine]}
		if int(p.drop.Gateway) == l.me {
			p.message = l.messageFrom(l.me)
		} else {
			at := l.internode.Outbound + (l.state.Epoch%2*uint64(len(l.messages))+uint64(machine))*l.internode.MessageBytes
			p.message = message{&l.internode, l.private[at:][:l.internode.MessageBytes]}
		}
		l.messages[machine] = p
	}
	var c tokenChoices
	for token := range out.tokens {
		l.choose(&c, out, token)
		for _, machine := range c.machines[:c.machineCount] {
			l.messages[machine].entries++
		}
		for k, target := range c.targets[:out.choices] {
			if id := out.ids.at(token*out.choices + k); target < 0 && id != -1 && badInput == nil {
				badInput = &IDError{PE: l.me, Token: token, ID: id, Experts: l.Experts}
			}
		}
	}
	for machine := range l.messages {
		p := &l.messages[machine]
		// The wire works on one chunk while the next is packed.
		const chunksPerMessage = 16
		p.chunks = cutSegment(p.entries, max(l.chunkRows(l.rowBytes), p.entries/chunksPerMessage))
	}
	return badInput
}

func (l *internodeCPULane) writeHeaders() {
	before := l.messages[0].before()
	before[0] = 0
	for target, tokens := range l.tally.Tokens[:l.internode.Targets] {
		before[target+1] = before[target] + tokens
	}
	for _, p := range l.messages[1:] {
		copy(p.before(), before)
	}
	copy(l.mine, l.tally.Tokens[:])
}

// listRoutes lists where a token's results will be, in the order that combine adds them.
func (l *internodeCPULane) listRoutes(routes []uint32, c *tokenChoices, choices int) {
	for k := range routes {
		if routes[k] = abi.NoRoute; k < choices && c.targets[k] >= 0 && (l.byExpert || c.fresh>>k&1 != 0) {
			routes[k] = makeRoute(c.targets[k], int(l.tally.Tokens[c.targets[k]])-1)
		}
	}
	if !l.byExpert {
		slices.Sort(routes)
	}
}

func (l *internodeCPULane) packToken(s *sending, token int) error {
	var c tokenChoices
	var listed [abi.MaxTopK]uint32
	first, end := token*s.out.choices, (token+1)*s.out.choices
	routes, weights := listed[:l.internode.Listed], s.out.weightsOf(token, l.TopK)
	l.choose(&c, s.out, token)
	l.listRoutes(routes, &c, s.out.choices)
	copy(l.words(l.at.Routes, end)[first:], routes)
	if l.byExpert {
		copy(l.keptWeights(end)[first:], weights)
	}
	if l.sumsFirst() {
		l.listPartials(l.words(l.internode.Partials, end)[first:], &c)
	}
	if c.machineCount == 0 {
		return nil
	}

	var ids [abi.MaxTopK]int32
	s.out.metadata.decode(ids[:l.TopK], token*l.TopK, l.Experts)
	row, scales := s.wire(token)
	targets := l.targets
	for _, machine := range c.machines[:c.machineCount] {
		p := &l.messages[machine]
		e := p.entry(p.packed)
		p.packed++
		copy(e.routes, routes)
		*e.token = uint32(token)
		for k, weight := range weights {
			e.metadata[2*k], e.metadata[2*k+1] = uint32(ids[k]), math.Float32bits(weight)
		}
		copy(e.scales, scales)
		targets = append(targets, e.row)
	}
	cpu.Scatter(targets, row, s.streaming)
	for _, machine := range c.machines[:c.machineCount] {
		if err := l.putIfFull(&l.messages[machine]); err != nil {
			return err
		}
	}
	return nil
}

// listPartials lists where each machine's sum for the next token will be.
func (l *internodeCPULane) listPartials(routes []uint32, c *tokenChoices) {
	for k := range routes {
		if routes[k] = abi.NoRoute; k < c.machineCount {
			p := &l.messages[c.machines[k]]
			routes[k] = makeRoute(int(p.drop.Gateway), p.packed)
		}
	}
}

func (l *internodeCPULane) putIfFull(p *outboundMessage) error {
	if first, rows := p.chunks.bounds(p.nextChunk); p.packed != first+rows || int(p.drop.Gateway) == l.me {
		return nil
	}
	p.nextChunk++
	return l.putPacked(p)
}

func (l *internodeCPULane) putPacked(p *outboundMessage) error {
	from := p.sentBytes
	p.sentBytes = p.end(p.packed)
	return l.put(int(p.drop.Gateway), l.messageOffset(p.drop.Slot)+int64(from), p.memory[from:p.sentBytes])
}

// post sends what is left of a message, and its flag, which pairs with messageFlag.
func (l *internodeCPULane) post(p *outboundMessage, flag uint64) error {
	gateway := int(p.drop.Gateway)
	flag |= uint64(p.entries)
	switch gateway {
	case abi.NoGateway:
		return nil
	case l.me:
		l.pe.CountStores(l.me, int64(p.end(p.entries)))
		l.mail(l.me, messageWord(l.state.Epoch)).Store(flag)
		for pe := range l.pe.Home.Count {
			l.pe.Wake(l.pe.Home.First + pe)
		}
		return nil
	}
	if err := l.putPacked(p); err != nil {
		return err
	}
	return l.lostIf(gateway, l.pe.Signal(endpoint.Signal{Offset: l.mailOffset(l.me, messageWord(l.state.Epoch)), Value: flag, Op: abi.SignalSet}, gateway))
}
