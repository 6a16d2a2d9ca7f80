package shmem

import (
	"cmp"
	"fmt"
)

// guard runs an operation that involves other PEs. A masked PE starts none, and none that it ends counts as done.
func (pe *PE) guard(operation func() error) error {
	return pe.whileOpen(func() error {
		if err := pe.info.Excluded(); err != nil {
			return err
		}
		err := operation()
		return cmp.Or(pe.info.Excluded(), err)
	})
}

// whileOpen runs an operation whose memory must outlive it, though another goroutine closes the PE.
func (pe *PE) whileOpen(operation func() error) error {
	if !pe.info.Enter() {
		return ErrClosed
	}
	defer pe.info.Leave()
	return operation()
}

// checkApart refuses a transfer that would overwrite its source before reading it.
// One between a range and itself has nothing to do.
func (pe *PE) checkApart(call string, local Buffer, offset, bytes int64, peer int) (same bool, err error) {
	heap := pe.info.Heaps[peer]
	if !pe.info.Near(peer) || (heap.Device == 0) != (local.span.Device == 0) {
		return false, nil
	}
	distance := int64(local.Address()-heap.Address()) - offset
	if distance != 0 && -bytes < distance && distance < bytes {
		err = fmt.Errorf("shmem: %s of %d bytes between ranges that start %d apart, and so overlap: go through a third buffer",
			call, bytes, max(distance, -distance))
	}
	return distance == 0, err
}
