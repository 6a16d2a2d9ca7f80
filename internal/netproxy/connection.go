package netproxy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/ucx"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

const (
	// From longBytes on, a transfer of its own costs less than a copy into a batch.
	longBytes = 128 << 10
	// windowBytes bounds what a connection's unfinished batches carry and ask for. It bounds its puts and gets too,
	// since a flag waits behind all that the card has been given.
	windowBytes = 4 << 20
	// UCX emulates a get into a GPU of up to inlineBytes, as a card would deliver those to the host.
	inlineBytes = 64
)

// connection is the drain.Sink of the ring to one remote PE. Packets become tasks, and prepare packs tasks into steps.
//
//   - Batches and flags leave in order, each once the puts before it are in the peer's memory, and the peer applies
//     batches in order. So a signal never overtakes its data. Later puts wait for nothing.
//   - The read pointer passes a step once its transfers are done, the peer has applied its batch, and every answer is
//     in this machine's memory.
type connection struct {
	transport *Transport
	pe        int
	ring      *Ring
	reader    drain.Reader

	endpoint  *ucx.Endpoint
	closing   *ucx.Endpoint // of a broken connection, until it is safe to close
	cancelled []ucx.Request // its puts and gets
	heap      uint64        // the address of the peer's heap for UCX, or 0
	emulated  bool          // UCX would emulate puts and gets
	rma       bool          // copies become puts and gets: in host memory, only long ones
	putFlags  FlagPuts      // which stores of a word do too
	err       error         // why the connection is broken
	dropped   bool
	term      uint32
	address   []byte // of the peer's worker
	// earlier is the connection before this one, while its endpoint is open or UCX may be reading its batches.
	earlier *connection

	tasks    []task
	open     step
	steps    []step
	sent     int // steps
	inWindow int
	unlogged drain.Transfer

	numbered, acknowledged uint64 // batches
	lastAsking             uint64 // the last batch that needs an acknowledgement
	asked, answered        uint64 // entries
	awaited                []answer
	acks                   []step // acknowledgements that UCX is still sending

	longestZeroCopy int    // the most that UCX has sent at once
	spare           []byte // holds a long write that UCX will not send at once

	applied        uint64
	outOfOrder     map[uint64][]byte
	unacknowledged bool // some of the peer's entries are applied, and it has not been told
	ackDue         bool
}

// task is either an entry with its local memory, which may be too long for one batch, or a cursor to retire.
type task struct {
	entry      entry
	local      drain.Region
	registered *ucx.Memory    // set if the copy is to be a UCX put or get
	withdrawn  []addressRange // the parts of a get's memory that it must leave alone
	needs      FlagPuts       // what a link must allow for a store of a word to be a put
	cursor     uint64
}

// step is some UCX puts and gets, and then at most one batch or one flag.
type step struct {
	transfers        []ucx.Request
	transferred      addressRange // covers their local memory
	transferredBytes uint64
	puts, gets       bool
	flag             *entry // a store of a word, which UCX reads from here
	flagStarted      bool
	batch            []byte
	zeroCopy         drain.Region // the data of the batch's only entry, if it is sent from where it lies
	sending          ucx.Request
	window           int
	// The step is done when the connection's acknowledged and answered counts have reached these.
	number, asked uint64
	cursor        uint64 // or 0
	logged        drain.Transfer
}

func isRemote(r drain.Region) bool { return r.Base >= abi.RemoteHeap }

func (c *connection) Copy(dst, src drain.Region) error {
	if isRemote(dst) == isRemote(src) {
		return fmt.Errorf("netproxy: a packet for PE %d copies from %#x to %#x: one of them must be in its heap",
			c.pe, src.Base, dst.Base)
	}
	t := task{entry: entry{kind: entryWrite, offset: dst.Device}, local: src}
	if isRemote(src) {
		t = task{entry: entry{kind: entryRead, offset: src.Device}, local: dst}
	}
	if n := c.transport; c.isTransfer(&t) {
		t.registered = n.registered[slices.IndexFunc(n.memory, t.local.Within)]
	}
	c.tasks = append(c.tasks, t)
	return nil
}

// isTransfer says whether a copy is to be a UCX put or get.
func (c *connection) isTransfer(t *task) bool {
	n := c.transport
	if t.entry.kind == entryRead && (t.local.Bytes <= inlineBytes || !n.worker.OffloadsGets() && !n.alwaysRMA) {
		return false
	}
	return c.rma && (n.heap.Host == nil || t.local.Bytes >= longBytes)
}

func (c *connection) Store(dst drain.Region, value uint64) error {
	return c.Word(sdma.Packet{Mode: abi.AtomicSet, Dst: dst.Base, Bytes: dst.Bytes, Value: value})
}

func (c *connection) Add(dst drain.Region, value uint64) error {
	return c.Word(sdma.Packet{Mode: abi.AtomicAdd, Dst: dst.Base, Bytes: dst.Bytes, Value: value})
}

func (c *connection) Word(p sdma.Packet) error {
	dst, err := c.transport.memory.Find(p.Dst, p.Bytes)
	if err == nil && (!isRemote(dst) || p.Answer > abi.StagingSlots) {
		err = fmt.Errorf("netproxy: a packet for PE %d names a word at %#x and buffer %d, which are not that connection's",
			c.pe, p.Dst, p.Answer)
	}
	t := task{entry: entry{kind: entryWord, op: p.Mode, fetches: p.Answer != 0, bytes: uint32(p.Bytes), offset: dst.Device}, needs: AllFlags}
	if p.Mode == abi.AtomicSet+abi.WordForOwner {
		t.entry.op, t.needs = abi.AtomicSet, OwnersFlags
	}
	t.entry.value, t.entry.expected = p.Value, p.Expected
	if err = cmp.Or(err, t.entry.checkWord()); err != nil {
		return err
	}
	if t.entry.fetches {
		t.local = drain.Region{Bytes: p.Bytes, Host: c.ring.Buffer(int(p.Answer - 1))[:p.Bytes]}
	}
	c.tasks = append(c.tasks, t)
	return nil
}

func (c *connection) Retire(cursor uint64) error {
	c.tasks = append(c.tasks, task{cursor: cursor})
	return nil
}

// prepare turns tasks into steps, as far as the window allows.
func (c *connection) prepare() {
	if len(c.tasks) == 0 && c.open.batch == nil {
		return
	}
	done, transferring := 0, c.transferringBytes()
	for done < len(c.tasks) && c.inWindow < windowBytes && c.err == nil {
		if c.tasks[done].registered != nil && transferring >= windowBytes {
			break
		}
		switch t := &c.tasks[done]; {
		case t.cursor != 0:
			c.open.cursor = t.cursor
			if c.unlogged.Bytes != 0 {
				c.open.logged, c.unlogged = c.unlogged, drain.Transfer{}
				c.seal()
			}
		case c.isFlag(t):
			c.open.flag = new(t.entry)
			c.seal()
		case t.entry.kind == entryWord:
			c.pack(t.entry)
			if t.entry.fetches {
				c.expect(answer{to: t.local})
			}
		case t.registered != nil && t.withdrawn == nil:
			c.transfer(t)
			transferring += t.local.Bytes
		case !c.packChunk(t):
			continue
		}
		done++
	}
	c.tasks = slices.Delete(c.tasks, 0, done)
	c.seal()
}

// isFlag says whether a task is a store of a word that is to be a put. Behind an entry that the peer's proxy has yet to apply, it cannot be.
func (c *connection) isFlag(t *task) bool {
	return t.entry.kind == entryWord && t.entry.op == abi.AtomicSet && !t.entry.fetches && c.putFlags >= t.needs &&
		c.open.batch == nil && c.acknowledged >= c.lastAsking
}

func (c *connection) transferringBytes() (bytes uint64) {
	for i := range c.steps {
		if s := &c.steps[i]; !s.flagStarted && !c.hasTransferred(s) {
			bytes += s.transferredBytes
		}
	}
	return bytes
}

func (c *connection) transfer(t *task) {
	if c.open.batch != nil {
		c.seal() // the open batch's signals need not wait for this transfer
	}
	start := c.endpoint.Get
	if t.entry.kind == entryWrite {
		start, c.open.puts = c.endpoint.Put, true
	} else {
		c.open.gets = true
	}
	c.open.transferredBytes += t.local.Bytes
	c.logCopy(t.local.Bytes)
	c.open.transferred = c.open.transferred.covering(rangeOf(t.local))
	c.started(start(c.heap+t.entry.offset, t.registered, ucxAddress(t.local), t.local.Bytes))
}

func (c *connection) started(request ucx.Request, err error) {
	c.open.transfers, c.err = append(c.open.transfers, request), cmp.Or(c.err, err)
}

// packChunk packs the next chunk of a copy, and says whether that was the last.
func (c *connection) packChunk(t *task) bool {
	writes, most := t.entry.kind == entryWrite, uint64(mostEntryBytes)
	zeroCopy := writes && t.local.Host != nil && t.local.Bytes >= longBytes
	if zeroCopy {
		most = mostZeroCopyBytes
	}
	chunk := t.local.Slice(0, min(t.local.Bytes, most))
	switch t.entry.bytes = uint32(chunk.Bytes); {
	case zeroCopy:
		c.seal()
		c.packWithRoom(t.entry, 0)
		c.open.zeroCopy = chunk
		defer c.seal()
	case writes:
		c.transport.local.read(c.pack(t.entry), chunk)
	default:
		c.pack(t.entry)
		c.expect(answer{chunk, t.withdrawn})
	}
	c.logCopy(chunk.Bytes)
	c.open.window, c.inWindow = c.open.window+int(chunk.Bytes), c.inWindow+int(chunk.Bytes)
	if chunk.Bytes == t.local.Bytes {
		return true
	}
	t.local = t.local.Slice(chunk.Bytes, t.local.Bytes-chunk.Bytes)
	t.entry.offset += chunk.Bytes
	return false
}

// logCopy counts a copy towards the logged transfer that ends at the next cursor.
func (c *connection) logCopy(bytes uint64) {
	if t := &c.unlogged; c.transport.Log != nil {
		t.Ring, t.Bytes, t.Begin = int64(c.pe), t.Bytes+int64(bytes), cmp.Or(t.Begin, drain.Now())
	}
}

func (c *connection) expect(a answer) {
	c.asked++
	c.awaited, c.open.asked = append(c.awaited, a), c.asked
}

// pack adds an entry to the open batch, and returns the room for its data.
func (c *connection) pack(e entry) []byte {
	if e.kind == entryWrite || e.kind == entryAnswer {
		return c.packWithRoom(e, int(e.bytes))
	}
	return c.packWithRoom(e, 0)
}

func (c *connection) packWithRoom(e entry, room int) []byte {
	length := entryBytes + room
	if len(c.open.batch)+length > batchBytes {
		c.seal()
	}
	if c.open.batch == nil {
		c.numbered++
		c.open.batch = c.newBatch(c.numbered)
	}
	if e.kind != entryAnswer {
		c.open.number, c.lastAsking = c.numbered, c.numbered
	}
	at := len(c.open.batch)
	c.open.batch = c.open.batch[:at+length]
	copy(c.open.batch[at:], shm.BytesOf(&e))
	return c.open.batch[at+entryBytes:]
}

// seal ends the open step. A flush follows its puts, since only that shows that they have arrived.
func (c *connection) seal() {
	if n := c.transport; c.open.puts && c.err == nil && n.heap.Host == nil && !c.emulated {
		// A flush shows only that the peer's card has the data, and the flag may take another card. A get cannot
		// overtake the puts on their way to the GPU.
		const bytes = 2 * inlineBytes
		c.started(c.endpoint.Get(c.heap, n.registered[0], ucxAddress(n.heap)+abi.HeapReserve-bytes, bytes))
	}
	if c.open.puts && c.err == nil {
		c.started(c.endpoint.Flush())
	}
	if c.open.batch != nil || c.open.transfers != nil || c.open.flag != nil || c.open.cursor != 0 {
		c.steps, c.open = append(c.steps, c.open), step{}
	}
}

func (c *connection) isDone(request *ucx.Request) bool {
	done, err := c.transport.worker.Done(request)
	c.err = cmp.Or(c.err, err)
	return done && c.err == nil
}

// hasTransferred says whether a step's puts and gets are done.
func (c *connection) hasTransferred(s *step) bool {
	for len(s.transfers) > 0 && c.isDone(&s.transfers[0]) {
		s.transfers = s.transfers[1:]
	}
	return len(s.transfers) == 0
}

// send sends the batches and flags whose turn has come. Each batch tells the peer what has been applied.
func (c *connection) send() (moved bool) {
	for ; c.sent < len(c.steps) && c.err == nil; c.sent++ {
		// The next step may need the spare buffer too.
		if c.sent > 0 && c.steps[c.sent-1].zeroCopy.Host != nil && !c.isSent(&c.steps[c.sent-1]) {
			break
		}
		s := &c.steps[c.sent]
		if s.flag != nil && !s.flagStarted && c.hasTransferred(s) {
			c.putFlag(s)
			moved = true
		}
		if !c.hasTransferred(s) || s.flag != nil && !s.flagStarted {
			break
		}
		if s.batch != nil {
			// Within a long write, two acknowledgements for each window are enough to keep it moving.
			const chunksPerAck = windowBytes / mostZeroCopyBytes / 2
			needsAck := func(s step) bool { return s.number != 0 }
			if s.zeroCopy.Host != nil && s.number%chunksPerAck != 0 && slices.ContainsFunc(c.steps[c.sent+1:], needsAck) {
				shm.At[batchHeader](s.batch).skipAck = 1
			}
			if !c.post(s) {
				break
			}
		}
		moved = true
	}
	if c.ackDue && c.err == nil {
		c.acks = append(c.acks, step{batch: c.newBatch(0)})
		c.post(&c.acks[len(c.acks)-1])
	}
	return moved
}

// putFlag follows a step's flush, and not a UCX fence, which in some releases blocks for as long as any peer is silent.
func (c *connection) putFlag(s *step) {
	put, putErr := c.endpoint.Put(c.heap+s.flag.offset, nil, shm.Address(shm.BytesOf(&s.flag.value)), uint64(s.flag.bytes))
	flush, flushErr := c.endpoint.Flush()
	s.transfers, s.transferred, s.flagStarted = []ucx.Request{put, flush}, addressRange{}, true
	c.err = cmp.Or(c.err, putErr, flushErr)
}

// post sends a step's batch, unless that must be tried again later.
func (c *connection) post(s *step) (posted bool) {
	shm.At[batchHeader](s.batch).applied = c.applied
	if s.zeroCopy.Host == nil {
		s.sending, c.err = c.endpoint.Send(s.batch[:headerBytes], s.batch[headerBytes:])
	} else if !c.postZeroCopy(s) {
		return false
	}
	c.unacknowledged, c.ackDue = false, false
	c.isSent(s)
	return true
}

// postZeroCopy sends a chunk from the caller's memory only if UCX takes it at once. UCX could not give the memory back
// if the caller timed out.
func (c *connection) postZeroCopy(s *step) (posted bool) {
	data := s.zeroCopy.Host
	switch posted, c.err = c.endpoint.SendAtOnce(s.batch, data); {
	case posted:
		c.longestZeroCopy = max(c.longestZeroCopy, len(data))
	case c.err == nil && len(data) > c.longestZeroCopy:
		// UCX has never sent this much at once, and may be unable to, so it gets a copy.
		c.spare = append(c.spare[:0], data...)
		s.sending, c.err = c.endpoint.Send(s.batch, c.spare)
		return true
	}
	return posted
}

// isSent says whether UCX is done with a step's batch, and if so frees the batch for reuse.
func (c *connection) isSent(s *step) bool {
	left := c.isDone(&s.sending)
	if left && s.batch != nil {
		c.transport.freeBatch(s.batch)
		s.batch = nil
	}
	return left
}

// finish moves the read pointer past the steps that are done.
func (c *connection) finish() (moved bool) {
	for len(c.acks) > 0 && c.isSent(&c.acks[0]) {
		c.acks = slices.Delete(c.acks, 0, 1)
	}
	done := 0
	for ; done < c.sent; done++ {
		s := &c.steps[done]
		if s.number > c.acknowledged || s.asked > c.answered || !c.isSent(s) {
			break
		}
		if n := c.transport; s.gets && n.flushed != nil && n.putFlags == NoFlags {
			n.flushed.flushCard()
			if c.err = n.local.sync(); c.err != nil {
				break
			}
		}
		if s.logged.Bytes != 0 {
			s.logged.End = drain.Now()
			c.transport.Log.Add(s.logged)
		}
		if c.inWindow -= s.window; s.cursor != 0 {
			c.ring.Retire(s.cursor)
		}
		if c.earlier != nil && c.earlier.closing == nil {
			c.earlier = nil // the peer has answered what was sent after its batches
		}
		c.ring.state.Store(stateConnected) // pairs with the load in State
		c.transport.changed = true
	}
	c.steps, c.sent = slices.Delete(c.steps, 0, done), c.sent-done
	return done > 0
}

// fail breaks the connection, whose ring then stalls. The steps are kept, as UCX may still be reading their batches.
func (c *connection) fail(cause error) {
	if c.err = cmp.Or(c.err, cause); c.ring.state.Load() == stateBroken {
		return
	}
	c.closing, c.endpoint = c.endpoint, nil
	for _, s := range slices.Concat(c.steps, c.acks, []step{c.open}) {
		c.cancelled = append(c.cancelled, s.transfers...)
		c.transport.worker.Abandon(&s.sending)
	}
	c.tasks, c.awaited, c.outOfOrder = nil, nil, nil
	copy(c.ring.cause, c.err.Error())
	c.ring.state.Store(stateBroken) // pairs with the load in State
	c.transport.changed = true
}

// closeEndpoint closes a broken connection's endpoint. With RDMA it does so at once, as a get could still write memory.
// Otherwise it waits until UCX reports a failure, as ucx.Endpoint.Close requires.
func (c *connection) closeEndpoint() (closed bool) {
	if closed = c.closing != nil && (c.rma || c.closing.Err() != nil); closed {
		c.closing.Close(c.cancelled...)
		c.closing, c.cancelled = nil, nil
	}
	return closed
}

var errDropped = errors.New("the PE is masked")

// discard empties a dropped connection's ring. A get then seems done, so its caller must check the dropped word.
func (c *connection) discard() {
	c.reader.Cursor = c.ring.Rung()
	c.ring.dropped.Store(1) // pairs with the load in sdma::answers, in queue.h
	c.ring.Retire(c.reader.Cursor)
	c.transport.changed = true
}
