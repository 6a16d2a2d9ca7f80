package cpu

import (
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
		for source, gateway := range e.gateways.From[:e.PEs] {
			if int(gateway.PE) == e.me {
				e.privateWords(e.relayedRows(source), e.Experts)[expert] = row
			}
			row += e.count(source, expert)
		}
	}
}

// sumForSources waits for this machine's results, and sends the partial sums.
func (e *Executor) sumForSources() error {
	decliner, err := e.awaitResults(e.pe.Near)
	if err == nil && decliner >= 0 {
		e.decline(decliner) // the sums would lack its results
		return e.failIfDeclined(decliner)
	}
	for step := 1; err == nil && step <= e.PEs; step++ {
		source := (e.me + step) % e.PEs
		gateway, records := e.gateways.From[source], int(e.flags[source]&abi.FlagRows)
		if int(gateway.PE) != e.me {
			continue
		}
		sums := e.sendBuffer(int(gateway.Buffer)*e.MaxTokens*e.InboxBytes, records)
		if source == e.me {
			sums = e.inboxOn(e.me, records)
		}
		for index := range records {
			e.sumRecord(shm.View[uint16](sums[index*e.InboxBytes:][:e.OutputBytes]), source, e.messageFrom(source).record(index))
		}
		if err = e.checkForAborts(); err == nil && source != e.me {
			err = e.returnRows(source, sums)
		}
	}
	return err
}

func (e *Executor) sumRecord(out []uint16, source int, r record) {
	var buffer [abi.MaxTopK]float32
	rows, weights := e.targets, buffer[:0]
	for k, route := range r.routes {
		if target, _ := splitRoute(route); route == abi.NoRoute || !e.pe.Near(e.peOfTarget(target)) {
			continue
		}
		weight := float32(1)
		if e.ByExpert {
			weight = r.weights[k]
		}
		rows, weights = append(rows, e.pulledResult(source, e.relayedRows(source), route)), append(weights, weight)
	}
	e.sumRows(out, rows, weights, false)
}

func (e *Executor) sumPartialSums(out []uint16, routes []uint32, streaming bool) {
	rows := e.targets
	for _, route := range routes {
		if gateway, index := splitRoute(route); route != abi.NoRoute {
			rows = append(rows, e.pushedResult(gateway, index)[:e.OutputBytes])
		}
	}
	e.sumRows(out, rows, ones[:len(rows)], streaming)
}
