package shmem

import (
	"fmt"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
)

// Team is Size PEs of the job, Stride apart from Start on, with ranks from 0. It
// is only a description: making one is not collective, and there is nothing to free.
type Team struct{ Start, Stride, Size int }

// World returns the team of all PEs.
func (pe *PE) World() Team { return Team{0, 1, pe.info.PEs} }

// Machines returns the team of each machine's PEs, which share memory, in order.
func (pe *PE) Machines() (teams []Team) {
	for _, m := range pe.info.Machines {
		teams = append(teams, Team{m.First, 1, m.Count})
	}
	return teams
}

// Split returns the team of size of t's members, stride ranks apart from rank start on.
func (t Team) Split(start, stride, size int) (Team, error) {
	if start < 0 || stride < 1 || size < 1 || start >= t.Size || size-1 > (t.Size-1-start)/stride {
		return Team{}, fmt.Errorf("shmem: a team of %d from rank %d with stride %d: give a positive size and stride, and ranks from 0 to %d",
			size, start, stride, t.Size-1)
	}
	if size == 1 {
		return Team{t.PE(start), 1, 1}, nil
	}
	return Team{t.PE(start), t.Stride * stride, size}, nil
}

// PE returns the PE that has a rank in the team, or -1.
func (t Team) PE(rank int) int {
	if rank < 0 || rank >= t.Size {
		return -1
	}
	return t.Start + rank*t.Stride
}

// Rank returns a PE's rank in the team, or -1.
func (t Team) Rank(pe int) int {
	if t.Stride < 1 || pe < t.Start || t.PE((pe-t.Start)/t.Stride) != pe {
		return -1
	}
	return (pe - t.Start) / t.Stride
}

// TeamBarrier completes this PE's puts and waits for the team's other members to do
// the same. A PE is in one team's barrier at a time, whether on the host or in a kernel.
//
// It goes on without a member that is excluded, once this PE has passed a Mask or another collective call without that
// member. If the PE has opened an elastic exchange or communicator it does so at once, even if it is already waiting.
func (pe *PE) TeamBarrier(t Team) error { return pe.barrierOn(pe.endpoint, t) }

func (pe *PE) barrierOn(queue endpoint.Queue, t Team) error {
	t, err := pe.World().Split(t.Start, t.Stride, t.Size)
	switch {
	case pe.closed.Load():
		return ErrClosed
	case err != nil:
		return err
	case t.Rank(pe.info.Me) < 0:
		return fmt.Errorf("shmem: PE %d is not in the team %+v: only its members call its barrier", pe.info.Me, t)
	}
	masked := control.Without(pe.info.Masked(), pe.info.Skipped())
	for rank := range t.Size {
		if masked.Has(t.PE(rank)) && !masked.Has(pe.info.Me) {
			return fmt.Errorf("shmem: PE %d of the team %+v is masked: call Mask or Barrier, after which team barriers go on without it", t.PE(rank), t)
		}
	}
	team := abi.Team{Start: uint32(t.Start), Stride: uint32(t.Stride), Size: uint32(t.Size)}
	return pe.guard(func() error { return queue.Barrier(team) })
}
