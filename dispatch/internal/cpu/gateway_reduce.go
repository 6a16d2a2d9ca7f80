package cpu

import (
	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// With SumOnMachine, a gateway sums its machine's results for each record that it holds, and sends
// that one row. The token's PE then adds those partial sums.

func (e *Executor) partialRoutesOf(token, choices int) []uint32 {
	return e.privateWords(e.slot.Internode.PartialRoutes, (token+1)*choices)[token*choices:]
}

// listPartialSums notes where each machine's sum will be, for the token that is packed next.
func (e *Executor) listPartialSums(routes, machines []uint32) {
	markUnused(routes)
	for k, machine := range machines {
		routes[k] = makeRoute(int(e.messages[machine].gateway.PE), e.messages[machine].packed)
	}
}

// sumForSources waits for this machine's results, and sends the partial sums. Its own come last, as
// they need no network.
func (e *Executor) sumForSources(weighted bool) error {
	decliner, err := e.awaitResults(e.pe.Near)
	if err == nil && decliner >= 0 {
		e.decline(decliner) // the sums would lack its results
		return e.failIfDeclined(decliner)
	}
	// The sources take turns, as each needs the first sums of every machine before it can add any.
	for chunk, more := 0, true; err == nil && more; chunk++ {
		more = false
		for step := 1; err == nil && step < e.PEs; step++ {
			if source := (e.me + step) % e.PEs; e.isGatewayOf(source) && chunk < e.chunksFor(source) {
				err = e.sendSums(source, chunk, weighted)
				more = more || chunk+1 < e.chunksFor(source)
			}
		}
	}
	if records := e.relayOf(e.me).records(); err == nil {
		e.sumRecords(e.inboxOn(e.me, records), e.me, 0, records, weighted)
		err = e.checkForAborts()
	}
	return err
}

// chunksFor returns in how many chunks a source's sums leave. Those of a decode step are one.
func (e *Executor) chunksFor(source int) int {
	const mostChunks, thresholdsInChunk = 64, 16
	bytes := int64(e.relayOf(source).records()) * int64(e.ResultBytes)
	return int(max(1, min(bytes/thresholdsInChunk/e.pe.Threshold, mostChunks)))
}

// sendSums sums one chunk, and sends it with its flag, which pairs with awaitResults and hasSum.
func (e *Executor) sendSums(source, chunk int, weighted bool) error {
	records, chunks, unit := e.relayOf(source).records(), e.chunksFor(source), e.SumUnit()
	first, units := records*chunk/chunks/unit*unit, records*(chunk+1)/chunks/unit
	end := units * unit
	if chunk+1 == chunks {
		end, units = records, 0
	} else if end == first {
		return nil
	}
	sums := e.sendBuffer(int(e.gateways.From[source].Buffer)*e.MaxTokens*e.InboxBytes, end)
	e.sumRecords(sums, source, first, end, weighted)
	if err := e.checkForAborts(); err != nil {
		return err
	}
	if weighted && chunk+1 == chunks {
		// The source hears from no other PE of this machine, so this word names any that has no weights.
		word := e.combineFlag() | uint64(e.findUnweighted(e.pe.Near)+1)
		if err := e.raiseFlag(source, weightedWord, word); err != nil { // pairs with findUnweighted
			return err
		}
	}
	return e.returnRows(source, first, sums[first*e.InboxBytes:], uint64(units))
}

// sumRecords fills rows [first, end) of sums. By rank, the sums of any weights follow each row.
func (e *Executor) sumRecords(sums []byte, source, first, end int, weighted bool) {
	kept := e.relayOf(source)
	streaming := e.outgrowsCache(kept.records() * e.OutputBytes)
	for index := first; index < end; index++ {
		row := sums[index*e.InboxBytes:][:e.InboxBytes]
		weightSums := shm.View[float32](row)[e.OutputBytes/4:][:plan.OnlyIf(weighted, e.TopK)]
		clear(weightSums)
		var buffer [abi.MaxTopK]float32
		rows, weights := e.targets, buffer[:0]
		routes, given := kept.record(index)
		if !e.ByExpert {
			given = ones
		}
		for k, route := range routes {
			if target, _ := splitRoute(route); route == abi.NoRoute || !e.pe.Near(e.peOfTarget(target)) {
				continue
			}
			rows, weights = append(rows, e.pulledResult(source, e.relayedRows(source), route)), append(weights, given[k])
			if weighted {
				addWeights(weightSums, e.pulledWeights(source, route))
			}
		}
		e.sumRows(shm.View[uint16](row[:e.OutputBytes]), rows, weights, streaming)
	}
}

// hasSum says whether a gateway that is still sending has got as far as a row. The load pairs with sendSums.
func (e *Executor) hasSum(gateway, index int) bool {
	seen, flag := e.mailbox(gateway, combinedWord).Load(), e.combineFlag()
	return hasBegun(seen, flag) || seen^flag <= abi.SumUnits && index < int(seen^flag)*e.SumUnit()
}

// reducePartialSums adds each token's partial sums as soon as they have come, while later ones are on the network.
// It stops early if a gateway declines the round, which the wait for all the gateways then shows.
func (e *Executor) reducePartialSums(call *plan.Combine) error {
	streaming := e.outgrowsCache(call.Tokens * e.OutputBytes)
	for token := range call.Tokens {
		rows := e.targets
		for _, route := range e.partialRoutesOf(token, call.Choices) {
			if route == abi.NoRoute {
				break
			}
			gateway, index := splitRoute(route)
			if !e.hasSum(gateway, index) {
				decliner, err := e.awaitResults(func(pe int) bool { return pe == gateway && !e.hasSum(gateway, index) })
				if err != nil || decliner >= 0 {
					return err
				}
			}
			rows = append(rows, e.pushedResult(gateway, index)[:e.OutputBytes])
		}
		e.sumToken(call, token, rows, ones[:len(rows)], streaming)
	}
	return nil
}
