package collective

import (
	"errors"
	"fmt"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/backend"
	"github.com/moeshmem/moeshmem/shmem"
)

var (
	// ErrBroken marks every error once a member's wait has run out. The members are then out of
	// step, and a late one may still write to the destination of the call that failed.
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

// explain turns a fault, from either back end, into an error.
func (c *Communicator) explain(status abi.Status) error {
	me, peer := c.info.Me, int(status.PE)
	switch status.Fault {
	case abi.FaultMismatch:
		return mismatch(me, peer, describe(uint64(status.Value)), describe(uint64(status.Other)))
	case abi.FaultCounts:
		if peer < 0 {
			return errors.New("collective: AllToAllV failed because a member sends another more or less than it receives: the receiver's error shows both counts")
		}
		return mismatch(me, peer, fmt.Sprintf("AllToAllV(%d bytes from PE %d)", status.Value, peer),
			fmt.Sprintf("AllToAllV(%d bytes to PE %d)", status.Other, me))
	case abi.FaultLeft:
		awaited := "PE %d to do its part of a collective"
		if status.Value&abi.LeftForQueue != 0 {
			awaited = backend.AwaitedQueue
		}
		cause := c.info.Stalled(int(status.Value&0xFF), awaited)
		if timeout, ok := errors.AsType[*shmem.TimeoutError](cause); ok {
			timeout.PE = int(status.Value >> abi.LeftWaiterShift & 0xFF)
		}
		return c.life.Break(cause)
	}
	return errors.New("collective: a call failed while an earlier error was being read, so its details are lost")
}
