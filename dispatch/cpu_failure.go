package dispatch

import (
	"errors"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
)

// The CPU's waits, and how they fail. This follows kernels/src/moe/failure.h.

// awaitAll waits until ready holds for every PE that is not masked. Across machines
// it gives up as soon as another has: kernels/src/moe/message.h says why.
func (l *cpuLane) awaitAll(ready func(pe int) bool) error {
	pe, overheard := 0, false
	over := func() bool {
		for pe < l.pes && (!l.isLive(pe) || ready(pe)) {
			pe++
		}
		overheard = pe < l.pes && l.multinode() && l.those(l.hasLeft) != abi.PESet{}
		return pe == l.pes || overheard
	}
	if l.pe.AwaitPeer(waitTimeout(l.pe.PE), &pe, over) && !overheard {
		return nil
	}
	return l.blame(l.those(func(other int) bool { return other == pe || !ready(other) || (overheard && l.hasLeft(other)) }), overheard)
}

// those returns the PEs that are not masked, and of which is holds.
func (l *cpuLane) those(is func(pe int) bool) (pes abi.PESet) {
	for pe := range l.pes {
		if l.isLive(pe) && is(pe) {
			pes.Add(pe)
		}
	}
	return pes
}

func (l *cpuLane) hasLeft(pe int) bool { return l.mail(pe, brokenWord).Load() != 0 } // pairs with blame and conclude

// checkPeersStayed follows a sum too: a peer that has timed out may have overwritten rows under it.
func (l *cpuLane) checkPeersStayed() error {
	if left := l.those(l.hasLeft); left != (abi.PESet{}) {
		return l.blame(left, false)
	}
	return nil
}

// blame finds the culprit. A suspect may itself be waiting for it, and then gives up at
// about the same time. One that stays silent is at fault; if none does, their word is taken.
// A near one comes first, since nothing from afar lands at a gateway that has died.
// overheard says that this PE's own wait had not run out, so a silent one may only be late.
func (l *cpuLane) blame(suspects abi.PESet, overheard bool) error {
	l.tell(brokenWord, abi.BlameUnknown)
	var silent, witness, blamed int
	listen := func() (settled bool) {
		if silent, settled = l.pe.Dead(control.AnyPE); settled {
			return true
		}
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
		if settled && overheard {
			if silent = -1; blamed < l.pes && suspects.Has(blamed) && !l.hasLeft(blamed) {
				silent = blamed
			}
		}
		return settled && (silent < 0 || overheard)
	}
	// One that has spoken may itself be listening for as long.
	if grace := l.pe.Timeout / abi.BlameShare; !l.pe.PE.AwaitNeeding(control.AnyPE, grace, listen) && silent < 0 {
		l.pe.PE.AwaitNeeding(control.AnyPE, grace, listen)
	}
	if silent >= 0 {
		return l.fault(abi.FaultTimeout, silent, 0)
	}
	return l.fault(abi.FaultPeerAborted, witness, int64(blamed))
}

// conclude warns the peers of a broken lane: the caller may now overwrite its results.
func (l *cpuLane) conclude(err error) error {
	if lost, is := errors.AsType[*LostError](err); is && lost.PE >= 0 {
		l.tell(brokenWord, abi.Blame+uint64(lost.PE))
	}
	return err
}
