package main

// #include "bridge.h"
import "C"

import (
	"fmt"
	"slices"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/shmem"
)

// These tables give the Go value of each enumerator in moeshmem.h.
var (
	layouts = []dispatch.Layout{
		C.MOESHMEM_LAYOUT_RANK: dispatch.ByRank, C.MOESHMEM_LAYOUT_EXPERT: dispatch.ByExpert,
		C.MOESHMEM_LAYOUT_COMPACT: dispatch.Compact, C.MOESHMEM_LAYOUT_MASKED: dispatch.Masked, C.MOESHMEM_LAYOUT_EXTERNAL: dispatch.External,
		C.MOESHMEM_LAYOUT_FLEXIBLE: dispatch.Flexible, C.MOESHMEM_LAYOUT_TILED: dispatch.Tiled,
	}
	rowKinds = []dispatch.RowKind{
		C.MOESHMEM_ROWS_BF16:   dispatch.BF16,
		C.MOESHMEM_ROWS_FP8:    dispatch.FP8,
		C.MOESHMEM_ROWS_OPAQUE: dispatch.Opaque,
		C.MOESHMEM_ROWS_MXFP8:  dispatch.MXFP8,
		C.MOESHMEM_ROWS_MXFP4:  dispatch.MXFP4,
		C.MOESHMEM_ROWS_NVFP4:  dispatch.NVFP4,
	}
	scaleFormats = []dispatch.ScaleFormat{
		C.MOESHMEM_SCALES_FP32: dispatch.Float32Scales, C.MOESHMEM_SCALES_POW2: dispatch.PowerOfTwoScales,
		C.MOESHMEM_SCALES_UE8M0: dispatch.UE8M0Scales, C.MOESHMEM_SCALES_E4M3: dispatch.E4M3Scales,
		C.MOESHMEM_SCALES_PER_TOKEN: dispatch.PerTokenScales,
	}
	elementTypes = []dispatch.ElementType{
		C.MOESHMEM_ELEMENT_BFLOAT16: "bf16", C.MOESHMEM_ELEMENT_FLOAT8_E4M3FN: "fp8_e4m3",
		C.MOESHMEM_ELEMENT_FLOAT8_E4M3FNUZ: "fp8_e4m3fnuz", C.MOESHMEM_ELEMENT_UINT8: "uint8",
		C.MOESHMEM_ELEMENT_INT32: "int32", C.MOESHMEM_ELEMENT_FLOAT32: "float32", C.MOESHMEM_ELEMENT_INT64: "int64",
	}
)

// exchange is what a moeshmem_exchange names.
type exchange struct {
	*dispatch.Exchange
	child
	config       dispatch.Config
	slots        []slot
	localExperts int
}

func onExchange(handle C.moeshmem_exchange, call func(ex *exchange) error) C.moeshmem_status {
	return onHandle("exchange", handle.id, func(ex *exchange) error {
		return ex.use("exchange", func() error { return call(ex) })
	})
}

func exchangeConfig(from *C.moeshmem_exchange_config) (dispatch.Config, error) {
	var c C.moeshmem_exchange_config
	err := read("config", from, &c)
	var scales dispatch.ScaleFormat // zero leaves the choice to the row format, whose default may not be FP32
	if c.scales != 0 {
		scales = choose(c.scales, scaleFormats...)
	}
	return dispatch.Config{
		Hidden: int(c.hidden), Experts: int(c.experts), TopK: int(c.top_k), MaxTokens: int(c.max_tokens),
		Layout: choose(c.layout, layouts...), Rows: choose(c.rows, rowKinds...), Results: choose(c.results, rowKinds...),
		RowBytes: int(c.row_bytes), ScaleBytes: int(c.scale_bytes),
		Alignment: int(c.alignment), Capacity: int(c.capacity), Room: int(c.room), Lanes: int(c.lanes), Workgroups: int(c.workgroups),
		Scales: scales, ColumnMajor: c.column_major != 0, Swizzled: c.swizzled != 0,
		Sources: c.sources != 0, Maskable: c.maskable != 0, Elastic: c.elastic != 0, SumOnMachine: c.sum_on_machine != 0,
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
	return collectively(of, func(pe *openPE) error {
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
		handle.id = pe.adoptExchange(opened, config, func() error { return pe.inTurn(opened.Close) })
		return nil
	})
}

func (pe *openPE) adoptExchange(opened *dispatch.Exchange, config dispatch.Config, release func() error) C.uint64_t {
	_, local := config.LocalExperts(pe.Rank(), pe.Size())
	return C.uint64_t(pe.adopt(&exchange{Exchange: opened, config: config, slots: make([]slot, max(config.Lanes, 1)), localExperts: local}, release))
}

//export moeshmem_exchange_array
func moeshmem_exchange_array(handle C.moeshmem_exchange, name *C.const_char, to *C.moeshmem_array) C.moeshmem_status {
	return onExchange(handle, func(ex *exchange) error {
		theirs, err := bytesOf("array", to)
		if err != nil {
			return err
		}
		for _, a := range ex.Arrays() {
			if a.Name == C.GoString(name) {
				array := C.moeshmem_array{element: C.int64_t(slices.Index(elementTypes, a.Type)), dimensions: C.int64_t(len(a.Shape))}
				for i := range a.Shape {
					array.shape[i], array.strides[i] = C.int64_t(a.Shape[i]), C.int64_t(a.Strides[i])
				}
				write(theirs, &array)
				return nil
			}
		}
		return fmt.Errorf("moeshmem: the batch has no %s: the exchange's config leaves them out", C.GoString(name))
	})
}

//export moeshmem_exchange_close
func moeshmem_exchange_close(handle C.moeshmem_exchange) C.moeshmem_status {
	return closeChild[*exchange](uint64(handle.id))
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

//export moeshmem_exchange_overlap
func moeshmem_exchange_overlap(handle C.moeshmem_exchange, to *C.moeshmem_overlap) C.moeshmem_status {
	return onExchange(handle, func(ex *exchange) error {
		theirs, err := bytesOf("overlap", to)
		if err == nil {
			overlap := ex.Overlap()
			write(theirs, &C.moeshmem_overlap{
				workgroups: C.int64_t(overlap.Workgroups), returning: C.int64_t(overlap.Returning), signals: flag(overlap.Signals),
			})
		}
		return err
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
