package sdma

import (
	"fmt"
	"sync/atomic"
)

// loggedStream times a stream's copies. The stream counts them off in pinned memory, which the
// engine polls between its calls to the driver: so a time can be late by a few microseconds.
type loggedStream struct {
	streamMover
	server *server
	log    *Log
	ring   int
	copied *atomic.Uint64

	issued  uint64
	running []Transfer
}

func (s *server) record(log *Log, place Place, first, count int) error {
	if n := s.networks[place.Me]; n != nil {
		n.log = log
	}
	if first < 0 || first+count > len(s.readers) {
		return fmt.Errorf("asked to record rings %d to %d, of %d", first, first+count-1, len(s.readers))
	}
	for ring := range count {
		r := &s.readers[first+ring]
		if plain, is := r.mover.(streamMover); is {
			logged := &loggedStream{streamMover: plain, server: s, log: log, ring: place.FirstNear + ring, copied: r.ring.copied}
			r.mover, s.logged = logged, append(s.logged, logged)
		}
	}
	return nil
}

func (m *loggedStream) copy(dst, src region) error {
	m.server.noteCopies()
	if err := m.streamMover.copy(dst, src); err != nil {
		return err
	}
	m.issued++
	m.running = append(m.running, Transfer{Ring: int64(m.ring), Bytes: int64(dst.bytes), Begin: Now()})
	return m.device.Write64(m.stream, m.readPtr-ReadPtrOffset+copiedOffset, m.issued)
}

// noteCopies logs the copies that have ended, and says whether any has not.
func (s *server) noteCopies() (running bool) {
	for _, m := range s.logged {
		// Pairs with the stream's write.
		for len(m.running) > int(m.issued-m.copied.Load()) {
			done := m.running[0]
			done.End, m.running = Now(), m.running[1:]
			m.log.add(done)
			if len(m.running) > 0 {
				m.running[0].Begin = done.End // a stream makes one copy at a time
			}
		}
		running = running || len(m.running) > 0
	}
	return running
}
