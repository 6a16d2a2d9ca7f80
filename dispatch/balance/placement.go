package balance

import (
	"fmt"
	"slices"
)

// Empty stands for the expert of a slot that has none.
const Empty = -1

// Placement says what each slot holds.
type Placement struct {
	// Experts has each slot's expert, or Empty. It is EPLB's physical-to-logical map.
	Experts []int32
	// Shares has a positive number for each slot that holds an expert. An expert's replicas get its tokens
	// in proportion to those. If it is empty, they get equal shares.
	Shares []int32
}

func emptyPlacement(slots int) Placement {
	return Placement{slices.Repeat([]int32{Empty}, slots), make([]int32, slots)}
}

// withShares returns a copy of a valid placement, in which every slot has a share. That of an empty slot is 0.
func (p Placement) withShares() Placement {
	full := Placement{slices.Clone(p.Experts), slices.Repeat([]int32{1}, len(p.Experts))}
	copy(full.Shares, p.Shares)
	for slot, expert := range p.Experts {
		if expert == Empty {
			full.Shares[slot] = 0
		}
	}
	return full
}

// replicas returns each expert's slots, in order.
func (p Placement) replicas(experts int) [][]int {
	replicas := make([][]int, experts)
	for slot, expert := range p.Experts {
		if expert != Empty {
			replicas[expert] = append(replicas[expert], slot)
		}
	}
	return replicas
}

// check allows an expert to have no slot.
func (p Placement) check(c Config) error {
	if len(p.Experts) != c.Slots || (len(p.Shares) != 0 && len(p.Shares) != c.Slots) {
		return fmt.Errorf("balance: the placement has %d experts and %d shares: give an expert for each of the %d slots, and as many shares or none",
			len(p.Experts), len(p.Shares), c.Slots)
	}
	for slot, expert := range p.Experts {
		if expert < Empty || int(expert) >= c.Experts {
			return fmt.Errorf("balance: slot %d holds expert %d: use 0 to %d, or -1 for none", slot, expert, c.Experts-1)
		}
		if expert != Empty && len(p.Shares) != 0 && p.Shares[slot] < 1 {
			return fmt.Errorf("balance: slot %d has a share of %d: use 1 or more, or leave the slot empty", slot, p.Shares[slot])
		}
	}
	for expert, slots := range p.replicas(c.Experts) {
		if len(slots) > c.Width {
			return fmt.Errorf("balance: expert %d has %d replicas, and the table has room for %d: raise Config.Width", expert, len(slots), c.Width)
		}
	}
	return nil
}

// checkWhole also demands a slot for every expert.
func (p Placement) checkWhole(c Config) error {
	if err := p.check(c); err != nil {
		return err
	}
	if missing := slices.IndexFunc(p.replicas(c.Experts), func(slots []int) bool { return len(slots) == 0 }); missing >= 0 {
		return fmt.Errorf("balance: the placement leaves out expert %d: give every expert a slot", missing)
	}
	return nil
}
