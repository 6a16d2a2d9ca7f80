package cpu

import (
	"math/bits"
	"slices"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	vector "github.com/moeshmem/moeshmem/kernels/cpu"
)

// sender delivers one batch within a machine. It stores each token once to each of its PEs.
type sender struct {
	*Executor
	call   *plan.Dispatch
	region abi.RecvRegion // this PE's, in each peer's receive buffer
	// toExperts lets a row go straight to its first expert on a PE, and not to the receive buffer.
	toExperts bool
	streaming bool
	segments  [abi.MaxNearPEs]segment
}

type segment struct {
	rows, sent int
	staged     bool // the rows are gathered here, and leave as packets
	chunks     chunks
	nextChunk  int
	cursors    [2]uint64 // past the packets of the last even and odd chunks
}

// deliverDirectly may wait for the peers' counts only in a whole call. If combined, the last combine
// has already shown that every peer is done with its rows.
func (e *Executor) deliverDirectly(call *plan.Dispatch, flag uint64, whole, combined bool) (err error) {
	s := sender{Executor: e, call: call, region: e.slot.Region(e.me)}
	if e.ByExpert {
		e.publishCounts()
		// An excluded PE's late stores must stay in rows of its own, so a maskable exchange always buffers.
		s.toExperts = !e.Maskable && !e.Overlaps() && (whole || e.livePEs(func(pe int) bool { return !e.hasCounts(pe) }) == abi.PESet{})
	}
	s.measureSegments()
	if s.toExperts {
		_, err = e.locateOwnRows() // a peer's counts release its rows too
	} else if !combined {
		err = e.awaitReleases(e.state.Epoch)
	}
	for token := 0; err == nil && token < call.Tokens; token++ {
		err = s.sendToken(token)
	}
	// Each PE starts at the next, so that they do not all begin on one link.
	for step := 1; err == nil && step <= e.PEs; step++ {
		err = s.finishSegment((e.me+step)%e.PEs, flag)
	}
	return err
}

func (e *Executor) awaitReleases(epoch uint64) error {
	// Pairs with send.
	return e.awaitAll(func(pe int) bool { return e.mailbox(pe, releasedWord).Load()>>abi.RoundBits == epoch })
}

// pesOf returns a bit for each PE that the routes lead to.
func (e *Executor) pesOf(routes []uint32) (pes uint64) {
	for _, route := range routes {
		if target, _ := splitRoute(route); route != abi.NoRoute {
			pes |= 1 << e.peOfTarget(target)
		}
	}
	return pes
}

// measureSegments chooses each segment's path, which depends on its whole length.
func (s *sender) measureSegments() {
	total := 0
	for token := range s.call.Tokens {
		for pes := s.pesOf(s.routesOf(token, s.call.Choices)); pes != 0; pes &= pes - 1 {
			s.segments[bits.TrailingZeros64(pes)].rows++
			total++
		}
	}
	for pe := range s.PEs {
		segment := &s.segments[pe]
		segment.staged, segment.chunks = s.StagesRows && s.packs(pe, segment.rows, s.RowBytes), cutSegment(segment.rows, s.chunkRows(s.RowBytes))
	}
	s.streaming = s.outgrowsCache(total * s.RowBytes)
}

// sendToken encodes a token once, and stores it for each of its PEs.
func (s *sender) sendToken(token int) error {
	routes := s.routesOf(token, s.call.Choices)
	pes := s.pesOf(routes)
	if pes == 0 {
		return nil
	}
	row, scales := s.encode(s.call, token)
	targets, staged := s.targets, s.staged
	if s.Overlaps() {
		s.offer(token, row, scales)
	}
	for rest := pes; rest != 0; rest &= rest - 1 {
		pe := bits.TrailingZeros64(rest)
		segment := &s.segments[pe]
		buffered := segment.sent
		firstRoute := s.sendMetadata(pe, buffered, token, routes)
		scalesTo := s.rowsOn(pe, s.region.Scales, s.ScaleBytes, buffered, 1)
		switch {
		case s.Overlaps():
			scalesTo = nil
		case segment.staged:
			first, _ := segment.chunks.bounds(segment.nextChunk)
			staged = append(staged, s.stagedChunk(pe)[(segment.sent-first)*s.RowBytes:][:s.RowBytes])
		case !s.toExperts:
			targets = append(targets, s.rowsOn(pe, s.region.Rows, s.RowBytes, buffered, 1))
		default:
			expert, index := splitRoute(firstRoute)
			// A row past the capacity is left out, and the receive then fails the batch.
			if index += int(s.privateWords(s.slot.FirstRows, s.Experts)[expert]); index < s.Capacity {
				targets = append(targets, s.rowsOn(pe, s.slot.Rows, s.RowBytes, index, 1))
				if s.scaleLayout.Enabled == 0 {
					scalesTo = s.rowsOn(pe, s.slot.Scales, s.ScaleBytes, index, 1)
				}
			}
		}
		copy(scalesTo, scales)
		segment.sent++
	}
	vector.Scatter(targets, row, s.streaming)
	vector.Scatter(staged, row, false)

	for rest := pes; rest != 0; rest &= rest - 1 {
		if err := s.submitIfFull(bits.TrailingZeros64(rest)); err != nil {
			return err
		}
	}
	return nil
}

// sendMetadata stores what pe must know of a token. It is short, so it never goes as packets.
// By rank that is the ids and weights. By expert it is the token's routes there, of which the first is returned.
func (s *sender) sendMetadata(pe, buffered, token int, routes []uint32) (first uint32) {
	if s.Sources {
		shm.View[int32](s.rowsOn(pe, s.region.Tokens, 4, buffered, 1))[0] = int32(token)
	}
	ids := s.idsOn(pe, s.region.IDs, buffered, 1)
	if !s.ByExpert {
		s.showIDs(ids, s.call, token)
		copy(s.rowsOn(pe, s.region.Weights, 4*s.TopK, buffered, 1), shm.Bytes(s.weightsOf(s.call, token)))
		return abi.NoRoute
	}
	markUnused(ids[len(routes):])
	for k, route := range slices.Backward(routes) {
		expert, _ := splitRoute(route)
		if ids[k] = abi.NoRoute; route != abi.NoRoute && int(s.owners[expert]) == pe && isDistinct(routes, k) {
			ids[k], first = route, route
		}
	}
	return first
}

// stagedChunk returns the chunk that is being filled for pe. Chunks alternate between two places,
// which therefore stay in the cache.
func (s *sender) stagedChunk(pe int) []byte {
	segment := &s.segments[pe]
	_, rows := segment.chunks.bounds(segment.nextChunk)
	first := pe*s.MaxTokens + segment.nextChunk%2*segment.chunks.each
	return s.private[int(s.slot.StagedRows)+first*s.RowBytes:][:rows*s.RowBytes]
}

// submitIfFull sends a staged chunk as soon as its last row is in, and waits for room for the next.
func (s *sender) submitIfFull(pe int) (err error) {
	segment := &s.segments[pe]
	first, rows := segment.chunks.bounds(segment.nextChunk)
	if !segment.staged || segment.sent != first+rows {
		return nil
	}
	dst := s.rowsOn(pe, s.region.Rows, s.RowBytes, first, rows)
	segment.cursors[segment.nextChunk%2], err = s.pe.SubmitCopy(pe, dst, s.stagedChunk(pe))
	if segment.nextChunk++; err != nil || segment.nextChunk == segment.chunks.count {
		return queueFault(pe, err)
	}
	place := segment.nextChunk % 2
	if segment.nextChunk+1 == segment.chunks.count {
		place = 1 // the last chunk is longer, so from the first place it runs into the second
	}
	return queueFault(pe, s.pe.AwaitQueue(pe, segment.cursors[place]))
}

// finishSegment marks the rows on pe that the last batch used and this one does not, and raises the flag.
func (s *sender) finishSegment(pe int, flag uint64) error {
	segment, sent := &s.segments[pe], &s.state.SentFlags[0][pe]
	// An excluded PE has not released its rows, and may still be reading them.
	if stale := min(int(*sent&abi.FlagRows), s.MaxTokens) - segment.rows; !s.ByExpert && stale > 0 && s.isLive(pe) {
		markUnused(s.idsOn(pe, s.region.IDs, segment.rows, stale))
	}
	if !segment.staged {
		s.pe.CountStores(pe, int64(segment.rows*s.RowBytes))
	}
	*sent = flag | uint64(segment.rows|plan.OnlyIf(segment.staged || !s.toExperts, abi.FlagBuffered))
	return s.raiseFlag(pe, dispatchedWord, *sent) // pairs with awaitFlags
}
