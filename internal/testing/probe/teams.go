package probe

import (
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/shmem"
)

// Teams is the kernel of src/teams.cpp.
type Teams struct{ single[abi.TeamProbeArgs] }

// LoadTeams loads the kernel. It is collective.
func LoadTeams(pe *shmem.PE) (*Teams, error) {
	k := new(Teams)
	return k, k.load(pe, "teams")
}

// Launch queues a workgroup for each of count programs on the PE's stream. The PE's Quiet returns what they report.
func (k *Teams) Launch(programs shmem.Buffer, count int) error {
	*k.call.Args = abi.TeamProbeArgs{Context: k.gpu.Context, Programs: At(programs)}
	return k.call.Launch(k.pe.Stream(), count)
}
