package shmem

import (
	"slices"

	"github.com/moeshmem/moeshmem/internal/control"
)

// ErrMasked is the error of a PE that the others have masked. All that it can do is Close.
var ErrMasked = control.ErrMasked

// Mask lets the job go on without PEs that have died or stalled. Every other PE
// must call it, naming those that its own error named, or none; it waits twice
// the timeout for them. If that runs out, call it again with the PE then named.
// If a whole machine is gone, naming all its PEs at once saves those waits: see [PE.Machines].
//
// Barrier, Close and the calls on the heap then work among the survivors, and
// each exchange does once it has recovered. Ranks do not change. A masked PE
// never comes back, and its errors and its Abort no longer end the job.
//
// With no PE named, Mask puts the PEs back in step after one of them was slow.
func (pe *PE) Mask(lost ...int) error {
	for _, peer := range lost {
		if err := pe.checkPeer(peer); err != nil {
			return err
		}
	}
	return pe.guard(func() error {
		if err := pe.info.Mask(lost); err != nil {
			return err
		}
		pe.info.Log.Warn("regrouped", "pe", pe.Rank(), "masked", pe.Masked())
		return pe.endpoint.MembershipChanged()
	})
}

// Masked returns the PEs that the job has gone on without.
func (pe *PE) Masked() []int { return slices.Collect(pe.info.ExcludedPEs()) }
