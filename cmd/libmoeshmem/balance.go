package main

// #include "bridge.h"
import "C"

import (
	"cmp"
	"fmt"
	"math"
	"unsafe"

	"github.com/moeshmem/moeshmem/dispatch/balance"
	"github.com/moeshmem/moeshmem/internal/abi"
)

// balancer is what a moeshmem_balancer names.
type balancer struct {
	*balance.Balancer
	child
	config balance.Config
}

func onBalancer(handle C.moeshmem_balancer, call func(b *balancer) error) C.moeshmem_status {
	return onHandle("balancer", handle.id, func(b *balancer) error {
		return b.use("balancer", func() error { return b.pe.inTurn(func() error { return call(b) }) })
	})
}

// refuse takes this PE's turn in a collective call whose arguments are unusable.
func (b *balancer) refuse(err error) error {
	_ = b.pe.Refuse() // a later call reports any failure of this
	return err
}

func balanceConfig(from *C.moeshmem_balance_config) (balance.Config, error) {
	var c C.moeshmem_balance_config
	err := read("config", from, &c)
	if c.tag < 0 || c.tag > math.MaxUint32 {
		err = fmt.Errorf("moeshmem: config->tag is %d: use 0 to %d", c.tag, uint32(math.MaxUint32))
	}
	return balance.Config{
		Experts: int(c.experts), Slots: int(c.slots), Redundant: c.redundant != 0, Groups: int(c.groups),
		Tolerance: float64(c.tolerance), Width: int(c.width), Tag: uint32(c.tag), Elastic: c.elastic != 0,
	}, err
}

// hostArray returns the caller's array, or nil for NULL. It is also nil for a count that package balance will refuse.
func hostArray[T, CT any](first *CT, count int) []T {
	if first == nil || count < 0 || count > max(abi.MaxExperts, abi.MaxPEs) {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(first)), count)
}

// placementAt returns a placement that lies in the caller's arrays.
func placementAt(name string, from *C.moeshmem_placement, slots int) (balance.Placement, error) {
	p := onHeap[C.moeshmem_placement]()
	err := read(name, from, p)
	if err == nil && p.experts == nil {
		err = missing(name + "->experts")
	}
	return balance.Placement{Experts: hostArray[int32](p.experts, slots), Shares: hostArray[int32](p.shares, slots)}, err
}

// givePlacement copies what get returns to the caller's arrays.
func givePlacement(name string, to *C.moeshmem_placement, slots int, get func() (balance.Placement, error)) error {
	theirs, unusable := placementAt(name, to, slots)
	ours, err := get()
	if unusable == nil && err == nil && theirs.Shares == nil {
		unusable = missing(name + "->shares")
	}
	if err = cmp.Or(unusable, err); err == nil {
		copy(theirs.Experts, ours.Experts)
		copy(theirs.Shares, ours.Shares)
	}
	return err
}

func topologyAt(from *C.moeshmem_topology) (balance.Topology, error) {
	c := onHeap[C.moeshmem_topology]()
	err := read("topology", from, c)
	t := balance.Topology{PEs: int(c.pes), Machines: hostArray[int](c.machines, int(c.pes))}
	for pe, masked := range hostArray[byte](c.masked, t.PEs) {
		if masked != 0 {
			t.Masked = append(t.Masked, pe)
		}
	}
	return t, err
}

//export moeshmem_balance_plan
func moeshmem_balance_plan(from *C.const_balance_config, pes *C.const_topology, load *C.const_int64,
	start *C.const_placement, next *C.moeshmem_placement,
) C.moeshmem_status {
	return guard(func() error {
		config, badConfig := balanceConfig(from)
		topology, err := topologyAt(pes)
		var present balance.Placement
		if err = cmp.Or(badConfig, err); err == nil && start != nil {
			present, err = placementAt("present", start, config.Slots)
		}
		if err != nil {
			return err
		}
		return givePlacement("next", next, config.Slots, func() (balance.Placement, error) {
			return balance.Plan(config, topology, hostArray[int64](load, config.Experts), present)
		})
	})
}

//export moeshmem_balance_table
func moeshmem_balance_table(from *C.const_balance_config, given *C.const_placement, rank, pes C.int64_t, table *C.int32_t, width *C.int64_t) C.moeshmem_status {
	return guard(func() error {
		config, badConfig := balanceConfig(from)
		placement, err := placementAt("placement", given, config.Slots)
		if width == nil {
			err = missing("width")
		}
		if err = cmp.Or(badConfig, err); err != nil {
			return err
		}
		entries, err := placement.Table(config, int(rank), int(pes))
		if err != nil {
			return err
		}
		if *width = C.int64_t(len(entries) / config.Experts); table != nil {
			copy(unsafe.Slice((*int32)(unsafe.Pointer(table)), len(entries)), entries)
		}
		return nil
	})
}

//export moeshmem_balancer_open
func moeshmem_balancer_open(of C.moeshmem_pe, from *C.const_balance_config, weights *unsafe.Pointer, slotBytes *C.const_int64,
	count C.int64_t, handle *C.moeshmem_balancer,
) C.moeshmem_status {
	return onPE(of, func(pe *openPE) error {
		if handle == nil {
			return missing("balancer")
		}
		handle.id = 0
		config, err := balanceConfig(from)
		if err != nil {
			return err
		}
		starts, sizes := hostArray[uintptr](weights, int(count)), hostArray[int64](slotBytes, int(count))
		if len(starts) == 0 || len(sizes) == 0 {
			return fmt.Errorf("moeshmem: arrays is %d: give that many weights and slot_bytes, from 1 to %d", count, abi.MaxExperts)
		}
		_, slots := config.LocalSlots(pe.Rank(), pe.Size())
		var arrays []balance.Array
		for i, bytes := range sizes {
			arrays = append(arrays, balance.Array{Memory: pe.wrap(unsafe.Add(nil, starts[i]), bytes*int64(slots)), SlotBytes: bytes})
		}
		opened, err := balance.New(pe.PE, config, arrays)
		if err == nil {
			handle.id = C.uint64_t(pe.adopt(&balancer{Balancer: opened, config: config}, func() error { return pe.inTurn(opened.Close) }))
		}
		return err
	})
}

//export moeshmem_balancer_close
func moeshmem_balancer_close(handle C.moeshmem_balancer) C.moeshmem_status {
	return closeChild[*balancer](uint64(handle.id))
}

//export moeshmem_balancer_describe
func moeshmem_balancer_describe(handle C.moeshmem_balancer, to *C.moeshmem_balancer_info) C.moeshmem_status {
	return onBalancer(handle, func(b *balancer) error {
		theirs, err := bytesOf("info", to)
		if err != nil {
			return err
		}
		table := b.Table()
		first, count := b.config.LocalSlots(b.pe.Rank(), b.pe.Size())
		write(theirs, &C.moeshmem_balancer_info{
			replicas: (*C.int32_t)(pointer(table.Replicas)), logical_experts: C.int64_t(table.Experts), replica_width: C.int64_t(table.Width),
			load: (*C.int32_t)(pointer(b.Counters())), first_slot: C.int64_t(first), local_slots: C.int64_t(count),
		})
		return nil
	})
}

//export moeshmem_balancer_placement
func moeshmem_balancer_placement(handle C.moeshmem_balancer, present *C.moeshmem_placement) C.moeshmem_status {
	return onBalancer(handle, func(b *balancer) error {
		return givePlacement("present", present, b.config.Slots, func() (balance.Placement, error) { return b.Placement(), nil })
	})
}

//export moeshmem_balancer_plan
func moeshmem_balancer_plan(handle C.moeshmem_balancer, load *C.const_int64, next *C.moeshmem_placement) C.moeshmem_status {
	return onBalancer(handle, func(b *balancer) error {
		return givePlacement("next", next, b.config.Slots, func() (balance.Placement, error) { return b.Plan(hostArray[int64](load, b.config.Experts)) })
	})
}

// withPlacement makes a collective call that takes a placement.
func withPlacement(handle C.moeshmem_balancer, name string, from *C.moeshmem_placement, call func(*balance.Balancer, balance.Placement) error) C.moeshmem_status {
	return onBalancer(handle, func(b *balancer) error {
		p, err := placementAt(name, from, b.config.Slots)
		if err != nil {
			return b.refuse(err)
		}
		return call(b.Balancer, p)
	})
}

//export moeshmem_balancer_adopt
func moeshmem_balancer_adopt(handle C.moeshmem_balancer, placement *C.const_placement) C.moeshmem_status {
	return withPlacement(handle, "placement", placement, (*balance.Balancer).Adopt)
}

//export moeshmem_balancer_move
func moeshmem_balancer_move(handle C.moeshmem_balancer, next *C.const_placement) C.moeshmem_status {
	return withPlacement(handle, "next", next, (*balance.Balancer).Move)
}

//export moeshmem_balancer_load
func moeshmem_balancer_load(handle C.moeshmem_balancer, to *C.int64_t) C.moeshmem_status {
	return onBalancer(handle, func(b *balancer) error {
		if to == nil {
			return b.refuse(missing("load"))
		}
		load, err := b.Load()
		copy(hostArray[int64](to, b.config.Experts), load)
		return err
	})
}

//export moeshmem_balancer_ready
func moeshmem_balancer_ready(handle C.moeshmem_balancer, to *C.int64_t) C.moeshmem_status {
	return onBalancer(handle, func(b *balancer) error {
		if to == nil {
			return b.refuse(missing("ready"))
		}
		ready, err := b.Ready()
		*to = flag(ready)
		return err
	})
}

//export moeshmem_balancer_commit
func moeshmem_balancer_commit(handle C.moeshmem_balancer) C.moeshmem_status {
	return onBalancer(handle, (*balancer).Commit)
}

//export moeshmem_balancer_recover
func moeshmem_balancer_recover(handle C.moeshmem_balancer) C.moeshmem_status {
	return onBalancer(handle, (*balancer).Recover)
}
