package dispatch

import (
	"math"
	"slices"
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/kernels/cpu"
	"github.com/moeshmem/moeshmem/shmem"
)

// pass follows kernels/src/moe/route.h, saved.h and arrange.h.
func (l *cpuLane) pass(_ shmem.Stream, p pass) (err error) {
	switch p.op {
	case abi.PassPlace, abi.PassFilter, abi.PassMask, abi.PassRepeat:
		err = l.route(&p)
	case abi.PassArrange, abi.PassCollect:
		err = l.arrange(&p)
	case abi.PassSumWeights:
		err = l.sumWeights(&p)
	case abi.PassSave:
		l.eachRoutingPart(&p, func(lanes, saved []byte) { copy(saved, lanes) })
		shmem.View[uint64](p.table)[0] = l.stampOf(&p)
	case abi.PassDecline:
		if l.state.Void == 0 {
			l.beginRound()
			l.decline(l.me)
		}
	case abi.PassLeave:
		err = l.fault(abi.FaultPeerAborted, l.me, int64(l.me))
	default:
		err = l.meet(&p)
	}
	return l.conclude(err)
}

func (ids idArray) at(index int) int64 {
	if ids.wide {
		return shmem.View[int64](ids.words)[index]
	}
	return int64(shmem.View[int32](ids.words)[index])
}

func (l *cpuLane) route(p *pass) error {
	experts := l.Experts
	if p.op == abi.PassPlace {
		experts = p.logical
	}
	for index := range p.tokens * l.TopK * one(p.ids.words.Len() != 0) {
		if id := p.ids.at(index); id < -1 || id >= int64(experts) {
			return &IDError{PE: l.me, Token: index / l.TopK, ID: id, Experts: experts}
		}
	}
	if p.op == abi.PassRepeat && !l.isSavedRouting(p) {
		return l.fault(abi.FaultRouting, l.me, 0)
	}
	routed := shm.View[int32](l.private[l.at.Routed:][:4*p.tokens*p.choices])
	lastDropped := -1
	for index := range routed {
		id := -1
		switch p.op {
		case abi.PassPlace:
			if logical := p.ids.at(index); logical >= 0 {
				if id = l.replicaFor(p, index/l.TopK, int(logical)); id < 0 || id >= l.Experts {
					return &PlacementError{PE: l.me, Token: index / l.TopK, Expert: int(logical), Experts: l.Experts}
				}
			}
		case abi.PassFilter:
			id = int(p.ids.at(index))
		case abi.PassMask:
			if shmem.View[byte](p.table)[index] != 0 {
				id, _ = l.LocalExperts(index%l.pes, l.pes)
			}
		default:
			if route := shmem.View[uint32](p.table)[(abi.RoutingHeader+l.keptBytes)/4+index]; route != abi.NoRoute {
				if id, _ = splitRoute(route); !l.byExpert {
					id, _ = l.LocalExperts(id, l.pes)
				}
			}
		}
		if token := index / p.choices; l.isLost(id) {
			l.state.Dropped += uint64(one(token != lastDropped))
			id, lastDropped = -1, token
		}
		routed[index] = int32(id)
	}
	return nil
}

func (l *cpuLane) isLost(expert int) bool {
	return expert >= 0 && expert < l.Experts && !l.isLive(int(l.owners[expert]))
}

// replicaFor has tokens take an expert's replicas in turn, and each PE start at another. Lost ones are passed over.
func (l *cpuLane) replicaFor(p *pass, token, logical int) int {
	replicas := shmem.View[int32](p.table)[logical*p.width:][:p.width]
	if end := slices.Index(replicas, -1); end == 0 {
		return -1
	} else if end > 0 {
		replicas = replicas[:end]
	}
	turn := token + l.me
	for last := turn + len(replicas) - 1; turn < last && l.isLost(int(replicas[turn%len(replicas)])); {
		turn++
	}
	return int(replicas[turn%len(replicas)])
}

func (l *cpuLane) stampOf(p *pass) uint64 { return l.stamp ^ uint64(p.word()) ^ l.state.Generation<<32 }

func (l *cpuLane) isSavedRouting(p *pass) bool {
	return p.table.Len() != 0 && shmem.View[uint64](p.table)[0] == l.stampOf(p)
}

func (l *cpuLane) eachRoutingPart(p *pass, visit func(lanes, saved []byte)) {
	saved, listed := shmem.View[byte](p.table)[abi.RoutingHeader:], 4*p.tokens*p.choices
	visit(l.private[l.at.State+keptStateOffset:][:l.keptBytes], saved[:l.keptBytes])
	visit(l.private[l.at.Routes:][:listed], saved[l.keptBytes:][:listed])
	if l.byExpert {
		visit(l.private[l.at.Weights:][:listed], saved[l.keptBytes+listed:][:listed])
	}
}

func (l *cpuLane) meet(p *pass) error {
	resumes := p.op == abi.PassResume
	usable, origin := !resumes || l.isSavedRouting(p), l.state.Origin-1
	if !usable {
		origin = 0
	} else if resumes {
		origin = shmem.View[uint64](p.table)[abi.RoutingHeader/8]
	}
	l.state.Meetings++
	mine := uint64(l.state.Meetings)<<abi.OriginBits | (origin^uint64(l.state.Round)<<(abi.OriginBits-abi.RoundBits))%(1<<abi.OriginBits)
	word := unsafe.Offsetof(abi.Mailbox{}.Met) + uintptr(l.state.Meetings%2*8)
	l.tell(word, mine) // pairs with the load below
	oddOne := -1
	if err := l.awaitAll(func(pe int) bool {
		difference := l.mail(pe, word).Load() ^ mine
		if difference>>abi.OriginBits == 0 && difference != 0 && oddOne < 0 {
			oddOne = pe
		}
		return difference>>abi.OriginBits == 0
	}); err != nil {
		return err
	}
	switch {
	case p.refused:
		l.state.Void = 1
	case !usable:
		l.state.Void = 1
		return l.fault(abi.FaultRouting, l.me, 0)
	case oddOne >= 0:
		l.state.Void = 1
		return l.fault(abi.FaultMixed, oddOne, 0)
	case resumes:
		l.eachRoutingPart(p, func(lanes, saved []byte) { copy(lanes, saved) })
	}
	return nil
}

// eachGroup visits the used rows of each source, or of each local expert.
func (l *cpuLane) eachGroup(compact bool, visit func(group, row, callersRow, rows int)) {
	_, groups := l.LocalExperts(l.me, l.pes)
	if !l.byExpert {
		groups = l.pes
	}
	for group, before := 0, 0; group < groups; group++ {
		row, rows := group*l.MaxTokens, 0
		if l.byExpert {
			row = int(l.words(l.at.SegmentRows, groups)[group])
			for source := range l.pes {
				rows += int(l.words(l.at.SegmentLens, l.pes*groups)[source*groups+group])
			}
		} else {
			rows = int(l.state.Owed[group])
		}
		if compact {
			visit(group, row, before, rows)
		} else {
			visit(group, row, row, rows)
		}
		before += rows
	}
}

// extent returns how many rows the caller's arrays need.
func (l *cpuLane) extent(compact bool) (extent int) {
	l.eachGroup(compact, func(_, _, callersRow, rows int) { extent = max(extent, (callersRow+rows)*one(rows > 0)) })
	return extent
}

func (l *cpuLane) arrange(p *pass) error {
	if l.state.Void != 0 {
		return nil
	}
	collects, extent := p.op == abi.PassCollect, l.extent(p.flat.compact)
	if extent > p.flat.capacity && collects {
		l.beginRound()
		l.decline(l.me)
		return l.fault(abi.FaultShortResults, l.me, int64(extent))
	} else if extent > p.flat.capacity {
		return &CapacityError{PE: l.me, Needed: extent, Allowed: p.flat.capacity, local: true}
	}
	l.eachGroup(p.flat.compact, func(group, row, callersRow, rows int) {
		move := func(array uint64, callers shmem.Buffer, rowBytes int) {
			if callers.Len() == 0 || rows == 0 {
				return
			}
			dst, src := shmem.View[byte](callers)[callersRow*rowBytes:][:rows*rowBytes], l.rowsOn(l.me, array, rowBytes, row, rows)
			if collects {
				dst, src = src, dst
			}
			cpu.Scatter(append(l.targets, dst), src, l.outgrowsCache(len(src)))
		}
		if collects {
			if l.Results == FP8 {
				for i := range rows {
					cpu.Pack(l.rowsOn(l.me, l.at.Results, l.resultBytes, row+i, 1), shmem.View[uint16](p.flat.rows)[(callersRow+i)*l.Hidden:][:l.Hidden])
				}
			} else {
				move(l.at.Results, p.flat.rows, l.resultBytes)
			}
			move(l.at.ResultWeights, p.flat.weights, 4*l.TopK)
			return
		}
		move(l.at.Rows, p.flat.rows, l.rowBytes)
		move(l.at.LandIDs, p.flat.ids, 4*l.TopK)
		move(l.at.LandWeights, p.flat.weights, 4*l.TopK)
		move(l.at.LandTokens, p.flat.sources, 4)
		if p.scales.BlockRows == 0 {
			move(l.at.Scales, p.flat.scales, l.scaleBytes)
		} else {
			for i := range rows {
				layOutScales(&p.scales, shmem.View[uint32](p.flat.scales), callersRow+i, l.rowsOn(l.me, l.at.Scales, l.scaleBytes, row+i, 1))
			}
		}
		if p.load.Len() != 0 {
			l.countLoad(shmem.View[int32](p.load), row, rows)
		}
		if p.flat.compact {
			l.ownWords(l.at.Offsets, l.pes)[group] = uint32(callersRow)
		} else if p.flat.ids.Len() != 0 {
			markUnused(shmem.View[int32](p.flat.ids)[(row+rows)*l.TopK : (row+l.MaxTokens)*l.TopK])
		}
	})
	if !collects && p.flat.compact && p.flat.ids.Len() != 0 {
		markUnused(shmem.View[int32](p.flat.ids)[extent*l.TopK : p.flat.capacity*l.TopK])
	}
	return nil
}

// countLoad counts a token once for an expert, however often it names it.
func (l *cpuLane) countLoad(load []int32, firstRow, rows int) {
	first, share := l.LocalExperts(l.me, l.pes)
	for row := firstRow; row < firstRow+rows; row++ {
		ids := shm.View[int32](l.rowsOn(l.me, l.at.LandIDs, 4*l.TopK, row, 1))
		for k, id := range ids {
			if local := int(id) - first; local >= 0 && local < share && !slices.Contains(ids[:k], id) {
				load[local]++
			}
		}
	}
}

// resultWeights are pulled from a near PE. A remote one has sent them behind the row.
func (l *cpuLane) resultWeights(pe, slot int) []byte {
	if !l.pe.Near(pe) {
		return l.inboxRow(pe, slot)[l.resultBytes:][:4*l.TopK]
	}
	return l.rowsOn(pe, l.at.ResultWeights, 4*l.TopK, l.me*l.MaxTokens+slot, 1)
}

func (l *cpuLane) sumWeights(p *pass) error {
	for token := range p.tokens {
		sums := shmem.View[float32](p.flat.weights)[token*l.TopK:][:l.TopK]
		clear(sums)
		for _, route := range l.words(l.at.Routes, (token+1)*p.choices)[token*p.choices:] {
			if route == abi.NoRoute {
				break
			}
			pe, slot := splitRoute(route)
			for k, weight := range shm.View[float32](l.resultWeights(pe, slot)) {
				sums[k] += weight
			}
		}
	}
	return l.checkPeersStayed()
}

// poison keeps a caller who misses an error from using old output. A GPU's kernels do it themselves.
func (p *plan) poison(b *Batch, out shmem.Buffer) {
	const bf16NaN = 0x7FFF
	for i := range b.tokens * p.Hidden {
		shmem.View[uint16](out)[i] = bf16NaN
	}
	for i := range b.tokens * p.TopK * one(b.CombinesWeights) {
		shmem.View[float32](b.WeightSums)[i] = float32(math.NaN())
	}
}
