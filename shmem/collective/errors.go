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
	// writing to it. A transfer that times out breaks only the transfers between its two members.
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
			return numbered(describe(uint64(summary)), "call", status, tag)
		}
		return mismatch(me, peer, side(status.Value, status.Tags[0]), side(status.Other, status.Tags[1]))
	case abi.FaultTransferMismatch:
		side := func(description int64, partner int, tag uint32) string {
			return numbered(describeTransfer(uint64(description), partner), "transfer", status, tag)
		}
		return mismatch(me, peer, side(status.Value, peer, status.Tags[0]), side(status.Other, me, status.Tags[1]))
	case abi.FaultPairAborted:
		return c.explainPairAbort(uint64(status.Value))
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

// numbered adds to one side of a mismatch its number and, if either side has one, its tag.
func numbered(text, noun string, status abi.Status, tag uint32) string {
	text += fmt.Sprintf(" as %s %d", noun, uint32(status.Token))
	if status.Tags != [2]uint32{} {
		text += fmt.Sprintf(" with tag %d", tag)
	}
	return text
}

// explainPairAbort decodes the word that ends the transfers between two members. It leaves the rest of the communicator working.
func (c *Communicator) explainPairAbort(word uint64) error {
	waiter, missed := int(word>>abi.AbortWaiterShift&0xFF), int(word&0xFF)
	var cause error
	switch {
	case word&abi.AbortForOverlap != 0:
		cause = fmt.Errorf("two of PE %d's transfers with PE %d ran at once: put them on one stream, or order their streams", waiter, missed)
	case word&abi.AbortForQueue != 0:
		cause = c.info.StalledOnQueue(missed)
	default:
		cause = c.info.Stalled(missed, "PE %d to do its part of "+describeTransfer(word>>abi.AbortTransferShift, missed))
	}
	return fmt.Errorf("%w: %w", ErrBroken, seenBy(waiter, cause))
}

// seenBy names the PE that waited, which may not be the one that returns the error.
func seenBy(waiter int, cause error) error {
	if timeout, ok := errors.AsType[*shmem.TimeoutError](cause); ok {
		timeout.PE = waiter
	}
	return cause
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
	return seenBy(waiter, cause)
}
