package balance

import (
	"cmp"
	"slices"
)

// This file is EPLB's rule, applied to the slots that a draft leaves empty.

// countReplicas returns how many replicas each expert is to have. Beyond those that an expert has or must have, each spare
// slot goes to the expert with the most load for each replica, while that is above hotLoad.
func (d *draft) countReplicas(hotLoad int64) []int {
	counts, spare := make([]int, d.Experts), 0
	for _, slots := range d.slots {
		spare += len(slots)
	}
	for expert, slots := range d.replicas {
		if len(slots) == d.Width && d.lacking(expert, nowhere, nowhere) > 0 {
			d.evict(slots[0]) // the row needs room for a replica on another machine
		}
		counts[expert] = len(d.replicas[expert]) + d.lacking(expert, nowhere, nowhere)
		spare -= counts[expert]
	}
	for ; spare > 0; spare-- {
		hottest, most := Empty, hotLoad
		for expert, count := range counts {
			if each := d.expertLoads[expert] / int64(count); each > most && count < min(d.Width, len(d.live)) {
				hottest, most = expert, each
			}
		}
		if hottest == Empty {
			break
		}
		counts[hottest]++
	}
	return counts
}

// pack takes the missing replicas heaviest first, and puts each on the lightest PE that has room.
func (d *draft) pack(counts []int) {
	var growing []int
	for expert, count := range counts {
		if len(d.replicas[expert]) < count {
			growing = append(growing, expert)
			d.setRow(expert, int64(count), equalShares(count))
		}
	}
	slices.SortStableFunc(growing, func(a, b int) int { return cmp.Compare(d.entryLoad[b], d.entryLoad[a]) })
	for _, expert := range growing {
		for len(d.replicas[expert]) < counts[expert] || d.lacking(expert, nowhere, nowhere) > 0 {
			slot := d.roomFor(expert)
			if slot == nowhere {
				break
			}
			d.add(slot, expert, 1)
		}
	}
	for _, expert := range growing {
		d.share(expert, equalShares(len(d.replicas[expert])))
	}
}

func equalShares(replicas int) []int64 { return slices.Repeat([]int64{1}, replicas) }

// roomFor returns an empty slot for another replica. It makes one if the expert must have that replica.
func (d *draft) roomFor(expert int) int {
	lacking := d.lacking(expert, nowhere, nowhere)
	suits := func(pe int) bool {
		return !d.holds(pe, expert) && (lacking == 0 || d.lacking(expert, nowhere, pe) < lacking)
	}
	pes := d.byLoad()
	for _, pe := range pes {
		if slot := d.emptySlot(pe); slot != nowhere && suits(pe) {
			return slot
		}
	}
	if lacking == 0 {
		return nowhere
	}
	// As the domains have enough slots, the loop ends: either a replica can move out of the way, or some expert has one too many.
	for {
		for _, pe := range pes {
			if !suits(pe) {
				continue
			}
			for _, slot := range d.slots[pe] {
				if d.experts[slot] == Empty {
					return slot
				}
				if refuge := d.refugeFor(slot, pes); refuge != nowhere {
					other, entries := d.vacate(slot)
					d.add(refuge, other, entries)
					return slot
				}
			}
		}
		surplus := d.lightestSurplus(suits)
		if surplus == nowhere {
			surplus = d.lightestSurplus(func(int) bool { return true })
		}
		d.evict(surplus)
		if suits(d.owners[surplus]) {
			return surplus
		}
	}
}

// refugeFor returns an empty slot that a slot's replica could move to, on the first of pes that has one.
func (d *draft) refugeFor(slot int, pes []int) int {
	for _, pe := range pes {
		if empty := d.emptySlot(pe); empty != nowhere && !d.holds(pe, d.experts[slot]) && d.canLeave(slot, pe) {
			return empty
		}
	}
	return nowhere
}

// lightestSurplus returns the lightest replica that its expert can do without, on the PEs that suit.
func (d *draft) lightestSurplus(suits func(pe int) bool) int {
	lightest := nowhere
	for slot, expert := range d.experts {
		if expert != Empty && (lightest == nowhere || d.slotLoad(slot) < d.slotLoad(lightest)) && d.canLeave(slot, nowhere) && suits(d.owners[slot]) {
			lightest = slot
		}
	}
	return lightest
}

// evict gives a replica's entries to another of its expert's.
func (d *draft) evict(slot int) {
	sibling := d.lightestSibling(slot)
	expert, entries := d.vacate(slot)
	d.add(sibling, expert, entries)
}

// lightestSibling returns the other replica of a slot's expert whose PE has the least load, or nowhere.
func (d *draft) lightestSibling(slot int) int {
	lightest := nowhere
	for _, other := range d.replicas[d.experts[slot]] {
		if other != slot && (lightest == nowhere || d.loads[d.owners[other]] < d.loads[d.owners[lightest]]) {
			lightest = other
		}
	}
	return lightest
}
