package balance

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/moeshmem/moeshmem/internal/testing/proptest"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/internal/tools/workload"
)

// skewedLoad draws loads with a long tail, as routers give.
func skewedLoad(experts int, sigma float64, seed uint64) []int64 {
	random, load := rand.New(rand.NewPCG(seed, 0)), make([]int64, experts)
	for expert := range load {
		load[expert] = int64(5000 * math.Exp(sigma*random.NormFloat64()))
	}
	return load
}

func peOf(slot, slots, pes int) int {
	for pe := 0; ; pe++ {
		if first, count := workload.Share(slots, pe, pes); slot < first+count {
			return pe
		}
	}
}

// rows returns the used entries of each row of a placement's table.
func rows(t require.TestingT, c Config, p Placement, pes int) (all [][]int32) {
	table := Must(p.Table(c, pes-1, pes))(t)
	for row := range slices.Chunk(table, len(table)/c.Experts) {
		if end := slices.Index(row, -1); end >= 0 {
			row = row[:end]
		}
		all = append(all, row)
	}
	return all
}

// busiest returns the most load on a PE, over the mean, if every entry of a row gets as many tokens.
func busiest(t require.TestingT, c Config, topology Topology, load []int64, p Placement) float64 {
	loads := make([]float64, topology.PEs)
	for expert, row := range rows(t, c, p, topology.PEs) {
		for _, slot := range row {
			loads[peOf(int(slot), c.Slots, topology.PEs)] += float64(load[expert]) / float64(len(row))
		}
	}
	return slices.Max(loads) * float64(topology.PEs-len(topology.Masked)) / float64(sum(load))
}

// busiestByEPLB is the same under EPLB's rule, for PEs that divide the slots.
func busiestByEPLB(load []int64, slots, pes int) float64 {
	counts := slices.Repeat([]float64{1}, len(load))
	for range slots - len(load) {
		hottest := 0
		for expert := range load {
			if float64(load[expert])/counts[expert] > float64(load[hottest])/counts[hottest] {
				hottest = expert
			}
		}
		counts[hottest]++
	}
	var replicas []float64
	for expert, count := range counts {
		replicas = append(replicas, slices.Repeat([]float64{float64(load[expert]) / count}, int(count))...)
	}
	slices.Sort(replicas)
	loads, held := make([]float64, pes), make([]int, pes)
	for _, replica := range slices.Backward(replicas) {
		lightest := -1
		for pe := range pes {
			if held[pe] < slots/pes && (lightest < 0 || loads[pe] < loads[lightest]) {
				lightest = pe
			}
		}
		loads[lightest] += replica
		held[lightest]++
	}
	return slices.Max(loads) * float64(pes) / float64(sum(load))
}

func changedSlots(before, after Placement) (count int) {
	for slot, expert := range after.Experts {
		if expert != Empty && expert != before.Experts[slot] {
			count++
		}
	}
	return count
}

// inBlocks deals the experts to the PEs in order, and leaves each PE's last slots empty.
func inBlocks(c Config, pes int) Placement {
	p := Placement{Experts: slices.Repeat([]int32{Empty}, c.Slots)}
	for pe := range pes {
		slot, _ := c.LocalSlots(pe, pes)
		first, count := workload.Share(c.Experts, pe, pes)
		for i := range count {
			p.Experts[slot+i] = int32(first + i)
		}
	}
	return p
}

func TestAPlanIsWithinTheToleranceOfEPLBsOrBetter(t *testing.T) {
	for _, shape := range []struct{ experts, slots, pes int }{{8, 8, 4}, {8, 16, 8}, {64, 64, 8}, {64, 80, 8}, {256, 288, 32}, {256, 320, 64}, {256, 320, 160}} {
		c, topology := Config{Experts: shape.experts, Slots: shape.slots}, Topology{PEs: shape.pes}
		for seed := range uint64(12) {
			load := skewedLoad(c.Experts, 0.5*float64(1+seed%3), seed)
			for _, present := range []Placement{{}, inBlocks(c, shape.pes)} {
				ours, theirs := busiest(t, c, topology, load, Must(Plan(c, topology, load, present))(t)), busiestByEPLB(load, c.Slots, shape.pes)
				assert.LessOrEqual(t, ours, theirs+0.0101, "%+v, seed %d", shape, seed)
			}
		}
	}
}

func TestAPlanMovesFewExperts(t *testing.T) {
	c, topology := Config{Experts: 256, Slots: 320}, Topology{PEs: 8}
	load := skewedLoad(c.Experts, 1, 1)
	present := Must(Plan(c, topology, load, Placement{}))(t)
	require.Equal(t, present, Must(Plan(c, topology, load, present))(t))

	// The experts of one PE gain half their load.
	for slot := range c.Slots / topology.PEs {
		if expert := present.Experts[slot]; expert != Empty {
			load[expert] += load[expert] / 2
		}
	}
	require.Greater(t, busiest(t, c, topology, load, present), 1.25)
	next := Must(Plan(c, topology, load, present))(t)
	assert.LessOrEqual(t, busiest(t, c, topology, load, next), 1.0101)
	assert.LessOrEqual(t, changedSlots(present, next), 16)
	assert.Greater(t, changedSlots(present, Must(Plan(c, topology, load, Placement{}))(t)), 200)
}

func TestAGroupStaysOnOneMachine(t *testing.T) {
	c, topology := Config{Experts: 64, Slots: 80, Groups: 8}, Topology{PEs: 8, Machines: []int{0, 0, 0, 0, 1, 1, 1, 1}}
	machinesOfGroups := func(p Placement) (pairs int) {
		seen := map[[2]int]bool{}
		for slot, expert := range p.Experts {
			if expert != Empty {
				seen[[2]int{int(expert) / 8, slot / 40}] = true
			}
		}
		return len(seen)
	}
	load := skewedLoad(c.Experts, 0.5, 1)
	for expert := range 16 {
		load[expert] *= 3
	}
	p := Must(Plan(c, topology, load, inBlocks(c, 8)))(t)
	assert.Equal(t, 8, machinesOfGroups(p))
	assert.LessOrEqual(t, busiest(t, c, topology, load, p), 1.1)
	assert.Equal(t, p, Must(Plan(c, topology, load, p))(t))

	// A machine of three PEs has too few slots for four groups.
	topology.Masked = []int{0}
	p = Must(Plan(c, topology, load, p))(t)
	assert.Greater(t, machinesOfGroups(p), 8)
	assert.LessOrEqual(t, busiest(t, c, topology, load, p), 1.0101)
}

func TestEveryPlanIsValid(t *testing.T) {
	proptest.Check(t, 1000, func(t *rapid.T) {
		topology := Topology{PEs: rapid.IntRange(1, 9).Draw(t, "PEs")}
		if rapid.Bool().Draw(t, "several machines") {
			topology.Machines = rapid.SliceOfN(rapid.IntRange(0, 2), topology.PEs, topology.PEs).Draw(t, "machines")
		}
		topology.Masked = rapid.SliceOfNDistinct(rapid.IntRange(0, topology.PEs-1), 0, topology.PEs/2, rapid.ID).Draw(t, "masked")
		c := Config{Experts: rapid.IntRange(1, 12).Draw(t, "experts"), Redundant: rapid.Bool().Draw(t, "redundant")}
		c.Slots = c.leastReplicas()*c.Experts + rapid.IntRange(0, 2*c.Experts).Draw(t, "spare")
		c.Groups = rapid.SampledFrom([]int{0, c.Experts}).Draw(t, "groups")
		c.Width = rapid.SampledFrom([]int{0, 2, 3, 7}).Draw(t, "width")
		load := rapid.SliceOfN(rapid.Int64Range(0, 1<<rapid.IntRange(0, 40).Draw(t, "bits")), c.Experts, c.Experts).Draw(t, "load")
		present := Placement{
			rapid.SliceOfN(rapid.Int32Range(Empty, int32(c.Experts-1)), c.Slots, c.Slots).Draw(t, "present"),
			rapid.SliceOfN(rapid.Int32Min(1), c.Slots, c.Slots).Draw(t, "shares"),
		}
		if present.check(c.withDefaults(topology.PEs)) != nil {
			present = Placement{}
		}
		usable := func(domain func(pe int) int) (total int) {
			slots := map[int]int{}
			for slot := range c.Slots {
				if pe := peOf(slot, c.Slots, topology.PEs); !slices.Contains(topology.Masked, pe) && slots[domain(pe)] < c.Experts {
					slots[domain(pe)]++
					total++
				}
			}
			return total
		}
		needed, domain := c.leastReplicas()*c.Experts, topology.machine
		if usable(domain) < needed {
			domain = func(pe int) int { return pe }
		}
		p, err := Plan(c, topology, load, present)
		if usable(domain) < needed {
			require.ErrorContains(t, err, "raise Config.Slots")
			return
		}
		require.NoError(t, err)
		require.Equal(t, p, Must(Plan(c, topology, load, present))(t))
		for expert, row := range rows(t, c, p, topology.PEs) {
			slots, pes, domains := map[int32]bool{}, map[int]bool{}, map[int]bool{}
			for _, slot := range row {
				pe := peOf(int(slot), c.Slots, topology.PEs)
				require.EqualValues(t, expert, p.Experts[slot])
				require.NotContains(t, topology.Masked, pe)
				slots[slot], pes[pe], domains[domain(pe)] = true, true, true
			}
			require.Len(t, slots, len(p.replicas(c.Experts)[expert]), "a replica is not in the table")
			require.Len(t, pes, len(slots), "a PE has an expert twice")
			require.GreaterOrEqual(t, len(domains), c.leastReplicas())
		}
	})
}

func TestEveryRunOfARowFollowsTheShares(t *testing.T) {
	proptest.Check(t, 300, func(t *rapid.T) {
		shares := rapid.SliceOfN(rapid.Int32Range(1, 8), 1, 4).Draw(t, "shares")
		row := rows(t, Config{Experts: 1, Slots: len(shares)}, Placement{make([]int32, len(shares)), shares}, 3)[0]
		var total int32
		for _, share := range shares {
			total += share
		}
		start, seen := rapid.IntRange(0, len(row)).Draw(t, "start"), make([]float64, len(shares))
		for i := range len(row) {
			seen[row[(start+i)%len(row)]]++
			for slot, share := range shares {
				require.InDelta(t, float64(i+1)*float64(share)/float64(total), seen[slot], 1.5)
			}
		}
	})
	c := Config{Experts: 1, Slots: 3, Width: 8}
	assert.Equal(t, []int32{0, 1, 2}, rows(t, c, Placement{make([]int32, 3), []int32{50, 50, 50}}, 1)[0])
	assert.ElementsMatch(t, []int32{0, 0, 0, 0, 1, 1, 1, 2}, rows(t, c, Placement{make([]int32, 3), []int32{math.MaxInt32, math.MaxInt32 / 4 * 3, 1}}, 1)[0])
}

func TestPlanRefusesBadInput(t *testing.T) {
	type arguments struct {
		Config
		Topology
		load    []int64
		present Placement
	}
	for text, spoil := range map[string]func(*arguments){
		"Config.Experts is 0":           func(a *arguments) { a.Experts = 0 },
		"Config.Slots is 1: use 2 to":   func(a *arguments) { a.Slots = 1 },
		"Config.Slots is 4097":          func(a *arguments) { a.Slots = 4097 },
		"Config.Width is 1: use 2":      func(a *arguments) { a.Width, a.Redundant = 1, true },
		"Config.Groups is 3":            func(a *arguments) { a.Groups = 3 },
		"Config.Tolerance is NaN":       func(a *arguments) { a.Tolerance = math.NaN() },
		"Topology.PEs is -1":            func(a *arguments) { a.PEs = -1 },
		"Topology.Machines has 1":       func(a *arguments) { a.Machines = []int{0} },
		"Topology.Masked has PE 2":      func(a *arguments) { a.Masked = []int{2} },
		"0 living PEs have 0 slots":     func(a *arguments) { a.Masked = []int{0, 1} },
		"without Config.Redundant":      func(a *arguments) { a.Masked, a.Redundant = []int{0}, true },
		"the load has 3 counts":         func(a *arguments) { a.load = []int64{1, 2, 3} },
		"expert 1 has a load of -2":     func(a *arguments) { a.load = []int64{1, -2} },
		"has 1 experts and 0 shares":    func(a *arguments) { a.present.Experts = []int32{0} },
		"slot 3 holds expert 2":         func(a *arguments) { a.present.Experts = []int32{0, 1, 0, 2} },
		"slot 0 has a share of 0":       func(a *arguments) { a.present = Placement{make([]int32, 4), make([]int32, 4)} },
		"has 4 replicas, and the table": func(a *arguments) { a.present.Experts, a.Width = make([]int32, 4), 3 },
	} {
		a := arguments{Config: Config{Experts: 2, Slots: 4}, Topology: Topology{PEs: 2}}
		spoil(&a)
		_, err := Plan(a.Config, a.Topology, a.load, a.present)
		assert.ErrorContains(t, err, text)
	}
}

func TestASlotIsFilledFromTheCheapestLivingSource(t *testing.T) {
	// Each PE has two slots.
	c, topology := Config{Experts: 3, Slots: 12}, Topology{PEs: 6, Machines: []int{0, 0, 0, 1, 1, 1}, Masked: []int{5}}
	present := Placement{Experts: []int32{0, 1, 0, -1, -1, -1, 1, -1, -1, -1, 2, 0}}
	next := Placement{Experts: []int32{1, 0, 0, -1, 0, 0, 1, 0, 1, 0, 2, -1}}
	transfers, places, err := planTransfers(c, topology, present, next)
	require.NoError(t, err)
	assert.Equal(t, 2, places)
	assert.Equal(t, []transfer{
		{from: 1, to: []int{0}}, {from: 0, to: []int{1}, place: 1}, // within a PE
		{from: 2, to: []int{4, 5}}, // once for two slots, from the PE that has sent less
		{from: 2, to: []int{7}},    // not from the masked PE, though that is near
		{from: 6, to: []int{8}},    // from the same machine
		{from: 0, to: []int{9}, place: 1},
	}, transfers)

	next.Experts[3] = 2
	_, _, err = planTransfers(c, topology, present, next)
	assert.Equal(t, &NoSourceError{[]int{2}}, err)
	next.Experts[3], next.Experts[11] = Empty, 1
	_, _, err = planTransfers(c, topology, present, next)
	assert.ErrorContains(t, err, "its PE 5 is masked")
}

func BenchmarkPlan(b *testing.B) {
	for _, shape := range [][3]int{{256, 320, 8}, {256, 320, 64}, {3200, 4096, 256}, {4096, 4096, 2}} {
		c, topology := Config{Experts: shape[0], Slots: shape[1]}, Topology{PEs: shape[2]}
		load, present := skewedLoad(c.Experts, 1, 1), inBlocks(c, topology.PEs)
		b.Run(fmt.Sprint(shape), func(b *testing.B) {
			var p Placement
			for b.Loop() {
				p = Must(Plan(c, topology, load, present))(b)
			}
			b.ReportMetric(busiest(b, c, topology, load, p), "busiest/mean")
			b.ReportMetric(float64(changedSlots(present, p)), "moves")
		})
	}
}
