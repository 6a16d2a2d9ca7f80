package main

// #include "bridge.h"
import "C"

import (
	"cmp"
	"fmt"
	"math"
	"unsafe"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/shmem"
)

// array wraps count rows of the caller's.
func (ex *exchange) array(p unsafe.Pointer, count C.int64_t, rowBytes int) shmem.Buffer {
	return ex.pe.wrap(p, int64(count)*int64(rowBytes))
}

// topK wraps count rows of one 32-bit value for each top-k entry.
func topK[T any](ex *exchange, p *T, count C.int64_t) shmem.Buffer {
	return ex.array(unsafe.Pointer(p), count, 4*ex.config.TopK)
}

func (ex *exchange) ids(p unsafe.Pointer, count, wide C.int64_t) shmem.Buffer {
	return ex.array(p, count, 4*ex.config.TopK<<flag(wide != 0))
}

func (ex *exchange) routing(from *C.moeshmem_routing) (dispatch.Routing, error) {
	var r C.moeshmem_routing
	err := read("routing", from, &r)
	return dispatch.Routing{Memory: ex.pe.wrap(r.memory, int64(r.bytes)), Count: int(r.count), ByMask: r.by_mask != 0, Tag: uint32(r.tag), Serial: uint64(r.serial)}, err
}

func (ex *exchange) tokens(from *C.moeshmem_tokens) (tokens dispatch.Tokens, err error) {
	var t C.moeshmem_tokens
	if err := read("tokens", from, &t); err != nil {
		return tokens, unread{err, -1}
	}
	if t.tag < 0 || t.tag > math.MaxUint32 {
		return tokens, unread{fmt.Errorf("moeshmem: tag is %d: use 0 to %d", t.tag, math.MaxUint32), int(t.lane)}
	}
	tokens = dispatch.Tokens{
		Count: int(t.count), Lane: int(t.lane), Tag: uint32(t.tag), WideIDs: t.wide_ids != 0,
		Rows:    ex.array(t.rows, t.count, cmp.Or(ex.config.RowBytes, 2*ex.config.Hidden)),
		Scales:  ex.array(t.scales, t.count, ex.config.ScaleBytes),
		IDs:     ex.ids(t.ids, t.count, t.wide_ids),
		Weights: topK(ex, t.weights, t.count),
		Mask:    ex.array(unsafe.Pointer(t.mask), t.count, ex.pe.Size()),
		Load:    ex.array(unsafe.Pointer(t.load), 1, 4*ex.localExperts),
		Counts:  ex.array(unsafe.Pointer(t.counts), 1, 4*ex.localExperts),
		Placement: dispatch.Placement{
			Replicas: ex.array(unsafe.Pointer(t.replicas), t.logical_experts, 4*int(t.replica_width)),
			Experts:  int(t.logical_experts), Width: int(t.replica_width),
		},
	}
	tokens.GlobalScale = ex.array(unsafe.Pointer(t.global_scale), 1, 4)
	if t.routing != nil {
		if tokens.Routing, err = ex.routing(t.routing); err != nil {
			return tokens, unread{err, tokens.Lane}
		}
	}
	return tokens, nil
}

type dispatchCall func(*dispatch.Exchange, shmem.Stream, dispatch.Tokens) (dispatch.Batch, error)

func send(kind dispatch.Call, call dispatchCall, handle C.moeshmem_exchange, stream C.moeshmem_stream, from *C.moeshmem_tokens, to *C.moeshmem_batch) C.moeshmem_status {
	return onLane(handle, stream, kind, func(ex *exchange) error {
		tokens, err := ex.tokens(from)
		if err != nil {
			return err
		}
		return ex.begin(handle, C.int64_t(tokens.Lane), C.int64_t(tokens.Count), to, func() (dispatch.Batch, error) {
			return call(ex.Exchange, shmem.Stream(stream), tokens)
		})
	})
}

//export moeshmem_dispatch
func moeshmem_dispatch(handle C.moeshmem_exchange, stream C.moeshmem_stream, tokens *C.const_tokens, batch *C.moeshmem_batch) C.moeshmem_status {
	return send(dispatch.CallDispatch, (*dispatch.Exchange).Dispatch, handle, stream, tokens, batch)
}

//export moeshmem_dispatch_send
func moeshmem_dispatch_send(handle C.moeshmem_exchange, stream C.moeshmem_stream, tokens *C.const_tokens, batch *C.moeshmem_batch) C.moeshmem_status {
	return send(dispatch.CallDispatchSend, (*dispatch.Exchange).DispatchSend, handle, stream, tokens, batch)
}

//export moeshmem_dispatch_receive
func moeshmem_dispatch_receive(handle C.moeshmem_exchange, stream C.moeshmem_stream, batch *C.const_batch, into *C.const_destination) C.moeshmem_status {
	return onBatch(handle, stream, dispatch.CallDispatchReceive, batch, func(ex *exchange, r *record) error {
		b := r.Batch
		if into != nil {
			var d C.moeshmem_destination
			if err := read("into", into, &d); err != nil {
				return err
			}
			b.Capacity, b.Sources = int(d.capacity), ex.array(unsafe.Pointer(d.sources), d.capacity, 4)
			b.Rows, b.Scales = ex.array(d.rows, d.capacity, b.RowStride), ex.array(d.scales, d.capacity, b.ScaleStride)
			b.IDs, b.Weights = topK(ex, d.ids, d.capacity), topK(ex, d.weights, d.capacity)
		}
		return ex.DispatchReceive(shmem.Stream(stream), b)
	})
}

// takeResults sets what a combine will send.
func (ex *exchange) takeResults(b *record, from *C.moeshmem_results) error {
	b.Scattered, b.Done = false, dispatch.Done{}
	if b.Results, b.CombinesWeights, b.ResultWeights, b.Map = b.own, false, (shmem.Buffer{}), (shmem.Buffer{}); from == nil {
		return nil
	}
	var r C.moeshmem_results
	if err := read("results", from, &r); err != nil {
		return unread{err, b.lane}
	}
	if r.rows != nil {
		b.Results = ex.array(r.rows, r.count, 2*ex.config.Hidden)
	}
	b.CombinesWeights, b.ResultWeights = r.combines_weights != 0, topK(ex, r.weights, r.count)
	if r._map != nil {
		b.Map, b.ResultWeights = ex.rowMap(r._map, r.map_tokens), topK(ex, r.weights, r.map_tokens)
	}
	// Empty counters would stand for the batch's own, which these experts never raise.
	if (r.done == nil) != (r.done_count == 0) {
		return unread{fmt.Errorf("moeshmem: results->done is %p and results->done_count %d: give both or neither", r.done, r.done_count), b.lane}
	}
	b.Scattered = r.scattered != 0
	b.Done = dispatch.Done{Threshold: int(r.threshold), Counters: ex.array(unsafe.Pointer(r.done), r.done_count, 4), Rows: int(r.done_rows)}
	return nil
}

type combineCall func(*dispatch.Exchange, shmem.Stream, dispatch.Batch, shmem.Buffer) error

func (ex *exchange) sum(call combineCall, stream C.moeshmem_stream, b *record, to *C.moeshmem_output) error {
	var out C.moeshmem_output
	if err := read("out", to, &out); err != nil {
		return unread{err, b.lane}
	}
	b.TokenIDs, b.WideTokenIDs = ex.ids(out.ids, b.tokens, out.wide_ids), out.wide_ids != 0
	b.TokenWeights, b.WeightSums = topK(ex, out.weights, b.tokens), topK(ex, out.weight_sums, b.tokens)
	rowBytes := 2 * ex.config.Hidden
	b.Biases = [2]shmem.Buffer{ex.array(out.bias, b.tokens, rowBytes), ex.array(out.second_bias, b.tokens, rowBytes)}
	b.Float32Output = out.float32_output != 0
	return call(ex.Exchange, shmem.Stream(stream), b.Batch, ex.array(out.rows, b.tokens, rowBytes<<flag(b.Float32Output)))
}

//export moeshmem_combine
func moeshmem_combine(handle C.moeshmem_exchange, stream C.moeshmem_stream, batch *C.const_batch, results *C.const_results, out *C.const_output) C.moeshmem_status {
	return onBatch(handle, stream, dispatch.CallCombine, batch, func(ex *exchange, b *record) error {
		if err := ex.takeResults(b, results); err != nil {
			return err
		}
		return ex.sum((*dispatch.Exchange).Combine, stream, b, out)
	})
}

//export moeshmem_combine_send
func moeshmem_combine_send(handle C.moeshmem_exchange, stream C.moeshmem_stream, batch *C.const_batch, results *C.const_results) C.moeshmem_status {
	return onBatch(handle, stream, dispatch.CallCombineSend, batch, func(ex *exchange, b *record) error {
		if err := ex.takeResults(b, results); err != nil {
			return err
		}
		return ex.CombineSend(shmem.Stream(stream), b.Batch)
	})
}

//export moeshmem_combine_receive
func moeshmem_combine_receive(handle C.moeshmem_exchange, stream C.moeshmem_stream, batch *C.const_batch, out *C.const_output) C.moeshmem_status {
	return onBatch(handle, stream, dispatch.CallCombineReceive, batch, func(ex *exchange, b *record) error {
		return ex.sum((*dispatch.Exchange).CombineReceive, stream, b, out)
	})
}

//export moeshmem_reopen
func moeshmem_reopen(handle C.moeshmem_exchange, stream C.moeshmem_stream, batch *C.const_batch) C.moeshmem_status {
	return onBatch(handle, stream, dispatch.CallReopen, batch, func(ex *exchange, b *record) error { return ex.Reopen(shmem.Stream(stream), b.Batch) })
}

//export moeshmem_routing_bytes
func moeshmem_routing_bytes(handle C.moeshmem_exchange, tokens C.int64_t, bytes *C.int64_t) C.moeshmem_status {
	return onExchange(handle, func(ex *exchange) error {
		if bytes == nil {
			return missing("bytes")
		}
		*bytes = C.int64_t(ex.RoutingBytes(int(tokens)))
		return nil
	})
}

// saveTo has save fill the memory of the caller's routing, and then fills in the rest.
func (ex *exchange) saveTo(to *C.moeshmem_routing, save func(memory shmem.Buffer) (dispatch.Routing, error)) error {
	empty, err := ex.routing(to)
	if err != nil {
		return err
	}
	saved, err := save(empty.Memory)
	theirs, _ := bytesOf("routing", to)
	if err == nil {
		write(theirs, &C.moeshmem_routing{
			memory: pointer(empty.Memory), bytes: C.int64_t(empty.Memory.Len()), count: C.int64_t(saved.Count), by_mask: flag(saved.ByMask),
			serial: C.uint64_t(saved.Serial),
		})
	}
	return err
}

//export moeshmem_save_routing
func moeshmem_save_routing(handle C.moeshmem_exchange, stream C.moeshmem_stream, batch *C.const_batch, to *C.moeshmem_routing) C.moeshmem_status {
	save := func(ex *exchange, b *record) error {
		return ex.saveTo(to, func(memory shmem.Buffer) (dispatch.Routing, error) {
			return ex.SaveRouting(shmem.Stream(stream), b.Batch, memory)
		})
	}
	return onExchange(handle, func(ex *exchange) error { return ex.withBatch(batch, save) })
}

//export moeshmem_resume
func moeshmem_resume(handle C.moeshmem_exchange, stream C.moeshmem_stream, from *C.const_routing, lane C.int64_t, to *C.moeshmem_batch) C.moeshmem_status {
	return onLane(handle, stream, dispatch.CallResume, func(ex *exchange) error {
		routing, err := ex.routing(from)
		if err != nil {
			return unread{err, int(lane)}
		}
		return ex.begin(handle, lane, C.int64_t(routing.Count), to, func() (dispatch.Batch, error) {
			return ex.Resume(shmem.Stream(stream), routing, int(lane))
		})
	})
}
