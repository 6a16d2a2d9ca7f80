package balance

import (
	"cmp"
	"slices"
)

// draft is a placement that is being planned. No PE has an expert twice, and every replica has an entry of its expert's row.
type draft struct {
	*problem
	experts  []int   // by slot
	entries  []int64 // by slot
	replicas [][]int // by expert: its slots
	loads    []int64 // by PE
	// entryLoad is, by expert, the load that one entry of its row brings to a replica.
	entryLoad []int64
}

func newDraft(p *problem, start Placement) *draft {
	d := &draft{
		problem: p, experts: slices.Repeat([]int{Empty}, p.Slots), entries: make([]int64, p.Slots),
		replicas: make([][]int, p.Experts), loads: make([]int64, len(p.slots)), entryLoad: make([]int64, p.Experts),
	}
	for expert, slots := range start.replicas(p.Experts) {
		var shares []int64
		for _, slot := range slots {
			if pe := p.owners[slot]; len(p.slots[pe]) > 0 && !d.holds(pe, expert) {
				d.add(slot, expert, 0)
				shares = append(shares, int64(start.Shares[slot]))
			}
		}
		d.share(expert, shares)
	}
	return d
}

// add gives a slot more entries of an expert's row, or with a negative number fewer.
func (d *draft) add(slot, expert int, entries int64) {
	if d.experts[slot] == Empty {
		d.experts[slot], d.replicas[expert] = expert, append(d.replicas[expert], slot)
	}
	d.entries[slot] += entries
	d.loads[d.owners[slot]] += entries * d.entryLoad[expert]
}

// vacate empties a slot, and returns what it had.
func (d *draft) vacate(slot int) (expert int, entries int64) {
	expert, entries = d.experts[slot], d.entries[slot]
	d.add(slot, expert, -entries)
	d.experts[slot] = Empty
	d.replicas[expert] = slices.DeleteFunc(d.replicas[expert], func(other int) bool { return other == slot })
	return expert, entries
}

// share deals an expert's row to its replicas, in proportion to shares. The row is the longest that keeps those exact, if any does.
func (d *draft) share(expert int, shares []int64) {
	if len(shares) == 0 {
		return
	}
	if times := int64(d.Width) / sum(lowestTerms(shares)); times == 0 {
		shares = apportion(shares, d.Width)
	} else {
		for i := range shares {
			shares[i] *= times
		}
	}
	d.setRow(expert, sum(shares), shares)
}

// setRow gives each replica of an expert so many entries, out of length.
func (d *draft) setRow(expert int, length int64, entries []int64) {
	for _, slot := range d.replicas[expert] {
		d.add(slot, expert, -d.entries[slot])
	}
	d.entryLoad[expert] = d.expertLoads[expert] / length
	for i, slot := range d.replicas[expert] {
		d.add(slot, expert, entries[i])
	}
}

func (d *draft) slotLoad(slot int) int64 {
	if d.experts[slot] == Empty {
		return 0
	}
	return d.entries[slot] * d.entryLoad[d.experts[slot]]
}

func (d *draft) holds(pe, expert int) bool {
	return slices.ContainsFunc(d.replicas[expert], func(slot int) bool { return d.owners[slot] == pe })
}

// emptySlot returns one of a PE's, or nowhere.
func (d *draft) emptySlot(pe int) int {
	for _, slot := range d.slots[pe] {
		if d.experts[slot] == Empty {
			return slot
		}
	}
	return nowhere
}

// nowhere stands for no slot, or no PE.
const nowhere = -1

// lacking returns how many more domains an expert needs, if it leaves one slot and joins one PE. Either may be nowhere.
func (d *draft) lacking(expert, leaves, joins int) int {
	first, domains := joins, 0
	if joins != nowhere {
		domains = 1
	}
	for _, slot := range d.replicas[expert] {
		switch pe := d.owners[slot]; {
		case slot == leaves:
		case first == nowhere:
			first, domains = pe, 1
		case d.domains[pe] != d.domains[first]:
			return 0
		}
	}
	return max(0, d.leastReplicas()-domains)
}

// canLeave says whether a slot's expert is as safe without it, if it joins a PE, which may be nowhere.
func (d *draft) canLeave(slot, joins int) bool {
	expert := d.experts[slot]
	return d.lacking(expert, slot, joins) <= d.lacking(expert, nowhere, nowhere)
}

// isWhole says whether every expert has the replicas that it must.
func (d *draft) isWhole() bool {
	for expert := range d.Experts {
		if d.lacking(expert, nowhere, nowhere) > 0 {
			return false
		}
	}
	return true
}

func (d *draft) mostLoad() int64 { return slices.Max(d.loads) }

func (d *draft) isEven() bool { return d.mostLoad() <= d.enough }

// byLoad returns the PEs that have slots, lightest first.
func (d *draft) byLoad() []int {
	return slices.SortedStableFunc(slices.Values(d.live), func(a, b int) int { return cmp.Compare(d.loads[a], d.loads[b]) })
}

// placement returns the draft, with every expert that stays on its PE in the slot that it has at present.
func (d *draft) placement(present Placement) Placement {
	p := emptyPlacement(d.Slots)
	for _, slots := range d.slots {
		var arriving []int
		for _, slot := range slots {
			if d.experts[slot] == Empty {
				continue
			}
			if kept := slices.Index(present.Experts[slots[0]:][:len(slots)], int32(d.experts[slot])); kept >= 0 {
				p.Experts[slots[kept]], p.Shares[slots[kept]] = int32(d.experts[slot]), int32(d.entries[slot])
			} else {
				arriving = append(arriving, slot)
			}
		}
		for _, slot := range slots {
			if p.Experts[slot] == Empty && len(arriving) > 0 {
				p.Experts[slot], p.Shares[slot] = int32(d.experts[arriving[0]]), int32(d.entries[arriving[0]])
				arriving = arriving[1:]
			}
		}
	}
	return p
}
