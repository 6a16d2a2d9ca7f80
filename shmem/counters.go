package shmem

import (
	"fmt"
	"time"
)

// Counters are a PE's totals for the link to one PE, since it started.
type Counters struct {
	Traffic
	// RingFull counts the submissions that had to wait for room in the ring.
	RingFull uint64
	// PeerWait is the time spent waiting for that PE in barriers, collectives, dispatch and combine,
	// and QueueWait for this PE's packets to it. Both grow while a wait lasts. Threads that wait
	// at once count once, and a wait of a few microseconds not at all.
	PeerWait, QueueWait time.Duration
}

// Counters returns those of the link to each PE, as they stand. Any goroutine may call it at
// any time: it waits for no kernel, and so does not cover those that are still queued.
func (pe *PE) Counters() (links []Counters, err error) {
	err = pe.guard(func() error {
		traffic, waits, err := pe.endpoint.Counters()
		if err != nil {
			return err
		}
		for peer, w := range waits {
			links = append(links, Counters{Traffic(traffic[peer]), w.RingFull, time.Duration(w.Peer.Ns), time.Duration(w.Queue.Ns)})
		}
		return nil
	})
	return links, err
}

// Peek fills words from the start of this PE's buffer, in the same manner as Counters. It is for
// counters that kernels add to, such as a dispatch's Tokens.Load. The buffer must outlive the call.
func (pe *PE) Peek(words []uint32, from Buffer) error {
	return pe.guard(func() error {
		if err := pe.local("the buffer of Peek", from.span); err != nil {
			return err
		}
		if from.Len() < 4*int64(len(words)) || from.Address()%4 != 0 {
			return fmt.Errorf("shmem: Peek of %d words from %d bytes at %#x: give %d bytes at a multiple of 4",
				len(words), from.Len(), from.Address(), 4*len(words))
		}
		return pe.endpoint.Peek(words, from.span)
	})
}
