package main

// #include "bridge.h"
import "C"

import (
	"cmp"
	"errors"
	"unsafe"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/size"
	"github.com/moeshmem/moeshmem/shmem"
)

//export moeshmem_exchange_reshape
func moeshmem_exchange_reshape(handle C.moeshmem_exchange, from *C.const_exchange_config, shape *C.moeshmem_exchange) C.moeshmem_status {
	return onExchange(handle, func(ex *exchange) error {
		if shape == nil {
			return missing("shape")
		}
		shape.id = 0
		config, err := exchangeConfig(from)
		if err != nil {
			return err
		}
		reshaped, err := ex.Reshape(config)
		if err == nil {
			shape.id = ex.pe.adoptExchange(reshaped, config, reshaped.Close)
		}
		return err
	})
}

//export moeshmem_exchange_most_tokens
func moeshmem_exchange_most_tokens(handle C.moeshmem_exchange, from *C.const_exchange_config, tokens *C.int64_t) C.moeshmem_status {
	return onExchange(handle, func(ex *exchange) error {
		if tokens == nil {
			return missing("tokens")
		}
		config, err := exchangeConfig(from)
		if err == nil {
			_, err = ex.Reshape(config)
		}
		if tooLarge, found := errors.AsType[*dispatch.ShapeError](err); found {
			config.MaxTokens, err = tooLarge.MaxTokens, nil
		}
		*tokens = C.int64_t(config.MaxTokens)
		return err
	})
}

func (ex *exchange) rowMap(p *C.int32_t, tokens C.int64_t) shmem.Buffer {
	return ex.array(unsafe.Pointer(p), tokens, 4*(abi.MapHeader+ex.config.TopK))
}

//export moeshmem_arrange
func moeshmem_arrange(handle C.moeshmem_exchange, stream C.moeshmem_stream, batch *C.const_batch, from *C.const_arrangement) C.moeshmem_status {
	arrange := func(ex *exchange, b *record) error {
		var a C.moeshmem_arrangement
		if err := read("arrangement", from, &a); err != nil {
			return err
		}
		arrangement := dispatch.Arrangement{
			ByExpert: a.by_expert != 0, Alignment: int(a.alignment), ZeroPadding: a.zero_padding != 0, ColumnMajor: a.column_major != 0,
			Capacity: int(a.capacity), Rows: ex.array(a.rows, a.capacity, cmp.Or(ex.config.RowBytes, 2*ex.config.Hidden)),
			Scales: ex.array(a.scales, a.capacity, ex.config.ScaleBytes), IDs: ex.ids(unsafe.Pointer(a.ids), a.capacity, 1),
			Weights: topK(ex, a.weights, a.capacity), Map: ex.rowMap(a._map, a.map_tokens), RankStride: int(a.rank_stride),
			Totals:   ex.array(unsafe.Pointer(a.totals), 1, 4*(ex.pe.Size()+3*ex.localExperts)),
			TokenIDs: ex.ids(a.token_ids, b.tokens, a.wide_token_ids), WideTokenIDs: a.wide_token_ids != 0,
			SavedIDs: ex.ids(unsafe.Pointer(a.saved_ids), b.tokens, 1),
		}
		if arrangement.ByExpert {
			arrangement.Weights = ex.array(unsafe.Pointer(a.weights), a.capacity, 4)
		}
		if arrangement.ColumnMajor {
			arrangement.Scales = ex.array(a.scales, size.RoundUp(a.capacity, 4), ex.config.ScaleBytes)
		}
		if a.routing == nil {
			_, err := ex.Arrange(shmem.Stream(stream), b.Batch, arrangement)
			return err
		}
		return ex.saveTo(a.routing, func(memory shmem.Buffer) (dispatch.Routing, error) {
			arrangement.Routing = memory
			return ex.Arrange(shmem.Stream(stream), b.Batch, arrangement)
		})
	}
	return onExchange(handle, func(ex *exchange) error { return ex.withBatch(batch, arrange) })
}
