package proxy

import (
	"errors"
	"slices"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

// batchSink puts one ring's packets into its sender's batch.
type batchSink struct {
	sender  *sender
	reader  drain.Reader
	peer    int
	cursors hip.Ptr  // the ring's start, as the GPU sees it
	log     *ringLog // or nil

	// alone says that the ring's packets go to its own stream.
	alone    bool
	own      hip.Stream
	inFlight inFlight

	// The ring's part of the batch stops at the cursor end, and has reached step. stored and copies describe that step.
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

// limit returns the cursor, up to doorbell, at which the waiting copies would exceed a number of bytes. The first copy
// is always included. So is a very short one, since the tail of a long put is slow unless it is joined to the rest.
func (r *batchSink) limit(doorbell, most uint64) uint64 {
	var bytes uint64
	for at := r.reader.Cursor; at != doorbell; {
		p, length, err := r.reader.Ring.PacketAt(at, doorbell)
		if err != nil {
			break // DrainTo reports the error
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
	return errors.New("proxy: a copy engine cannot add: drain the queue and use the kernel's own atomic")
}

func (*batchSink) Word(p sdma.Packet) error { return drain.Unsupported(p) }

// Retire leaves the read pointer to submit, which stores it behind all rings' flags.
func (*batchSink) Retire(uint64) error { return nil }

// ringLog times one ring's transfers, each of which is its copies in one step. The stream counts finished transfers in
// pinned memory. The proxy polls that count between driver calls, so a time can be a few microseconds late.
type ringLog struct {
	log     *drain.Log
	issued  uint64
	running []drain.Transfer
}

// logCopy adds a copy to the ring's transfer in the current step. The step's first copy begins the transfer.
func (r *batchSink) logCopy(bytes uint64, first bool) {
	l := r.log
	if first {
		l.issued++
		l.running = append(l.running, drain.Transfer{Ring: int64(r.peer), Begin: drain.Now()})
		r.sender.step(r.step).Write64(r.cursors+sdma.TransfersOffset, l.issued)
	}
	l.running[len(l.running)-1].Bytes += int64(bytes)
}

// logFinished logs the transfers that have ended.
func (s *sender) logFinished() {
	if !s.logged {
		return
	}
	for _, r := range s.rings {
		l := r.log
		// The load of the count pairs with the stream's write.
		for len(l.running) > int(l.issued-r.reader.Ring.Transfers()) {
			done := l.running[0]
			done.End, l.running = drain.Now(), l.running[1:]
			l.log.Add(done)
			if len(l.running) > 0 {
				l.running[0].Begin = done.End // a stream takes one step at a time
			}
		}
	}
}
