package collective

import (
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/size"
)

// plan chooses a checked call's algorithm, and says what this member moves.
func (c *Communicator) plan(call *call) {
	switch call.algorithm = c.choose(call); {
	case call.kind == allToAllV:
		c.planRagged(call)
	case c.usesMessages():
		c.planPuts(call)
	case call.algorithm == flat:
		c.planFlat(call)
	case call.algorithm == direct:
		c.planDirect(call)
	default:
		c.planStaged(call)
	}
	call.header[abi.HeaderCall], call.header[abi.HeaderBytes] = call.word(), uint64(call.chunk)
	call.header[abi.HeaderTag] = uint64(c.tag.Load())
}

// choose picks the algorithm. It ignores the links, because members must agree and their links may differ.
func (c *Communicator) choose(call *call) algorithm {
	bytes := max(call.dst.Len(), call.src.Len())
	_, dstInHeap := c.offsetOf(call.dst)
	_, srcInHeap := c.offsetOf(call.src)
	inPlace := call.dst.Overlaps(call.src)
	vectors := func(at uint64) bool { return (at|uint64(call.chunk))%16 == 0 }
	var reachable bool
	switch call.kind {
	case allToAllV:
	case allReduce:
		reachable = srcInHeap && dstInHeap && vectors(call.src.Address()|call.dst.Address())
	case reduceScatter:
		reachable = srcInHeap && vectors(call.src.Address())
	default:
		reachable = dstInHeap && (call.kind != allToAll || !inPlace)
	}
	mayRound := c.config.LowPrecision && call.typ != Byte && call.op <= Avg && call.kind != broadcast && call.kind != allToAllV && c.Size() > 1
	switch {
	case mayRound && bytes >= c.config.LowPrecisionBytes:
		return lowPrecision
	case c.usesMessages():
		return puts
	case call.kind == allToAllV:
		return staged // no member knows the others' lengths
	case reachable && bytes > c.config.FlatBytes:
		return direct
	case bytes > c.config.FlatBytes:
		return staged
	}
	return flat
}

// packetsTo returns those of the members in targets that get this member's share as packets.
// Each sender decides alone: a receiver waits in the same way for either path.
func (c *Communicator) packetsTo(targets uint64, call *call) (packets uint64) {
	allowed := call.kind == allGather && call.dst.Len() >= c.config.AllGatherSDMABytes ||
		call.kind == allToAll && call.dst.Len() >= c.config.AllToAllSDMABytes
	if !allowed || !c.runner.queueReaches(call.src) {
		return 0
	}
	link := func(rank int) *endpoint.Link { return &c.info.Links[c.config.Team.PE(rank)] }
	shares := 0
	for rank := range c.Size() {
		if targets>>rank&1 != 0 && link(rank).Path == endpoint.CopyEngine {
			shares++
		}
	}
	for rank := range c.Size() {
		if call.chunk >= link(rank).LeastShare(shares) {
			packets |= 1 << rank
		}
	}
	return targets & packets
}

func (c *Communicator) planFlat(call *call) {
	_, parts := c.parts(call.kind)
	call.flat = flatPlan{parts: int(parts), sources: c.Size()}
	switch {
	case call.kind == broadcast && call.root == c.rank:
		call.flat.sources = 0
	case call.kind == broadcast:
		call.flat = flatPlan{first: call.root, sources: 1}
	case parts > 1:
		call.flat.part = c.rank
	}
}

func (c *Communicator) planDirect(call *call) {
	srcOffset, _ := c.offsetOf(call.src)
	dstOffset, _ := c.offsetOf(call.dst)
	call.header[abi.HeaderSrc], call.header[abi.HeaderDst] = uint64(srcOffset), uint64(dstOffset)
	me := uint64(1) << c.rank
	p := directPlan{bytes: call.chunk, dstAt: int64(c.rank) * call.chunk, stores: 1<<c.Size() - 1}
	switch call.kind {
	case allReduce:
		slice := c.slice(call.chunk, c.rank)
		p.bytes, p.srcAt, p.dstAt = int64(slice.Bytes), int64(slice.Offset), int64(slice.Offset)
	case reduceScatter:
		p.srcAt, p.stores = p.dstAt, 0
	case allToAll:
		p.srcAt = call.chunk
	case allGather:
		if call.dst.Overlaps(call.src) {
			p.stores &^= me
		}
	case broadcast:
		if p.dstAt, p.stores = 0, p.stores&^me; call.root != c.rank {
			p.stores = 0
		}
	}
	p.packets = c.packetsTo(p.stores, call)
	p.stores &^= p.packets
	call.direct = p
}

// slice returns the part of an all-reduce that a rank reduces. It starts a group of FP8.
func (c *Communicator) slice(bytes int64, rank int) abi.Range { return slice(bytes, rank, c.Size()) }

func slice(bytes int64, rank, members int) abi.Range {
	each := size.RoundUp(ceilDiv(bytes, int64(members)), 4*abi.FP8Group)
	start := min(int64(rank)*each, bytes)
	return abi.Range{Offset: uint64(start), Bytes: uint64(min(each, bytes-start))}
}

func (c *Communicator) planStaged(call *call) {
	p, whole := &call.staged, abi.Range{Bytes: uint64(call.chunk)}
	p.longest, p.collect = call.chunk, abi.CollectPeers
	for rank := range c.Size() {
		var send, receive abi.Range
		switch chunk := (abi.Range{Offset: uint64(rank) * whole.Bytes, Bytes: whole.Bytes}); call.kind {
		case allReduce:
			send = c.slice(call.chunk, rank)
			receive, p.longest = send, int64(c.slice(call.chunk, 0).Bytes)
		case reduceScatter:
			send, p.collect = chunk, abi.CollectNone
		case allToAll:
			send, receive, p.collect = chunk, chunk, abi.CollectInbox
		case allGather:
			if receive = chunk; rank == c.rank {
				send = whole
			}
		case broadcast:
			if rank == call.root && rank == c.rank {
				send = whole
			} else if rank == call.root {
				receive = whole
			}
		}
		p.sends, p.receives = append(p.sends, send), append(p.receives, receive)
	}
}

// planPuts changes a staged plan so that few messages, and few bytes, cross the network.
func (c *Communicator) planPuts(call *call) {
	c.planStaged(call)
	p, long := &call.staged, call.chunk > c.config.FlatBytes
	switch {
	case call.kind == allReduce && !long && call.algorithm != lowPrecision:
		clear(p.sends)
		clear(p.receives)
		p.sends[c.rank].Bytes, p.longest, p.collect, p.shared = uint64(call.chunk), call.chunk, abi.CollectNone, true
	case call.kind == broadcast && long && c.machineCount > 2 && !c.config.Elastic:
		// The root scatters slices, so that it sends each byte twice at most.
		for rank := range c.Size() {
			p.sends[rank], p.receives[rank] = abi.Range{}, c.slice(call.chunk, rank)
		}
		if call.root == c.rank {
			p.sends, p.receives = p.receives, p.sends
		}
		p.longest, p.slice = int64(c.slice(call.chunk, 0).Bytes), int64(c.slice(call.chunk, c.rank).Bytes)
		return
	default:
		p.shared = !call.kind.reduces() && call.kind != allToAll
	}
	p.slice = int64(p.sends[c.rank].Bytes)
}

// planRagged plans an AllToAllV. Its header has a checksum: the hashes of the counts sent, less those of the counts
// received. The members' checksums sum to 0 if every pair agrees, so one header exchange tells all of them.
func (c *Communicator) planRagged(call *call) {
	hash := func(from, to int, r abi.Range) uint64 {
		x := (r.Bytes<<16 | uint64(from<<8|to)) * 0x9E3779B97F4A7C15
		x = (x ^ x>>32) * 0xD6E8FEB86659FD93
		return x ^ x>>32
	}
	p := &call.staged
	var sum uint64
	for rank, send := range p.sends {
		sum += hash(c.rank, rank, send) - hash(rank, c.rank, p.receives[rank])
		p.longest = max(p.longest, int64(send.Bytes))
	}
	p.collect = abi.CollectInbox
	call.header[abi.HeaderSrc], call.header[abi.HeaderDst] = sum&headerMask, uint64(p.longest)
}
