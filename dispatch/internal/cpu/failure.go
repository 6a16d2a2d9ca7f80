package cpu

import (
	"errors"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
)

func fault(kind uint32, pe int, value int64) error {
	return &plan.Fault{Status: abi.Status{Fault: kind, PE: int32(pe), Value: value}}
}

// tokenFault is a fault in one of this PE's own tokens.
func (e *Executor) tokenFault(kind uint32, token int, value int64, other int) error {
	return &plan.Fault{Status: abi.Status{Fault: kind, PE: int32(e.me), Token: int32(token), Value: value, Other: int64(other)}}
}

// queueFault marks the error, if any, of the queue to pe.
func queueFault(pe int, err error) error {
	if err == nil {
		return nil
	}
	return &plan.Fault{Status: abi.Status{Fault: abi.FaultQueue, PE: int32(pe)}, Cause: err}
}

// linkFault is queueFault, except that an elastic exchange leaves a broken network link to the waits, which mask a PE.
func (e *Executor) linkFault(pe int, err error) error {
	if e.Elastic && !e.pe.Near(pe) {
		return nil
	}
	return queueFault(pe, err)
}

// awaitAll waits until ready holds for every live PE. Across machines it ends as soon as any PE aborts.
// A message may be missing because its gateway has died, so all must say at once whom they miss.
func (e *Executor) awaitAll(ready func(pe int) bool) error {
	if e.Elastic {
		return e.awaitOrMask(ready)
	}
	pe, peerAborted := 0, false
	over := func() bool {
		for pe < e.PEs && (!e.isLive(pe) || ready(pe)) {
			pe++
		}
		peerAborted = pe < e.PEs && e.Multinode() && e.livePEs(e.hasAborted) != abi.PESet{}
		return pe == e.PEs || peerAborted
	}
	if e.pe.AwaitMember(control.AnyPE, plan.WaitLimit(e.pe.Timeout), &pe, over) && !peerAborted {
		return nil
	}
	suspects := e.livePEs(func(other int) bool { return other == pe || !ready(other) || (peerAborted && e.hasAborted(other)) })
	return e.findFailedPE(suspects, peerAborted)
}

// livePEs returns the PEs that are not excluded, and of which is holds.
func (e *Executor) livePEs(is func(pe int) bool) (pes abi.PESet) {
	for pe := range e.PEs {
		if e.isLive(pe) && is(pe) {
			pes.Add(pe)
		}
	}
	return pes
}

func (e *Executor) hasAborted(pe int) bool {
	return e.mailbox(pe, abortedWord).Load() != 0 // pairs with findFailedPE and conclude
}

// checkForAborts also follows every sum, because a peer that has aborted may have overwritten rows under it.
func (e *Executor) checkForAborts() error {
	if aborted := e.livePEs(e.hasAborted); aborted != (abi.PESet{}) {
		return e.findFailedPE(aborted, false)
	}
	return nil
}

// findFailedPE aborts, and decides which suspect is at fault. A suspect may itself be waiting for
// another PE, and then aborts at about the same time. So one that stays silent for a grace period is
// at fault, and if none does, the PE that they name is. A silent near PE comes first, since no message
// reaches a gateway that has died. If early, this PE's own wait had not timed out, so a silent PE may only be late.
func (e *Executor) findFailedPE(suspects abi.PESet, early bool) error {
	e.tellAll(abortedWord, abi.AbortPending)
	var silent, witness, named int
	listen := func() (settled bool) {
		if silent, settled = e.pe.Dead(control.AnyPE); settled {
			return true
		}
		for pe := e.PEs - 1; pe >= 0; pe-- {
			switch word := e.mailbox(pe, abortedWord).Load(); { // pairs with conclude
			case !suspects.Has(pe):
			case word == 0:
				if silent < 0 || e.pe.Near(pe) || !e.pe.Near(silent) {
					silent = pe
				}
			case word >= abi.AbortedFor:
				witness, named, settled = pe, int(word-abi.AbortedFor), true
			case !settled:
				witness, named = pe, pe
			}
		}
		if settled && early {
			if silent = -1; named < e.PEs && suspects.Has(named) && !e.hasAborted(named) {
				silent = named
			}
		}
		return settled && (silent < 0 || early)
	}
	// A suspect that has written AbortPending is in its own grace period, so it gets a second one.
	if grace := e.pe.Timeout / abi.GraceShare; !e.pe.PE.AwaitNeeding(control.AnyPE, grace, listen) && silent < 0 {
		e.pe.PE.AwaitNeeding(control.AnyPE, grace, listen)
	}
	if silent >= 0 {
		return fault(abi.FaultTimeout, silent, 0)
	}
	return fault(abi.FaultPeerAborted, witness, int64(named))
}

// conclude ends every call. If the slot has broken it warns the peers, as the caller may now overwrite its results.
// A wait that ended because the whole job was aborted shows no PE to be at fault.
// The peers of an elastic exchange go on without a PE that has broken, and so are not told.
func (e *Executor) conclude(err error) error {
	if f, is := errors.AsType[*plan.Fault](err); is && e.pe.Aborted() == nil && !e.Elastic {
		if failed, breaks := e.FailedPE(&f.Status, e.me, e.pe.Near(int(f.PE))); breaks {
			e.tellAll(abortedWord, abi.AbortedFor+uint64(failed))
		}
	}
	return err
}
