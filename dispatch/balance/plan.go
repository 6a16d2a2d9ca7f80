package balance

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

const (
	// totalLoad is what loads are scaled to. The squares of such loads fit an int64.
	totalLoad = 1 << 30
	// leastSample is the choices for each PE below which counts say too little of which experts will stay hot. Chance
	// then also decides too much of how an expert's tokens split, so experts are split only where balance needs it.
	leastSample = 1000
	// Above that, a replica is hot if it has over 1/hotFraction of a PE's mean load, and over hotMultiple times an
	// expert's. Splitting it before balance needs that makes a change in its load matter less.
	hotFraction, hotMultiple = 8, 2
)

// Plan returns a placement that evens out load, which has each expert's tokens. If load is empty or all zeros, the
// experts count as equal. Equal arguments give equal results on every machine.
//
// present may be the zero Placement. Otherwise the plan differs from it in few slots, and in none if new shares are enough.
func Plan(c Config, t Topology, load []int64, present Placement) (Placement, error) {
	c = c.withDefaults(t.PEs)
	if err := cmp.Or(t.check(), c.check()); err != nil {
		return Placement{}, err
	}
	if len(present.Experts) == 0 && len(present.Shares) == 0 {
		present = emptyPlacement(c.Slots)
	}
	p := &problem{Config: c, owners: c.owners(t.PEs), slots: make([][]int, t.PEs)}
	if err := cmp.Or(present.check(c), p.setPEs(t)); err != nil {
		return Placement{}, err
	}
	if len(load) == 0 {
		load = make([]int64, c.Experts)
	}
	if err := p.setLoad(load); err != nil {
		return Placement{}, err
	}
	if machines := p.machinesForGroups(t); machines != nil {
		return p.planByMachine(machines, load, present)
	}
	best := p.solve(present.withShares(), p.hotLoad)
	// A search can end far from the best. Starting afresh moves most experts, so it must gain more than the tolerance.
	for _, hotLoad := range []int64{p.hotLoad, 0} {
		if best.isEven() {
			break
		}
		if fresh := p.solve(emptyPlacement(c.Slots), hotLoad); fresh.mostLoad()+p.margin < best.mostLoad() {
			best = fresh
		}
	}
	return best.placement(present), nil
}

// problem is what stays fixed while a plan is made. Loads are integers, so that every machine rounds alike.
type problem struct {
	Config
	owners []int   // by slot
	slots  [][]int // by PE; a masked PE has none
	live   []int   // the PEs that have slots
	// domains has, for each PE, what it fails together with: its machine, or else only itself.
	domains []int

	expertLoads []int64
	// A PE may have enough load, which is the mean and the margin. A replica with more than hotLoad earns a spare slot.
	enough, margin, hotLoad int64
	smallSample             bool
}

func (p *problem) setPEs(t Topology) error {
	for slot, pe := range p.owners {
		if t.isLive(pe) {
			p.slots[pe] = append(p.slots[pe], slot)
		}
	}
	machines, selves := make([]int, t.PEs), make([]int, t.PEs)
	for pe, slots := range p.slots {
		if machines[pe], selves[pe] = t.machine(pe), pe; len(slots) > 0 {
			p.live = append(p.live, pe)
		}
	}
	needed, usable := p.leastReplicas()*p.Experts, 0
	for _, p.domains = range [][]int{machines, selves} {
		if usable = p.usableSlots(); usable >= needed {
			return nil
		}
	}
	if p.Redundant {
		return fmt.Errorf("balance: %d experts on two PEs each need %d slots, and the %d living PEs can use %d: raise Config.Slots, or plan without Config.Redundant",
			p.Experts, needed, len(p.live), usable)
	}
	return fmt.Errorf("balance: there are %d experts, and the %d living PEs have %d slots: raise Config.Slots", p.Experts, len(p.live), usable)
}

// usableSlots counts no more than one slot of a domain for each expert.
func (p *problem) usableSlots() (usable int) {
	byDomain := map[int]int{}
	for pe, slots := range p.slots {
		byDomain[p.domains[pe]] += len(slots)
	}
	for _, slots := range byDomain {
		usable += min(slots, p.Experts)
	}
	return usable
}

func (p *problem) setLoad(load []int64) error {
	const mostTokens = math.MaxInt64 >> 13 // the sum over all experts must fit
	if len(load) != p.Experts {
		return fmt.Errorf("balance: the load has %d counts: give one for each of the %d experts, or none", len(load), p.Experts)
	}
	for expert, tokens := range load {
		if tokens < 0 || tokens > mostTokens {
			return fmt.Errorf("balance: expert %d has a load of %d: use 0 to %d", expert, tokens, int64(mostTokens))
		}
	}
	if sum(load) == 0 {
		load = slices.Repeat([]int64{1}, p.Experts)
	}
	pes := int64(len(p.live))
	if p.smallSample = sum(load) < leastSample*pes; p.smallSample {
		load = withRoomForChance(load, pes)
	}
	tokens := sum(load)
	// This only multiplies and divides, which no compiler fuses.
	scale := func(count int64) float64 { return float64(count) / float64(tokens) * totalLoad }
	for _, count := range load {
		p.expertLoads = append(p.expertLoads, int64(scale(count)))
	}
	mean := totalLoad / pes
	p.margin = int64(float64(mean) * p.Tolerance)
	// Tokens are whole, so some PE has at least the mean, rounded up.
	p.enough = max(mean+p.margin, int64(scale((tokens+pes-1)/pes)))
	if p.hotLoad = p.enough; !p.smallSample {
		p.hotLoad = min(p.enough, max(mean/hotFraction, hotMultiple*totalLoad/int64(p.Experts)))
	}
	return nil
}

// withRoomForChance adds to the load of each expert that has too much for one PE. Of its n tokens, the number that take
// a replica varies by up to half the root of n, and the replica's PE should have room for that.
func withRoomForChance(load []int64, pes int64) []int64 {
	load, mean := slices.Clone(load), (sum(load)+pes-1)/pes
	for expert, tokens := range load {
		if tokens > mean {
			load[expert] += int64(math.Sqrt(float64(tokens)))
		}
	}
	return load
}

func (p *problem) solve(start Placement, hotLoad int64) *draft {
	d := newDraft(p, start)
	if d.isWhole() {
		if d.shiftShares(); d.isEven() {
			return d
		}
	}
	d.pack(d.countReplicas(hotLoad))
	d.search()
	return d
}
