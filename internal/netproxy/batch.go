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

// A bundle is one UCX active message: a header and then entries, each followed by
// its data if it has any. The peer's engine carries them out in order. The message's head is the
// header. A long write is a bundle of its own, whose entry is in the head too, so that its data
// can be sent from where it lies.

type batchHeader struct {
	from uint64
	// number counts a link's bundles from 1. One with no entries has none.
	number uint64
	// applied counts the bundles that have come the other way, and are in memory.
	applied uint64
	// followed is 1 if a later bundle's receipt will do for this one.
	followed uint64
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
	// mostEntryBytes of data fill a bundle.
	mostEntryBytes = 128 << 10
	// mostLentBytes of a long write fit one of UCX's TCP segments.
	mostZeroCopyBytes = 256 << 10
	batchBytes        = headerBytes + 8*entryBytes + mostEntryBytes
)

var errBadBatch = errors.New("a malformed message: run one version everywhere")

// checkWord refuses what Update cannot do.
func (e entry) checkWord() error {
	plain := e.op == abi.AtomicSet || e.op == abi.AtomicRead
	if !slices.Contains([]uint32{1, 2, 4, 8}, e.bytes) || e.offset%uint64(e.bytes) != 0 || e.op > abi.AtomicCompareSwap || (e.bytes < 4 && !plain) {
		return fmt.Errorf("sdma: there is no atomic operation %d on %d bytes at offset %d", e.op, e.bytes, e.offset)
	}
	return nil
}

// take copies the front of a message, which UCX does not align, into a header or an entry.
func take[T any](message []byte) (front T, rest []byte, ok bool) {
	length := copy(shm.BytesOf(&front), message)
	return front, message[length:], length == int(unsafe.Sizeof(front))
}

// receive runs inside UCX, and so makes no call to it.
func (n *Transport) receive(head, body []byte) {
	header, head, ok := take[batchHeader](head)
	if !ok || header.from >= uint64(len(n.connections)) || n.connections[header.from] == nil || n.connections[header.from].err != nil {
		return
	}
	c := n.connections[header.from]
	c.acknowledged = max(c.acknowledged, header.applied)
	if header.number > c.applied+1 {
		c.outOfOrder[header.number] = slices.Concat(head, body)
		return
	}
	for next := header.number == c.applied+1; next && c.err == nil; body, next = c.outOfOrder[c.applied+1] {
		c.applied++
		delete(c.outOfOrder, c.applied)
		c.err, head = c.apply(head, body), nil
		if header.followed == 0 || c.applied > header.number {
			c.ackDue, n.changed = c.unacknowledged, true
		}
	}
}

// apply carries out the entries in head and body, as if those were one.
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
		n.local.update(held, part, e)
	default:
		err = errBadBatch
	}
	if err != nil {
		return errBadBatch
	}
	return nil
}
