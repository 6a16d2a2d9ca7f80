package netproxy

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// A message batch is one UCX active message: a header and then entries, each followed by its data if it has any. The
// peer's proxy applies them in order. UCX's message has a head, which holds the header, and a body. Each chunk of a
// long write is a batch of its own whose entry is in the head too, so that its data can be sent without a copy.

type batchHeader struct {
	from uint32
	// term tells a connection from the earlier ones between the same PEs, whose batches may still come.
	term uint32
	// number counts a connection's batches from 1. One with no entries has none.
	number uint64
	// applied acknowledges the batches that came in the other direction, and whose data is in memory.
	applied uint64
	// skipAck is 1 if the acknowledgement of a later batch will cover this one.
	skipAck uint64
}

type entry struct {
	kind, op uint8
	fetches  bool
	_        uint8
	bytes    uint32
	offset   uint64 // in the heap

	value, expected uint64
}

const (
	entryWrite  = iota // has data
	entryRead          // gets an answer
	entryWord          // gets an answer if it fetches
	entryAnswer        // has data, for the oldest entry that still lacks its answer
)

const (
	headerBytes = int(unsafe.Sizeof(batchHeader{}))
	entryBytes  = int(unsafe.Sizeof(entry{}))
	// mostEntryBytes of data fill a batch.
	mostEntryBytes = 128 << 10
	// mostZeroCopyBytes of a long write fit one of UCX's TCP segments.
	mostZeroCopyBytes = 256 << 10
	batchBytes        = headerBytes + 8*entryBytes + mostEntryBytes
)

var errBadBatch = errors.New("a malformed message: run one version everywhere")

// checkWord refuses an atomic operation that shm.Update cannot do.
func (e entry) checkWord() error {
	plain := e.op == abi.AtomicSet || e.op == abi.AtomicRead
	if !slices.Contains([]uint32{1, 2, 4, 8}, e.bytes) || e.offset%uint64(e.bytes) != 0 ||
		e.op > abi.AtomicCompareSwap || (e.bytes < 4 && !plain) {
		return fmt.Errorf("netproxy: there is no atomic operation %d on %d bytes at offset %d", e.op, e.bytes, e.offset)
	}
	return nil
}

// take copies the front of a message, which UCX does not align, into a header or an entry.
func take[T any](message []byte) (front T, rest []byte, ok bool) {
	length := copy(shm.BytesOf(&front), message)
	return front, message[length:], length == int(unsafe.Sizeof(front))
}

// receive applies batches in the order of their numbers. UCX calls it, so it must not call UCX.
func (n *Transport) receive(head, body []byte) {
	header, head, ok := take[batchHeader](head)
	if !ok || int(header.from) >= len(n.connections) || n.connections[header.from] == nil || n.connections[header.from].err != nil {
		return
	}
	c := n.connections[header.from]
	if header.term != c.term {
		return
	}
	c.acknowledged = max(c.acknowledged, header.applied)
	if header.number > c.applied+1 {
		c.outOfOrder[header.number] = slices.Concat(head, body)
		return
	}
	for next := header.number == c.applied+1; next && c.err == nil; body, next = c.outOfOrder[c.applied+1] {
		c.applied++
		delete(c.outOfOrder, c.applied)
		c.err, head = c.apply(head, body), nil
		if header.skipAck == 0 || c.applied > header.number {
			c.ackDue, n.changed = c.unacknowledged, true
		}
	}
}

// apply applies the entries in head and body, which it reads as one sequence.
func (c *connection) apply(head, body []byte) error {
	for len(head)+len(body) > 0 {
		e, _, ok := take[entry](head)
		if head = nil; !ok {
			e, body, ok = take[entry](body)
		}
		var data []byte
		if e.kind == entryWrite || e.kind == entryAnswer {
			if ok = ok && int(e.bytes) <= len(body); ok {
				data, body = body[:e.bytes], body[e.bytes:]
			}
		}
		if !ok || (e.kind != entryWrite && e.bytes > mostEntryBytes) {
			return errBadBatch
		}
		if err := c.applyEntry(e, data); err != nil {
			return err
		}
	}
	return nil
}

func (c *connection) applyEntry(e entry, data []byte) error {
	n := c.transport
	if e.kind == entryAnswer {
		if len(c.awaited) == 0 || c.awaited[0].to.Bytes != uint64(len(data)) {
			return errBadBatch
		}
		c.awaited[0].deliver(n.local, data)
		c.awaited, c.answered = c.awaited[1:], c.answered+1
		return nil
	}
	c.unacknowledged = true
	part, err := drain.Regions{n.heap}.Find(n.heap.Base+e.offset, uint64(e.bytes))
	switch {
	case err != nil:
	case e.kind == entryWrite:
		n.local.write(part, data)
	case e.kind == entryRead:
		n.local.read(c.pack(entry{kind: entryAnswer, bytes: e.bytes}), part)
	case e.kind == entryWord && e.checkWord() == nil:
		var held []byte
		if e.fetches {
			held = c.pack(entry{kind: entryAnswer, bytes: e.bytes})
		}
		if n.flushed != nil {
			n.flushed.flushCard() // the word may announce what the peer has put
		}
		n.local.update(held, part, e)
	default:
		err = errBadBatch
	}
	if err != nil {
		return errBadBatch
	}
	return nil
}

func (c *connection) newBatch(number uint64) (batch []byte) {
	n := c.transport
	if last := len(n.freeBatches) - 1; last >= 0 {
		batch, n.freeBatches = n.freeBatches[last], n.freeBatches[:last]
	} else {
		batch = shm.Bytes(make([]uint64, batchBytes/8))
	}
	*shm.At[batchHeader](batch) = batchHeader{from: uint32(n.Place.Me), term: c.term, number: number}
	return batch[:headerBytes]
}

func (n *Transport) freeBatch(batch []byte) {
	const mostKept = 64
	if len(n.freeBatches) < mostKept {
		n.freeBatches = append(n.freeBatches, batch)
	}
}
