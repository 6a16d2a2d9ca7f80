package main

// #include "bridge.h"
import "C"

import (
	"cmp"
	"fmt"
	"sync"
	"unsafe"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/shmem"
)

// A batch's id holds its exchange, its lane and its number on the lane.
const numberBits, laneBits = 40, 6

// remembered is how many of a lane's batches can be named. Whether one is stale is for the exchange
// to say: one that was captured in a graph stays good after later dispatches.
const remembered = 256

// lane keeps the Go batches behind the ids, and has its calls come one at a time.
type lane struct {
	mu      sync.Mutex
	next    uint64
	batches [remembered]*sent
}

type sent struct {
	dispatch.Batch
	id     uint64
	tokens int64
}

func (ex *exchange) tokens(t *C.moeshmem_tokens) dispatch.Tokens {
	rowBytes, idBytes := cmp.Or(ex.config.RowBytes, 2*ex.config.Hidden), 4
	if t.wide_ids != 0 {
		idBytes = 8
	}
	each := func(p unsafe.Pointer, bytes int) shmem.Buffer { return ex.pe.wrap(p, int64(t.count)*int64(bytes)) }
	return dispatch.Tokens{
		Count: int(t.count), Lane: int(t.lane), WideIDs: t.wide_ids != 0,
		Rows: each(t.rows, rowBytes), Scales: each(t.scales, ex.config.ScaleBytes),
		IDs: each(t.ids, idBytes*ex.config.TopK), Weights: each(unsafe.Pointer(t.weights), 4*ex.config.TopK),
	}
}

func describe(b *sent) C.moeshmem_batch {
	return C.moeshmem_batch{
		id: C.uint64_t(b.id), capacity: C.int64_t(b.Capacity),
		rows: pointer(b.Rows), row_stride: C.int64_t(b.RowStride),
		scales: pointer(b.Scales), scale_stride: C.int64_t(b.ScaleStride),
		ids: (*C.int32_t)(pointer(b.IDs)), weights: (*C.float)(pointer(b.Weights)),
		counts: (*C.int32_t)(pointer(b.Counts)), offsets: (*C.int32_t)(pointer(b.Offsets)),
		results: pointer(b.Results),
	}
}

type dispatchCall func(*dispatch.Exchange, shmem.Stream, dispatch.Tokens) (dispatch.Batch, error)

func send(call dispatchCall, handle C.moeshmem_exchange, stream C.moeshmem_stream, from *C.moeshmem_tokens, to *C.moeshmem_batch) C.moeshmem_status {
	return onExchange(handle, func(ex *exchange) error {
		var t C.moeshmem_tokens
		if err := read("tokens", from, &t); err != nil {
			return err
		}
		theirs, err := bytesOf("batch", to)
		if err != nil {
			return err
		}
		clear(theirs[sizeField:])
		if t.lane < 0 || int(t.lane) >= len(ex.lanes) {
			return fmt.Errorf("moeshmem: lane is %d: use 0 to %d, or give the exchange more lanes", t.lane, len(ex.lanes)-1)
		}
		l := &ex.lanes[t.lane]
		l.mu.Lock()
		defer l.mu.Unlock()
		batch, err := call(ex.Exchange, shmem.Stream(stream), ex.tokens(&t))
		if err != nil {
			return err
		}
		l.next++
		slot := &l.batches[l.next%remembered]
		if *slot == nil {
			*slot = new(sent)
		}
		id := (uint64(handle.id)<<laneBits|uint64(t.lane))<<numberBits | l.next%(1<<numberBits)
		**slot = sent{Batch: batch, id: id, tokens: int64(t.count)}
		described := describe(*slot)
		write(theirs, &described)
		return nil
	})
}

func onBatch(handle C.moeshmem_exchange, from *C.moeshmem_batch, call func(ex *exchange, batch *sent) error) C.moeshmem_status {
	return onExchange(handle, func(ex *exchange) error {
		if _, err := bytesOf("batch", from); err != nil {
			return err
		}
		id := uint64(from.id)
		if number := int(id >> numberBits % (1 << laneBits)); number < len(ex.lanes) {
			l := &ex.lanes[number]
			l.mu.Lock()
			defer l.mu.Unlock()
			if batch := l.batches[id%remembered]; batch != nil && batch.id == id {
				return call(ex, batch)
			}
		}
		return fmt.Errorf("%w: the batch is not from a recent, successful dispatch of this exchange", dispatch.ErrOutOfOrder)
	})
}

type combineCall func(*dispatch.Exchange, shmem.Stream, dispatch.Batch, shmem.Buffer) error

func sum(call combineCall, handle C.moeshmem_exchange, stream C.moeshmem_stream, from *C.moeshmem_batch, to *C.moeshmem_output) C.moeshmem_status {
	return onBatch(handle, from, func(ex *exchange, batch *sent) error {
		var out C.moeshmem_output
		if err := read("out", to, &out); err != nil {
			return err
		}
		return call(ex.Exchange, shmem.Stream(stream), batch.Batch, ex.pe.wrap(out.rows, batch.tokens*int64(2*ex.config.Hidden)))
	})
}

//export moeshmem_dispatch
func moeshmem_dispatch(handle C.moeshmem_exchange, stream C.moeshmem_stream, tokens *C.const_tokens, batch *C.moeshmem_batch) C.moeshmem_status {
	return send((*dispatch.Exchange).Dispatch, handle, stream, tokens, batch)
}

//export moeshmem_dispatch_send
func moeshmem_dispatch_send(handle C.moeshmem_exchange, stream C.moeshmem_stream, tokens *C.const_tokens, batch *C.moeshmem_batch) C.moeshmem_status {
	return send((*dispatch.Exchange).DispatchSend, handle, stream, tokens, batch)
}

//export moeshmem_dispatch_receive
func moeshmem_dispatch_receive(handle C.moeshmem_exchange, stream C.moeshmem_stream, batch *C.const_batch) C.moeshmem_status {
	return onBatch(handle, batch, func(ex *exchange, b *sent) error { return ex.DispatchReceive(shmem.Stream(stream), b.Batch) })
}

//export moeshmem_combine
func moeshmem_combine(handle C.moeshmem_exchange, stream C.moeshmem_stream, batch *C.const_batch, out *C.const_output) C.moeshmem_status {
	return sum((*dispatch.Exchange).Combine, handle, stream, batch, out)
}

//export moeshmem_combine_send
func moeshmem_combine_send(handle C.moeshmem_exchange, stream C.moeshmem_stream, batch *C.const_batch) C.moeshmem_status {
	return onBatch(handle, batch, func(ex *exchange, b *sent) error { return ex.CombineSend(shmem.Stream(stream), b.Batch) })
}

//export moeshmem_combine_receive
func moeshmem_combine_receive(handle C.moeshmem_exchange, stream C.moeshmem_stream, batch *C.const_batch, out *C.const_output) C.moeshmem_status {
	return sum((*dispatch.Exchange).CombineReceive, handle, stream, batch, out)
}
