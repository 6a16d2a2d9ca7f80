package sdma

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/ucx"
)

const (
	// longBytes is where a transfer of its own costs less than a copy into a bundle.
	longBytes = 128 << 10
	// windowBytes bounds what a link's unfinished bundles carry and ask for.
	windowBytes = 4 << 20
)

// link is the engine's side of the ring to one remote PE. Packets become tasks, and tasks steps.
//
//   - Bundles leave in order, each once the puts before it are in the peer's memory, and the
//     peer applies them in order. So a word never overtakes data. Later puts wait for nothing.
//   - The read pointer passes a step once its transfers are done, the peer has applied
//     its bundle, and every answer is in this machine's memory.
type link struct {
	network *network
	pe      int
	ring    *RemoteRing
	reader  reader

	endpoint *ucx.Endpoint
	parting  *ucx.Endpoint // of a broken link, until it is safe to close
	heap     uint64        // where the peer's UCX has it, or 0
	rma      bool          // long copies become puts and gets
	err      error         // why the link is broken
	dropped  bool

	tasks    []task
	open     step
	steps    []step
	sent     int // steps
	inWindow int
	noted    Transfer

	numbered, acknowledged uint64 // bundles
	asked, answered        uint64 // entries
	awaited                []answer
	receipts               []step // on their way

	longestLent int    // the most that UCX has sent at once
	spare       []byte // for a long write that it will not send at once

	applied     uint64
	early       map[uint64][]byte
	served      bool // the peer has yet to hear of some of its entries
	owesReceipt bool
}

// task is an entry with its local memory, which may be too long for a bundle, or else a cursor to retire.
type task struct {
	entry     entry
	local     region
	withdrawn []span // the parts of a get's memory that it must leave alone
	cursor    uint64
}

type step struct {
	transfers   []ucx.Request
	transferred span // covers their local memory
	puts        bool
	bundle      []byte
	lent        region // the data of the bundle's one entry, if it is not in it
	sending     ucx.Request
	window      int
	// The step is done when the link's acknowledged and answered have come this remote.
	number, asked uint64
	cursor        uint64 // or 0
	logged        Transfer
}

func isRemote(r region) bool { return r.base >= abi.RemoteHeap }

func (l *link) copy(dst, src region) error {
	switch {
	case isRemote(dst) == isRemote(src):
		return fmt.Errorf("sdma: a packet for PE %d copies from %#x to %#x: one of them must be in its heap", l.pe, src.base, dst.base)
	case isRemote(dst):
		l.tasks = append(l.tasks, task{entry: entry{kind: entryWrite, offset: dst.device}, local: src})
	default:
		l.tasks = append(l.tasks, task{entry: entry{kind: entryRead, offset: src.device}, local: dst})
	}
	return nil
}

func (l *link) store(dst region, value uint64) error {
	return l.word(Packet{Mode: abi.AtomicSet, Dst: dst.base, Bytes: dst.bytes, Value: value})
}

func (l *link) add(dst region, value uint64) error {
	return l.word(Packet{Mode: abi.AtomicAdd, Dst: dst.base, Bytes: dst.bytes, Value: value})
}

func (l *link) word(p Packet) error {
	dst, err := l.network.memory.find(p.Dst, p.Bytes)
	if err == nil && (!isRemote(dst) || p.Answer > abi.StagingSlots) {
		err = fmt.Errorf("sdma: a packet for PE %d names a word at %#x and buffer %d, which are not that link's", l.pe, p.Dst, p.Answer)
	}
	t := task{entry: entry{kind: entryWord, op: p.Mode, fetches: p.Answer != 0, bytes: uint32(p.Bytes), offset: dst.device, value: p.Value, expected: p.Expected}}
	if err = cmp.Or(err, t.entry.checkWord()); err != nil {
		return err
	}
	if t.entry.fetches {
		t.local = region{bytes: p.Bytes, host: l.ring.Buffer(int(p.Answer - 1))[:p.Bytes]}
	}
	l.tasks = append(l.tasks, t)
	return nil
}

func (l *link) retire(cursor uint64) error {
	l.tasks = append(l.tasks, task{cursor: cursor})
	return nil
}

// prepare turns tasks into steps, as far as the window allows.
func (l *link) prepare() {
	done := 0
	for done < len(l.tasks) && l.inWindow < windowBytes && l.err == nil {
		switch t := &l.tasks[done]; {
		case t.cursor != 0:
			l.open.cursor = t.cursor
			if l.noted.Bytes != 0 {
				l.open.logged, l.noted = l.noted, Transfer{}
				l.seal()
			}
		case t.entry.kind == entryWord:
			l.pack(t.entry)
			if t.entry.fetches {
				l.expect(answer{to: t.local})
			}
		case l.rma && t.local.bytes >= longBytes && t.local.registered != nil && t.withdrawn == nil:
			l.transfer(t)
		case !l.packPiece(t):
			continue
		}
		done++
	}
	l.tasks = slices.Delete(l.tasks, 0, done)
	l.seal()
}

func (l *link) transfer(t *task) {
	if l.open.bundle != nil {
		l.seal() // its signals need not wait for this
	}
	start := l.endpoint.Get
	if t.entry.kind == entryWrite {
		start, l.open.puts = l.endpoint.Put, true
	}
	l.note(t.local.bytes)
	l.open.transferred = l.open.transferred.covering(spanOf(t.local))
	l.started(start(l.heap+t.entry.offset, t.local.registered, t.local.address(), t.local.bytes))
}

func (l *link) started(request ucx.Request, err error) {
	l.open.transfers, l.err = append(l.open.transfers, request), cmp.Or(l.err, err)
}

// packPiece packs the front of a copy, and says whether that was all of it.
func (l *link) packPiece(t *task) bool {
	writes, most := t.entry.kind == entryWrite, uint64(mostEntryBytes)
	lends := writes && t.local.host != nil && t.local.bytes >= longBytes
	if lends {
		most = mostLentBytes
	}
	piece, _ := regions{t.local}.find(t.local.base, min(t.local.bytes, most))
	switch t.entry.bytes = uint32(piece.bytes); {
	case lends:
		l.seal()
		l.packWithRoom(t.entry, 0)
		l.open.lent = piece
		defer l.seal()
	case writes:
		l.network.local.read(l.pack(t.entry), piece)
	default:
		l.pack(t.entry)
		l.expect(answer{piece, t.withdrawn})
	}
	l.note(piece.bytes)
	l.open.window, l.inWindow = l.open.window+int(piece.bytes), l.inWindow+int(piece.bytes)
	if piece.bytes == t.local.bytes {
		return true
	}
	t.local, _ = regions{t.local}.find(t.local.base+piece.bytes, t.local.bytes-piece.bytes)
	t.entry.offset += piece.bytes
	return false
}

// note counts a copy towards the log's line for the packets up to the next cursor.
func (l *link) note(bytes uint64) {
	if t := &l.noted; l.network.log != nil {
		t.Ring, t.Bytes, t.Begin = int64(l.pe), t.Bytes+int64(bytes), cmp.Or(t.Begin, Now())
	}
}

func (l *link) expect(a answer) {
	l.asked++
	l.awaited, l.open.asked = append(l.awaited, a), l.asked
}

// pack adds an entry to the open bundle, and returns the room for its data.
func (l *link) pack(e entry) []byte {
	if e.kind == entryWrite || e.kind == entryAnswer {
		return l.packWithRoom(e, int(e.bytes))
	}
	return l.packWithRoom(e, 0)
}

func (l *link) packWithRoom(e entry, room int) []byte {
	length := entryBytes + room
	if len(l.open.bundle)+length > bundleBytes {
		l.seal()
	}
	if l.open.bundle == nil {
		l.numbered++
		l.open.bundle = l.network.newBundle(l.numbered)
	}
	if e.kind != entryAnswer {
		l.open.number = l.numbered
	}
	at := len(l.open.bundle)
	l.open.bundle = l.open.bundle[:at+length]
	copy(l.open.bundle[at:], shm.BytesOf(&e))
	return l.open.bundle[at+entryBytes:]
}

func (l *link) seal() {
	if l.open.puts && l.err == nil {
		l.started(l.endpoint.Flush())
	}
	if l.open.bundle != nil || l.open.transfers != nil || l.open.cursor != 0 {
		l.steps, l.open = append(l.steps, l.open), step{}
	}
}

func (l *link) isDone(request *ucx.Request) bool {
	done, err := l.network.worker.Done(request)
	l.err = cmp.Or(l.err, err)
	return done && l.err == nil
}

// hasTransferred says whether a step's puts and gets are done.
func (l *link) hasTransferred(s *step) bool {
	for len(s.transfers) > 0 && l.isDone(&s.transfers[0]) {
		s.transfers = s.transfers[1:]
	}
	return len(s.transfers) == 0
}

// send sends the bundles whose turn has come. Each tells the peer what has been applied.
func (l *link) send() (moved bool) {
	for ; l.sent < len(l.steps) && l.err == nil; l.sent++ {
		// The next step may need the spare buffer too.
		if l.sent > 0 && l.steps[l.sent-1].lent.host != nil && !l.hasLeft(&l.steps[l.sent-1]) {
			break
		}
		s := &l.steps[l.sent]
		if !l.hasTransferred(s) {
			break
		}
		if s.bundle != nil {
			// Within a long write, a few receipts a window keep it moving.
			const piecesPerReceipt = windowBytes / mostLentBytes / 2
			if s.lent.host != nil && s.number%piecesPerReceipt != 0 && l.numberedAfter(l.sent) {
				shm.At[bundleHeader](s.bundle).followed = 1
			}
			if !l.post(s) {
				break
			}
		}
		moved = true
	}
	if l.owesReceipt && l.err == nil {
		l.receipts = append(l.receipts, step{bundle: l.network.newBundle(0)})
		l.post(&l.receipts[len(l.receipts)-1])
	}
	return moved
}

// numberedAfter says whether a later step than this has a bundle that needs a receipt.
func (l *link) numberedAfter(index int) bool {
	return slices.ContainsFunc(l.steps[index+1:], func(s step) bool { return s.number != 0 })
}

// post sends a step's bundle, unless that must be tried again later.
func (l *link) post(s *step) (posted bool) {
	shm.At[bundleHeader](s.bundle).applied = l.applied
	if s.lent.host == nil {
		s.sending, l.err = l.endpoint.Send(s.bundle[:headerBytes], s.bundle[headerBytes:])
	} else if !l.postLent(s) {
		return false
	}
	l.served, l.owesReceipt = false, false
	l.hasLeft(s)
	return true
}

// postLent never leaves the data with UCX, which could not give it back if its call gave up.
func (l *link) postLent(s *step) (posted bool) {
	data := s.lent.host
	switch posted, l.err = l.endpoint.SendAtOnce(s.bundle, data); {
	case posted:
		l.longestLent = max(l.longestLent, len(data))
	case l.err == nil && len(data) > l.longestLent:
		// The transport may be unable to, and not just busy.
		l.spare = append(l.spare[:0], data...)
		s.sending, l.err = l.endpoint.Send(s.bundle, l.spare)
		return true
	}
	return posted
}

// hasLeft says whether UCX is done with a step's bundle, which then serves again.
func (l *link) hasLeft(s *step) bool {
	left := l.isDone(&s.sending)
	if left && s.bundle != nil {
		l.network.freeBundle(s.bundle)
		s.bundle = nil
	}
	return left
}

// finish moves the read pointer past the steps that are done.
func (l *link) finish() (moved bool) {
	for len(l.receipts) > 0 && l.hasLeft(&l.receipts[0]) {
		l.receipts = slices.Delete(l.receipts, 0, 1)
	}
	done := 0
	for ; done < l.sent; done++ {
		s := &l.steps[done]
		if s.number > l.acknowledged || s.asked > l.answered || !l.hasLeft(s) {
			break
		}
		if s.logged.Bytes != 0 {
			s.logged.End = Now()
			l.network.log.add(s.logged)
		}
		if l.inWindow -= s.window; s.cursor != 0 {
			l.ring.read.Store(s.cursor) // pairs with Ring.Done
		}
		l.ring.state.Store(linkAnswered) // pairs with the load in Link
		l.network.changed = true
	}
	l.steps, l.sent = slices.Delete(l.steps, 0, done), l.sent-done
	return done > 0
}

// disconnect gives up what is under way. The steps stay, as UCX may not be done with their bundles.
func (l *link) disconnect() {
	l.parting, l.endpoint = l.endpoint, nil
	for _, s := range slices.Concat(l.steps, l.receipts, []step{l.open}) {
		for _, request := range append(s.transfers, s.sending) {
			l.network.worker.Abandon(&request)
		}
	}
	l.tasks, l.awaited, l.early = nil, nil, nil
	l.ring.setBroken(l.err)
	l.network.changed = true
}

// part closes a broken link's endpoint: at once if a get could still land, and otherwise when it has failed.
func (l *link) part() (closed bool) {
	if closed = l.parting != nil && (l.rma || l.parting.Err() != nil); closed {
		l.parting.Close()
		l.parting = nil
	}
	return closed
}

var errDropped = errors.New("the PE is masked")

// discard empties a dropped link's ring. Whoever asked for data must then look whether it has been dropped.
func (l *link) discard() {
	l.reader.cursor = l.ring.Rung()
	l.ring.dropped.Store(1)            // pairs with the load in sdma::answers, in queue.h
	l.ring.read.Store(l.reader.cursor) // pairs with Ring.Done
	l.network.changed = true
}
