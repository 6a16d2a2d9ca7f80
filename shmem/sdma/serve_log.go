package sdma

import "os"

// ringLog times one ring's transfers: its copies in one step of a batch. The stream counts them off in pinned
// memory, which the proxy polls between its calls to the driver: so a time can be late by a few microseconds.
type ringLog struct {
	log     *Log
	issued  uint64
	running []Transfer
}

func (t *tenant) record(place Place, file *os.File) error {
	memory, err := t.mapFile(file)
	if err != nil {
		return err
	}
	log := NewLog(memory)
	if n := t.networkOf(place.Me); n != nil {
		n.log = log
	}
	if s := t.senderOf(place.Me); s != nil && !s.logged {
		s.logged = true
		for _, r := range s.rings {
			r.log = &ringLog{log: log}
		}
	}
	return nil
}

// noteCopy adds a copy to the ring's transfer in the current step, which the first copy there begins.
func (r *batchSink) noteCopy(bytes uint64, first bool) {
	l := r.log
	if first {
		l.issued++
		l.running = append(l.running, Transfer{Ring: int64(r.peer), Begin: Now()})
		r.sender.step(r.step).Write64(r.cursors+copiedOffset, l.issued)
	}
	l.running[len(l.running)-1].Bytes += int64(bytes)
}

// noteTransfers logs the transfers that have ended.
func (s *sender) noteTransfers() {
	if !s.logged {
		return
	}
	for _, r := range s.rings {
		l := r.log
		// Pairs with the stream's write.
		for len(l.running) > int(l.issued-r.reader.ring.copied.Load()) {
			done := l.running[0]
			done.End, l.running = Now(), l.running[1:]
			l.log.add(done)
			if len(l.running) > 0 {
				l.running[0].Begin = done.End // a stream takes one step at a time
			}
		}
	}
}
