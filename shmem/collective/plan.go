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

// choose picks the algorithm. Members must agree, so it uses only what they have settled about their links.
func (c *Communicator) choose(call *call) algorithm {
	dstParts, srcParts := c.parts(signature{kind: call.kind, root: c.rank}) // the root's are the longest
	bytes := max(dstParts, srcParts) * call.chunk
	_, dstInHeap := c.offsetOf(call.dst)
	_, srcInHeap := c.offsetOf(call.src)
	inPlace := call.dst.Overlaps(call.src)
	vectors := func(at uint64) bool { return (at|uint64(call.chunk))%16 == 0 }
	var reachable bool
	switch call.kind {
	case allToAllV, reduce, gather, scatter:
	case allReduce:
		reachable = srcInHeap && dstInHeap && vectors(call.src.Address()|call.dst.Address())
	case reduceScatter:
		reachable = srcInHeap && vectors(call.src.Address())
	default:
		reachable = dstInHeap && (call.kind != allToAll || !inPlace)
	}
	mayRound := c.config.LowPrecision && call.typ != Byte && call.op <= Avg && !call.kind.hasRoot() && call.kind != allToAllV && c.Size() > 1
	switch {
	case mayRound && bytes >= c.config.LowPrecisionBytes:
		return lowPrecision
	case c.usesMessages():
		return puts
	case call.kind == allToAllV:
		return staged // no member knows the others' lengths
	case reachable && bytes > c.config.FlatBytes:
		return direct
	case bytes <= c.config.FlatBytes:
		return flat
	case c.allowsPackets(call) && min(call.chunk, c.packetSlotBytes()) >= c.leastStagedShare:
		return packets
	}
	return staged
}

func (c *Communicator) link(rank int) *endpoint.Link { return &c.info.Links[c.config.Team.PE(rank)] }

func (c *Communicator) allowsPackets(call *call) bool {
	return c.Size() > 1 && (call.kind == allGather && call.dst.Len() >= c.config.AllGatherSDMABytes ||
		call.kind == allToAll && call.dst.Len() >= c.config.AllToAllSDMABytes)
}

// packetSlotBytes is the length of a scratch slot when one workgroup has them all.
func (c *Communicator) packetSlotBytes() int64 {
	return c.config.ScratchBytes / 2 / int64(c.Size()) / abi.StripeUnit * abi.StripeUnit
}

// stagedShareOfLinks returns the shortest share that is worth staging by packets on all of this PE's near links. One
// workgroup may then have to copy every byte, so on a link that is measured to be faster than that, none is.
func (c *Communicator) stagedShareOfLinks() (least int64) {
	const workgroupRate = 64e9 // an estimate, in bytes a second
	home := c.info.Home
	for pe := home.First; pe < home.First+home.Count; pe++ {
		switch link := &c.info.Links[pe]; {
		case pe == c.info.Me:
		case link.Path != endpoint.CopyEngine || link.StoreRate > workgroupRate:
			return endpoint.Never
		default:
			least = max(least, link.LeastShare(home.Count-1))
		}
	}
	return least
}

// packetsTo returns those of the members in targets that get this member's share as packets.
// Each sender decides alone: a receiver waits in the same way for either path.
func (c *Communicator) packetsTo(targets uint64, call *call) (ranks uint64, throughStaging bool) {
	if !c.allowsPackets(call) {
		return 0, false
	}
	if !c.runner.queueReaches(call.src) {
		if call.chunk < c.leastStagedShare {
			return 0, false
		}
		return targets &^ (1 << c.rank), true
	}
	shares := 0
	for rank := range c.Size() {
		if targets>>rank&1 != 0 && c.link(rank).Path == endpoint.CopyEngine {
			shares++
		}
	}
	for rank := range c.Size() {
		if call.chunk >= c.link(rank).LeastShare(shares) {
			ranks |= 1 << rank
		}
	}
	return targets & ranks, false
}

func (c *Communicator) planFlat(call *call) {
	dstParts, parts := c.parts(call.signature)
	call.flat = flatPlan{parts: int(parts), sources: c.Size()}
	switch {
	case call.kind == broadcast && call.root == c.rank, dstParts == 0:
		call.flat.sources = 0
	case call.kind == broadcast:
		call.flat = flatPlan{first: call.root, sources: 1}
	case call.kind == scatter:
		call.flat.part, call.flat.first, call.flat.sources = c.rank, call.root, 1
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
	p.packets, p.throughStaging = c.packetsTo(p.stores, call)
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
		case reduce:
			if c.usesMessages() {
				// A tree's second step would reach every member, so the root reduces alone.
				send, p.collect = rangeIf(rank == call.root, whole), abi.CollectNone
			} else {
				send = c.slice(call.chunk, rank)
				receive, p.longest = rangeIf(c.rank == call.root, send), int64(c.slice(call.chunk, 0).Bytes)
			}
		case gather:
			send, receive, p.collect = rangeIf(rank == call.root, whole), rangeIf(c.rank == call.root, chunk), abi.CollectInbox
		case scatter:
			send, receive, p.collect = rangeIf(c.rank == call.root, chunk), rangeIf(rank == call.root, whole), abi.CollectInbox
		case reduceScatter:
			send, p.collect = chunk, abi.CollectNone
		case allToAll:
			send, receive, p.collect = chunk, chunk, abi.CollectInbox
		case allGather:
			send, receive = rangeIf(rank == c.rank || call.algorithm == packets, whole), chunk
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

func rangeIf(wanted bool, r abi.Range) abi.Range {
	if !wanted {
		return abi.Range{}
	}
	return r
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
		p.shared = p.collect == abi.CollectPeers && !call.kind.reduces()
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
