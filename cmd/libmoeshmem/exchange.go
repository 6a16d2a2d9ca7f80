package main

// #include "bridge.h"
import "C"

import (
	"fmt"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/shmem"
)

// exchange is what a moeshmem_exchange names.
type exchange struct {
	*dispatch.Exchange
	child
	config       dispatch.Config
	lanes        []lane
	localExperts int
}

func onExchange(handle C.moeshmem_exchange, call func(ex *exchange) error) C.moeshmem_status {
	return guard(func() error {
		ex, err := find[exchange]("exchange", uint64(handle.id))
		if err != nil {
			return err
		}
		return ex.use("exchange", func() error { return call(ex) })
	})
}

func exchangeConfig(from *C.moeshmem_exchange_config) (dispatch.Config, error) {
	var c C.moeshmem_exchange_config
	err := read("config", from, &c)
	return dispatch.Config{
		Hidden: int(c.hidden), Experts: int(c.experts), TopK: int(c.top_k), MaxTokens: int(c.max_tokens),
		Layout:   choose(c.layout, dispatch.ByRank, dispatch.ByExpert, dispatch.Compact, dispatch.Masked),
		Rows:     choose(c.rows, dispatch.BF16, dispatch.FP8, dispatch.Opaque),
		Results:  choose(c.results, dispatch.BF16, dispatch.FP8, dispatch.Opaque),
		RowBytes: int(c.row_bytes), ScaleBytes: int(c.scale_bytes),
		Alignment: int(c.alignment), Capacity: int(c.capacity), Lanes: int(c.lanes), Workgroups: int(c.workgroups),
		Scales:      choose(c.scales, "", dispatch.PowerOfTwoScales, dispatch.UE8M0Scales),
		ColumnMajor: c.column_major != 0, Sources: c.sources != 0, Maskable: c.maskable != 0, SumOnMachine: c.sum_on_machine != 0,
	}, err
}

//export moeshmem_plan
func moeshmem_plan(from *C.const_exchange_config, rank, pes, packets C.int64_t, to *C.moeshmem_exchange_plan) C.moeshmem_status {
	return plan(from, rank, pes, to, func(c dispatch.Config) (dispatch.Footprint, error) { return dispatch.Size(c, int(pes), packets != 0) })
}

//export moeshmem_plan_across
func moeshmem_plan_across(from *C.const_exchange_config, rank, pes, perMachine C.int64_t, to *C.moeshmem_exchange_plan) C.moeshmem_status {
	return plan(from, rank, pes, to, func(c dispatch.Config) (dispatch.Footprint, error) {
		return dispatch.SizeAcross(c, int(pes), int(perMachine))
	})
}

func plan(from *C.const_exchange_config, rank, pes C.int64_t, to *C.moeshmem_exchange_plan, size func(dispatch.Config) (dispatch.Footprint, error)) C.moeshmem_status {
	return guard(func() error {
		config, err := exchangeConfig(from)
		if err != nil {
			return err
		}
		theirs, err := bytesOf("plan", to)
		if err != nil {
			return err
		}
		footprint, err := size(config)
		if err != nil {
			return err
		}
		if rank < 0 || rank >= pes {
			return fmt.Errorf("moeshmem: rank is %d: use 0 to %d", rank, pes-1)
		}
		first, local := config.LocalExperts(int(rank), int(pes))
		write(theirs, &C.moeshmem_exchange_plan{
			heap_bytes: C.int64_t(footprint.Heap), private_bytes: C.int64_t(footprint.Private),
			first_expert: C.int64_t(first), local_experts: C.int64_t(local),
		})
		return nil
	})
}

//export moeshmem_exchange_open
func moeshmem_exchange_open(of C.moeshmem_pe, from *C.const_exchange_config, handle *C.moeshmem_exchange) C.moeshmem_status {
	return collectively(of, func(pe *member) error {
		if handle == nil {
			return missing("exchange")
		}
		handle.id = 0
		config, err := exchangeConfig(from)
		if err != nil {
			return err
		}
		opened, err := dispatch.New(pe.PE, config)
		if err != nil {
			return err
		}
		_, local := config.LocalExperts(pe.Rank(), pe.Size())
		handle.id = C.uint64_t(pe.adopt(&exchange{
			Exchange: opened, child: child{pe: pe}, config: config, lanes: make([]lane, max(config.Lanes, 1)), localExperts: local,
		}))
		return nil
	})
}

//export moeshmem_exchange_close
func moeshmem_exchange_close(handle C.moeshmem_exchange) C.moeshmem_status {
	return guard(func() error {
		ex, err := find[exchange]("exchange", uint64(handle.id))
		if err != nil {
			return nil
		}
		return ex.close(uint64(handle.id), func() error { return ex.pe.inTurn(ex.Close) })
	})
}

//export moeshmem_exchange_check
func moeshmem_exchange_check(handle C.moeshmem_exchange) C.moeshmem_status {
	return onExchange(handle, func(ex *exchange) error { return ex.Err() })
}

//export moeshmem_exchange_wait
func moeshmem_exchange_wait(handle C.moeshmem_exchange, stream C.moeshmem_stream) C.moeshmem_status {
	return onExchange(handle, func(ex *exchange) error { return ex.Wait(shmem.Stream(stream)) })
}

//export moeshmem_exchange_fail_stream
func moeshmem_exchange_fail_stream(handle C.moeshmem_exchange) C.moeshmem_status {
	return onExchange(handle, func(ex *exchange) error { return ex.FailStream() })
}

//export moeshmem_limit_workgroups
func moeshmem_limit_workgroups(handle C.moeshmem_exchange, workgroups C.int64_t) C.moeshmem_status {
	return onExchange(handle, func(ex *exchange) error {
		if workgroups < 0 {
			return fmt.Errorf("moeshmem: workgroups is %d: give 0 or more", workgroups)
		}
		ex.LimitWorkgroups(int(workgroups))
		return nil
	})
}

//export moeshmem_exchange_recover
func moeshmem_exchange_recover(handle C.moeshmem_exchange) C.moeshmem_status {
	return onExchange(handle, func(ex *exchange) error { return ex.pe.inTurn(ex.Recover) })
}

//export moeshmem_exchange_dropped
func moeshmem_exchange_dropped(handle C.moeshmem_exchange, tokens *C.uint64_t) C.moeshmem_status {
	return onExchange(handle, func(ex *exchange) error {
		if tokens == nil {
			return missing("tokens")
		}
		dropped, err := ex.Dropped()
		return giveWord(tokens, dropped, err)
	})
}
