package cpu

import (
	"sync/atomic"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
)

// reportLosses takes the results that will not come out of a combine's sums, and records which they are.
func (e *Executor) reportLosses(call *plan.Combine) {
	var lacking abi.PESet
	for pe := range e.PEs {
		// A live PE has no results if its gateway was lost with this PE's message.
		if !e.isLive(pe) || e.Multinode() && !e.pushed[pe] {
			lacking.Add(pe)
		}
	}
	if e.state.Lacking = lacking.Words; lacking == (abi.PESet{}) {
		return
	}
	for token := range call.Tokens {
		if lost := e.dropLackingRoutes(call, token); lost != 0 {
			e.state.Dropped++
			// Both pair with the swaps in Exchange.Losses.
			atomic.StoreUint32(&e.losses[1+token], lost)
			atomic.StoreUint32(&e.losses[0], 1)
		}
	}
}

func (e *Executor) isLacking(pe int) bool { return e.state.Lacking[pe/64]>>(pe%64)&1 != 0 }

// dropLackingRoutes returns a bit for each of a token's choices that lacks its expert, and drops their routes.
func (e *Executor) dropLackingRoutes(call *plan.Combine, token int) (lost uint32) {
	first, routes, kept := token*call.Choices, e.routesOf(token, call.Choices), 0
	for k, expert := range e.privateWords(e.slot.Chosen, first+call.Choices)[first:] {
		wanted := call.IDs.Buffer.Len() == 0 || idAt(&call.IDs, first+k) >= 0
		if wanted && expert < uint32(e.Experts) && e.isLacking(int(e.owners[expert])) {
			lost |= 1 << k
		}
		route := routes[k]
		routes[k] = abi.NoRoute
		if target, _ := splitRoute(route); route == abi.NoRoute || e.isLacking(e.peOfTarget(target)) {
			continue
		}
		// By expert a route stays beside its weight. By rank the list has no gaps.
		if e.ByExpert {
			kept = k
		}
		routes[kept] = route
		kept++
	}
	return lost
}
