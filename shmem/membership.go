package shmem

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
)

// ErrMasked is the error of a PE that the others have excluded. It can Rejoin, or Close.
var ErrMasked = control.ErrMasked

// Mask excludes PEs that have died or stalled, and puts the others back in step after a call has timed out. Every other
// PE must call it, with the PEs that its own error named, or with none. It waits twice the timeout for the others to
// call it. If that times out, call it again with the PE that the new error names. If a whole machine is gone, naming all
// its PEs at once saves those waits: see [PE.Machines].
//
// Barrier, Close and the calls on the heap then work among the survivors, and so does each exchange once it has
// recovered. Ranks do not change. An excluded PE's errors and its Abort no longer end the job.
//
// With no PE named, Mask puts the PEs back in step after one of them was slow.
func (pe *PE) Mask(lost ...int) error {
	if _, err := pe.setOf(lost); err != nil {
		return err
	}
	return pe.guard(func() error {
		if err := pe.info.Mask(lost); err != nil {
			return err
		}
		pe.info.Log.Warn("regrouped", "pe", pe.Rank(), "masked", pe.Masked())
		return pe.endpoint.MembershipChanged()
	})
}

// Exclude excludes PEs at once, as an elastic exchange does with one that is overdue. It is not collective, and waits
// for nobody: any one PE may call it, from any goroutine, and the others learn of it soon after. Elastic exchanges,
// Barrier, Close and the calls on the heap go on without those PEs, even if they are waiting for them. A PE that
// names itself leaves the job.
func (pe *PE) Exclude(pes ...int) error {
	set, err := pe.setOf(pes)
	if err != nil {
		return err
	}
	return pe.whileOpen(func() error { return pe.info.Exclude(set) })
}

// Masked returns the PEs that the job goes on without, as far as this PE knows by now. It waits for nothing.
// A PE that finds its own rank there can Rejoin.
func (pe *PE) Masked() []int {
	if !pe.info.Enter() {
		return control.Members(pe.info.Membership().Excluded)
	}
	defer pe.info.Leave()
	return control.Members(pe.info.Masked())
}

// Joining returns the masked PEs that are waiting in Rejoin, as far as this PE knows by now. It waits for nothing, so
// PEs may get different answers at one step: do not let it decide alone whether to call Admit.
func (pe *PE) Joining() []int {
	if !pe.info.Enter() {
		return nil
	}
	defer pe.info.Leave()
	return control.Members(pe.info.Joining())
}

// Admit takes masked PEs that are waiting in Rejoin back into the job, and returns them. It is collective among the
// PEs that are not masked, and the caller's streams must be idle. It waits up to the timeout for the PEs named, and if
// any is still masked then, it returns a [TimeoutError] beside the others. The job goes on, and stays in step. With
// none named it takes whoever is waiting, and if nobody is, it costs about as much as a Barrier.
//
// If it admits any PE, it resets every open exchange and communicator: batches in flight and saved routings are lost,
// and buffers and graphs stay valid. It does so too if a PE that it began to admit is refused or lost, and so is not
// returned. A PE that dies or stalls before or during Admit is excluded.
func (pe *PE) Admit(pes ...int) (admitted []int, err error) {
	named, err := pe.setOf(pes)
	if err != nil {
		_ = pe.Refuse() // if the others do not come, the next call says so
		return nil, err
	}
	err = pe.guard(func() error {
		set, err := endpoint.Admit(pe.endpoint, named)
		if admitted = control.Members(set); len(admitted) > 0 {
			pe.info.Log.Warn("admitted", "pe", pe.Rank(), "joiners", admitted, "masked", pe.Masked())
		}
		if missing := control.Members(control.Common(named, pe.info.Membership().Excluded)); len(missing) > 0 {
			awaited := fmt.Sprintf("PEs %v to Rejoin, which they have not done or were refused", missing)
			return cmp.Or(err, error(&TimeoutError{PE: pe.Rank(), Peer: missing[0], Awaited: awaited, After: pe.info.Timeout}))
		}
		return err
	})
	return admitted, err
}

// Rejoin asks the others to take this masked PE back, and waits up to the timeout for their next Admit. After a
// [TimeoutError] it can be called again. The PE's streams must be idle, and it must hold the same buffers, exchanges and
// communicators as the others, or it is refused and stays masked. On a PE that is not masked, Rejoin does nothing.
func (pe *PE) Rejoin() error {
	return pe.whileOpen(func() error { return endpoint.Rejoin(pe.endpoint) })
}

// Invitation returns the Config.Invitation by which a new process joins this job from any host. It holds the addresses
// of the PEs that are live now, and it is a secret: whoever has it can join.
func (pe *PE) Invitation() (invitation string, err error) {
	if pe.info.Joiners == nil {
		return "", errors.New("shmem: no process can join this job: open it with Init and Config.Elastic (MOESHMEM_ELASTIC)")
	}
	err = pe.whileOpen(func() error {
		invitation = pe.info.Joiners.Invitation()
		return nil
	})
	return invitation, err
}

func (pe *PE) setOf(pes []int) (abi.PESet, error) {
	for _, peer := range pes {
		if err := pe.checkPeer(peer); err != nil {
			return abi.PESet{}, err
		}
	}
	return control.SetOf(pes...), nil
}
