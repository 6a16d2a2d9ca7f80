package collective

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/shmem"
)

var (
	// ErrBroken marks every error once a member's wait has timed out, or a member is excluded. The members are then out
	// of step, until an Admit. Call [shmem.PE.Mask] before reusing a destination in the heap, as a late member may be
	// writing to it.
	ErrBroken = errors.New("collective: the communicator has lost a member, and only a new one will work")
	// ErrClosed is the error of a call after Close.
	ErrClosed = errors.New("collective: the communicator is closed")
)

func mismatch(pe, other int, call, othersCall string) error {
	if pe > other {
		return mismatch(other, pe, othersCall, call)
	}
	return &shmem.MismatchError{PEs: [2]int{pe, other}, Calls: [2]string{call, othersCall}}
}

func (c *Communicator) isMember(pe int) bool { return c.config.Team.Rank(pe) >= 0 }

// explain turns a fault, from either back end, into an error.
func (c *Communicator) explain(status abi.Status) error {
	me, peer := c.info.Me, int(status.PE)
	switch status.Fault {
	case abi.FaultMismatch:
		side := func(summary int64, tag uint32) string {
			text := fmt.Sprintf("%s as call %d", describe(uint64(summary)), uint32(status.Token))
			if status.Tags != [2]uint32{} {
				text += fmt.Sprintf(" with tag %d", tag)
			}
			return text
		}
		return mismatch(me, peer, side(status.Value, status.Tags[0]), side(status.Other, status.Tags[1]))
	case abi.FaultCounts:
		if peer < 0 {
			return errors.New("collective: AllToAllV failed because a member sends another more or less than it receives: the receiver's error shows both counts")
		}
		return mismatch(me, peer, fmt.Sprintf("AllToAllV(%d bytes from PE %d)", status.Value, peer),
			fmt.Sprintf("AllToAllV(%d bytes to PE %d)", status.Other, me))
	case abi.FaultMemberLost, abi.FaultRootAbsent:
		// To an excluded PE it looks as if the others were lost.
		return cmp.Or(c.info.Excluded(), error(&AbsentError{PE: peer, Root: status.Fault == abi.FaultRootAbsent}))
	case abi.FaultPeerAborted:
		return c.life.Break(c.explainAbort(status.Value))
	}
	return errors.New("collective: a call failed while an earlier error was being read, so its details are lost")
}

// explainAbort decodes the word that the first member to abort has written to every mailbox.
func (c *Communicator) explainAbort(word int64) error {
	waiter, missed := int(word>>abi.AbortWaiterShift&0xFF), c.info.DeadOr(int(word&0xFF), c.isMember)
	var cause error
	switch {
	case word&abi.AbortForOverlap != 0:
		return fmt.Errorf("two calls on PE %d ran at once: put a communicator's calls and graphs on one stream, or order their streams", waiter)
	case word&abi.AbortForQueue != 0:
		cause = c.info.StalledOnQueue(missed)
	default:
		cause = c.info.Stalled(missed, "PE %d to do its part of a collective")
	}
	if timeout, ok := errors.AsType[*shmem.TimeoutError](cause); ok {
		timeout.PE = waiter
	}
	return cause
}
