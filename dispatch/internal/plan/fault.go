package plan

import (
	"fmt"
	"time"

	"github.com/moeshmem/moeshmem/internal/abi"
)

// Fault is why a call failed. Package dispatch turns it into one of its own errors.
type Fault struct {
	abi.Status
	// Cause is the error of a queue, if the host has seen it.
	Cause error
}

func (f *Fault) Error() string { return fmt.Sprintf("dispatch: fault %d at PE %d", f.Fault, f.PE) }

// FailedPE says whether a fault on PE me leaves the PEs out of step, and which is at fault, or -1 if that is unknown.
// near says whether the PE that the fault names is on this machine.
func (p *Plan) FailedPE(status *abi.Status, me int, near bool) (pe int, breaks bool) {
	switch status.Fault {
	case abi.FaultTimeout, abi.FaultOrder, abi.FaultRowMap, abi.FaultUnsignalled, abi.FaultTileWait:
		return int(status.PE), true
	case abi.FaultPeerAborted:
		return int(status.Value), true
	case abi.FaultQueue:
		// Only this PE's own proxy serves a queue within the machine.
		if near {
			return me, true
		}
		return int(status.PE), true
	case abi.FaultSkipped:
		// Across machines, results that nobody awaits could land on later ones.
		return int(status.PE), p.Multinode()
	}
	return -1, status.Fault == abi.FaultBroken
}

// WaitLimit is how long a wait lasts. It leaves two grace periods of the timeout for finding the failed PE.
func WaitLimit(timeout time.Duration) time.Duration { return timeout - 2*timeout/abi.GraceShare }
