package shmem

import (
	"slices"

	"github.com/moeshmem/moeshmem/internal/control"
)

// ErrMasked is the error of a PE that the others have excluded with Mask. All that it can do is Close.
var ErrMasked = control.ErrMasked

// Mask excludes PEs that have died or stalled, so that the job can go on without them. Every other PE must call it,
// with the PEs that its own error named, or with none. It waits twice the timeout for the others to call it. If that
// times out, call it again with the PE that the new error names. If a whole machine is gone, naming all its PEs at once
// saves those waits: see [PE.Machines].
//
// Barrier, Close and the calls on the heap then work among the survivors, and so does each exchange once it has
// recovered. Ranks do not change. An excluded PE never comes back, and its errors and its Abort no longer end the job.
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
