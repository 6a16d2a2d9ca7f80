package proxy

import (
	"os"

	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

// ringLog times one ring's transfers: its copies in one step of a batch. The stream counts them off in pinned
// memory, which the proxy polls between its calls to the driver: so a time can be late by a few microseconds.
type ringLog struct {
	log     *drain.Log
	issued  uint64
	running []drain.Transfer
}

func (t *session) record(place drain.Place, file *os.File) error {
	memory, err := t.mapFile(file)
	if err != nil {
		return err
	}
	log := drain.NewLog(memory)
	if n := t.networkOf(place.Me); n != nil {
		n.Record(log)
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
func (r *batchSink) logCopy(bytes uint64, first bool) {
	l := r.log
	if first {
		l.issued++
		l.running = append(l.running, drain.Transfer{Ring: int64(r.peer), Begin: drain.Now()})
		r.sender.step(r.step).Write64(r.cursors+sdma.TransfersOffset, l.issued)
	}
	l.running[len(l.running)-1].Bytes += int64(bytes)
}

// noteTransfers logs the transfers that have ended.
func (s *sender) logFinished() {
	if !s.logged {
		return
	}
	for _, r := range s.rings {
		l := r.log
		// Pairs with the stream's write.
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
