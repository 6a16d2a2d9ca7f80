package proxy

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

const (
	// shortBatchBytes is the most that a ring may have waiting, if it is to share its PE's batch.
	shortBatchBytes = 4 << 20
	// longBatchBytes is shared out among the batches of a PE's rings that have more. A copy engine turns
	// to another stream only between batches, so this bounds what short traffic waits for.
	longBatchBytes = 16 << 20

	// Behind a batch that is still running, waiting costs nothing. So the next is held until no
	// doorbell has moved for gatherGap, which lets a kernel's packets for all its peers go together.
	gatherGap  = 3 * time.Microsecond
	gatherMost = 20 * time.Microsecond
)

// sender turns the packets of one PE's rings to its machine into batches of driver calls.
//
// A batch is a list of steps on one stream, and a step is unordered copies and then ordered stores. A decode call
// is one step, and so two driver calls. Rings with little waiting share a batch on the PE's stream for short traffic.
// One with more has batches and a stream to itself, so that links run side by side. Each ring's order holds because:
//   - a copy goes in a later step than the ring's earlier stores, and than its earlier copies that it overlaps;
//   - a store goes in the step of the ring's last copy, or behind its last store;
//   - the read pointer is stored last of all;
//   - a ring changes streams only when all its packets are done.
type sender struct {
	device *hip.Device
	pe     int
	// rings start with the next PE's, so that the PEs of a machine do not all copy to one peer at once.
	rings    []*batchSink
	stream   hip.Stream
	inFlight inFlight
	counts   Counts
	logged   bool

	// These time the holding back of short traffic: the sum of the doorbells, when it last moved, and when it first did.
	rung           uint64
	moved, holding time.Time

	// A sweep sorts the rings with work into these. An outgrown one has become long with packets still on the shared stream.
	short, long, outgrown []*batchSink

	steps []*hip.Batch
	used  int // of steps
}

// flight is a stream's last two batches. Two keep a copy engine busy, and holding the rest back lets more go together.
type inFlight [2]struct {
	ring *sdma.Ring // whose read pointer the batch stores last
	end  uint64
}

func (f *inFlight) running() (count int) {
	for _, batch := range f {
		if batch.ring != nil && batch.ring.Done() < batch.end {
			count++
		}
	}
	return count
}

func (f *inFlight) add(last *batchSink) {
	f[0] = f[1]
	f[1].ring, f[1].end = last.reader.Ring, last.reader.Cursor
}

// newSender takes a ring for each PE of the machine, which together fill memory.
func newSender(streams *streams, place drain.Place, memory drain.Region) (*sender, error) {
	if place.Near < 1 || place.Me < place.FirstNear || place.Me >= place.FirstNear+place.Near {
		return nil, fmt.Errorf("PE %d is not among the %d from PE %d on, whose rings it has", place.Me, place.Near, place.FirstNear)
	}
	s := &sender{device: streams.device, pe: place.Me, stream: streams.nextShort()}
	each := len(memory.Host) / place.Near
	for turn := range place.Near {
		i := (place.Me - place.FirstNear + 1 + turn) % place.Near
		ring, err := sdma.NewRing(memory.Host[i*each:][:each])
		if err != nil {
			return nil, err
		}
		r := &batchSink{sender: s, peer: place.FirstNear + i, cursors: hip.Ptr(memory.Device) + hip.Ptr(i*each), own: streams.nextLong()}
		r.reader = drain.Reader{Ring: ring, Sink: r, Cursor: ring.Done()}
		s.rings = append(s.rings, r)
	}
	return s, nil
}

// sweep queues what it is time to queue, and says whether there was any.
func (s *sender) sweep(memory drain.Regions) (queued bool, err error) {
	s.logFinished()
	s.short, s.long, s.outgrown = s.short[:0], s.long[:0], s.outgrown[:0]
	var rung, longRings uint64
	for _, r := range s.rings {
		doorbell := r.reader.Ring.Rung() // pairs with a producer's ring
		if rung += doorbell; doorbell == r.reader.Cursor {
			continue
		}
		if idle := r.reader.Ring.Done() == r.reader.Cursor; idle || !r.alone {
			r.end = r.limit(doorbell, shortBatchBytes)
			r.alone = idle && r.end != doorbell
		}
		switch {
		case r.alone:
			if longRings++; r.inFlight.running() < len(r.inFlight) {
				s.long = append(s.long, r)
			}
		case r.end == doorbell:
			s.short = append(s.short, r)
		default:
			s.outgrown = append(s.outgrown, r)
		}
	}
	// Those wait until they may change streams, unless that would leave the copy engines idle.
	if len(s.outgrown) == 1 && len(s.short) == 0 && longRings == 0 {
		s.short = append(s.short, s.outgrown[0])
	}
	if queued = len(s.short) > 0 && s.isTimeForShort(rung); queued {
		err = s.submit(s.stream, &s.inFlight, s.short, memory)
	}
	for i := 0; i < len(s.long) && err == nil; i++ {
		r := s.long[i]
		r.end = r.limit(r.reader.Ring.Rung(), max(longBatchBytes/longRings, shortBatchBytes))
		queued, err = true, s.submit(r.own, &r.inFlight, s.long[i:i+1], memory)
	}
	return queued, err
}

func (s *sender) isTimeForShort(rung uint64) (yes bool) {
	running := s.inFlight.running()
	// A run of puts to one peer has nothing to gather.
	onePeer := len(s.short) == 1 && s.short[0].reader.Ring == s.inFlight[1].ring
	if yes = running == 0 || onePeer && running < len(s.inFlight); !yes {
		now := time.Now()
		if s.holding.IsZero() {
			s.holding = now
		}
		if rung != s.rung {
			s.rung, s.moved = rung, now
		}
		yes = running < len(s.inFlight) && (now.Sub(s.moved) >= gatherGap || now.Sub(s.holding) >= gatherMost)
	}
	if yes {
		s.holding = time.Time{}
	}
	return yes
}

// submit queues one batch: the packets of some rings, each up to its end.
func (s *sender) submit(stream hip.Stream, f *inFlight, rings []*batchSink, memory drain.Regions) error {
	s.used = 0
	for _, r := range rings {
		r.step, r.stored, r.copies = 0, false, r.copies[:0]
		if err := r.reader.DrainTo(r.end, memory); err != nil {
			return err
		}
	}
	// Each store takes the GPU most of a microsecond, and it is the flags that peers wait for.
	last := s.step(max(s.used, 1) - 1)
	for _, r := range rings {
		last.Write64(r.cursors+sdma.ReadPtrOffset, r.end)
	}
	f.add(rings[len(rings)-1])
	s.counts.Batches++
	s.counts.MostRings = max(s.counts.MostRings, len(rings))
	for _, step := range s.steps[:s.used] {
		calls, err := s.device.Submit(stream, step)
		if s.counts.DriverCalls += calls; err != nil {
			return err
		}
		s.logFinished()
	}
	return nil
}

// step returns a step of the batch that is being gathered.
func (s *sender) step(index int) *hip.Batch {
	for len(s.steps) <= index {
		s.steps = append(s.steps, new(hip.Batch))
	}
	s.used = max(s.used, index+1)
	return s.steps[index]
}

func (s *sender) doorbells() (cursors []uint64) {
	for _, r := range s.rings {
		cursors = append(cursors, r.reader.Ring.Rung())
	}
	return cursors
}

// hasQueued says whether the driver has every packet before the cursors that doorbells gave.
func (s *sender) hasQueued(cursors []uint64) bool {
	for i, r := range s.rings {
		if r.reader.Cursor < cursors[i] {
			return false
		}
	}
	return true
}

// batchSink puts one ring's packets into its sender's batch.
type batchSink struct {
	sender  *sender
	reader  drain.Reader
	peer    int
	cursors hip.Ptr  // the ring's start, as the GPU sees it
	log     *ringLog // or nil

	// alone says that its packets go to its own stream.
	alone    bool
	own      hip.Stream
	inFlight inFlight

	// end is where its part of the batch ends. The rest is the step that it has reached, and what it has put there.
	end    uint64
	step   int
	stored bool
	copies []extent
}

type extent struct{ dst, src, bytes uint64 }

// conflicts says whether either copy writes what the other reads or writes.
func (a extent) conflicts(b extent) bool {
	overlap := func(x, y uint64) bool { return x < y+b.bytes && y < x+a.bytes }
	return overlap(a.dst, b.dst) || overlap(a.dst, b.src) || overlap(a.src, b.dst)
}

// cut returns how far the packets before doorbell go before their copies pass a number of bytes. The
// first copy always fits. So does a very short one, as a long put's tail is slow unless it is joined.
func (r *batchSink) limit(doorbell, most uint64) uint64 {
	var bytes uint64
	for at := r.reader.Cursor; at != doorbell; {
		p, length, err := r.reader.Ring.PacketAt(at, doorbell)
		if err != nil {
			break // and draining will say why
		}
		if p.Op == sdma.Copy {
			if bytes > 0 && bytes+p.Bytes > most && p.Bytes >= hip.LeastEngineCopyBytes {
				return at
			}
			bytes += p.Bytes
		}
		at += uint64(length)
	}
	return doorbell
}

func (r *batchSink) Copy(dst, src drain.Region) error {
	const mostCompared = 64
	next := extent{dst.Device, src.Device, dst.Bytes}
	if r.stored || len(r.copies) == mostCompared || slices.ContainsFunc(r.copies, next.conflicts) {
		r.step, r.stored, r.copies = r.step+1, false, r.copies[:0]
	}
	if r.log != nil {
		r.logCopy(dst.Bytes, len(r.copies) == 0)
	}
	r.copies = append(r.copies, next)
	r.sender.step(r.step).Copy(hip.Ptr(dst.Device), hip.Ptr(src.Device), int64(dst.Bytes))
	return nil
}

func (r *batchSink) Store(dst drain.Region, value uint64) error {
	if r.stored = true; dst.Bytes == 4 {
		r.sender.step(r.step).Write32(hip.Ptr(dst.Device), uint32(value))
	} else {
		r.sender.step(r.step).Write64(hip.Ptr(dst.Device), value)
	}
	return nil
}

func (*batchSink) Add(drain.Region, uint64) error {
	return errors.New("sdma: a copy engine cannot add: drain the queue and use the kernel's own atomic")
}

func (*batchSink) Word(p sdma.Packet) error { return drain.Unsupported(p) }

// retire leaves the read pointer to submit, which stores it behind all rings' flags.
func (*batchSink) Retire(uint64) error { return nil }
