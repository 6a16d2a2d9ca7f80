package collective

import (
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/shmem"
)

// routes say where a team's members are, as one of them sees it.
type routes struct {
	machineCount         int
	firstNear, nearRanks int // the members on its own machine
	// gateways has a bit for the member of each other machine that receives this member's shared messages.
	gateways [abi.MaxPEs / 32]uint32
}

// newRoutes returns the routes of PE me, which are empty if it is not a member.
func newRoutes(team shmem.Team, me int, machines []control.Machine) (r routes) {
	rank, end := team.Rank(me), 0
	for _, machine := range machines {
		first := end
		for rank >= 0 && end < team.Size && machine.Has(team.PE(end)) {
			end++
		}
		if first == end {
			continue
		}
		if r.machineCount++; machine.Has(me) {
			r.firstNear, r.nearRanks = first, end-first
		} else {
			gateway := first + rank%(end-first)
			r.gateways[gateway/32] |= 1 << (gateway % 32)
		}
	}
	return r
}

func (r *routes) multinode() bool { return r.machineCount > 1 }

func (r *routes) isNear(rank int) bool { return r.firstNear <= rank && rank < r.firstNear+r.nearRanks }

func (r *routes) isGateway(rank int) bool { return r.gateways[rank/32]>>(rank%32)&1 != 0 }

// gatewayOf returns the near member whose heap has a rank's shared messages.
func (r *routes) gatewayOf(rank int) int {
	if r.isNear(rank) {
		return rank
	}
	return r.firstNear + rank%r.nearRanks
}
