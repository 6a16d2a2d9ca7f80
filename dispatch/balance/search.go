package balance

import "slices"

// This file improves a draft by small changes. Each lowers the sum of the squares of the PEs' loads, and none raises the highest.

// search changes shares where that is enough, as it moves no weights, and otherwise relieves the busiest PE.
func (d *draft) search() {
	const changesPerSlot = 4
	for range changesPerSlot * d.Slots {
		if d.shiftShares(); d.isEven() {
			return
		}
		best := d.bestChange(!d.smallSample)
		if best.worth == 0 && d.smallSample {
			best = d.bestChange(true)
		}
		if best.worth == 0 {
			return
		}
		d.apply(best)
	}
}

// shiftShares moves entries from each replica to the sibling on the lightest PE, until that evens out nothing more.
func (d *draft) shiftShares() {
	const mostSweeps = 64
	for sweep, shifted := 0, true; shifted && sweep < mostSweeps && !d.isEven(); sweep++ {
		shifted = false
		for slot, expert := range d.experts {
			if expert == Empty || len(d.replicas[expert]) == 1 {
				continue
			}
			sibling := d.lightestSibling(slot)
			if entries := d.entriesToEven(slot, d.loads[d.owners[slot]]-d.loads[d.owners[sibling]]); entries > 0 {
				d.add(slot, expert, -entries)
				d.add(sibling, expert, entries)
				shifted = true
			}
		}
	}
}

// entriesToEven returns how many of a replica's entries come closest to closing a gap between its PE and another. It leaves one.
func (d *draft) entriesToEven(slot int, gap int64) int64 {
	each := d.entryLoad[d.experts[slot]]
	if each == 0 {
		return 0
	}
	return min((gap+each-1)/(2*each), d.entries[slot]-1)
}

// change moves entries from one slot to another. If another expert is in the way, its replica moves to refuge, which
// is empty, or holds a sibling, or is the slot that was left.
type change struct {
	from, to, refuge int
	entries          int64
	// worth is the fall in the sum of squares, for each expert whose weights must move.
	worth int64
}

// bestChange looks at every way to take a replica off the busiest PE, or with splits a part of one.
func (d *draft) bestChange(splits bool) (best change) {
	pes := d.byLoad()
	busiest := pes[len(pes)-1]
	consider := func(c change) {
		if c.worth = d.worthOf(c); c.worth > best.worth {
			best = c
		}
	}
	roomy := slices.DeleteFunc(slices.Clone(pes), func(pe int) bool { return d.emptySlot(pe) == nowhere })
	for _, pe := range pes[:len(pes)-1] {
		empty := d.emptySlot(pe)
		for _, to := range d.slots[pe] {
			if d.experts[to] == Empty && to != empty {
				continue
			}
			refuges := d.refugesOf(to, roomy)
			for _, from := range d.slots[busiest] {
				d.eachChange(from, to, refuges, splits, consider)
			}
		}
	}
	return best
}

// refugesOf returns where a slot's replica could go. An empty slot needs nowhere.
func (d *draft) refugesOf(slot int, roomy []int) (refuges []int) {
	if d.experts[slot] == Empty {
		return []int{nowhere}
	}
	if d.canLeave(slot, nowhere) {
		refuges = append(refuges, d.lightestSibling(slot))
	}
	if empty := d.refugeFor(slot, roomy); empty != nowhere {
		refuges = append(refuges, empty)
	}
	return refuges
}

// eachChange gives consider the changes between two slots that leave the draft valid.
func (d *draft) eachChange(from, to int, refuges []int, splits bool, consider func(change)) {
	expert, source, target := d.experts[from], d.owners[from], d.owners[to]
	switch {
	case expert == Empty || d.entryLoad[expert] == 0:
		return
	case expert == d.experts[to] && d.canLeave(from, nowhere):
		consider(change{from: from, to: to, refuge: nowhere, entries: d.entries[from]})
		return
	case d.holds(target, expert):
		return
	}
	movable := d.canLeave(from, target)
	if other := d.experts[to]; movable && other != Empty && !d.holds(source, other) && d.canLeave(to, source) {
		consider(change{from: from, to: to, refuge: from, entries: d.entries[from]})
	}
	for _, refuge := range refuges {
		if movable {
			consider(change{from: from, to: to, refuge: refuge, entries: d.entries[from]})
		}
		gap := d.loads[source] - d.loads[target] + d.slotLoad(to)
		if refuge != nowhere && d.owners[refuge] == source {
			gap += d.slotLoad(to)
		}
		if entries := d.entriesToEven(from, gap); splits && entries > 0 {
			consider(change{from: from, to: to, refuge: refuge, entries: entries})
		}
	}
}

// worthOf returns 0 or less for a change that does not help.
func (d *draft) worthOf(c change) int64 {
	source, target := d.owners[c.from], d.owners[c.to]
	sent, moves := c.entries*d.entryLoad[d.experts[c.from]], int64(1)
	pes, gains := [3]int{source, target, source}, [3]int64{-sent, sent, 0}
	if c.refuge != nowhere {
		displaced, taker := d.slotLoad(c.to), 0
		if pes[2] = d.owners[c.refuge]; pes[2] != source {
			taker = 2
		}
		gains[1] -= displaced
		gains[taker] += displaced
		if d.experts[c.refuge] != d.experts[c.to] {
			moves++
		}
	}
	var fall int64
	for i, gain := range gains {
		before := d.loads[pes[i]]
		if (gain != 0 || i == 0) && before+gain >= d.loads[source] {
			return 0
		}
		fall -= gain * (2*before + gain)
	}
	return fall / moves
}

func (d *draft) apply(c change) {
	expert := d.experts[c.from]
	if c.entries == d.entries[c.from] {
		d.vacate(c.from)
	} else {
		d.add(c.from, expert, -c.entries)
	}
	if c.refuge != nowhere {
		displaced, entries := d.vacate(c.to)
		d.add(c.refuge, displaced, entries)
	}
	d.add(c.to, expert, c.entries)
}
