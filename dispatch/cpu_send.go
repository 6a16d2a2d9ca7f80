package dispatch

import (
	"math/bits"
	"slices"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/kernels/cpu"
	"github.com/moeshmem/moeshmem/shmem"
)

// run is the rows bound for one PE.
type run struct {
	rows, sent int
	staged     bool
	chunks     chunks
	nextChunk  int
	cursors    [2]uint64 // past the packets of the last even and odd chunks
}

// sending is one batch on its way out.
type sending struct {
	*cpuLane
	out *outgoing
	// direct lets rows go straight to their first expert, which needs every PE's counts.
	direct    bool
	streaming bool
	runs      [abi.MaxNearPEs]run
}

// send follows kernels/src/moe/send.h. Bad ids count as padding, and fail the batch.
func (l *cpuLane) send(out *outgoing, mayWait bool) (badInput, err error) {
	state := l.state
	released, rounds := state.Combined != 0, uint64(state.Round)
	l.beginEpoch()
	l.tell(releasedWord, state.Epoch<<abi.RoundBits|rounds) // pairs with the load below

	s := sending{cpuLane: l, out: out}
	badInput = s.measure()
	if l.byExpert {
		l.publishCounts()
		s.direct = !l.Maskable && (mayWait || l.those(func(pe int) bool { return !l.hasCounts(pe) }) == abi.PESet{})
	}
	if s.direct {
		_, _, err = l.locateOwnRows() // a peer's counts release its rows too
	} else if !released {
		err = l.awaitAll(func(pe int) bool { return l.mail(pe, releasedWord).Load()>>abi.RoundBits == state.Epoch })
	}
	for token := 0; err == nil && token < out.tokens; token++ {
		err = s.sendToken(token)
	}
	for step := 1; err == nil && step <= l.pes; step++ {
		err = s.finish((l.me+step)%l.pes, out.refused || badInput != nil)
	}
	return badInput, err
}

// choices fills experts with a token's ids, and -1 for those that go nowhere. It
// returns the token's PEs, and the choices whose expert is new to it.
func (s *sending) choices(token int, experts []int32) (pes uint64, distinct uint32) {
	s.out.ids.decode(experts, token*len(experts), s.Experts)
	for k, id := range experts {
		if id < 0 {
			continue
		}
		owner := uint64(1) << s.owners[id]
		if pes&owner == 0 || !slices.Contains(experts[:k], id) {
			distinct |= 1 << k
		}
		pes |= owner
	}
	return pes, distinct
}

// measure sizes each run and chooses its path. In ByExpert it also places each
// token among this PE's for its experts.
func (s *sending) measure() (badInput error) {
	var buffer [abi.MaxTopK]int32
	experts := buffer[:s.out.choices]
	places := s.words(s.at.Places, s.out.tokens*s.TopK*one(s.byExpert))
	clear(s.mine)
	for token := range s.out.tokens {
		pes, distinct := s.choices(token, experts)
		for ; pes != 0; pes &= pes - 1 {
			s.runs[bits.TrailingZeros64(pes)].rows++
		}
		for k, expert := range experts {
			if index := token*len(experts) + k; expert < 0 && badInput == nil && s.out.ids.at(index) != -1 {
				badInput = &IDError{PE: s.me, Token: token, ID: s.out.ids.at(index), Experts: s.Experts}
			} else if expert >= 0 && s.byExpert {
				s.mine[expert] += distinct >> k & 1
				places[index] = s.mine[expert] - 1
			}
		}
	}
	total := 0
	for pe := range s.pes {
		r := &s.runs[pe]
		r.staged, r.chunks = s.packs(pe, r.rows, s.rowBytes), cutSegment(r.rows, s.chunkRows(s.rowBytes))
		total += r.rows
	}
	s.streaming = s.outgrowsCache(total * s.rowBytes)
	return badInput
}

// wire returns a token's row and scales as they travel.
func (s *sending) wire(token int) (row, scales []byte) {
	row = shmem.View[byte](s.out.rows)[token*s.inputBytes:][:s.inputBytes]
	if s.Rows != FP8 {
		return row, shmem.View[byte](s.out.scales)[token*s.scaleBytes:][:s.scaleBytes]
	}
	if s.Scales == Float32Scales {
		cpu.QuantizeFP8(s.wireRow, s.wireScale, shm.View[uint16](row))
	} else {
		cpu.QuantizeFP8PowerOfTwo(s.wireRow, s.wireScale, shm.View[uint16](row))
	}
	return s.wireRow, shm.Bytes(s.wireScale)
}

var ones = slices.Repeat([]float32{1}, abi.MaxTopK)

func (out *outgoing) weightsOf(token, topK int) []float32 {
	if out.weights.Len() == 0 {
		return ones[:topK]
	}
	return shmem.View[float32](out.weights)[token*topK:][:topK]
}

// decode fills into with the ids from first on, and -1 for any that names no expert or is missing.
// A bad one fails the batch, but experts may run first.
func (ids *idArray) decode(into []int32, first, experts int) {
	switch {
	case ids.words.Len() == 0:
		markUnused(into)
	case ids.wide:
		keepExperts(into, shmem.View[int64](ids.words)[first:], experts)
	default:
		keepExperts(into, shmem.View[int32](ids.words)[first:], experts)
	}
}

func keepExperts[ID int32 | int64](into []int32, ids []ID, experts int) {
	for k, id := range ids[:len(into)] {
		if into[k] = -1; uint64(id) < uint64(experts) {
			into[k] = int32(id)
		}
	}
}

func (s *sending) sendToken(token int) error {
	var buffer [abi.MaxTopK]int32
	experts := buffer[:s.out.choices]
	pes, distinct := s.choices(token, experts)
	weights := s.out.weightsOf(token, s.TopK)
	var places []uint32
	if s.byExpert {
		places = s.words(s.at.Places, (token+1)*s.TopK)[token*s.TopK:]
	}
	s.keepRoutes(token, experts, pes, weights, places)
	if pes == 0 {
		return nil
	}

	row, scales := s.wire(token)
	targets, staged := s.targets, s.staged
	for rest := pes; rest != 0; rest &= rest - 1 {
		pe := bits.TrailingZeros64(rest)
		r := &s.runs[pe]
		landing := s.me*s.MaxTokens + r.sent
		first := 0
		if s.byExpert {
			first = s.sendRoutes(pe, landing, experts, distinct, places)
		} else {
			s.sendMetadata(pe, landing, token, weights)
		}
		if s.Sources {
			shm.View[int32](s.rowsOn(pe, s.at.LandTokens, 4, landing, 1))[0] = int32(token)
		}
		scalesTo := s.rowsOn(pe, s.at.LandScales, s.scaleBytes, landing, 1)
		switch {
		case r.staged:
			first, _ := r.chunks.bounds(r.nextChunk)
			staged = append(staged, s.stagedChunk(pe)[(r.sent-first)*s.rowBytes:][:s.rowBytes])
		case !s.direct:
			targets = append(targets, s.rowsOn(pe, s.at.LandRows, s.rowBytes, landing, 1))
		default:
			// A batch that is over capacity will fail.
			if index := int(s.words(s.at.PullRows, s.Experts)[experts[first]] + places[first]); index < s.capacity {
				targets = append(targets, s.rowsOn(pe, s.at.Rows, s.rowBytes, index, 1))
				if s.scaleLayout.BlockRows == 0 {
					scalesTo = s.rowsOn(pe, s.at.Scales, s.scaleBytes, index, 1)
				}
			}
		}
		copy(scalesTo, scales)
		r.sent++
	}
	cpu.Scatter(targets, row, s.streaming)
	cpu.Scatter(staged, row, false)

	for rest := pes; rest != 0; rest &= rest - 1 {
		if err := s.submitIfFull(bits.TrailingZeros64(rest)); err != nil {
			return err
		}
	}
	return nil
}

// sendMetadata stores a row's ids and weights on pe, directly on either path.
func (s *sending) sendMetadata(pe, landing, token int, weights []float32) {
	s.out.metadata.decode(shm.View[int32](s.rowsOn(pe, s.at.LandIDs, 4*s.TopK, landing, 1)), token*s.TopK, s.Experts)
	copy(s.rowsOn(pe, s.at.LandWeights, 4*s.TopK, landing, 1), shm.Bytes(weights))
}

// sendRoutes tells pe which of its rows want a token, and returns the token's first choice there.
func (s *sending) sendRoutes(pe, landing int, experts []int32, distinct uint32, places []uint32) (first int) {
	routes := shm.View[uint32](s.rowsOn(pe, s.at.LandIDs, 4*s.TopK, landing, 1))
	for k, expert := range slices.Backward(experts) {
		if routes[k] = abi.NoRoute; distinct>>k&1 != 0 && int(s.owners[expert]) == pe {
			routes[k], first = makeRoute(int(expert), int(places[k])), k
		}
	}
	return first
}

// keepRoutes lists where the token's results will be, in the order that combine adds them.
func (s *sending) keepRoutes(token int, experts []int32, pes uint64, weights []float32, places []uint32) {
	first, listed := token*len(experts), 0
	routes := s.words(s.at.Routes, first+len(experts))[first:]
	if s.byExpert {
		copy(s.private[int(s.at.Weights)+4*first:], shm.Bytes(weights))
		for k, expert := range experts {
			if routes[k] = abi.NoRoute; expert >= 0 {
				routes[k] = makeRoute(int(expert), int(places[k]))
			}
		}
		return
	}
	for ; pes != 0; pes &= pes - 1 {
		pe := bits.TrailingZeros64(pes)
		routes[listed] = makeRoute(pe, s.runs[pe].sent)
		listed++
	}
	for ; listed < len(routes); listed++ {
		routes[listed] = abi.NoRoute
	}
}

// stagedChunk returns where the chunk that is being filled for pe lies. Chunks alternate
// between two places, which therefore stay in the cache.
func (s *sending) stagedChunk(pe int) []byte {
	r := &s.runs[pe]
	_, rows := r.chunks.bounds(r.nextChunk)
	return s.private[int(s.at.Staging)+(pe*s.MaxTokens+r.nextChunk%2*r.chunks.rows)*s.rowBytes:][:rows*s.rowBytes]
}

// submitIfFull sends a staged chunk off as soon as its last row is in, and waits for room for the next.
func (s *sending) submitIfFull(pe int) (err error) {
	r := &s.runs[pe]
	first, rows := r.chunks.bounds(r.nextChunk)
	if !r.staged || r.sent != first+rows {
		return nil
	}
	dst := s.rowsOn(pe, s.at.LandRows, s.rowBytes, s.me*s.MaxTokens+first, rows)
	r.cursors[r.nextChunk%2], err = s.pe.SubmitCopy(pe, dst, s.stagedChunk(pe))
	if r.nextChunk++; err != nil || r.nextChunk == r.chunks.count {
		return s.lostIf(pe, err)
	}
	place := r.nextChunk % 2
	if r.nextChunk+1 == r.chunks.count {
		place = 1 // the last chunk is longer, so one in the first place runs into the second
	}
	return s.lostIf(pe, s.pe.AwaitQueue(pe, r.cursors[place]))
}

// finish marks the rows on pe that the last batch used and this one does not, and raises the flag.
func (s *sending) finish(pe int, refused bool) error {
	r, state := &s.runs[pe], s.state
	if !s.byExpert {
		before := int(state.SentFlags[0][pe] & abi.FlagRows)
		unused := shm.View[int32](s.rowsOn(pe, s.at.LandIDs, 4*s.TopK, s.me*s.MaxTokens+r.rows, max(0, before-r.rows)))
		markUnused(unused)
	}
	if !r.staged {
		s.pe.CountStores(pe, int64(r.rows*s.rowBytes))
	}
	flag := s.dispatchFlag(s.out.tag, refused) | uint64(r.rows|abi.FlagLanded*one(r.staged || !s.direct))
	state.SentFlags[0][pe] = flag
	return s.flag(pe, dispatchedWord, flag) // pairs with the load in receive
}

func markUnused(ids []int32) {
	for i := range ids {
		ids[i] = -1
	}
}
