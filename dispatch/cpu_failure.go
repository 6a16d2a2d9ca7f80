package dispatch

import (
	"errors"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/backend"
)

// The CPU's waits, and how they fail. This follows kernels/src/failure.h.

// awaitAll waits until ready holds for every PE that is not masked.
func (l *cpuLane) awaitAll(ready func(pe int) bool) error {
	pe := 0
	all := func() bool {
		for pe < l.pes && (!l.isLive(pe) || ready(pe)) {
			pe++
		}
		return pe == l.pes
	}
	if l.pe.AwaitPeer(patience(l.pe.PE), &pe, all) {
		return nil
	}
	return l.blame(l.those(func(other int) bool { return other == pe || !ready(other) }))
}

// those returns the PEs that are not masked, and of which is holds.
func (l *cpuLane) those(is func(pe int) bool) (pes backend.PESet) {
	for pe := range l.pes {
		if l.isLive(pe) && is(pe) {
			pes.Add(pe)
		}
	}
	return pes
}

func (l *cpuLane) hasLeft(pe int) bool { return l.mail(pe, brokenWord).Load() != 0 } // pairs with blame and conclude

// checkPeersStayed follows a sum too: a peer that ran out of patience may have overwritten rows under it.
func (l *cpuLane) checkPeersStayed() error {
	if left := l.those(l.hasLeft); left != (backend.PESet{}) {
		return l.blame(left)
	}
	return nil
}

// blame finds the culprit. A suspect may itself be waiting for it, and then gives up at
// about the same time. One that stays silent is at fault; if none does, their word is taken.
// A near one comes first, since nothing from afar lands at a gateway that has died.
func (l *cpuLane) blame(suspects backend.PESet) error {
	l.tell(brokenWord, abi.BlameUnknown)
	var silent, witness, blamed int
	listen := func() (settled bool) {
		silent = -1
		for pe := l.pes - 1; pe >= 0; pe-- {
			switch word := l.mail(pe, brokenWord).Load(); {
			case !suspects.Has(pe):
			case word == 0:
				if silent < 0 || l.pe.Near(pe) || !l.pe.Near(silent) {
					silent = pe
				}
			case word >= abi.Blame:
				witness, blamed, settled = pe, int(word-abi.Blame), true
			case !settled:
				witness, blamed = pe, pe
			}
		}
		return settled && silent < 0
	}
	// One that has spoken may itself be listening for as long.
	if grace := l.pe.Timeout / abi.BlameShare; !l.pe.PE.AwaitFor(grace, listen) && silent < 0 {
		l.pe.PE.AwaitFor(grace, listen)
	}
	if silent >= 0 {
		return l.fault(abi.FaultTimeout, silent, 0)
	}
	return l.fault(abi.FaultLeft, witness, int64(blamed))
}

// conclude warns the peers of a broken lane: the caller may now overwrite its results.
func (l *cpuLane) conclude(err error) error {
	if lost, is := errors.AsType[*LostError](err); is && lost.PE >= 0 {
		l.tell(brokenWord, abi.Blame+uint64(lost.PE))
	}
	return err
}
