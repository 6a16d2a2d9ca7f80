package main

// #include "bridge.h"
import "C"

import (
	"errors"
	"fmt"
	"sync"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/shmem"
)

// A batch's id holds its exchange, its lane and its number on the lane.
const numberBits, laneBits = 40, 6

// remembered is how many of a lane's latest batches have a valid id. Only the exchange knows which are stale,
// since a batch that was captured in a graph stays usable after later dispatches.
const remembered = 256

// A slot keeps the Go batches behind one lane's ids, and serialises the lane's calls.
type slot struct {
	mu      sync.Mutex
	next    uint64
	batches [remembered]*record
}

// A record is the Go batch behind a moeshmem_batch.
type record struct {
	dispatch.Batch
	id     uint64
	lane   int
	tokens C.int64_t
	// own is where the dispatch put Results, which a combine may have replaced.
	own shmem.Buffer
}

// unread is the error of a structure that could not be read. The exchange has not seen that call.
type unread struct {
	error
	lane int // -1 if it is unknown
}

func (u unread) Unwrap() error { return u.error }

// onLane runs a call that every PE makes, and takes its turn if it fails before it reaches the exchange.
func onLane(handle C.moeshmem_exchange, stream C.moeshmem_stream, kind dispatch.Call, call func(ex *exchange) error) C.moeshmem_status {
	return onExchange(handle, func(ex *exchange) error {
		err := call(ex)
		if refusal, is := errors.AsType[unread](err); is {
			_ = ex.Refuse(shmem.Stream(stream), kind, refusal.lane) // if it breaks the exchange, the next call says so
		}
		return err
	})
}

//export moeshmem_exchange_refuse
func moeshmem_exchange_refuse(handle C.moeshmem_exchange, stream C.moeshmem_stream, call, lane C.int64_t) C.moeshmem_status {
	return onExchange(handle, func(ex *exchange) error { return ex.Refuse(shmem.Stream(stream), dispatch.Call(call), int(lane)) })
}

// begin makes a lane's next batch, and describes it to the caller.
func (ex *exchange) begin(handle C.moeshmem_exchange, number, tokens C.int64_t, to *C.moeshmem_batch, call func() (dispatch.Batch, error)) error {
	theirs, err := bytesOf("batch", to)
	if err != nil {
		return unread{err, int(number)}
	}
	clear(theirs[sizeField:])
	if number < 0 || int(number) >= len(ex.slots) {
		return unread{fmt.Errorf("moeshmem: lane is %d: use 0 to %d, or give the exchange more lanes", number, len(ex.slots)-1), -1}
	}
	s := &ex.slots[number]
	s.mu.Lock()
	defer s.mu.Unlock()
	b, err := call()
	if err != nil {
		return err
	}
	s.next++
	entry := &s.batches[s.next%remembered]
	if *entry == nil {
		*entry = new(record)
	}
	id := (uint64(handle.id)<<laneBits|uint64(number))<<numberBits | s.next%(1<<numberBits)
	n := *entry
	n.Batch, n.id, n.lane, n.tokens, n.own = b, id, int(number), tokens, b.Results
	write(theirs, &C.moeshmem_batch{
		id: C.uint64_t(id), capacity: C.int64_t(b.Capacity), expert_rows: C.int64_t(b.ExpertRows),
		rows: pointer(b.Rows), row_stride: C.int64_t(b.RowStride), results: pointer(b.Results),
		scales: pointer(b.Scales), scale_stride: C.int64_t(b.ScaleStride), scale_column_stride: C.int64_t(b.ScaleColumnStride),
		ids: (*C.int32_t)(pointer(b.IDs)), weights: (*C.float)(pointer(b.Weights)),
		counts: (*C.int32_t)(pointer(b.Counts)), offsets: (*C.int32_t)(pointer(b.Offsets)),
		sources: (*C.int32_t)(pointer(b.Sources)), source_counts: (*C.int32_t)(pointer(b.SourceCounts)),
		row_scales: (*C.float)(pointer(b.RowScales)), tiles: (*C.moeshmem_row_tiles)(pointer(b.Tiles)),
	})
	return nil
}

// onBatch is onLane for a call that names a batch.
func onBatch(handle C.moeshmem_exchange, stream C.moeshmem_stream, kind dispatch.Call, from *C.moeshmem_batch, call func(ex *exchange, batch *record) error) C.moeshmem_status {
	return onLane(handle, stream, kind, func(ex *exchange) error { return ex.withBatch(from, call) })
}

func (ex *exchange) withBatch(from *C.moeshmem_batch, call func(ex *exchange, batch *record) error) error {
	if _, err := bytesOf("batch", from); err != nil {
		return unread{err, -1}
	}
	id := uint64(from.id)
	if number := int(id >> numberBits % (1 << laneBits)); number < len(ex.slots) {
		s := &ex.slots[number]
		s.mu.Lock()
		defer s.mu.Unlock()
		if batch := s.batches[id%remembered]; batch != nil && batch.id == id {
			return call(ex, batch)
		}
	}
	return fmt.Errorf("%w: the batch is not from a recent, successful dispatch of this exchange", dispatch.ErrOutOfOrder)
}
