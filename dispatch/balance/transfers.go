package balance

import (
	"cmp"
	"fmt"
	"slices"
)

// NoSourceError is a move that needs experts which no living PE has. Every PE gets it, and nothing has changed.
type NoSourceError struct{ Experts []int }

func (e *NoSourceError) Error() string {
	return fmt.Sprintf("balance: no living PE has experts %v: load their weights into slots yourself, and say so with Balancer.Adopt", e.Experts)
}

// transfer brings one expert's weights to one PE.
type transfer struct {
	from int
	// to is the slots that take them, which are all on that PE.
	to []int
	// place is where they wait in its spare memory, in slots from the start.
	place int
}

// planTransfers fills each slot that changes from the cheapest living source: its own PE, a transfer that is already
// coming, its machine, or another machine. Equal sources take turns. places is the most transfers to one PE.
func planTransfers(c Config, t Topology, present, next Placement) (transfers []transfer, places int, err error) {
	owners, sources := c.owners(t.PEs), present.replicas(c.Experts)
	sent, received := make([]int, t.PEs), make([]int, t.PEs)
	var lost []int
	for slot, expert := range next.Experts {
		pe := owners[slot]
		if expert == Empty || expert == present.Experts[slot] {
			continue
		}
		if !t.isLive(pe) {
			return nil, 0, fmt.Errorf("%w (slot %d is to take expert %d, but its PE %d is masked)", ErrInterrupted, slot, expert, pe)
		}
		coming := transfers[len(transfers)-received[pe]:]
		if i := slices.IndexFunc(coming, func(other transfer) bool { return next.Experts[other.to[0]] == expert }); i >= 0 {
			coming[i].to = append(coming[i].to, slot)
			continue
		}
		living := slices.DeleteFunc(slices.Clone(sources[expert]), func(source int) bool { return !t.isLive(owners[source]) })
		if len(living) == 0 {
			lost = append(lost, int(expert))
			continue
		}
		from := slices.MinFunc(living, func(a, b int) int {
			return cmp.Or(t.distance(owners[a], pe)-t.distance(owners[b], pe), sent[owners[a]]-sent[owners[b]])
		})
		transfers = append(transfers, transfer{from: from, to: []int{slot}, place: received[pe]})
		sent[owners[from]]++
		received[pe]++
	}
	if lost != nil {
		slices.Sort(lost)
		return nil, 0, &NoSourceError{slices.Compact(lost)}
	}
	return transfers, slices.Max(received), nil
}

// The distances between two PEs.
const (
	samePE = iota
	sameMachine
	otherMachine
)

func (t Topology) distance(a, b int) int {
	switch {
	case a == b:
		return samePE
	case t.machine(a) == t.machine(b):
		return sameMachine
	}
	return otherMachine
}
