package balance

import (
	"cmp"
	"slices"
)

// This file is the first step of EPLB's rule. A router that limits a token to a few groups of experts then limits it to as few machines.

// machine is the living PEs of one, and the groups of experts that it is given.
type machine struct {
	pes, groups []int
}

// machinesForGroups returns nil unless every machine can take an equal number of whole groups.
func (p *problem) machinesForGroups(t Topology) (machines []machine) {
	for _, pe := range p.live {
		i := slices.IndexFunc(machines, func(m machine) bool { return t.machine(m.pes[0]) == t.machine(pe) })
		if i < 0 {
			i, machines = len(machines), append(machines, machine{})
		}
		machines[i].pes = append(machines[i].pes, pe)
	}
	isShort := func(m machine) bool {
		slots := 0
		for _, pe := range m.pes {
			slots += len(p.slots[pe])
		}
		return slots < p.Experts/len(machines)
	}
	if p.Groups == 0 || p.Redundant || len(machines) == 1 || p.Groups%len(machines) != 0 || slices.ContainsFunc(machines, isShort) {
		return nil
	}
	return machines
}

func (p *problem) groupSize() int { return p.Experts / p.Groups }

func (p *problem) groupLoad(group int) int64 {
	return sum(p.expertLoads[group*p.groupSize():][:p.groupSize()])
}

// loadOfEachPE is what the PEs of a machine get on average.
func (p *problem) loadOfEachPE(m machine) (load int64) {
	for _, group := range m.groups {
		load += p.groupLoad(group)
	}
	return load / int64(len(m.pes))
}

func (p *problem) byMachineLoad(a, b machine) int {
	return cmp.Compare(p.loadOfEachPE(a), p.loadOfEachPE(b))
}

// packGroups takes the groups heaviest first, and gives each to the lightest machine that has room.
func (p *problem) packGroups(empty []machine) []machine {
	machines, groups := slices.Clone(empty), make([]int, p.Groups)
	for group := range groups {
		groups[group] = group
	}
	slices.SortStableFunc(groups, func(a, b int) int { return cmp.Compare(p.groupLoad(b), p.groupLoad(a)) })
	for _, group := range groups {
		lightest := nowhere
		for i, m := range machines {
			if len(m.groups) < p.Groups/len(machines) && (lightest == nowhere || p.byMachineLoad(m, machines[lightest]) < 0) {
				lightest = i
			}
		}
		machines[lightest].groups = append(machines[lightest].groups, group)
	}
	return machines
}

// presentGroups returns nil unless a placement already gives every machine its number of groups.
func (p *problem) presentGroups(empty []machine, present Placement) []machine {
	machines, homes := slices.Clone(empty), map[int]int{}
	for i := range machines {
		m := &machines[i]
		for slot, expert := range present.Experts {
			group := int(expert) / p.groupSize()
			if _, seen := homes[group]; !seen && expert != Empty && slices.Contains(m.pes, p.owners[slot]) {
				homes[group], m.groups = i, append(m.groups, group)
			}
		}
		if len(m.groups) != p.Groups/len(machines) {
			return nil
		}
	}
	return machines
}

// planByMachine plans for each machine on its own. Groups change machines only if that gains more than the tolerance.
func (p *problem) planByMachine(empty []machine, load []int64, present Placement) (Placement, error) {
	most := func(machines []machine) int64 { return p.loadOfEachPE(slices.MaxFunc(machines, p.byMachineLoad)) }
	machines := p.packGroups(empty)
	if kept := p.presentGroups(empty, present); kept != nil && most(kept) <= most(machines)+p.margin {
		machines = kept
	}
	whole, c := emptyPlacement(p.Slots), p.Config
	c.Experts, c.Groups = p.Experts/len(machines), 0
	for _, m := range machines {
		// The machine's experts are numbered from 0, and all other PEs count as masked.
		t, start := Topology{PEs: len(p.slots)}, present.withShares()
		var experts []int32
		var loads []int64
		for expert := range p.Experts {
			if slices.Contains(m.groups, expert/p.groupSize()) {
				experts, loads = append(experts, int32(expert)), append(loads, load[expert])
			}
		}
		for pe := range t.PEs {
			if !slices.Contains(m.pes, pe) {
				t.Masked = append(t.Masked, pe)
			}
		}
		for slot, expert := range start.Experts {
			start.Experts[slot] = int32(slices.Index(experts, expert))
		}
		part, err := Plan(c, t, loads, start)
		if err != nil {
			return Placement{}, err
		}
		for slot, expert := range part.Experts {
			if expert != Empty {
				whole.Experts[slot], whole.Shares[slot] = experts[expert], part.Shares[slot]
			}
		}
	}
	return whole, nil
}
