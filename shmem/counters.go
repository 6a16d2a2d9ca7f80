package shmem

import (
	"fmt"
	"time"
)

// Traffic counts what a PE has moved over one link since it started.
type Traffic struct {
	StorePuts, StoreBytes uint64 // moved by loads and stores
	Packets, PacketBytes  uint64 // moved by SDMA copy packets
}

// Traffic returns the counts for the link to each PE, once the work on the PE's stream is done.
func (pe *PE) Traffic() ([]Traffic, error) {
	if pe.closed.Load() {
		return nil, ErrClosed
	}
	counts, err := pe.endpoint.Traffic()
	links := make([]Traffic, len(counts))
	for peer, count := range counts {
		links[peer] = Traffic(count)
	}
	return links, err
}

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

// Counters returns the current totals for the link to each PE. Any goroutine may call it at any time. It waits for no
// kernel, so it does not cover those that are still queued.
func (pe *PE) Counters() (links []Counters, err error) {
	err = pe.whileOpen(func() error {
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

// Peek fills words from the start of a local buffer, and like Counters waits for no kernel. It is for counters that
// kernels add to, such as a dispatch's Tokens.Load. The buffer must outlive the call.
func (pe *PE) Peek(words []uint32, from Buffer) error {
	return pe.whileOpen(func() error {
		if err := pe.checkLocal("the buffer of Peek", from.span); err != nil {
			return err
		}
		if from.Len() < 4*int64(len(words)) || from.Address()%4 != 0 {
			return fmt.Errorf("shmem: Peek of %d words from %d bytes at %#x: give %d bytes at a multiple of 4",
				len(words), from.Len(), from.Address(), 4*len(words))
		}
		return pe.endpoint.Peek(words, from.span)
	})
}
