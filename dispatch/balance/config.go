package balance

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/shmem"
)

// Config describes one layer. It must be the same on every PE.
type Config struct {
	// Experts is how many the router chooses from.
	Experts int
	// Slots is the exchange's dispatch.Config.Experts, up to 4096. They are dealt to the PEs as those are.
	Slots int
	// Redundant keeps every expert on two PEs. They are on different machines if the living machines have the slots for that.
	Redundant bool
	// Elastic has a collective call exclude a PE that is overdue, as an elastic exchange does, where it would otherwise time out.
	Elastic bool
	// Groups is the router's groups of consecutive experts, if it limits a token to a few. Each then stays on one machine,
	// provided that the living machines divide them and have the slots. Redundant overrides it.
	Groups int
	// Tolerance is how far above the mean the busiest PE may be before more experts move: 0.01 by default.
	Tolerance float64
	// Width is the entries in a row of the table: by default 32, or the number of PEs if that is more.
	// It bounds an expert's replicas, and how finely its tokens can be split.
	Width int
	// Tag names the layer. If the PEs call balancers with different tags, the call fails on all of them.
	Tag uint32
}

const defaultTolerance, defaultWidth = 0.01, 32

func (c Config) withDefaults(pes int) Config {
	c.Tolerance, c.Width = cmp.Or(c.Tolerance, defaultTolerance), cmp.Or(c.Width, max(defaultWidth, pes))
	return c
}

// leastReplicas is how many replicas every expert must have.
func (c Config) leastReplicas() int {
	if c.Redundant {
		return 2
	}
	return 1
}

func (c Config) check() error {
	switch {
	case c.Experts < 1 || c.Experts > abi.MaxExperts:
		return fmt.Errorf("balance: Config.Experts is %d: use 1 to %d", c.Experts, abi.MaxExperts)
	case c.Slots < c.Experts || c.Slots > abi.MaxExperts:
		return fmt.Errorf("balance: Config.Slots is %d: use %d to %d, as every expert needs one", c.Slots, c.Experts, abi.MaxExperts)
	case c.Groups < 0 || (c.Groups > 0 && c.Experts%c.Groups != 0):
		return fmt.Errorf("balance: Config.Groups is %d: use a divisor of the %d experts, or 0", c.Groups, c.Experts)
	case c.Width < c.leastReplicas() || c.Width > abi.MaxExperts:
		return fmt.Errorf("balance: Config.Width is %d: use %d to %d", c.Width, c.leastReplicas(), abi.MaxExperts)
	case !(c.Tolerance > 0 && c.Tolerance <= abi.MaxPEs):
		return fmt.Errorf("balance: Config.Tolerance is %v: use a positive fraction of the mean load, such as 0.05", c.Tolerance)
	}
	return nil
}

// LocalSlots returns the slots of pe, out of pes PEs.
func (c Config) LocalSlots(pe, pes int) (first, count int) {
	return dispatch.Config{Experts: c.Slots}.LocalExperts(pe, pes)
}

// owners returns the PE of each slot.
func (c Config) owners(pes int) (owners []int) {
	for pe := range pes {
		_, count := c.LocalSlots(pe, pes)
		owners = append(owners, slices.Repeat([]int{pe}, count)...)
	}
	return owners
}

// Topology is the PEs that a plan is for.
type Topology struct {
	PEs int
	// Machines has a number for each PE, which is the same for those of one machine. If it is empty, there is one machine.
	Machines []int
	// Masked PEs get no experts.
	Masked []int
}

// topologyOf has the PEs that were excluded as of the last collective call. Unlike PE.Masked, that is the same on every PE.
func topologyOf(pe *shmem.PE) Topology {
	t := Topology{PEs: pe.Size(), Masked: slices.Collect(endpoint.Of(pe).Info().ExcludedPEs())}
	for machine, team := range pe.Machines() {
		t.Machines = append(t.Machines, slices.Repeat([]int{machine}, team.Size)...)
	}
	return t
}

func (t Topology) check() error {
	if t.PEs < 1 || t.PEs > abi.MaxPEs {
		return fmt.Errorf("balance: Topology.PEs is %d: use 1 to %d", t.PEs, abi.MaxPEs)
	}
	if len(t.Machines) != 0 && len(t.Machines) != t.PEs {
		return fmt.Errorf("balance: Topology.Machines has %d entries: give one for each of the %d PEs, or none", len(t.Machines), t.PEs)
	}
	for _, pe := range t.Masked {
		if pe < 0 || pe >= t.PEs {
			return fmt.Errorf("balance: Topology.Masked has PE %d: use 0 to %d", pe, t.PEs-1)
		}
	}
	return nil
}

func (t Topology) machine(pe int) int {
	if len(t.Machines) == 0 {
		return 0
	}
	return t.Machines[pe]
}

func (t Topology) isLive(pe int) bool { return !slices.Contains(t.Masked, pe) }
