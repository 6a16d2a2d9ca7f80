package proxy

import (
	"errors"
	"fmt"
	"time"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

const (
	// shortBatchBytes is the most that a ring may have waiting, if it is to share its PE's batch.
	shortBatchBytes = 4 << 20
	// longBatchBytes is divided among the batches of a PE's rings that have more waiting. A copy engine changes streams
	// only between batches, so this bounds how long short traffic waits.
	longBatchBytes = 16 << 20

	// While a batch is running, holding the next one back costs nothing. So it is held until no doorbell has moved for
	// gatherGap, or for gatherMost in all. A kernel's packets for all its peers then go in one batch.
	gatherGap  = 3 * time.Microsecond
	gatherMost = 20 * time.Microsecond
)

// sender turns the packets in one PE's rings to its near PEs into batches of driver calls.
//
// A batch is a list of steps on one stream, and a step is unordered copies followed by ordered stores. The packets of a
// decode-sized dispatch make one step, and so two driver calls. Rings with little waiting share a batch on the PE's
// stream for short traffic. A ring with more gets its own batches and stream, so that copies to different GPUs overlap.
// Each ring's order holds because:
//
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

	// rung is the sum of the doorbells, which last changed at moved. Short traffic has been held since holding.
	rung           uint64
	moved, holding time.Time

	// sweep sorts the rings with work into these. An outgrown ring has much waiting, but is still on the shared stream.
	short, long, outgrown []*batchSink

	steps []*hip.Batch
	used  int // of steps
}

// inFlight is a stream's last two batches. Two keep a copy engine busy, and holding the rest back makes batches larger.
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

// sweep queues the packets that need not be held back, and says whether there were any.
func (s *sender) sweep(memory drain.Regions) (queued bool, err error) {
	s.logFinished()
	s.short, s.long, s.outgrown = s.short[:0], s.long[:0], s.outgrown[:0]
	var rung, longRings uint64
	for _, r := range s.rings {
		doorbell := r.reader.Ring.Rung() // pairs with a producer's store of the doorbell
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
	// Outgrown rings wait until they may change streams, unless that would leave the copy engines idle.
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
	// Consecutive puts to a single peer gain nothing from being held back.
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
	// Read pointers go behind all rings' flags, since each store takes most of a microsecond and peers wait for flags.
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

// A process has 8 hardware queues by default, and more streams than that would wait for each other.
const (
	// With two streams for short traffic, one PE's copies run while another's flags are stored.
	shortStreams = 2
	longStreams  = 6
)

// streams are the proxy's streams, which it assigns to PEs and rings in rotation.
type streams struct {
	device *hip.Device
	all    [shortStreams + longStreams]hip.Stream

	shortUses, longUses int
}

func newStreams(device *hip.Device) (s streams, err error) {
	s.device = device
	for i := 0; i < len(s.all) && err == nil; i++ {
		s.all[i], err = device.NewStream()
	}
	return s, err
}

func (s *streams) nextShort() hip.Stream {
	s.shortUses++
	return s.all[s.shortUses%shortStreams]
}

func (s *streams) nextLong() hip.Stream {
	s.longUses++
	return s.all[shortStreams+s.longUses%longStreams]
}

func (s *streams) sync() (err error) {
	for _, stream := range s.all {
		err = errors.Join(err, s.device.Sync(stream))
	}
	return err
}

// check fails once the GPU's context is lost, after which no read pointer moves.
func (s *streams) check() error {
	_, err := s.device.Busy(s.all[0])
	return err
}
